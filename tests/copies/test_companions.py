"""The files beside a picture, and the order of preference among equal files."""

import os
from pathlib import Path

import pytest
from copy_kit import CAMERA, copy, groups, indexed, save, scaled, scene, spare, write
from photo_kit import scratch  # noqa: F401
from PIL import Image

from cbir.copies.companions import Listing, renamed

LONG = "a very long name that Google Takeout has to cut short"
YEAR = 365 * 86_400


@pytest.mark.parametrize(
    ("picture", "companions", "strangers"),
    [
        (
            "x.jpg",
            ["x.xmp", "X.AAE", "x.jpg.xmp", "x.jpg_original", "x_01.jpg.xmp", "x"],
            ["xx.xmp", "ax.xmp"],
        ),
        (
            "x.jpg",
            ["x.CR2", "x.png", "x.jpg.webp", "x.psd"],
            ["x.CR2.xmp", "x_small.jpg", "x.1.jpg", "x.1.txt"],
        ),
        ("x.jpg", ["x_HEVC.MOV", "x_HEVC.MOV.json", "x.jpg.supplemental-metadata.json"], []),
        ("x.jpg", [".x.jpg.xmp", ".x.txt"], [".xx.txt", ".hidden"]),
        ("1.jpg", ["1.txt"], ["10.txt", "1 (2).jpg", "1 (2).txt"]),
        ("x(1).jpg", ["x.jpg(1).json", "x.jpg.supplemental-metadata(1).json"], ["x.jpg", "x.jpg.json"]),
        (f"{LONG}.jpg", [f"{LONG[:46]}.json"], [f"{LONG[:20]}.json"]),
        ("IMG_0001.HEIC", ["IMG_0001.AAE", "IMG_O0001.AAE"], ["IMG_O0002.AAE"]),
        ("caf\u00e9.jpg", ["cafe\u0301.xmp"], ["cafe.xmp"]),
        ("MOV001.MOD", ["MOV001.MOI"], ["MOV001_2.MOD", "MOV002.MOI"]),
    ],
)
def test_which_files_belong_to_a_picture_before_and_after_renaming(picture, companions, strangers):
    for name in picture, *companions, *strangers:
        write(f"before/{name}", "")
    picture, companions = os.fsencode(picture), sorted(map(os.fsencode, companions))
    assert Listing(b"before").companions(picture) == companions
    first, *others = [renamed(name, picture, "other-2") for name in (picture, *companions)]
    for name in first, *others:
        write(f"after/{os.fsdecode(name)}", "")
    assert Listing(b"after").companions(first) == sorted(others)


def test_the_file_that_macos_leaves_counts_only_with_tags():
    write("x.jpg", "")
    write("._x.jpg", "ATTR com.apple.quarantine")
    assert Listing(b".").companions(b"x.jpg") == []
    write("._x.jpg", "ATTR com.apple.metadata:_kMDItemUserTags")
    assert Listing(b".").companions(b"x.jpg") == [b"._x.jpg"]


@pytest.mark.parametrize("companion", ["z.xmp", ".z.jpg.xmp", "z.jpg.json", "z_HEVC.MOV", "z.txt", "z.CR2"])
def test_a_photo_is_spare_only_if_its_keeper_has_the_same_companions(companion):
    copy(save("a.jpg", scene()), "edited/z.jpg", "same/z.jpg", "other/z.jpg")
    for folder, content in ("edited", "crop"), ("same", "crop"), ("other", "tint"):
        write(f"{folder}/{companion}", content)
    assert spare() == ["a.jpg", "same/z.jpg"]


def test_a_smaller_copy_is_spare_only_if_its_companions_are_beside_the_original():
    original = Image.open(save("a.jpg", scene()))
    copy(save("b.jpg", scaled(original, 0.5)), "c.jpg")
    for name, content in ("a.txt", "cat"), ("b.txt", "cat"), ("c.txt", "dog"):
        write(name, content)
    assert groups() == [["a.jpg", "b.jpg"]]


def test_a_picture_of_the_same_name_holds_a_copy_back_unless_it_is_a_copy_too():
    small = scaled(Image.open(save("a.jpg", scene())), 0.5)
    for name in "converted.jpg", "converted.png", "masked.jpg":
        save(name, small)
    save("masked.png", small.convert("1"))
    assert spare() == ["converted.jpg", "converted.png"]


def test_a_link_to_a_companion_is_no_twin_of_it():
    copy(save("a/x.jpg", scene()), "b/x.jpg")
    write("b/x.xmp", "crop")
    os.symlink("../b/x.xmp", "a/x.xmp")
    assert indexed("a").diff("b")[0].status == "new"
    os.remove("a/x.xmp")
    copy("b/x.xmp", "a/x.xmp")
    assert indexed("a").diff("b")[0].status == "known"


@pytest.mark.parametrize(
    ("kept", "other"),
    [
        ("Grandma at eighty.jpg", "IMG_0001.jpg"),
        ("2015-06-20 x.jpg", "x.jpg"),
        ("IMG_20150620_140300.jpg", "IMG_0001.jpg"),
        ("東京.jpg", "DSC00001.jpg"),
        ("harbour.jpg", "3f2b8c1e-face-4bad-9dea-decafbadcafe.jpg"),
        ("harbour.jpg", "d41d8cd98fabcdefe9800998ecfdeadb.jpg"),
        ("z/harbour.jpg", "a/Copy of harbour.jpg"),
        ("z/harbour.jpg", "a/harbour - Kopie.jpg"),
        ("z/harbour.jpg", "a/harbour (1).jpg"),
        ("photos/x.jpg", "backup/x.jpg"),
    ],
)
def test_the_name_that_says_more_is_kept(kept, other):
    copy(save(other, scene()), kept)
    assert groups() == [[kept, other]]


def test_companions_count_for_more_than_a_name_and_a_name_for_more_than_a_folder():
    copy(save("first/x.jpg", scene()), "second/x.jpg", "third/The harbour.jpg", "fourth/x.jpg")
    write("fourth/x.json", "{}")
    (group,) = indexed("first", "second", "third", "fourth").duplicates()
    assert group.paths == ["fourth/x.jpg", "third/The harbour.jpg", "first/x.jpg", "second/x.jpg"]
    assert group.copies[0].reason == "it has more companions"


def test_an_older_file_time_outranks_the_first_folder_only_as_a_picture_s_one_date():
    copy(save("library/dated.jpg", scene(), CAMERA), "drive/dated.jpg", "drive/z/dated.jpg")
    copy(save("library/undated.jpg", scene(500)), "drive/undated.jpg")
    for path in Path("drive/z/dated.jpg"), Path("drive/undated.jpg"):
        os.utime(path, (0, path.stat().st_mtime - YEAR))
    assert sorted(groups("library", "drive")) == [
        ["drive/undated.jpg", "library/undated.jpg"],
        ["library/dated.jpg", "drive/z/dated.jpg", "drive/dated.jpg"],
    ]


def test_pictures_of_one_stem_are_kept_in_one_folder():
    copy(save("a/x.jpg", scene()), "b/x.jpg")
    copy(save("a/x.png", scene(500)), "b/x.png")
    os.utime("a/x.jpg", (0, 30 * YEAR))
    os.utime("b/x.png", (0, 20 * YEAR))
    assert spare() == ["a/x.jpg", "a/x.png"]
