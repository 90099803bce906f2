"""What is left out of an index stays out, and an index is no more readable than its photos."""

import os
import shutil
from pathlib import Path

import pytest
from photo_kit import fill, names, put, update

import cbir
from cbir.files.status import fingerprint


def interrupted(*folders, **settings):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("cbir.store.publishing.Publisher.write", None)
        update(*folders, **settings)


def has_trace_of(photo):
    """Whether the index or its checkpoint holds an entry for a photo."""
    mark = fingerprint(bytes(photo))[0].to_bytes(8, "little")
    return any(mark in file.read_bytes() for file in [Path("cbir.h5"), *Path().glob("*.checkpoint/*")])


@pytest.mark.parametrize("again", [{"descriptors": "keypoints"}, {}])
@pytest.mark.parametrize("how", [{"exclude": "private"}, {"forget": "p/private"}])
def test_an_interrupted_run_leaves_no_trace_of_what_is_then_left_out(how, again):
    (public,), (private,) = fill("p", 1), fill("p/private", 1, first=1)
    update("p"), interrupted(descriptors="keypoints")
    assert has_trace_of(private)
    assert update(**how, **again).described == 0
    assert (has_trace_of(public), has_trace_of(private)) == (True, False)
    assert update(descriptors="keypoints").described == 0  # The work on the others was kept.
    assert not os.path.exists("cbir.h5.checkpoint")


def test_nor_of_a_folder_that_the_index_never_had_or_that_was_deleted():
    (private,), (deleted,) = fill("q/private", 1, first=1), fill("p/old", 1, first=2)
    fill("p", 1), interrupted("p", "q"), shutil.copytree("p/old", "kept"), shutil.rmtree("p/old"), update("p")
    assert (has_trace_of(private), has_trace_of(Path("kept", deleted.name))) == (True, False)
    update(exclude="private")
    assert not has_trace_of(private)


@pytest.mark.parametrize("end", [{"prune": True}, {"drop": "moments"}])
def test_pruning_and_dropping_empty_the_checkpoint(end):
    fill("p", 2), fill("usb", 2, first=10), update("p", descriptors=["hsv166", "moments"])
    interrupted("usb", drop="hsv166"), update()
    assert os.path.exists("cbir.h5.checkpoint")
    update(**end)
    assert not os.path.exists("cbir.h5.checkpoint")


def across_drives(old, new):
    shutil.copytree(old, new, copy_function=shutil.copy), shutil.rmtree(old)


@pytest.mark.parametrize("move", [os.rename, across_drives])
@pytest.mark.parametrize(
    ("old", "new"), [("p/2019", "p/trip"), ("p/2019/private", "p/2019/x"), ("p/2019", "q/a")]
)
def test_a_forgotten_folder_stays_out_when_it_moves(old, new, move):
    fill("p/2019", 1), fill("p/2019/private/deep", 3, first=10), fill("q", 1, first=20), put("p/a.jpg", 30)
    update("p", "q"), update(forget="p/2019/private"), move(old, new)
    fill("p/other", 2, first=40)
    assert (update().added, update().added, len(names())) == (2, 0, 5)
    (private,) = Path().glob("[pq]/**/deep")
    assert update(private.parent).added == 3


@pytest.mark.parametrize(("old", "new"), [("p/2019", "p/trip"), ("p/2019/private", "p/2019/x")])
def test_even_if_it_has_gained_many_photos_since(old, new):
    put("p/a.jpg", 0), fill("p/2019/private", 2, first=50), update("p"), update(forget="p/2019/private")
    fill("p/2019/private", 17, first=10), os.rename(old, new)
    assert update().added == 0


@pytest.mark.parametrize("typed", ["p/ext/private", "ext/private"])
def test_also_behind_a_link(typed):
    put("p/a.jpg", 0), fill("ext/private", 2, first=5), put("ext/b.jpg", 9), os.symlink("../ext", "p/ext")
    update("p"), update(forget=typed), os.rename("ext/private", "ext/renamed"), update()
    assert names() == ["p/a.jpg", "p/ext/b.jpg"]


def test_a_glob_of_its_real_path_excludes_a_folder_behind_a_link():
    put("p/a.jpg", 0), fill("ext/private", 2, first=5), put("ext/b.jpg", 9), os.symlink("../ext", "p/ext")
    assert (update("p").added, update(exclude=os.path.abspath("ext/private")).removed) == (4, 2)


def test_a_new_folder_is_not_taken_for_a_forgotten_one_that_was_deleted():
    put("p/a.jpg", 0), fill("p/private", 2, first=5), update("p"), update(forget="p/private")
    shutil.rmtree("p/private"), put("p/new/005.jpg", 20), put("p/new/006.jpg", 21)
    assert update().added == 2


def test_the_originals_of_a_forgotten_backup_are_not_taken_for_it():
    fill("p/photos", 3), shutil.copytree("p/photos", "p/backup"), update("p"), update(forget="p/backup")
    shutil.rmtree("p/backup"), os.rename("p/photos", "p/renamed")
    assert update().moved == 3


@pytest.mark.parametrize("indexed", [["album"], ["album", "private"], ["."]])
@pytest.mark.parametrize("link", ["file", "folder"])
def test_a_forgotten_folder_does_not_stay_through_an_album_s_links(indexed, link):
    fill("album", 1), fill("private/deep", 1, first=5)
    os.symlink(
        *{"file": ("../private/deep/005.jpg", "album/x.jpg"), "folder": ("../private/deep", "album/x")}[link]
    )
    assert update(*indexed).added == 2
    assert (update(forget="private").removed, update().added, names()) == (1, 0, ["album/000.jpg"])


def mode(path="cbir.h5"):
    return os.stat(path).st_mode & 0o777


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    ("closed", "bits", "expected"),
    [
        ("p", 0o755, 0o644),
        ("p/a/000.jpg", 0o600, 0o600),
        ("p/a/000.jpg", 0o640, 0o640),
        ("p/a", 0o700, 0o600),
        ("p", 0o750, 0o640),
    ],
)
def test_an_index_is_as_private_as_its_photos(closed, bits, expected, usual_umask):
    fill("p/a", 2), os.chmod(closed, bits), update("p/a")
    (
        fill("public", 1, first=5),
        update("public", index="public.h5"),
        cbir.merge_indexes(["public.h5", "cbir.h5"], "both.h5"),
    )
    assert (mode(), mode("public.h5"), mode("both.h5")) == (expected, 0o644, expected)


def test_it_closes_when_private_photos_arrive_and_then_keeps_what_the_user_sets(usual_umask):
    fill("p", 1), update("p"), put("p/secret.jpg", 5).chmod(0o600), update()
    assert mode() == 0o600
    os.chmod("cbir.h5", 0o644), put("p/new.jpg", 6), update()
    assert mode() == 0o644


def test_the_checkpoint_is_private(usual_umask):
    fill("p", 1), interrupted("p")
    assert mode("cbir.h5.checkpoint") == 0o700
