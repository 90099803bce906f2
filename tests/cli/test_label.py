"""`cbir label`."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from toy_model import toy_index  # noqa: F401

from cbir.cli import run
from cbir.report import labels_page


@pytest.fixture
def examples(samples, sample_index, tmp_path, monkeypatch):
    monkeypatch.chdir(samples)
    monkeypatch.setenv("CBIR_INDEX", str(sample_index))
    names = ["<b>zero</b>", "=one", *"23456789"]
    lines = [f"{100 * kind + n}.jpg,{name}" for kind, name in enumerate(names) for n in range(3)]
    (tmp_path / "examples.csv").write_text("\n".join(["path,label", *lines]))
    return tmp_path / "examples.csv"


@pytest.fixture
def printed(capsys):
    def run_well(*arguments):
        assert run(list(map(str, arguments))) == 0
        return capsys.readouterr()

    return run_well


def test_every_format_says_the_same(examples, printed):
    asked = "label", "-g", examples, "-dhsv166", "--min-confidence", "0.5"
    out, err = printed(*asked, "-f", "jsonl")
    objects = [json.loads(line) for line in out.splitlines()]
    assert len(objects) == 100
    assert objects[0] == {"path": "0.jpg", "label": "<b>zero</b>", "confidence": 1}
    assert all((each["label"] is None) == (each["confidence"] < 0.5) for each in objects)
    labelled = [each["path"] for each in objects if each["label"]]
    assert 30 < len(labelled) < 100
    assert f"labelled {len(labelled) - 30} pictures from 30 examples by hsv166/intersection" in err
    assert re.search(r"leave-one-out accuracy: \d+\.\d% of 30 examples", err)
    assert printed(*asked, "-0").out.split("\0")[:-1] == labelled
    rows = list(csv.DictReader(io.StringIO(printed(*asked, "-f", "csv").out)))
    assert [row["path"] for row in rows if row["label"]] == labelled
    assert not any(row["label"].startswith("=") for row in rows)
    assert printed(*asked).out.splitlines()[1].split() == ["<b>zero</b>", "1.0000", "0.jpg"]


def test_a_mislabelled_example_shows_as_a_confusion(examples, printed):
    examples.write_text(examples.read_text() + "\n103.jpg,2")
    assert (
        "96.8% of 31 examples\ncommonest confusions:\n  2 taken for =one: 1"
        in printed("label", "-g", examples).err
    )


def test_its_csv_is_ground_truth(examples, printed, tmp_path):
    (tmp_path / "labels.csv").write_text(
        printed("label", "-g", examples, "--min-confidence", "0.5", "-fcsv").out
    )
    assert json.loads(printed("eval", "-g", tmp_path / "labels.csv", "-dblend", "-fjsonl").out)["mAP"] > 0.5


def test_the_page_shows_the_least_sure_first(examples, printed, tmp_path, monkeypatch):
    monkeypatch.setattr(labels_page, "MAX_PICTURES", 50)
    out = printed("label", "-g", examples, "-fjsonl", "--html", tmp_path / "labels.html").out
    objects = sorted(map(json.loads, out.splitlines()), key=lambda each: each["confidence"])
    page = (tmp_path / "labels.html").read_text()
    assert "<b>zero" not in page
    assert "of 100 pictures: the least sure of each label" in page
    sections = [
        re.findall(r'class="name" title="(.*?)"', part) for part in page.split('<section id="label-')[1:]
    ]
    assert len(sections) == 10
    assert sum(map(len, sections)) <= 50
    for paths, label in zip(sections, sorted({each["label"] for each in objects}), strict=True):
        assert paths == [each["path"] for each in objects if each["label"] == label][: len(paths)]


def test_names(toy_index, printed):  # noqa: F811
    out = printed("label", "-i", toy_index, "--names", "red,green", "--names", "blue", "-fjsonl").out
    assert [
        Path(each["path"]).stem.split("-")[0] == each["label"] for each in map(json.loads, out.splitlines())
    ] == [True] * 6
