"""The HTML pages, as Chromium shows them."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
import pytest
from report_samples import AWKWARD_NAMES, COLORS, answer, paint, result

import cbir
from cbir.copies.results import Copy, Group
from cbir.evaluation.results import Comparison
from cbir.report.duplicates_page import write_duplicates_page
from cbir.report.evaluation_page import write_evaluation_page
from cbir.report.query_page import write_query_page
from cbir.search.results import Answer
from cbir.text import printable

ECHO = ("printf", r"%s\0")


def words_of(command):
    printed = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def linked_files(page):
    addresses = [urlsplit(url) for url in page.eval_on_selector_all("a[href]", "all => all.map(a => a.href)")]
    assert {(address.scheme, address.query, address.fragment) for address in addresses} == {("file", "", "")}
    return [Path(os.fsdecode(unquote_to_bytes(address.path))) for address in addresses]


def test_a_query_page_shows_ranks_distances_and_missing_files(visit):
    Path("broken.png").write_bytes(b"not a picture")
    answers = [answer(paths=["green.png", "gone.png", "broken.png"]), Answer("navy", [])]
    write_query_page(answers, "page.html")
    page = visit()
    assert texts(page, ".tiles .tile") == [
        "1 green.png 0.1250 Good Bad",
        "missing 2 gone.png 0.2500",
        "missing 3 broken.png 0.3750",
    ]
    assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)") == [60, 60]
    assert texts(page, "section")[1] == "Query navy navy No results."  # Its words stand in for a picture.


def test_ticks_compose_a_command_that_bash_reads_back_whatever_the_names(visit):
    query = paint("it's\nthe query.png")
    write_query_page([answer(query, map(paint, AWKWARD_NAMES), ["--color=#c33 $x"])], "page.html", ECHO)
    page = visit()
    expected = ["--color=#c33 $x", query]
    for place, name in enumerate(AWKWARD_NAMES):
        page.get_by_label("Bad" if place % 2 else "Good").nth(place).check()
        expected += ["--unlike" if place % 2 else "--like", name]
    page.get_by_role("button").click()
    page.get_by_text("Copied").wait_for()
    assert words_of(page.evaluate("navigator.clipboard.readText()")) == expected
    assert words_of(page.inner_text("code")) == expected
    assert page.locator(".name").all_text_contents() == [printable(name) for name in AWKWARD_NAMES]
    assert linked_files(page) == [Path(name).absolute() for name in [query, *AWKWARD_NAMES]]


def test_earlier_verdicts_are_kept_and_can_be_changed(visit):
    earlier = ["--like=./green.png", "--unlike=blue.png", "--like=elsewhere.png"]
    write_query_page([answer(options=earlier), answer("blue.png")], "page.html")
    page = visit()
    start = "cbir query --like=elsewhere.png red.png"
    assert texts(page, "code")[0] == f"{start} --like green.png --unlike blue.png"
    page.get_by_label("Bad").nth(0).check()
    page.get_by_label("Bad").nth(1).uncheck()
    assert texts(page, "code") == [f"{start} --unlike green.png", "cbir query blue.png"]


def test_the_composed_command_runs_the_next_round(visit):
    def run(command):
        scripts = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
        subprocess.run(["bash", "-c", command], env=os.environ | scripts, check=True)

    paint(Path("photos", AWKWARD_NAMES[7]))
    paint("photos/other.png", COLORS["blue"])
    cbir.build_index("photos", "photos.h5", descriptors=["rgb"])
    run("cbir query -i photos.h5 red.png --html page.html")
    page = visit()
    page.get_by_label("Good").first.check()
    run(page.inner_text("code") + " --html next.html")
    page = visit("next.html")
    assert texts(page, ".name") == ["other.png"]
    assert f"--like=photos/{AWKWARD_NAMES[7]}" in words_of(f"{shlex.join(ECHO)} {page.inner_text('code')}")


@pytest.mark.parametrize("file", ["deep/er/page.html", "link/page.html"])
def test_links_work_from_wherever_the_page_is_written(visit, file):
    Path("deep/er").mkdir(parents=True)
    Path("link").symlink_to("deep/er")
    write_query_page([answer(paths=["link/../../green.png"])], file)
    assert linked_files(visit(file)) == [Path("red.png").absolute(), Path("green.png").absolute()]


def test_a_page_moved_with_its_photos_still_links_to_them(visit):
    write_query_page([answer(paint("old/a.png"), [])], "old/page.html")
    Path("old").rename("new")
    assert linked_files(visit("new/page.html")) == [Path("new/a.png").absolute()]


def test_an_evaluation_page_has_scores_classes_curves_and_worst_queries(visit):
    better = result("blend", (0.5, 0.7, 0.9), comparison=Comparison("hsv166/l1", "mAP", 0.2, 0.1, 0.3, 3))
    write_evaluation_page([result(), better], "page.html")
    page = visit()
    assert texts(page, "#scores tr")[1:] == [
        "hsv166/l1 0.5000 0.3333 3",
        "blend 0.7000 0.3333 +0.2000 +0.1000 to +0.3000 3",
    ]
    assert texts(page, "#scores .top") == ["0.3333", "0.7000", "0.3333"]
    assert texts(page, "#classes tr")[1:] == ["cold 2 0.3000 0.8000", "warm 1 0.9000 0.5000"]
    assert texts(page, "#worst .tiles")[0] == "Query green.png AP 0.2000 1 ✗ red.png 2 ✓ blue.png"
    curves = page.eval_on_selector_all(
        ".chart polyline", "all => all.map(line => [...line.points].map(point => [point.x, 1 - point.y]))"
    )
    np.testing.assert_allclose(curves[0], np.linspace([0, 1], [1, 0.5], 11), atol=1e-4)
    np.testing.assert_allclose(curves[2], [[0.5, 0.75], [1, 0.5]])


def test_the_best_of_a_measure_that_counts_errors_is_the_lowest(visit):
    scores = [{"mAP": np.full(3, value), "ANMRR": np.full(3, 1 - value)} for value in (0.2, 0.9)]
    write_evaluation_page([result(shown=("mAP", "ANMRR"), per_query=each) for each in scores], "page.html")
    assert texts(visit(), "#scores .top") == ["0.9000", "0.1000"]


def test_methods_scored_on_different_queries_say_so_and_do_not_compete(visit):
    fewer = result("lbp", feedback=1, unscored=2, query_classes=["warm", "warm", "cold"])
    write_evaluation_page([result(feedback=1), fewer], "page.html")
    page = visit()
    assert texts(page, "#scores td:last-child") == ["3", "3 of 5"]
    assert texts(page, "#classes td:nth-child(2)") == ["1–2", "1–2"]
    assert texts(page, ".top") == []


def write_every_page(name):
    write_query_page([answer(name, [name] * 3)], "query.html")
    write_duplicates_page([Group([Copy(name, 60, 40, 1, 0.0, True)] * 9)], "duplicates.html")
    named = {"query_paths": [name] * 3, "query_classes": [name] * 3, "protocol": name}
    named["comparison"] = Comparison(name, "mAP", 0, 0, 0, 3)
    write_evaluation_page([result(name, **named)] * 9, "evaluation.html")
    return ["query.html", "duplicates.html", "evaluation.html"]


def test_pages_keep_names_as_text_fit_a_phone_and_follow_dark_mode(visit):
    for file in write_every_page(paint("long" * 30 + os.fsdecode(b"/\"'><b>\xff") + "name" * 30 + ".png")):
        page = visit(file)
        page.set_viewport_size({"width": 340, "height": 700})
        assert page.locator("b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        for scheme, bright in [("light", True), ("dark", False)]:
            page.emulate_media(color_scheme=scheme)
            red = page.evaluate(r"+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")
            assert (red > 128) == bright
