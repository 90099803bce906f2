"""An update does the least work, and ends equal to a clean build."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import clean_build, contents, fill, names, put, update

import cbir
from cbir.descriptors import FAMILIES
from cbir.files.status import stamp
from cbir.store.reader import read_index


def test_only_new_and_changed_files_are_described():
    files = fill("p", 6)
    update("p")
    files[0].unlink(), files[1].rename("p/renamed.jpg"), files[2].touch()
    put(files[3], 10), put("p/new.jpg", 11), shutil.copy(files[4], "p/copy.jpg")
    summary = update()
    assert summary[:5] == (2, 1, 1, 1, 3)
    assert summary.described == 2
    assert contents() == clean_build("p")


def test_with_nothing_to_do_nothing_is_written():
    fill("p", 2), Path("p/empty.jpg").touch(), os.symlink("nowhere", "p/dangling.jpg")
    update("p")
    before = stamp(b"", os.stat("cbir.h5"))
    assert update("p", descriptors="hsv166").described == 0
    assert stamp(b"", os.stat("cbir.h5")) == before
    assert sorted(os.listdir()) == [".cbir.h5.lock", "cbir.h5", "p"]


def test_a_bad_file_shifts_no_row_and_is_remembered_until_it_changes(monkeypatch):
    files = fill("p", 5)
    files[1].write_bytes(files[1].read_bytes()[:999])
    assert list(update("p", jobs=2).skipped) == ["p/001.jpg"]
    expected = [cbir.describe(name, "hsv166") for name in names()]
    assert np.array_equal(read_index("cbir.h5").matrix("hsv166").values.T, expected)
    with monkeypatch.context() as patch:
        patch.setattr("cbir.indexing.extraction.decode", None)
        assert "truncated" in update().skipped["p/001.jpg"]
    put(files[1], 1)
    assert update().added == 1


def test_a_file_past_the_size_limit_is_read_once_the_limit_is_raised():
    fill("p", 1)
    update("p")
    put("p/big.jpg", 5)
    assert "--max-megapixels" in update(max_megapixels=0.001).skipped["p/big.jpg"]
    assert update().added == 1


def test_a_change_is_seen_behind_the_same_size_and_time():
    (file,) = fill("p", 1)
    status = file.stat()
    update("p")
    os.utime(put(file, 1), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert update().updated == 1


def test_swapping_two_folders_changes_the_stamps_of_files_written_in_one_tick():
    times = {"st_mtime_ns": 123, "st_ctime_ns": 123}
    one, other = (os.stat_result((0, inode, *[0] * 8), times) for inode in (1, 2))
    assert stamp(b"/p/a/x.bmp", one) != stamp(b"/p/a/x.bmp", other)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_ends_equal_to_a_clean_build(seed):
    chance = random.Random(seed)
    folders = [Path(folder) for folder in ("p", "p/a", "p/a b", "p/a/b", "q")]
    for number, folder in enumerate(folders):
        put(folder / "keep.jpg", number)

    def swap(one, other):
        if one != other and other.exists():
            one.rename("spare"), other.rename(one), os.rename("spare", other)

    operations = [
        lambda old, new: put(new, chance.randrange(30)),
        lambda old, new: put(old, chance.randrange(30)),
        lambda old, new: old.write_bytes(b"x" * chance.randrange(3)),
        lambda old, new: old.rename(new),
        lambda old, new: old.unlink(),
        lambda old, new: old.touch(),
        lambda old, new: new.write_bytes(old.read_bytes()),
        lambda old, new: new.exists() or os.link(old, new),
        lambda old, new: swap(old, new),
        lambda old, new: swap(Path("p/a b"), Path("p/a/b")),
    ]
    descriptors = ["hsv166"]
    for step in range(10):
        for _ in range(chance.randrange(9)):
            places = [folder / name for folder in folders for name in ("a.jpg", "a-.jpg", "b.png")]
            old = chance.choice([place for place in places if place.exists()] or [put(places[0], 0)])
            chance.choice(operations)(old, chance.choice(places))
        descriptors += ["moments"] * (step == 5)
        had = len(names()) if step else 0
        summary = update("p", "q", descriptors=descriptors, jobs=2)
        assert contents() == clean_build("p", "q", descriptors=descriptors)
        assert had + summary.added - summary.removed == len(names()) == sum(summary[:5]) - summary.removed


def test_descriptors_are_added_resized_and_dropped():
    fill("p", 3)
    update("p")
    assert update(descriptors="moments").updated == 3
    assert update(descriptors="moments", size=16).described == 3
    assert [column.size for column in read_index("cbir.h5").descriptors.values()] == [
        FAMILIES["hsv166"].size,
        16,
    ]
    assert update(drop="hsv166").described == 0
    assert contents() == clean_build("p", descriptors="moments", size=16)
    with pytest.raises(cbir.UsageError, match="every descriptor"):
        update(drop="moments")


def test_vectors_made_with_other_weights_are_never_mixed(monkeypatch):
    def use(weights):
        monkeypatch.setitem(
            FAMILIES, "learned", FAMILIES["hsv166"]._replace(name="learned", weights=lambda **_: weights)
        )

    fill("p", 2), use("first")
    update("p", descriptors="learned")
    put("p/new.jpg", 5), use("second")
    with pytest.raises(cbir.CbirError, match="other weights"):
        update()
    assert update(drop="learned", descriptors="learned").described == 3
