"""Folders that are unplugged, unreadable or moved."""

import os
import shutil
from pathlib import Path

import pytest
from photo_kit import clean_build, contents, fill, names, put, unprivileged, update

from cbir import CbirError
from cbir.store.reader import read_index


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
    assert "keeping its 3 images; --prune drops" in caplog.text
    assert update(descriptors="moments").missing == {"moments": 3}
    shutil.copy("cbir.h5", "pruned.h5")
    assert update(index="pruned.h5", prune=True).removed == 3
    os.rename(".unplugged", drive)
    assert update().described == 3
    assert contents() == clean_build("p", drive, descriptors=["hsv166", "moments"])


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


def states(index="cbir.h5", **options):
    file = read_index(index)
    found = map(file.inspector(**{"trust_mtime": False} | options).presence, range(len(file)))
    return {name: state.value for name, state in zip(names(index), found, strict=True)}


@pytest.mark.parametrize("left_behind", ["an empty folder", "a link to one", "a hidden file"])
def test_an_empty_mount_point_below_a_root_keeps_its_rows(left_behind, caplog):
    fill("p", 2), fill("p/usb/2019", 3, first=10)
    update("p")
    os.rename("p/usb", "unplugged")
    os.mkdir("empty" if left_behind == "a link to one" else "p/usb")
    if left_behind == "a link to one":
        os.symlink("../empty", "p/usb")
    if left_behind == "a hidden file":
        Path("p/usb/.DS_Store").touch()
    assert list(states().values()) == ["current"] * 2 + ["out of reach"] * 3
    put("p/new.jpg", 20)
    assert update()[:5] == (1, 0, 0, 0, 5)
    assert "p/usb/ is out of reach" in caplog.text and "keeping its 3 images" in caplog.text
    os.remove("p/usb") if os.path.islink("p/usb") else shutil.rmtree("p/usb")
    assert update().removed == 3


def test_cards_that_take_turns_in_one_slot_all_keep_their_rows(caplog):
    def swap(out, into):
        os.rename("slot", out), os.rename(into, "slot")

    fill("slot/DCIM", 3), fill("second/DCIM", 2, first=10)
    update("slot")
    swap("first", "second")
    assert set(states().values()) == {"out of reach"}
    assert update()[:5] == (2, 0, 0, 0, 3)
    assert "may be another drive" in caplog.text
    put("slot/DCIM/new.jpg", 20)
    assert update()[:5] == (1, 0, 0, 0, 5)
    swap("second", "first")
    os.remove("slot/DCIM/000.jpg")
    assert update()[:5] == (0, 0, 0, 1, 5)
    swap("first", "second")
    assert (update().described, len(names())) == (0, 5)


def test_another_drive_s_file_of_the_same_name_and_size_does_not_vouch_for_a_volume():
    fill("slot", 3)
    update("slot")
    os.rename("slot", "away")
    os.utime(put("slot/000.jpg", 50), (1, 1))
    assert list(states().values()) == ["changed", "out of reach", "out of reach"]
    assert update()[:5] == (0, 1, 0, 0, 2)


def test_a_drive_whose_mount_point_goes_with_it_keeps_its_rows(monkeypatch):
    def lstat(path, real=os.lstat):
        status = real(path)
        times = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
        device = status.st_dev + (b"/usb/" in os.fsencode(path))
        return os.stat_result((*status[:2], device, *status[3:]), times)

    fill("media/disk", 2), fill("media/usb", 2, first=10)
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lstat)
        update("media")
    os.rename("media/usb", "unplugged"), os.remove("media/disk/000.jpg")
    assert list(states().values()) == ["gone", "current", "out of reach", "out of reach"]
    assert update()[:5] == (0, 0, 0, 1, 3)


@pytest.mark.parametrize("copy", ["usb", "a-usb"])
def test_a_root_that_becomes_a_link_to_another_leaves_each_photo_once(copy):
    fill("photos", 3), shutil.copytree("photos", copy)
    update("photos", copy)
    shutil.rmtree(copy), os.symlink("photos", copy)
    assert update().removed == 3
    assert contents() == clean_build("photos")


@pytest.mark.parametrize("year", [1960, 2020, 2300])
def test_a_file_is_changed_only_if_its_content_is(year):
    files, when = fill("p", 4), (year - 1970) * 31_557_600 * 10**9
    for file in files:
        os.utime(file, ns=(when, when))
    update("p")
    files[0].chmod(0o600), files[1].touch(), os.utime(put(files[2], 9), ns=(when, when))
    assert list(states().values()) == ["current", "current", "changed", "current"]
    assert set(states(trust_mtime=True).values()) == {"current"}
    assert update()[:5] == (0, 1, 0, 0, 3)


