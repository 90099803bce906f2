"""Every screen of the page, in a real browser."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from server_kit import upload

import cbir
from cbir.cli import run

QUERY = "photos/103.jpg"


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def visit(browser, server):
    """Open the page, and afterwards hold it to having raised no error and asked nothing of any other host."""
    contexts, faults = [], []

    def go(state="", at=server, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda said: said.text.startswith("Failed to load") or faults.append(said.text))
        page.on(
            "request",
            lambda asked: asked.url.removeprefix("blob:").startswith(at.origin) or faults.append(asked.url),
        )
        page.goto(f"{at.url}#{state}")
        return page

    yield go
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def index(server):
    with cbir.open_index() as opened:
        yield opened


def tile(page, path):
    return page.locator(f'.tile[data-path="{path}"]').first


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def shows(page, hits, panel=0):
    """Wait until a grid starts with the first few of these hits, by where its tiles stand."""
    assert hits
    page.wait_for_function(
        """([paths, at]) => {
            const panel = document.querySelectorAll(".panel, .shelves")[at];
            const place = (tile) => tile.getBoundingClientRect().y * 1e4 + tile.getBoundingClientRect().x;
            const tiles = [...(panel?.querySelectorAll(".tile") ?? [])].sort((a, b) => place(a) - place(b));
            return panel?.ariaBusy !== "true" && paths.every((path, at) => tiles[at]?.dataset.path === path);
        }""",
        arg=[[getattr(hit, "path", hit) for hit in hits[:6]], panel],
    )


def drag(page, selector, *points):
    """Drag through some points, given in percent of an element."""
    box = page.locator(selector).bounding_box()
    for at, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + box["width"] * x / 100, box["y"] + box["height"] * y / 100)
        if not at:
            page.mouse.down()
    page.mouse.up()


def open_viewer(visit, path):
    page = visit(f"open={path}")
    page.wait_for_selector("#viewer .pixels img")
    return page


def test_browsing_searching_and_marking_have_addresses(visit, index, expect):
    page = visit()
    shows(page, ["photos/2015/c.jpg", "photos/2015/b.jpg", "photos/2015/a.jpg"])
    expect(tile(page, "photos/scan.tiff")).to_have_class("tile loaded")
    tile(page, QUERY).hover()
    press(page, "More like this")
    shows(page, first := index.search(QUERY))
    tile(page, "photos/201.jpg").hover()
    press(page, "Good result")
    shows(page, liked := index.search(QUERY, like="photos/201.jpg"))
    assert [hit.path for hit in first[:6]] != [hit.path for hit in liked[:6]]
    page.reload()
    shows(page, liked)
    press(page, "Copy the command")
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == f"cbir query -i cbir.h5 {QUERY} -k 120 --like photos/201.jpg"
    )
    page.go_back()
    shows(page, first)


def test_the_keyboard_alone(visit, index, expect):
    page = visit(f"image={QUERY}")
    shows(page, hits := index.search(QUERY))
    for key in "ArrowDown", "ArrowRight", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#viewer code")).to_have_text(hits[1].path)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer code")).to_have_text(hits[2].path)
    page.keyboard.press("Escape")
    expect(tile(page, hits[2].path).locator("a")).to_be_focused()
    page.keyboard.press("b")
    shows(page, after := index.search(QUERY, unlike=hits[2].path))
    page.keyboard.press("m")
    shows(page, index.search(after[2].path))
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


@pytest.mark.parametrize("way", ["choose", "drop", "paste"])
def test_a_picture_of_the_users_own(visit, index, way):
    page = visit()
    page.wait_for_selector(".tile")
    if way == "choose":
        page.set_input_files("#file", "secret.jpg")
    else:
        page.evaluate(
            """([way, {base64}]) => {
                const data = new DataTransfer();
                data.items.add(new File([Uint8Array.from(atob(base64), (each) => each.charCodeAt(0))], "mine.jpg"));
                dispatchEvent(way === "drop" ? new DragEvent(way, {dataTransfer: data})
                                             : new ClipboardEvent(way, {clipboardData: data}));
            }""",
            [way, upload("secret.jpg")],
        )
    shows(page, index.search("secret.jpg"))
    page.reload()
    shows(page, index.search("secret.jpg"))
    if way == "choose":
        press(page, "Open the query")
        page.wait_for_selector("#viewer .pixels img")
        press(page, "Match")
        shows(page, index.match("secret.jpg"))


def test_filters_and_methods(visit, index, expect):
    page = visit(f"image={QUERY}")
    page.get_by_label("Side by side with").select_option("hsv166")
    page.get_by_label("Re-ranking").select_option("expand")
    shows(page, index.search(QUERY, rerank="expand"))
    shows(page, index.search(QUERY, "hsv166", rerank="expand"), panel=1)
    page.get_by_label("Stack copies").check()
    stacked = index.search(QUERY, k=99, rerank="expand", stack=True)
    expect(page.locator("h1").first).to_have_text(f"{len(stacked)} results")
    assert len(stacked) < len(index) - 1
    page.get_by_label("Approximate").check()
    expect(page.locator(".message").first).to_contain_text("approximate")
    press(page, "Search exactly")
    press(page, "Remove the picture")
    for name, value, count in ("from", "2015", 3), ("camera", "canon", 2), ("near", "43.5,16.4,20km", 1):
        page.fill(f"[name={name}]", value)
        page.keyboard.press("Enter")
        expect(page.locator(".panel:visible .tile")).to_have_count(count)
    page.select_option("[name=column]", "width")
    page.select_option("[name=operator]", "<")
    page.fill("[name=value]", "5")
    press(page, "Add the condition")
    expect(page.get_by_text("None passes all the filters.")).to_be_visible()
    press(page, "Clear the filters")
    expect(page.locator("h1:visible")).to_have_text(f"{len(index)} pictures")


def test_words(visit, expect):
    page = visit()
    page.wait_for_selector(".tile")
    page.get_by_role("searchbox").fill("anna")
    page.keyboard.press("Enter")
    shows(page, ["photos/old/a.jpg"])
    page.keyboard.press("ArrowDown")
    expect(tile(page, "photos/old/a.jpg").locator("a")).to_be_focused()
    press(page, "Search what they show")
    expect(page.locator(".message code")).to_have_text("cbir index -i cbir.h5 -d siglip2")


def test_names_and_captions_stay_text(visit, expect):
    page = visit("tag=onerror")
    page.click(".tile a")
    expect(page.locator("#viewer h2")).to_have_text("<img src=x onerror=alert(1)>.jpg")
    expect(page.locator("#viewer dl")).to_contain_text("<script>alert(2)</script>")
    assert page.locator("body script, img[src=x]").count() == 0


def test_a_point_a_box_and_an_outline(visit, index, expect):
    def place(name):
        return [f"{each}%" for each in re.search(rf"{name}=([\d.,]+)", page.url)[1].split(",")]

    page = open_viewer(visit, QUERY)
    press(page, "Point")
    drag(page, ".frame", (50, 30))
    press(page, "Search for this part")
    shows(page, index.search(QUERY, at=place("at")))
    press(page, "Open the query")
    press(page, "Box")
    drag(page, ".frame", (80, 70), (10, 20))
    press(page, "Match it")
    assert [float(each[:-1]) for each in place("region")] == pytest.approx([10, 20, 70, 50], abs=0.3)
    shows(page, index.match(QUERY, region=place("region")))
    page.click(".tile a")
    expect(page.locator(".marks .found")).to_be_visible()
    press(page, "Close")
    press(page, "Open the query")
    press(page, "Outline")
    drag(page, ".frame", (10, 10), (90, 10), (10, 70))
    press(page, "Search for this part")
    with page.expect_download() as saved:
        press(page, "Save the command's MASK.png")
    mask = np.asarray(Image.open(saved.value.path()).convert("L")) > 127
    assert mask.mean() == pytest.approx(0.24, abs=0.01)
    shows(page, index.search(QUERY, mask=saved.value.path()))


def test_blobs(visit, index):
    page = open_viewer(visit, QUERY)
    press(page, "Regions")
    press(page, "2")
    labels = cbir.segment(QUERY).labels
    y, x = 100 * (np.argwhere(labels[: len(labels) // 2] == 1)[50] + 0.5) / labels.shape
    drag(page, ".frame", (x, y))
    press(page, "Search for this part")
    shows(page, index.search(QUERY, blobs="1 and 2"))


def test_the_canvas(visit, index, expect):
    page = visit()
    page.wait_for_selector(".tile")
    page.click("#draw")
    for name in "red", "black", "Search":
        press(page, name)
    shows(page, index.search(color="#d0312d,#17181a"))
    page.click("#draw")
    for name in "Boxes", "green":
        press(page, name)
    drag(page, "canvas", (10, 10), (60, 50))
    press(page, "Search")
    shows(page, index.search(method="visualseek", color="#2f7a3a@10,10,50,40"))
    page.click("#draw")
    press(page, "Paint")
    expect(page.locator("#canvas code")).to_have_text("cbir index -i cbir.h5 -d wavelet")
    press(page, "Sketch")
    drag(page, "canvas", (20, 20), (80, 20), (50, 80), (20, 20))
    drawing = bytes(
        page.evaluate(
            "[...atob(document.querySelector('canvas').toDataURL().split(',')[1])].map((each) => each.charCodeAt(0))"
        )
    )
    press(page, "Search")
    shows(page, index.search(drawing, "sketch"))


def test_reviewing_duplicates_and_bursts(visit, index, expect):
    page = visit("view=duplicates")
    (group,) = index.duplicates()
    expect(page.locator(".reason")).to_have_text([copy.reason for copy in group.copies])
    page.wait_for_selector(".pixels img")
    for key in "z", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator(".review .pixels img")).to_have_attribute("src", re.compile(r"500%20copy.jpg&size=0"))
    expect(page.locator(".review .zoom")).to_have_text("100%")
    assert page.locator(".review .frame").bounding_box()["width"] == group.copies[0].width
    with page.expect_download() as saved:
        press(page, "Save the list")
    assert Path(saved.value.path()).read_text().splitlines() == group.spare == ["photos/500 copy.jpg"]
    page.get_by_label("On the list").uncheck()
    expect(page.get_by_role("button", name="Save the list")).to_be_disabled()
    page.get_by_role("link", name="Bursts").click()
    expect(page.locator(".file .path")).to_have_text(index.duplicates(bursts=True)[0].paths)


def test_groups_and_events(visit, index, expect):
    page = visit("view=groups")
    page.get_by_label("How many").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("3 groups")
    groups = index.group(n=3).groups
    shows(page, groups[1])
    page.locator(".groups button").first.press("ArrowDown")
    page.reload()
    shows(page, groups[2])
    tile(page, groups[2][0]).click()
    expect(page.locator("#viewer code")).to_have_text(groups[2][0])
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer code")).to_have_text(groups[2][1])
    press(page, "Close")
    with page.expect_download() as saved:
        press(page, "Save the list")
    assert Path(saved.value.path()).read_text().splitlines() == groups[2]
    page.select_option("[name=grouping]", "time")
    expect(page.locator(".groups b")).to_have_text(
        [re.compile("^2015"), "2010-01-01", "1999-12-24", "No date"]
    )


def test_an_audit(visit, index, expect):
    page = visit("view=audit")
    expect(page.get_by_text("Choose the labels to find wrong ones.")).to_be_visible()
    page.get_by_label("Test folder").fill("photos/old")
    page.keyboard.press("Enter")
    leaks = [each for each in index.audit(test="photos/old") if each.kind == "leak"]
    expect(page.locator(".shelves h2")).to_have_text("Leaks")
    shows(page, leaks)
    tile(page, leaks[0].path).click()
    page.locator(".finding a").click()
    expect(page.locator("#viewer code")).to_have_text(leaks[0].other)


def test_a_phone_in_the_dark(visit, expect):
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = visit("image=photos/103.jpg&method=lbp", color_scheme="dark", **phone)
    expect(page.locator(".message code")).to_have_text("cbir index -i cbir.h5 -d lbp")
    page.tap("#options")
    page.select_option("[name=method]", "hsv166")
    page.tap("#options")
    page.tap(".tile a")
    page.get_by_role("button", name="Good", exact=True).tap()
    expect(page.locator(".chip.like")).to_be_visible()
    assert page.evaluate("document.body.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 22)"


def test_a_grid_too_tall_for_the_browser(visit, tmp_path, expect):
    names = [f"{number:06}" for number in range(150_000)]
    cbir.import_vectors("v", np.ones((len(names), 1), np.float32), names, tmp_path / "many.h5", metric="l2")
    with cbir.serve(tmp_path / "many.h5", port=0) as many:
        page = visit(at=many, viewport={"width": 400, "height": 600})
        tile(page, names[0]).locator("a").press("End")
        expect(tile(page, names[-1])).to_be_in_viewport()
        page.evaluate("const grid = document.querySelector('.grid'); grid.scrollTop = grid.scrollHeight / 2")
        expect(tile(page, "075003")).to_be_in_viewport()
        before = tile(page, "075003").bounding_box()["y"]
        page.evaluate("document.querySelector('.grid').scrollTop += 50")
        page.wait_for_timeout(400)
        assert tile(page, "075003").bounding_box()["y"] == pytest.approx(before - 50, abs=2)
        assert page.locator(".tile").count() < 40


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes in a name")
def test_an_update_an_odd_name_and_a_stopped_server(visit, own_photos, samples, expect):
    with cbir.serve(port=0) as changing:
        page = visit(at=changing)
        expect(page.locator(".tile.loaded")).to_have_count(4)
        Path("own.csv").write_text(
            "path,distance,status\nphotos/100.jpg,far,sold\n"
        )  # Named like a hit's keys.
        cbir.annotate("own.csv")
        shutil.copy(samples / "201.jpg", os.fsdecode(b'photos/caf\xe9 "&#+%41.jpg'))
        cbir.build_index("photos", "cbir.h5")
        expect(page.locator(".tile.loaded")).to_have_count(5)
        page.locator('.tile[data-path^="photos/caf"] a').press("m")
        page.reload()
        shows(page, ["photos/200.jpg"])
    page.select_option("[name=method]", "hsv166")
    expect(page.get_by_text("The server does not answer")).to_be_visible()


def test_an_offered_command_takes_effect_in_the_open_page(visit, own_photos, expect):
    with cbir.serve(shutil.move("cbir.h5", "my own.h5"), port=0) as own:
        page = visit("color=red@top,blue@bottom", at=own)
        assert run(shlex.split(page.locator(".message code").inner_text())[1:]) == 0
        expect(page.locator(".panel .hint").first).to_contain_text("by layout")
        expect(page.locator("[name=method] option").last).to_have_text("layout")
        page.goto("about:blank")


def test_a_review_that_fails_can_be_tried_again(visit, expect):
    page = visit()
    page.wait_for_selector(".tile")
    page.route("**/api/duplicates*", lambda route: route.abort(), times=1)
    page.click("[data-view=duplicates]")
    expect(page.locator(".message code")).to_have_text("cbir serve")
    press(page, "Try again")
    expect(page.locator(".file").first).to_be_visible()
