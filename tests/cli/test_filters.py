"""`cbir list`, `cbir annotate`, and the filters and columns of the other commands."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from column_kit import holiday

import cbir
from cbir.cli import run

TABLE = (
    "file,label,price\n2015/a.jpg,sea,1.5\nb.jpg,sea,20\nc.jpg,town,30\nold/a.jpg,town,\ncopy.jpg,town,7\n"
)


@pytest.fixture(scope="module")
def library(tmp_path_factory, samples):
    top = tmp_path_factory.mktemp("library")
    holiday(top / "photos", samples)
    shutil.copy(top / "photos/2015/c.jpg", top / "photos/2015/copy.jpg")
    cbir.build_index(top / "photos", top / "cbir.h5", ["hsv166", "keypoints"], jobs=1)
    (top / "table.csv").write_text(TABLE)
    assert run(["annotate", str(top / "table.csv"), "-i", str(top / "cbir.h5")]) == 0
    return top


@pytest.fixture
def out(library, monkeypatch, capsys):
    monkeypatch.chdir(library / "photos")
    monkeypatch.setenv("CBIR_INDEX", str(library / "cbir.h5"))

    def printed(command, *more, status=0):
        assert run([*command.split(), *map(str, more)]) == status
        return capsys.readouterr().err if status else capsys.readouterr().out

    return printed


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def test_list_in_every_format(out):
    assert objects(out("list -f jsonl")) == cbir.open_index().list()
    assert out("list --taken 2015-06..2015-08 --sort -taken -0") == "2015/b.jpg\0" + "2015/a.jpg\0"
    assert out("list --near -17,179.9,100km -k 1 -f paths") == "2015/c.jpg\n"
    assert out("list --tag zoe --columns keywords,price").split() == [
        "path",
        "keywords",
        "price",
        "2015/a.jpg",
        "Zoë;",
        "beach",
        "1.5",
    ]
    assert "Canon EOS 5D" in out("list")
    rows = list(csv.DictReader(io.StringIO(out("list -f csv"))))
    assert (rows[0]["keywords"], rows[1]["caption"], rows[1]["keywords"]) == ("Zoë; beach", "'=A <b>dog", "")
    assert "price (number)" in out("list --sort prize", status=2)


def test_among_reads_standard_input(out, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"old/a.jpg\0b.jpg\0")))
    assert out("list --among - -f paths") == "2015/b.jpg\nold/a.jpg\n"
    assert "cannot hold both" in out("query - --among -", status=2)


COMMANDS = [
    "query old/a.jpg",
    "match 2015/c.jpg --include-self",
    "label -g label",
    "duplicates",
    "audit",
    "group -n 2",
]


@pytest.mark.parametrize("command", [*COMMANDS, "label --numbers -g price"])
def test_filters_and_columns_work_alike(out, command):
    prices = {record["path"]: record["price"] for record in cbir.open_index().list()}
    rows = list(csv.DictReader(io.StringIO(out(command, "-f", "csv", "--where=price>5", "--columns=price"))))
    assert rows
    assert all(float(row["price"]) == prices[row["path"]] > 5 for row in rows)
    assert "2015/copy.jpg" in out(command, "-f", "paths")
    assert "2015/copy.jpg" not in out(command, "-f", "paths", "--where=price!=7")
    assert '"camera": "Canon EOS 5D"' in out(command, "-f", "jsonl", "--columns", "camera")
    assert "Canon EOS 5D" in out(command, "--columns", "camera")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_holds_columns_only_when_asked(out, command, tmp_path):
    out(command, "--html", tmp_path / "plain.html")
    out(command, "--html", tmp_path / "asked.html", "--columns", "camera,caption")
    plain, asked = ((tmp_path / name).read_text() for name in ("plain.html", "asked.html"))
    assert "camera Canon EOS" in asked
    assert "Canon EOS" not in plain
    assert "<b>dog" not in asked


def test_an_export_holds_columns_only_when_asked(out, tmp_path):
    out("export", tmp_path / "plain.npz")
    out("export --taken ..2015-06 --columns price,keywords", tmp_path / "asked.npz")
    assert list(np.load(tmp_path / "plain.npz")) == ["paths", "vectors"]
    asked = np.load(tmp_path / "asked.npz")
    assert asked["column_keywords"].tolist() == ["Zoë; beach", "Anna Berg"]
    assert np.array_equal(asked["column_price"], [1.5, np.nan], equal_nan=True)


def test_a_column_does_not_displace_a_key_of_the_output(out):
    last = objects(out("label --label label --columns label -f jsonl"))[-1]
    assert last["label"] in ("sea", "town")
    assert last["column_label"] is None


def test_a_column_is_ground_truth(out, library):
    Path(library / "labels.csv").write_text("\n".join(line.rsplit(",", 1)[0] for line in TABLE.splitlines()))
    truths = ["-g", library / "labels.csv"], ["-g", "label"], ["--label", "label"]
    scores = [objects(out("eval -d hsv166 -f jsonl", *truth))[0] for truth in truths]
    assert [(each["queries"], each["mAP"]) for each in scores] == [(5, scores[0]["mAP"])] * 3
    assert "did you mean 'label'?" in out("eval -g lable", status=2)


def test_folding_and_words(out):
    assert len(out("query old/beaches.jpg -f paths").split()) == 6
    assert len(out("query old/beaches.jpg -f paths --stack").split()) == 5
    assert len(out("query old/beaches.jpg -f paths --one-per label").split()) == 3
    (hit,) = objects(out("query --text Anna -f jsonl"))
    assert (hit["path"], hit["tagged"]) == ("old/a.jpg", True)
    assert "--text 'beach at sunset'" in out("query", "beach at sunset", status=1)
    assert "--text 'beach at sunset'" in out("query beach at sunset", status=1)
    assert "--text" not in out("query missing.jpg", status=1)


@pytest.mark.parametrize("filters", [[], ["--tag", "zoe"]])
def test_a_query_loads_the_filters_only_if_it_has_some(out, filters):
    script = (
        "import sys; from cbir.cli import run; run(sys.argv[1:]); print('cbir.search.columns' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "query", "old/a.jpg", "-d", "hsv166", *filters],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split()[-1] == str(bool(filters))
