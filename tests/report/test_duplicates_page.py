import os
from pathlib import Path

import pytest

from cbir.copies.results import Copy, Group
from cbir.report.duplicates_page import write_duplicates_page

ODD = os.fsdecode(b"<b>'it\n\xff\".png")


@pytest.fixture
def page(visit):
    copies = [
        Copy("red.png", 60, 40, 3000, 0.0, True, "keep"),
        Copy("green.png", 60, 40, 3000, 0.0, True, "spare", "red.png"),
        Copy("blue.png", 30, 20, 500, 0.01, False, "similar"),
    ]
    others = [
        Copy("kept/a.png", 1, 1, 1, 0, True, "keep", None, True),
        Copy(ODD, 1, 1, 1, 0.1, False, "similar"),
    ]
    write_duplicates_page([Group(copies), Group(others)], "page.html")
    return visit()


def listed(page):
    return [os.path.relpath(path) for path in page.text_content("#list").splitlines()]


def test_only_spare_files_start_ticked(page):
    assert "2 groups, with 1 spare file taking 3.0 kB" in page.inner_text(".summary")
    assert page.locator(".badge").all_inner_texts() == [
        "Keep",
        "Spare, identical",
        "Similar",
        "Keep",
        "Similar",
    ]
    assert listed(page) == ["green.png"]
    assert page.locator("input").nth(3).is_disabled()
    page.click("#copy")
    page.wait_for_selector("#copy:has-text('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == f"{Path('green.png').absolute()}\n"


def test_ticks_never_take_a_spare_file_with_its_keeper(page):
    boxes = page.locator("input")
    boxes.nth(2).check()
    assert (listed(page), page.inner_text("#caution")) == (
        ["green.png", "blue.png"],
        "1 of them is not spare.",
    )
    boxes.nth(0).check()
    assert listed(page) == ["red.png", "blue.png"]
    boxes.nth(1).check()
    assert listed(page) == ["green.png", "blue.png"]
    page.click("#tick-none")
    assert listed(page) == []
    page.click("#tick-spare")
    assert listed(page) == ["green.png"]


def test_the_saved_list_holds_any_name_exactly(page):
    page.locator("input").nth(4).check()
    assert page.is_disabled("#copy")
    with page.expect_download() as download:
        page.click("#save")
    paths = [os.fsencode(os.path.abspath(name)) + b"\0" for name in ("green.png", ODD)]
    assert Path(download.value.path()).read_bytes() == b"".join(paths)


def test_the_page_opens_with_the_folders_and_gives_reasons(visit):
    keeper = Copy("2015/a.png", 60, 40, 3000, 0.0, True, "keep", reason="its name says more")
    spare = Copy(
        "<b>/a.png", 60, 40, 3000, 0.0, True, "spare", keeper.path, reason="it has <i>the same bytes"
    )
    write_duplicates_page([Group([keeper, spare])], "page.html")
    page = visit()
    assert page.locator("section").first.inner_text().endswith("the only picture of <b>/ is in 2015/ 3.0 kB")
    assert page.locator(".reason").all_text_contents() == [keeper.reason, spare.reason]


def test_no_groups(visit):
    write_duplicates_page([], "page.html")
    assert visit().inner_text(".summary") == "No duplicates were found."
