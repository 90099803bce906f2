"""`cbir duplicates` and `cbir diff`."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from copy_kit import CAMERA, checks, indexed, invoice, save, scaled, scene  # noqa: F401
from photo_kit import cli, scratch  # noqa: F401
from PIL import ImageOps


@pytest.fixture
def out(capsys):
    def printed(*arguments):
        assert cli(*arguments) == 0
        return capsys.readouterr().out

    return printed


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def test_duplicates_in_every_format(out):
    shutil.copy(save("a.jpg", scene()), "b.jpg")
    save("mirrored.jpg", ImageOps.mirror(scene()), quality=80)
    save("other.jpg", scene(500))
    indexed()
    (group,) = objects(out("duplicates", "-f", "jsonl", "--html", "d.html"))
    assert (group["paths"], group["spare"]) == (["a.jpg", "b.jpg"], ["b.jpg"])
    assert [(copy["identical"], copy["distance"]) for copy in group["copies"]] == [(True, 0), (True, 0)]
    assert "b.jpg" in Path("d.html").read_text()
    assert out("duplicates", "-0") == "a.jpg\0b.jpg\0\0"
    assert [line.split()[1::3] for line in out("duplicates", "--similar").splitlines()[1:]] == [
        ["keep", "a.jpg"],
        ["spare", "b.jpg"],
        ["similar", "mirrored.jpg"],
    ]
    rows = csv.DictReader(io.StringIO(out("duplicates", "-f", "csv")))
    assert [(row["path"], row["keeper"]) for row in rows] == [("a.jpg", ""), ("b.jpg", "a.jpg")]
    for wider in [], ["--similar"], ["-t", 2]:
        assert out("duplicates", "--spare", *wider) == "b.jpg\n"
    assert out("duplicates", "--spare", "-0") == "b.jpg\0"
    assert [
        (each["path"], each["keeper"]) for each in objects(out("duplicates", "--spare", "-f", "jsonl"))
    ] == [("b.jpg", "a.jpg")]
    assert out("duplicates", "--spare", "--keep", ".") == ""


def test_diff(out):
    save("photos/photo.jpg", scene(), CAMERA)
    save("photos/small.jpg", scaled(scene(500), 0.5))
    save("photos/invoice.png", invoice(1833))
    save("photos/live.jpg", scene(300))
    shutil.copytree("photos", "card", ignore=lambda _, names: ["small.jpg", "invoice.png"])
    Path("card/live.mov").write_bytes(b"film")
    save("card/forwarded.jpg", scaled(scene(), 0.7), quality=70)
    save("card/large.jpg", scene(500))
    save("card/invoice.png", invoice(1853))
    save("card/unrelated.jpg", scene(200))
    Path("card/broken.jpg").write_bytes(b"no picture")
    index, before = indexed("photos"), Path("cbir.h5").read_bytes()
    new = [f"card/{name}" for name in ("broken.jpg", "invoice.png", "large.jpg", "live.jpg", "unrelated.jpg")]
    expected = [{"path": path, "status": "new", "copy": None} for path in new]
    expected += [
        {"path": f"card/{name}.jpg", "status": "known", "copy": "photos/photo.jpg"}
        for name in ("forwarded", "photo")
    ]
    expected.sort(key=lambda finding: finding["path"])
    new.append("card/live.mov")
    expected.append({"path": "card/live.mov", "status": "new", "copy": None})
    assert objects(out("diff", "card", "-f", "jsonl")) == expected
    assert [finding._asdict() for finding in index.diff("card")] == expected
    assert out("diff", "card", "--new", "-f", "paths").split() == new
    assert out("diff", "card", "--known", "-0") == "card/forwarded.jpg\0card/photo.jpg\0"
    Path("list").write_text("card/photo.jpg\n")
    assert out("diff", "--files-from", "list").split()[3:] == ["known", "card/photo.jpg", "photos/photo.jpg"]
    assert Path("cbir.h5").read_bytes() == before


def test_diff_decodes_no_file_that_it_knows_by_its_bytes(monkeypatch):
    shutil.copy(save("photos/a.jpg", scene()), "b.jpg")
    index = indexed("photos")
    monkeypatch.setattr("cbir.copies.diff.load_sizes", None)
    assert index.diff("b.jpg") == [("b.jpg", "known", "photos/a.jpg")]


def test_only_another_file_that_is_there_makes_a_photo_known(caplog):
    shutil.copy(save("card/a.jpg", scene()), "card/b.jpg")
    shutil.copy(save("photos/c.jpg", scene(500)), "card/c.jpg")
    os.symlink("../card/a.jpg", "photos/link.jpg")
    index = indexed("photos", "card")
    assert [finding.copy for finding in index.diff("card")] == [None, None, "photos/c.jpg"]
    assert "does not count as its own copy" in caplog.text
    os.remove("photos/c.jpg")
    assert [finding.status for finding in index.diff("card")] == ["new"] * 3
    assert "could not be checked" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give a folder"), (["photos", "--new", "--known"], "not both"), (["crad"], "crad")],
)
def test_diff_refuses(arguments, message, capsys):
    save("photos/a.jpg", scene())
    indexed("photos")
    assert cli("diff", *arguments) != 0
    assert message in capsys.readouterr().err


def test_a_video_is_new_until_it_lies_beside_the_photos(out, caplog):
    save("card/a.jpg", scene())
    for name in "copied.MOV", "cut.MOV", "linked.MOV", "missing.mp4", "notes.txt":
        Path("card", name).write_bytes(b"film")
    shutil.copytree("card", "photos", ignore=shutil.ignore_patterns("missing*", "linked*"))
    Path("photos/cut.MOV").write_bytes(b"fi\0\0")
    os.symlink("../card/linked.MOV", "photos/linked.MOV")
    indexed("photos")
    assert out("diff", "card", "--new", "-0") == "card/cut.MOV\0card/linked.MOV\0card/missing.mp4\0"
    assert "1 file of other types: .txt" in caplog.text


def test_a_card_that_is_not_mounted_is_an_error(capsys):
    save("photos/a.jpg", scene())
    indexed("photos")
    os.mkdir("card")
    assert cli("diff", "card", "--new") == 1
    assert "no pictures in card" in capsys.readouterr().err


def test_a_name_with_a_line_break_is_not_printed_as_two_names(out, capsys):
    shutil.copy(save("a.jpg", scene()), "old\na.jpg")
    indexed()
    assert cli("duplicates", "--spare") == 2
    assert capsys.readouterr().out == ""
    assert out("duplicates", "--spare", "-0") == "old\na.jpg\0"
    assert cli("diff", "old\na.jpg", "--known", "-f", "paths") == 2
    assert capsys.readouterr().out == ""
