"""Which files are indexed."""

import os
from pathlib import Path

import pytest
from photo_kit import fill, names, put, update

from cbir import CbirError


def test_any_letter_case_and_suffix_of_a_supported_format():
    wanted = ["p/a.JPG", "p/b.jfif", "p/c.Png", "p/d.heic", "p/e.jpg/f.tif"]
    for seed, name in enumerate([*wanted, "p/notes.txt", "p/jpg", "p/g.MOV", "p/h.psd", "p/i.psd"]):
        put(name, seed)
    summary = update("p")
    assert names() == wanted
    assert "3 unsupported (1 .mov, 2 .psd)" in str(summary)


def test_hidden_files_and_clutter_are_left_out():
    for name in [
        "a.jpg",
        ".b.jpg",
        "._a.jpg",
        ".git/c.jpg",
        "@eaDir/a.jpg",
        "$RECYCLE.BIN/d.jpg",
        "#recycle/e.jpg",
    ]:
        put(Path(".root", name), 0)
    assert update(".root").skipped == {}
    assert names() == [".root/a.jpg"]


def test_a_named_folder_is_walked_although_it_is_hidden_within_another():
    put("p/a.jpg", 0), put("p/.private/b.jpg", 1)
    update("p/.private")
    assert update("p").removed == 0
    assert names() == ["p/.private/b.jpg", "p/a.jpg"]


def test_loops_end_and_a_file_is_indexed_once_under_its_real_name():
    put("p/real/a.jpg", 0), put("elsewhere/b.jpg", 1), put("beside.jpg", 2)
    for link, target in {"p/real/up": "..", "p/out": "..", "p/self": "self", "p/alias": "real"}.items():
        os.symlink(target, link)
    os.symlink("real/a.jpg", "p/link.jpg")
    os.symlink("../elsewhere", "p/far")
    os.symlink("../p", "elsewhere/back")
    os.link("p/real/a.jpg", "p/real/hard.jpg")
    assert update("p", "p/real", "p/alias").skipped == {}
    assert names() == ["p/far/b.jpg", "p/real/a.jpg"]
    assert update().unchanged == 2


def test_fifos_and_dangling_links_are_named():
    put("p/a.jpg", 0)
    os.mkfifo("p/x.jpg")
    os.symlink("nowhere", "p/y.jpg")
    assert update("p").skipped == {"p/x.jpg": "not a regular file", "p/y.jpg": "No such file or directory"}


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("*.png", ["b.PNG"]),
        ("old", ["old/c.jpg", "old/deep/d.jpg"]),
        ("./old/", ["old/c.jpg", "old/deep/d.jpg"]),
        ("*old*", ["old/c.jpg", "old/deep/d.jpg"]),
        ("old/*.jpg", ["old/c.jpg"]),
        ("old/**/*.jpg", ["old/c.jpg", "old/deep/d.jpg"]),
        ("**/deep/**", ["old/deep/d.jpg"]),
        ("harold/old/deep", ["old/deep/d.jpg"]),
        ("[!bcd].???", ["a.jpg"]),
        ("[", []),
        ("{here}/harold/a.jpg", ["a.jpg"]),
    ],
)
def test_excludes_apply_from_now_on(glob, left_out):
    every = ["a.jpg", "b.PNG", "old/c.jpg", "old/deep/d.jpg"]
    for seed, name in enumerate(every):
        put(f"harold/{name}", seed)
    update("harold")
    assert update(exclude=glob.format(here=os.getcwd())).removed == len(left_out)
    update()
    assert names() == [f"harold/{name}" for name in every if name not in left_out]
    assert update(clear_excludes=True).added == len(left_out)


def test_listed_files_are_followed_but_their_folders_are_not_walked():
    first, second, third, _ = fill("p", 4)
    assert update(files=[first, second, third, first, "p", put("p/notes.txt", 9), "q.psd"]).added == 3
    put(first, 7), second.unlink()
    summary = update()
    assert (summary.updated, summary.removed, summary.unchanged, summary.skipped) == (1, 1, 1, {})
    assert (update("p").described, len(names())) == (1, 3)


def test_a_listed_file_that_is_missing_is_named_each_time_it_is_listed():
    files = [*fill("p", 1), "p/typo.jpg"]
    assert list(update(files=files).skipped) == list(update(files=files).skipped) == ["p/typo.jpg"]
    assert update().skipped == {}


@pytest.mark.parametrize("beside", ["other/a.jpg", "a.jpg"])
def test_listed_files_on_an_unplugged_drive_keep_their_rows(beside, caplog):
    files = [put(beside, 9), *fill("drive/photos", 2)]
    update(files=files)
    os.rename("drive", ".unplugged")
    assert update().removed == update(files=files).removed == 0
    assert "--prune" in caplog.text
    assert update(prune=True).removed == 2


def test_a_folder_without_pictures_makes_no_index():
    put("p/a.psd", 0)
    with pytest.raises(CbirError, match=r"\.psd files are not read"):
        update("p")
    assert not os.path.exists("cbir.h5")


@pytest.mark.parametrize("glob", ["Pictures/private", "{here}/Pictures/priv*", "work/../data/pics/private/"])
def test_a_glob_may_be_typed_through_a_link_or_a_parent(glob):
    put("data/pics/a.jpg", 0), put("data/pics/private/b.jpg", 1), os.mkdir("work")
    os.symlink("data/pics", "Pictures")
    update("Pictures", exclude=glob.format(here=os.getcwd()))
    assert names() == ["data/pics/a.jpg"]


def test_what_is_left_out_does_not_come_back_through_links():
    put("p/a.jpg", 0), put("p/private/b.jpg", 1), put("p/old/c.jpg", 2)
    os.symlink("private", "p/latest"), os.symlink("old/c.jpg", "p/favourite.jpg")
    update("p")
    assert update(exclude="private", forget="p/old").removed == 2
    assert names() == ["p/a.jpg"]


def test_a_hidden_file_that_is_named_is_added_and_stays():
    put("p/a.jpg", 0)
    assert update("p", put("p/.hidden/b.jpg", 1), files=put("c.jpg", 2)).added == 3
    assert update()[:5] == (0, 0, 0, 0, 3)
