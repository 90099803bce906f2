"""Sheets and plots, and what every written report promises."""

import base64
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from report_samples import AWKWARD_NAMES, COLORS, answer, paint, result

from cbir.copies.results import Copy, Group
from cbir.errors import CbirError, UsageError
from cbir.report import sheet, thumbnails
from cbir.report.duplicates_page import write_duplicates_page
from cbir.report.evaluation_page import write_evaluation_page
from cbir.report.plots import write_plot
from cbir.report.query_page import write_query_page
from cbir.report.sheet import write_sheet
from cbir.search.results import Answer


def box_of(color, file="sheet.png"):
    return Image.fromarray((np.asarray(Image.open(file)) == color).all(axis=2)).getbbox()


def test_a_sheet_puts_results_in_order_beside_the_query_and_keeps_their_shapes():
    paint("blue.png", COLORS["blue"], (400, 800))
    write_sheet([answer(paths=["green.png", "gone.png", "blue.png"])], "sheet.png")
    red, green, blue = map(box_of, COLORS.values())
    assert red[2] < green[0] < green[2] + sheet.WIDTH < blue[0]
    assert red[1] == green[1] == blue[1]
    assert (blue[2] - blue[0], blue[3] - blue[1]) == (sheet.HEIGHT // 2, sheet.HEIGHT)


def test_a_sheet_takes_any_name_shape_and_kind_of_query():
    paths = [*map(paint, AWKWARD_NAMES), paint("thin.png", size=(1, 5000))]
    array = np.full((2, 3, 3), COLORS["green"], np.uint8)
    queries = [Answer("array", [], image=array), Answer("-", [], image=Path("blue.png").read_bytes())]
    write_sheet([answer(paths=paths), *queries, Answer("navy", [])], "sheet.png")
    assert box_of(COLORS["red"])[3] < box_of(COLORS["green"])[1] < box_of(COLORS["blue"])[1]


def test_each_file_is_decoded_once(monkeypatch):
    loaded, load = [], thumbnails.load_sizes
    monkeypatch.setattr(thumbnails, "load_sizes", lambda path, size: loaded.append(path) or load(path, size))
    write_query_page([answer(), answer("green.png", ["red.png", "blue.png"])], "page.html")
    assert sorted(loaded) == ["blue.png", "green.png", "red.png"]


def test_a_photos_metadata_stays_out_of_a_page():
    exif = Image.Exif()
    exif[0x010E] = "private"
    photo = paint("photo.jpg", exif=exif, comment="private", xmp=b"private")
    write_query_page([answer(photo, [])], "page.html")
    (embedded,) = re.findall(r'base64,([^"]+)', Path("page.html").read_text("utf-8"))
    assert b"private" not in base64.b64decode(embedded)


def test_a_page_says_what_it_leaves_out():
    write_query_page([answer()] * 5000, "page.html")
    page = Path("page.html").read_text("utf-8")
    assert page.count("<img") == 1998
    assert "first 666 of 5,000 queries and 1,332 of 10,000 results" in page
    write_duplicates_page([Group([Copy("red.png", 1, 1, 1, 0, True)] * 3000)] * 2, "page.html")
    assert "first 1 of 2 groups and 2,000 of 6,000 files" in Path("page.html").read_text("utf-8")


def test_one_long_answer_is_cut_to_the_limit():
    (shown,), note = thumbnails.first_answers([answer(paths=["blue.png"] * 20)], 10)
    assert len(shown.hits) == 9
    assert note == "Showing the first 9 of 20 results: the limit is 10 pictures."


def test_a_sheet_stops_growing_at_its_limit(monkeypatch):
    monkeypatch.setattr(sheet, "MAX_PICTURES", 6)
    write_sheet([answer()] * 2, "full.png")
    write_sheet([answer()] * 5000, "cut.png")
    full, cut = np.asarray(Image.open("full.png")), np.asarray(Image.open("cut.png"))
    assert full.shape == cut.shape
    assert (full != cut).nonzero()[0].min() > len(full) - sheet.CAPTION - sheet.GAP


@pytest.mark.parametrize(
    ("write", "items", "suffix"),
    [(write_sheet, [answer()], ".png"), (write_sheet, [answer()], ".JPG"), (write_plot, [result()], ".png")],
)
def test_a_report_replaces_an_earlier_report_but_never_a_photo(write, items, suffix):
    write(items, f"report{suffix}")
    first = Path(f"report{suffix}").read_bytes()
    write(items * 2, f"report{suffix}")
    assert Path(f"report{suffix}").read_bytes() != first
    photo = Path(paint(f"photo{suffix}"))
    before = photo.read_bytes()
    with pytest.raises(UsageError, match="will not replace photo"):
        write(items, photo)
    assert photo.read_bytes() == before


@pytest.mark.parametrize(
    ("write", "items", "suffix"),
    [
        (write_query_page, [answer()], ".html"),
        (write_sheet, [answer()], ".png"),
        (write_plot, [result()], ".svg"),
    ],
)
def test_a_wrong_suffix_or_a_missing_folder_gets_a_clear_error(write, items, suffix):
    with pytest.raises(UsageError, match=f"ends in {suffix}"):
        write(items, "cbir.h5")
    with pytest.raises(CbirError, match=f"cannot write nowhere/a{suffix}: there is no folder"):
        write(items, f"nowhere/a{suffix}")


def test_a_plot_names_each_method_as_text_and_is_reproducible():
    results = [result("_a$b$"), result("blend", (1, 1, 1), feedback=1)]
    write_plot(results, "a.svg")
    write_plot(results, "b.svg")
    words = {text.text for text in ElementTree.parse("a.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {"_a$b$  (mAP 0.500)", "blend after 1 round  (mAP 1.000)", "Recall", "Precision at k"} <= words
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()


def test_only_plots_need_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    write_evaluation_page([result(query_classes=[])], "page.html")
    assert "<polyline" in Path("page.html").read_text("utf-8")
    with pytest.raises(CbirError, match="'plot' extra"):
        write_plot([result()], "plot.svg")
