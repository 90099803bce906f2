"""Folders that are unplugged, unreadable or moved."""

import os
import shutil
from pathlib import Path

import pytest
from photo_kit import clean_build, contents, fill, names, put, unprivileged, update

from cbir import CbirError


@pytest.mark.parametrize("drive", ["drive", "p/drive"])
@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_an_unplugged_root_keeps_its_rows_until_pruned(drive, mount_point_stays, caplog):
    fill("p", 2), fill(drive, 3, first=10)
    update("p", drive)
    os.rename(drive, ".unplugged")
    if mount_point_stays:
        os.mkdir(drive)
    put("p/new.jpg", 20)
    assert update(drive)[:5] == (1, 0, 0, 0, 5)
    assert "keeping its 3 images; drop them with --prune" in caplog.text
    with pytest.raises(CbirError, match="cannot get moments"):
        update(descriptors="moments")
    shutil.copy("cbir.h5", "pruned.h5")
    assert update(index="pruned.h5", prune=True).removed == 3
    os.rename(".unplugged", drive)
    assert update().described == 0
    assert contents() == clean_build("p", drive)


def test_a_link_to_an_unplugged_drive_keeps_its_rows():
    fill("p", 1), fill("drive", 2, first=10), os.symlink("../drive", "p/link")
    update("p")
    os.rename("drive", "unplugged")
    assert update().unchanged == 3


def test_a_deleted_subfolder_loses_its_rows():
    fill("p", 1), fill("p/sub", 2, first=10)
    update("p")
    shutil.rmtree("p/sub")
    assert update().removed == 2


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_cannot_be_read_keeps_its_rows(mode, caplog):
    fill("p", 1), fill("p/sub", 2, first=10)
    update("p")
    os.chmod("p/sub", mode)
    with unprivileged():
        assert update().unchanged == 3
    assert "Permission denied" in caplog.text and "--prune" in caplog.text
    os.chmod("p/sub", 0o755)
    assert update().skipped == {}
    assert contents() == clean_build("p")


def test_a_passing_error_costs_no_row_and_is_tried_again():
    old = put("p/old.jpg", 0)
    update("p")
    new = put("p/new.jpg", 1)
    old.chmod(0), new.chmod(0)
    with unprivileged():
        assert update().skipped == dict.fromkeys(["p/new.jpg", "p/old.jpg"], "Permission denied")
    assert names() == ["p/old.jpg"]
    if os.getuid():  # Root reads them untouched, which shows that the error was not remembered.
        old.chmod(0o644), new.chmod(0o644)
    assert (update().described, names()) == (1, ["p/new.jpg", "p/old.jpg"])


def test_a_moved_root_is_not_decoded_again(caplog):
    fill("before", 4)
    update("before")
    os.rename("before", "after")
    summary = update("after")
    assert (summary.moved, summary.described, caplog.text) == (4, 0, "")
    assert contents() == clean_build("after")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_an_index_goes_with_its_photos(carry):
    fill("a/p", 3), fill("fixed", 1, first=10), Path("a/p/empty.jpg").touch()
    update("a/p", "fixed", index="a/cbir.h5")
    carry("a", "z/deep")
    assert sorted(names("z/deep/cbir.h5")) == ["fixed/010.jpg", *(f"z/deep/p/00{n}.jpg" for n in range(3))]
    summary = update(index="z/deep/cbir.h5")
    assert (summary.unchanged, summary.described) == (4, 0)
    assert contents("z/deep/cbir.h5") == clean_build("z/deep/p", "fixed")


def test_an_index_moved_alone_still_finds_its_photos():
    fill("a/p", 3), os.makedirs("b/p")
    update("a/p", index="a/cbir.h5")
    before = contents("a/cbir.h5")
    os.rename("a/cbir.h5", "b/cbir.h5")
    assert update(index="b/cbir.h5").unchanged == 3
    assert contents("b/cbir.h5") == before


def test_an_index_moved_first_alone_and_then_with_its_photos():
    fill("a/p", 3)
    update("a/p")
    os.rename("cbir.h5", "a/cbir.h5")
    update(index="a/cbir.h5")
    os.rename("a", "b")
    assert names("b/cbir.h5") == [f"b/p/00{n}.jpg" for n in range(3)]
