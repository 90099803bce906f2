"""`cbir duplicates` and `cbir diff`."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from copy_kit import CAMERA, copy, indexed, invoice, save, scaled, scene, write
from photo_kit import cli, scratch  # noqa: F401
from PIL import Image, ImageFilter, ImageOps

import cbir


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
    assert [(each["identical"], each["distance"]) for each in group["copies"]] == [(True, 0), (True, 0)]
    assert "b.jpg" in Path("d.html").read_text()
    assert out("duplicates", "-0") == "a.jpg\0b.jpg\0\0"
    assert [line.split()[1:5:3] for line in out("duplicates", "--similar").splitlines()[1:]] == [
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
    findings = objects(out("diff", "card", "-f", "jsonl"))
    assert [finding._asdict() for finding in index.diff("card")] == findings
    reasons = {Path(finding["path"]).name: finding.pop("reason") for finding in findings}
    assert findings == expected
    assert reasons == {
        "broken.jpg": "it cannot be read: not a picture in a supported format",
        "forwarded.jpg": None,
        "invoice.png": "no indexed file has the same picture",
        "large.jpg": "photos/small.jpg is only a poorer copy of it",
        "live.jpg": "it has live.mov beside it, which photos/live.jpg lacks",
        "photo.jpg": None,
        "unrelated.jpg": "no indexed file has the same picture",
        "live.mov": "no other file in the indexed folders has its bytes",
    }
    assert out("diff", "card", "--new", "-f", "paths").split() == new
    assert out("diff", "card", "--known", "-0") == "card/forwarded.jpg\0card/photo.jpg\0"
    Path("list").write_text("card/photo.jpg\n")
    assert out("diff", "--files-from", "list").split()[3:] == ["known", "card/photo.jpg", "photos/photo.jpg"]
    assert Path("cbir.h5").read_bytes() == before


def test_diff_decodes_no_file_that_it_knows_by_its_bytes(monkeypatch):
    shutil.copy(save("photos/a.jpg", scene()), "b.jpg")
    index = indexed("photos")
    monkeypatch.setattr("cbir.copies.diff.load_sizes", None)
    assert index.diff("b.jpg") == [("b.jpg", "known", "photos/a.jpg", None)]


def test_only_another_file_that_is_there_makes_a_photo_known(caplog):
    shutil.copy(save("card/a.jpg", scene()), "card/b.jpg")
    shutil.copy(save("photos/c.jpg", scene(500)), "card/c.jpg")
    os.symlink("../card/a.jpg", "photos/link.jpg")
    index = indexed("photos", "card")
    assert [finding.copy for finding in index.diff("card")] == [None, None, "photos/c.jpg"]
    assert "does not count as its own copy" in caplog.text
    os.remove("photos/c.jpg")
    assert [finding.status for finding in index.diff("card")] == ["new"] * 3
    assert "left out 1 indexed file" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give a folder"), (["photos", "--new", "--known"], "not both"), (["crad"], "crad")],
)
def test_diff_refuses(arguments, message, capsys):
    save("photos/a.jpg", scene())
    indexed("photos")
    assert cli("diff", *arguments) != 0
    assert message in capsys.readouterr().err


def test_a_video_is_new_until_the_indexed_folders_hold_its_bytes(out, caplog):
    save("card/a.jpg", scene())
    for name in "copied.MOV", "cut.MOV", "linked.MOV", "missing.mp4", "notes.txt":
        write(f"card/{name}", name)
    shutil.copytree("card", "photos", ignore=shutil.ignore_patterns("missing*", "linked*"))
    Path("photos/cut.MOV").write_bytes(b"cut\0\0\0\0")
    os.symlink("../card/linked.MOV", "photos/linked.MOV")
    indexed("photos")
    assert out("diff", "card", "--new", "-0") == "card/cut.MOV\0card/linked.MOV\0card/missing.mp4\0"
    assert "1 file of other types: .txt" in caplog.text


@pytest.mark.parametrize("suffix", ["mp4", "MOD", "TOD", "VOB", "dv"])
def test_a_video_is_found_under_any_name_in_any_indexed_folder(suffix):
    save("photos/a.jpg", scene())
    for name, film in ("one", "film 1"), ("two", "film 2"), ("three", "film 3"), ("four", "film 4"):
        write(f"card/{name}.{suffix}", film)
    write(f"photos/videos/2015/wedding.{suffix}", "film 1")
    write(f"photos/Trash/two.{suffix}", "film 2")
    write(f"photos/three.{suffix}", "film 3")
    write("card/three.srt", "its route")
    index = indexed("photos")
    known = {finding.path: finding.copy for finding in index.diff("card") if finding.status == "known"}
    assert known == {f"card/one.{suffix}": f"photos/videos/2015/wedding.{suffix}"}
    assert index.diff(f"card/one.{suffix}")[0].status == "known"


@pytest.mark.parametrize("way", ["indexed", "excluded", "forgotten", "spare"])
def test_a_video_counts_only_in_a_folder_that_the_index_takes_in(way):
    save("photos/a.jpg", scene())
    save("photos/films/b.jpg", scene(200))
    write("photos/films/clip.mov", "film"), write("card/clip.mov", "film")
    indexed("photos")
    if way == "spare":
        write("photos/films/.cbir-spare", "")
    options = {"excluded": {"exclude": ["films"]}, "forgotten": {"forget": ["photos/films"]}}
    cbir.build_index([], "cbir.h5", jobs=1, **options.get(way, {}))
    (finding,) = cbir.open_index("cbir.h5").diff("card")
    assert finding.status == ("known" if way == "indexed" else "new")


def test_a_file_that_is_indexed_itself_gets_its_true_reason():
    small = scaled(Image.open(save("photos/a.jpg", scene())), 0.6)
    save("backup/a.jpg", small, comment="Our house"), save("backup/b.jpg", scene(200))
    reasons = [finding.reason for finding in indexed("photos", "backup").diff("backup")]
    assert reasons == ["photos/a.jpg lacks its comment", "no other indexed file has the same picture"]


def test_two_listed_videos_are_not_known_beside_each_other():
    save("photos/a.jpg", scene())
    videos = [write(f"photos/{folder}/clip.mov", "film") for folder in ("one", "two")]
    index = indexed("photos")
    assert [finding.copy for finding in index.diff([], files=videos)] == [None, None]
    assert [finding.copy for finding in index.diff([], files=videos[:1])] == videos[1:]


def test_folders(out):
    for number in 100, 300, 500:
        copy(save(f"2015/{number}.jpg", scene(number)), f"backup/{number}.jpg")
    copy("2015/100.jpg", "sent/100.jpg", "notes/100.jpg")
    save("sent/200.jpg", scene(200))
    write("notes/read me.txt", "the only copy")
    index = indexed("2015", ".")
    assert out("duplicates", "--folders").splitlines() == [
        "all 3 pictures of backup/ are in 2015/",
        "the only picture of notes/ is in 2015/, but it also holds 1 other file or folder",
        "1 of the 2 pictures of sent/ is in 2015/",
    ]
    overlaps = cbir.folder_overlaps(index.duplicates())
    assert objects(out("duplicates", "--folders", "-f", "jsonl")) == [each._asdict() for each in overlaps]
    assert overlaps[0].bytes == sum(path.stat().st_size for path in Path("backup").iterdir())
    assert out("duplicates", "--folders", "-0") == "backup/\0"
    save("backup/not indexed yet.jpg", scene(700))
    assert out("duplicates", "--folders").startswith("3 of the 4 pictures of backup/ are in 2015/")
    assert out("duplicates", "--folders", "-0") == ""


def test_under_and_several_indexes(out):
    copy(save("one/a.jpg", scene()), "two/a.jpg", "two/b.jpg")
    save("two/small.jpg", scaled(Image.open(save("one/c.jpg", scene(500))), 0.5))
    for name, folders in {"one": "one", "two": "two", "both": ["one", "two"]}.items():
        cbir.build_index(folders, f"{name}.h5", jobs=1)
    everything = "two/a.jpg\ntwo/b.jpg\ntwo/small.jpg\n"
    assert out("duplicates", "--spare", "-i", "one.h5", "-i", "two.h5") == everything
    assert out("duplicates", "--spare", "-i", "one.h5", "-i", "both.h5") == everything
    assert out("duplicates", "--spare", "-i", "both.h5", "--under", "two") == "two/b.jpg\n"
    assert (
        out("duplicates", "--spare", "-i", "two.h5", "-i", "one.h5", "--under", "two", "--similar")
        == "two/b.jpg\n"
    )
    copy("two/small.jpg", "card/small.jpg")
    save("card/poor.jpg", "one/c.jpg", quality=50)
    assert out("diff", "card", "--new", "-0", "-i", "two.h5", "-i", "one.h5") == ""


def test_bursts_put_the_sharpest_first_and_are_never_spare(out):
    for second, blur in enumerate([1.5, 0, 0.8]):
        shot = scene().crop((second, 0, 170 + second, 120)).filter(ImageFilter.GaussianBlur(blur))
        save(f"{second}.jpg", shot, CAMERA | {"DateTimeOriginal": f"2020:01:02 03:04:0{second}"})
    copy(save("other.jpg", scene(500), CAMERA), "other copy.jpg")
    indexed()
    (burst,) = objects(out("duplicates", "--bursts", "-f", "jsonl", "--html", "bursts.html"))
    assert (burst["paths"], burst["spare"]) == (["1.jpg", "2.jpg", "0.jpg"], [])
    assert "Sharpest" in Path("bursts.html").read_text()
    assert (out("duplicates", "--bursts", "--spare"), out("duplicates", "--spare")) == (
        "",
        "other copy.jpg\n",
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["--bursts", "--move-to", "spare"],
        ["--bursts", "--similar"],
        ["--folders", "--move-to", "spare"],
        ["--move-back", "spare", "--under", "."],
        ["--files-from", "a.jpg"],
    ],
)
def test_duplicates_refuses_options_that_would_be_ignored(arguments, capsys):
    copy(save("a.jpg", scene()), "b.jpg")
    indexed()
    assert cli("duplicates", *arguments) == 2
    assert arguments[0] in capsys.readouterr().err
    assert Path("b.jpg").exists()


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