def test_a_file_that_cannot_be_read_now_gets_a_new_descriptor_later():
    fill("p", 2)
    update("p")
    before = contents()["vectors"]["hsv166"]
    summary = update(descriptors="moments", max_megapixels=1e-6)
    assert (summary.missing, len(summary.skipped), contents()["vectors"]["hsv166"]) == (
        {"moments": 2},
        2,
        before,
    )
    assert update().updated == 2
    assert contents() == clean_build("p", descriptors=["hsv166", "moments"])


def test_a_forgotten_folder_goes_whether_or_not_it_is_there():
    fill("p", 2), fill("q", 1, first=10), fill("usb", 2, first=20), put("single/a.jpg", 30)
    update("p", "q", "usb", "single/a.jpg")
    shutil.rmtree("usb")
    assert update(forget=["usb", "q/", "single"]).removed == 4
    assert update()[:5] == (0, 0, 0, 0, 2)
    assert contents() == clean_build("p")
    for wrong in "nowhere", "", "p/000.jpg":
        with pytest.raises(CbirError, match="not a folder or a name in the index"):
            update(forget=wrong)


def test_a_forgotten_subfolder_stays_out_until_it_is_named():
    fill("a/p", 1), fill("a/p/trip", 2, first=10), fill("a/p/Trip", 1, first=20)
    update("a/p", index="a/cbir.h5")
    assert update(index="a/cbir.h5", forget="a/p/trip").removed == 2
    os.rename("a", "b")
    assert update("b/p", index="b/cbir.h5", clear_excludes=True)[:5] == (0, 0, 0, 0, 2)
    assert update("b/p/trip", index="b/cbir.h5").added == 2


def test_folders_are_remembered_in_the_order_first_indexed():
    fill("z", 1), fill("m", 1, first=1), fill("a", 1, first=2)
    update("z", "m"), update("a", "z")
    assert [os.path.relpath(folder) for folder in read_index("cbir.h5").scope.folders] == [b"z", b"m", b"a"]


def test_what_is_left_out_of_a_folder_stays_out_when_it_is_renamed_or_pruned():
    put("p/a.jpg", 0), put("p/trip/b.jpg", 1), put("p/private/c.jpg", 2), fill("q", 1, first=5)
    update("p", "q", exclude=os.path.abspath("p/private")), update(forget="p/trip")
    os.rename("p", "new")
    assert update("new")[:5] == (0, 0, 1, 0, 1)
    os.rename("new", ".away"), update(prune=True), update(), os.rename(".away", "new")
    assert update("new").added == 1


def test_touching_their_copies_does_not_make_an_unplugged_drive_s_photos_moved():
    files = fill("p", 3)
    shutil.copytree("p", "usb"), update("p", "usb"), os.rename("usb", "away")
    for file in files:
        file.chmod(0o600)
    assert update()[:5] == (0, 0, 0, 0, 6)


def test_an_empty_folder_moves_with_the_index():
    fill("a/p", 1), os.mkdir("a/inbox")
    update("a/p", "a/inbox", index="a/cbir.h5")
    os.rename("a", "b"), put("b/inbox/new.jpg", 5)
    assert update(index="b/cbir.h5").added == 1


def test_a_lone_single_file_is_gone_if_its_folder_is_there():
    singles = [put("home/extra.jpg", 5), put("emptied/a.jpg", 6), put("unplugged/a.jpg", 7)]
    card = fill("card", 2, first=10)
    fill("home/p", 1), update("home/p", *singles, files=card)
    singles[0].unlink(), singles[1].unlink(), shutil.rmtree("unplugged")
    os.rename("card", "away"), put("card/other.jpg", 20)
    assert [name for name, state in states().items() if state == "gone"] == [
        "emptied/a.jpg",
        "home/extra.jpg",
    ]


@pytest.mark.parametrize(("shared", "rows_left"), [(1, 10), (4, 10), (9, 9)])
def test_a_drive_with_a_few_of_the_same_photos_is_another_drive(shared, rows_left):
    """With most of them, it is a restored copy, from which the others were deleted."""
    fill("slot", 10), update("slot")
    os.rename("slot", "first drive"), os.mkdir("slot")
    for number in range(shared):
        shutil.copy2(f"first drive/{number:03}.jpg", "slot")
    update(), update()
    assert len(names()) == rows_left
