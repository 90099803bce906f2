"""`cbir methods NAME`, and the docstrings that it prints."""

import json
import re

import pytest

import cbir
from cbir.cli import run
from cbir.descriptors import FAMILIES, GROUPS, reference
from cbir.images.spaces import SPACES
from cbir.metrics import METRICS

# Taken before any test has registered a plug-in.
NAMES = reference.names()
COUNT = len(FAMILIES) + len(METRICS) + len(GROUPS) + len(reference.TOPICS)


@pytest.fixture
def methods(capsys):
    def printed(*arguments):
        assert run(["methods", *arguments]) == 0
        return capsys.readouterr().out

    return printed


@pytest.fixture
def entries(methods):
    return lambda *names: [json.loads(line) for line in methods(*names, "-f", "jsonl").splitlines()]


def test_every_name_has_a_definition_that_explains_its_parameters(entries):
    found = entries(*NAMES)
    assert len(found) == COUNT
    common = set(re.findall(r"^- `(\w+)", entries("options")[0]["definition"], re.MULTILINE))
    assert common == {"space", "bins", "grid", "norm", "light"}
    for entry in found:
        summary, *rest = entry["definition"].split("\n\n")
        assert summary == entry["summary"] and summary.endswith(".") and rest, summary
        explained = common | set(re.findall(r"[`:,](\w+)[`=]", entry["definition"]))
        assert set(entry.get("parameters", ())) <= explained, summary
        assert set(re.findall(r"`cbir methods ([\w-]+)`", entry["definition"])) <= set(reference.TOPICS)


@pytest.mark.parametrize(("columns", "widest"), [(80, 79), (200, 100)])
def test_a_page_fits_the_terminal_and_loses_no_word(methods, entries, monkeypatch, columns, widest):
    monkeypatch.setenv("COLUMNS", str(columns))
    pages = methods(*NAMES)
    assert max(map(len, pages.splitlines())) == widest
    words = " ".join(pages.split())
    assert all(" ".join(entry["definition"].split()) in words for entry in entries(*NAMES))


def test_a_descriptor_s_page(methods):
    page = methods("hsv166")
    assert page.startswith("hsv166 (descriptor)\n\n  Smith's HSV histogram")
    for fact in "Parameters +norm=l1 [|] l2 [|] none", "Numbers +166 by default", "Metric +intersection":
        assert re.search(f"^  {fact}$", page, re.MULTILINE)
    assert "emd" in page and "emd" not in methods("lbp")


def test_a_metric_says_what_it_suits_and_a_group_its_members(methods, entries):
    assert re.search(r"^  Suits +regions$", methods("by-region"), re.MULTILINE)
    assert entries("by-region")[0]["parameters"] == {"weights": "1x1x1x1x1", "turns": "false"}
    assert re.search(r"^  Members +eigenimage, modal-shape, wold$", methods("photobook"), re.MULTILINE)


def test_a_descriptor_and_its_metric_of_the_same_name_both_print(methods):
    assert re.findall(r"^\S.*", methods("wavelet"), re.MULTILINE) == [
        "wavelet (descriptor)",
        "wavelet (metric)",
    ]


def test_each_colour_space_has_a_list_item(methods):
    items = re.findall(r"^  - (.*?):", methods("spaces"), re.MULTILINE)
    assert re.findall(r"`(\w+)`", " ".join(items)) == list(SPACES)


def test_a_name_may_be_spelt_as_in_a_method(methods):
    assert methods("HIST:space=lab", "MPEG-7") == methods("hist", "mpeg7")


@pytest.mark.parametrize(
    ("name", "advice"), [("hsv16", "did you mean 'hsv166'?"), ("", "`cbir methods` lists them")]
)
def test_an_unknown_name_prints_no_page(capsys, name, advice):
    assert run(["methods", "lbp", name]) == 2
    printed = capsys.readouterr()
    assert not printed.out and advice in printed.err


def test_a_plug_in_s_page_keeps_its_example_and_needs_no_docstring(methods, request):
    @cbir.descriptor("documented", metric="l1")
    def documented(picture):
        """One number.

        For example:

            a  = 1
            bb = 2
        """
        return [1]

    @cbir.metric("bare")
    class Bare(METRICS["l2"]):
        pass

    request.addfinalizer(lambda: (FAMILIES.pop("documented"), METRICS.pop("bare")))
    assert "\n      a  = 1\n      bb = 2\n" in methods("documented")
    assert methods("bare").startswith("bare (metric)\n\n  Suits")
