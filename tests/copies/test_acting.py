"""`duplicates --move-to`, `--move-back` and `diff --copy-to`."""

import errno
import json
import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from copy_kit import copy, indexed, save, scaled, scene, spare, tree, write
from photo_kit import cli, scratch  # noqa: F401
from PIL import Image

import cbir
from cbir.copies import transfer


def visible(folder):
    return sorted(name for name in tree(folder) if not os.path.basename(name).startswith("."))


@pytest.fixture(params=["one disk", "two disks", "no links"])
def disks(request, monkeypatch):
    """With two disks, each top folder is on a file system of its own."""
    link = os.link

    def limited_link(source, target):
        tops = {Path(os.path.relpath(os.fsdecode(path))).parts[0] for path in (source, target)}
        if request.param == "no links":
            raise OSError(errno.EPERM, "not permitted")
        if request.param == "two disks" and len(tops) == 2:
            raise OSError(errno.EXDEV, "another device")
        link(source, target)

    monkeypatch.setattr(os, "link", limited_link)


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Stop at a numbered change to the disk, and allow no later one, so that nothing is tidied up."""
    steps, outcome = count(), []

    def counted(function):
        def call(*given, **more):
            if next(steps) >= step:
                outcome.append("killed")
                raise Killed
            return function(*given, **more)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in "link", "unlink", "rename", "fsync", "mkdir", "rmdir", "utime":
            patch.setattr(os, name, counted(getattr(os, name)))
        yield outcome


@pytest.fixture
def library():
    copy(save("photos/2015/x.jpg", scene()), "photos/backup/x.jpg")
    for name in "x.xmp", "x_HEVC.MOV":
        copy(write(f"photos/2015/{name}", name), f"photos/backup/{name}")
    copy(save("photos/2015/y.jpg", scene(500)), "photos/2015/y (1).jpg")
    return indexed("photos")


MOVED = ["photos/2015/y (1).jpg", "photos/backup/x.jpg", "photos/backup/x.xmp", "photos/backup/x_HEVC.MOV"]


def test_spare_files_move_with_their_companions_and_come_back(library, disks, capsys):
    before = tree()
    assert cli("duplicates", "--move-to", "set aside", "-f", "jsonl") == 0
    printed = capsys.readouterr()
    assert (
        sorted(json.loads(line)["path"] for line in printed.out.splitlines()) == visible("set aside") == MOVED
    )
    assert "cbir duplicates --move-back 'set aside'" in printed.err
    assert all(tree("set aside")[name] == before[name] for name in MOVED)
    assert visible("photos") == ["2015/x.jpg", "2015/x.xmp", "2015/x_HEVC.MOV", "2015/y.jpg"]
    assert cli("duplicates", "--move-back", "set aside") == 0
    assert tree() == before
    assert cli("duplicates", "--move-back", "set aside") == 1


def test_a_move_survives_a_kill_at_every_step(library, disks):
    before = tree()
    for step in count():
        groups = library.duplicates()
        with killed_at(step) as outcome:
            library.move_spare(groups, "spare")
        assert all(before[name] in (tree().get(name), tree("spare").get(name)) for name in before)
        if step % 2:
            library.move_spare(library.duplicates(), "spare")
            assert visible("spare") == MOVED
            assert not any(map(os.path.lexists, MOVED))
            with killed_at(step - 1):
                cbir.move_back("spare")
        if Path("spare/.cbir-moved.jsonl").exists():
            cbir.move_back("spare")
        assert {name: file for name, file in tree().items() if name != "spare/.cbir-spare"} == before
        if not outcome:
            break
    assert step > 8


def test_a_keeper_is_checked_just_before_the_move(library):
    groups = library.duplicates()
    write("photos/2015/x.xmp", "new edits")
    os.remove("photos/2015/y.jpg")
    assert [(each.status, each.reason) for each in library.move_spare(groups, "spare")] == [
        ("failed", "it or its keeper photos/2015/y.jpg has gone or changed"),
        ("failed", "it has x.xmp beside it, which photos/2015/x.jpg lacks"),
    ]
    assert all(map(os.path.exists, MOVED))


def test_neither_a_move_nor_its_undoing_overwrites(library, disks):
    write("spare/photos/backup/x.xmp", "someone else's")
    library.move_spare(library.duplicates(), "spare")
    assert visible("spare/photos/backup") == ["x-2.jpg", "x-2.xmp", "x-2_HEVC.MOV", "x.xmp"]
    write("photos/backup/x.jpg", "a new file")
    failed = [each.path for each in cbir.move_back("spare") if each.status == "failed"]
    assert failed == ["spare/photos/backup/x-2.jpg"]
    assert Path("photos/backup/x.jpg").read_text() == "a new file"
    os.remove("photos/backup/x.jpg")
    assert [each.to for each in cbir.move_back("spare")] == ["photos/backup/x.jpg"]
    assert list(tree("spare")) == ["photos/backup/x.xmp"]


def test_a_companion_stays_while_another_picture_needs_it():
    save("x.png", save("x.jpg", scene()))
    write("x.txt", "cat")
    copy(save("a/y.jpg", scene(500)), "b/y.jpg")
    copy(save("a/y.png", scene(300)), "b/y.png")
    copy(write("a/y.txt", "dog"), "b/y.txt")
    write("b/y.png.xmp", "crop")
    index = indexed("a", ".")
    groups = index.duplicates()
    assert sorted(path for group in groups for path in group.spare) == ["a/y.png", "b/y.jpg", "x.png"]
    index.move_spare(groups, "spare")
    assert {"x.txt", "a/y.txt", "b/y.txt", "b/y.png", "b/y.png.xmp"} <= set(visible("."))


def test_a_raw_that_is_not_indexed_moves_with_its_jpeg():
    copy(save("a/x.jpg", scene()), "b/x.jpg")
    copy(write("a/x.CR2", "unreadable"), "b/x.CR2")
    index = indexed()
    index.move_spare(index.duplicates(), "spare")
    assert visible("spare") == ["b/x.CR2", "b/x.jpg"]


def test_a_list_limits_the_move_and_moves_nothing_that_is_not_spare(library, capsys):
    write("list", "photos/2015/x.jpg\nphotos/2015/y (1).jpg\n")
    write("empty", "")
    assert cli("duplicates", "--move-to", "spare", "--files-from", "empty") == 0
    assert cli("duplicates", "--move-to", "spare", "--files-from", "list") == 1
    assert "photos/2015/x.jpg was not moved: it is not spare" in capsys.readouterr().err
    assert visible("spare") == ["photos/2015/y (1).jpg"]


@pytest.mark.parametrize("folder", ["photos", "photos/2015", ".", "photos/2015/x.xmp", ""])
def test_a_folder_that_is_in_use_is_refused(folder, library):
    before = tree()
    assert cli("duplicates", "--move-to", folder) == 2
    assert tree() == before


def test_moved_files_are_neither_indexed_again_nor_keepers(library):
    library.move_spare(library.duplicates(), "photos/extra")
    assert sorted(indexed().paths) == ["photos/2015/x.jpg", "photos/2015/y.jpg"]
    os.utime("photos/extra/photos/backup/x.jpg", (0, 10**9))
    assert spare("photos/extra") == [f"photos/extra/{name}" for name in MOVED[:2]]


def test_a_folder_that_was_emptied_is_not_taken_for_an_unplugged_drive(caplog):
    copy(save("photos/x.jpg", scene()), "backup/x.jpg", "photos/old/x.jpg")
    write("photos/old/.DS_Store", "")
    index = indexed("photos", "backup")
    index.move_spare(index.duplicates(), "spare")
    assert list(indexed("photos").paths) == ["photos/x.jpg"]
    assert not caplog.text
    cbir.move_back("spare")
    assert spare("photos") == ["backup/x.jpg", "photos/old/x.jpg"]


def test_a_copy_that_reads_back_wrong_is_discarded(monkeypatch):
    write("a/x.jpg", "picture")
    monkeypatch.setattr(shutil, "copyfileobj", lambda original, copy, _: copy.write(b"pict\0\0\0"))
    with pytest.raises(OSError, match="differs"):
        transfer.copy_file(b"a/x.jpg", b"a/y.jpg")
    assert os.listdir("a") == ["x.jpg"]


@pytest.fixture
def card():
    save("photos/IMG_1.JPG", scene())
    write("photos/IMG_2.CR2", "another camera's")
    copy("photos/IMG_1.JPG", "card/100/IMG_9.JPG")
    save("card/100/IMG_1.JPG", scene(200))
    save("card/100/IMG_2.JPG", scene(300))
    save("card/101/IMG_1.JPG", scene(500))
    for name in "100/IMG_1.MOV", "100/IMG_1.JPG.json", "101/MOV001.MOD", "101/MOV001.MOI":
        write(f"card/{name}", name)
    return indexed("photos")


COPIED = {
    "IMG_1-2.JPG": "100/IMG_1.JPG",
    "IMG_1-2.JPG.json": "100/IMG_1.JPG.json",
    "IMG_1-2.MOV": "100/IMG_1.MOV",
    "IMG_1-3.JPG": "101/IMG_1.JPG",
    "IMG_2-2.JPG": "100/IMG_2.JPG",
    "MOV001.MOD": "101/MOV001.MOD",
    "MOV001.MOI": "101/MOV001.MOI",
}


def test_what_is_new_is_copied_once_under_free_names(card, disks, capsys):
    on_card = tree("card")
    expected = tree("photos") | {name: on_card[source] for name, source in COPIED.items()}
    assert cli("diff", "card", "--copy-to", "photos") == 0
    assert (tree("photos"), tree("card")) == (expected, on_card)
    assert "7 files copied" in capsys.readouterr().err
    assert cli("diff", "card", "--copy-to", "photos") == 0
    assert "0 files copied" in capsys.readouterr().err
    assert tree("photos") == expected
    assert {finding.status for finding in indexed("photos").diff("card")} == {"known"}


def test_copying_survives_a_kill_at_every_step(card):
    findings, on_card, before = card.diff("card"), tree("card"), tree("photos")
    expected = before | {name: on_card[source] for name, source in COPIED.items()}
    for step in count():
        with killed_at(step) as outcome:
            cbir.copy_new(findings, "photos")
        assert all(tree("photos")[name] == expected[name] for name in visible("photos"))
        cbir.copy_new(findings, "photos")
        assert tree("photos") == expected
        if not outcome:
            break
        for name in COPIED:
            os.remove(f"photos/{name}")
    assert step > 20


def test_a_companion_joins_a_picture_that_is_there_under_another_name(card):
    write("card/100/IMG_9.xmp", "crop")
    transfers = cbir.copy_new(card.diff("card/100/IMG_9.JPG"), "photos")
    assert [(each.status, each.to) for each in transfers] == [
        ("present", "photos/IMG_1.JPG"),
        ("copied", "photos/IMG_1.xmp"),
    ]


def test_a_link_to_the_card_is_no_copy(card):
    os.mkdir("new")
    os.symlink("../card/100/IMG_2.JPG", "new/IMG_2.JPG")
    assert [each.to for each in cbir.copy_new(card.diff("card/100/IMG_2.JPG"), "new")] == ["new/IMG_2-2.JPG"]


def test_a_copy_takes_no_stem_from_its_equal_with_another_suffix(card):
    copy(save("phone/a.jpg", scene(700)), "phone/beach.jpeg")
    assert [each.to for each in cbir.copy_new(card.diff("phone"), "new")] == ["new/a.jpg", "new/beach.jpeg"]


def test_a_file_that_cannot_be_copied_fails_the_run_and_the_rest_are_copied(card, capsys):
    os.symlink("nowhere", "card/100/IMG_0.JPG")
    assert cli("diff", "card", "--copy-to", "photos") == 1
    assert "card/100/IMG_0.JPG was not copied" in capsys.readouterr().err
    assert set(COPIED) < set(visible("photos"))


@pytest.mark.parametrize("folders", [["photos"], ["photos/2015", "photos/backup"]])
def test_a_move_and_its_undoing_lose_no_imported_vector(folders):
    original = save("photos/2015/a.jpg", scene())
    copy(original, "photos/backup/a.jpg")
    paths = [original, "photos/backup/a.jpg", save("photos/backup/b.jpg", scaled(Image.open(original), 0.6))]
    indexed(*folders)
    np.save("own.npy", vectors := np.eye(3, dtype=np.float32))
    assert cli("import", "own", "own.npy", write("own.txt", "\n".join(paths))) == 0
    for step in "--move-to", "--move-back":
        assert cli("duplicates", step, "spare") == cli("index") == 0
        assert len(cbir.open_index("cbir.h5")) == (1 if step == "--move-to" else 3)
    index = cbir.open_index("cbir.h5")
    np.testing.assert_array_equal(index.vectors("own"), vectors)
