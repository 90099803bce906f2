"""What the disk decides: links, changes, folders to keep, libraries, and files that hold more than a picture."""

import os
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from copy_kit import copy, groups, indexed, save, scaled, scene, spare
from photo_kit import scratch  # noqa: F401
from PIL import Image, PngImagePlugin

import cbir
from cbir.copies import candidates, proof
from cbir.copies.sameness import Relation
from cbir.errors import ImageError
from cbir.images.frames import read_frames


def test_a_folder_that_became_a_link_holds_no_copies():
    save("photos/a.jpg", scene())
    copy("photos/a.jpg", "usb/a.jpg")
    index = indexed("photos", "usb")
    assert len(index.duplicates()) == 1
    shutil.rmtree("usb")
    os.symlink("photos", "usb")
    assert index.duplicates() == index.duplicates(similar=True) == []
    cbir.build_index([], "cbir.h5", jobs=1)
    assert cbir.open_index("cbir.h5").duplicates() == []


def test_links_are_no_copies():
    save("z/target.jpg", scene())
    os.symlink("z/target.jpg", "a.jpg")
    os.link("z/target.jpg", "z/hard-link.jpg")
    assert groups() == groups(similar=True) == []
    copy("z/target.jpg", "z/target copy.jpg")
    assert spare() == ["z/target copy.jpg"]


def test_the_target_of_an_album_s_link_stays():
    copy(save("a.jpg", scene()), "import/a (1).jpg")
    save("import/small.jpg", scaled(Image.open(save("b.jpg", scene(500))), 0.5))
    index = indexed()
    os.makedirs("albums/best")
    for name in "a (1).jpg", "small.jpg", "gone.jpg":
        os.symlink(f"../../import/{name}", f"albums/best/{name}")
    assert [group.paths for group in index.duplicates()] == groups() == [["import/a (1).jpg", "a.jpg"]]


def test_nothing_is_spare_beside_a_link():
    copy(save("photos/b.jpg", scene()), "elsewhere/a.jpg")
    os.symlink("../elsewhere/a.jpg", "photos/a.jpg")
    assert groups("photos") == []
    os.remove("photos/a.jpg")
    copy("elsewhere/a.jpg", "photos/a.jpg")
    assert spare("photos") == ["photos/b.jpg"]


def test_a_keeper_that_became_a_link_to_its_copy():
    copy(save("a.jpg", scene()), "copy.jpg")
    index = indexed()
    assert index.duplicates()[0].spare == ["copy.jpg"]
    os.remove("a.jpg")
    os.symlink("copy.jpg", "a.jpg")
    assert index.duplicates() == []


def test_a_file_that_has_gone_or_changed_is_no_copy(caplog):
    copy(save("IMG.jpg", scene()), "Copy of IMG.jpg", "IMG (1).jpg")
    index = indexed()
    assert index.duplicates()[0].paths == ["IMG.jpg", "IMG (1).jpg", "Copy of IMG.jpg"]
    os.remove("IMG.jpg")
    before = os.stat("IMG (1).jpg")
    Path("IMG (1).jpg").write_bytes(bytes(before.st_size))
    os.utime("IMG (1).jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.duplicates() == []
    assert "2 indexed files now missing or changed; run `cbir index -i " in caplog.text


@pytest.mark.parametrize("options", [{}, {"similar": True}, {"bursts": True}])
def test_a_drive_that_is_unplugged_is_named(caplog, options):
    copy(save("usb/a.jpg", scene()), "photos/a.jpg", "card/a.jpg")
    index = indexed("usb", "photos")
    assert index.duplicates()[0].spare == ["photos/a.jpg"]
    os.rename("usb", "elsewhere")
    assert index.duplicates(**options) == []
    assert index.diff("card")[0].copy == "photos/a.jpg"
    assert (
        caplog.messages
        == ["usb/ is out of reach (No such file or directory): left out 1 indexed file there"] * 2
    )


def test_a_keeper_that_goes_during_the_run(monkeypatch):
    save("a.jpg", scene())
    save("b.jpg", "a.jpg", quality=60)
    index, compare = indexed(), proof.compare
    assert index.duplicates()[0].spare == ["b.jpg"]
    monkeypatch.setattr(proof, "compare", lambda *paths: [compare(*paths), os.remove("a.jpg")][0])
    assert index.duplicates() == []


def test_a_keeper_that_has_rotted_makes_nothing_spare(monkeypatch, caplog):
    copy(save("photos/a.jpg", scene()), "photos/b.jpg", "photos/c.jpg", "card/a.jpg")
    index, stat, before = indexed("photos"), os.stat, os.stat("photos/a.jpg")
    assert index.duplicates()[0].paths == ["photos/a.jpg", "photos/b.jpg", "photos/c.jpg"]
    assert index.diff("card")[0].copy == "photos/a.jpg"
    with open("photos/a.jpg", "r+b") as file:
        file.seek(2000)
        file.write(bytes(100))
    # Rot leaves even the change time as it was.
    monkeypatch.setattr(
        os,
        "stat",
        lambda *given, **more: before if (now := stat(*given, **more)).st_ino == before.st_ino else now,
    )
    assert [group.paths for group in index.duplicates()] == [["photos/b.jpg", "photos/c.jpg"]]
    assert "left out photos/a.jpg, which may be damaged" in caplog.text
    assert index.diff("card")[0].copy == "photos/b.jpg"


def test_a_pair_that_cannot_be_compared_is_named_and_the_rest_go_on(monkeypatch, caplog):
    for name, number in ("a", 100), ("b", 500):
        save(f"card/{name}-2.jpg", save(f"photos/{name}.jpg", scene(number)), quality=60)
    library, compare = indexed("photos"), proof.compare
    assert spare("card") == ["card/a-2.jpg", "card/b-2.jpg"]

    def short_of_memory(one, other):
        if one.endswith("a.jpg") or other.endswith("a.jpg"):
            raise ImageError(one, "not enough memory")
        return compare(one, other)

    monkeypatch.setattr(proof, "compare", short_of_memory)
    assert spare() == ["card/b-2.jpg"]
    assert "cannot compare photos/a.jpg with card/a-2.jpg" in caplog.text
    reasons = [finding.reason for finding in library.diff("card")]
    assert reasons == ["it cannot be compared with photos/a.jpg", None]


def test_a_look_alike_that_cannot_be_sketched_is_named(monkeypatch, caplog):
    save("b.jpg", save("a.jpg", scene()), quality=60)
    assert spare() == ["b.jpg"]

    def short_of_memory(path, *given, **options):
        if path.endswith("a.jpg"):
            raise ImageError(path, "not enough memory")
        return read_frames(path, *given, **options)

    monkeypatch.setattr(candidates, "read_frames", short_of_memory)
    assert spare() == []
    assert "cannot compare a.jpg with its look-alikes: not enough memory" in caplog.text


def test_nothing_is_spare_through_a_chain(monkeypatch):
    """`c` is a copy of `b`, and `b` of `a`, but `c` has drifted too far from `a`."""
    sources = {("a.jpg", "b.jpg"), ("b.jpg", "c.jpg")}

    def compare(*paths):
        pair = tuple(map(os.path.basename, paths))
        return (
            Relation.SOURCE
            if pair in sources
            else Relation.COPY
            if pair[::-1] in sources
            else Relation.DIFFERENT
        )

    monkeypatch.setattr(proof, "compare", compare)
    for qualities in permutations([93, 96, 99]):  # Files are taken in the order of their lengths.
        for name, quality in zip("abc", qualities, strict=True):
            save(f"{name}.jpg", scene(), quality=quality)
        assert groups() in ([["a.jpg", "b.jpg"]], [["b.jpg", "c.jpg"]])
        sources.add(("a.jpg", "c.jpg"))
        assert spare() == ["b.jpg", "c.jpg"]
        sources.remove(("a.jpg", "c.jpg"))


def test_a_copy_with_a_date_of_its_own_stays_and_says_why(caplog):
    save("a.jpg", scene())
    save("dated.jpg", "a.jpg", {"DateTimeOriginal": "1974:06:01 12:00:00"}, quality=60)
    save("plain.jpg", "a.jpg", quality=50)
    assert groups() == [["a.jpg", "plain.jpg"]]
    assert "1 file has the same picture as another but must stay" in caplog.text
    (group,) = indexed().duplicates(similar=True)
    assert {each.path: each.reason for each in group.copies} == {
        "a.jpg": "it is the original",
        "plain.jpg": "it was made from its keeper",
        "dated.jpg": "a.jpg lacks its capture time",
    }


def test_a_file_that_is_cut_short_is_not_the_keeper_of_a_whole_one():
    save("b.jpg", save("a.jpg", scaled(scene(), 4)), quality=60)
    assert spare() == ["b.jpg"]
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:-12])
    assert len(indexed()) == 2
    assert "b.jpg" not in spare()


def test_equal_files_with_different_tags_both_stay():
    copy(save("a.jpg", scene()), "b.jpg", "c.jpg")
    try:
        os.setxattr("b.jpg", "user.xdg.tags", b"family")
        os.setxattr("c.jpg", "user.xdg.tags", b"print")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    assert groups() == [["b.jpg", "a.jpg"]]


def test_nothing_in_a_folder_to_keep_is_spare():
    copy(save("all/a.jpg", scene()), "kept/a.jpg", "kept/deep/a.jpg", "kept2/a.jpg")
    save("all/large.jpg", scene(500))
    save("kept/small.jpg", scaled(scene(500), 0.5))
    os.symlink("kept", ".shortcut")
    for keep in "kept", "kept/", Path("kept").absolute(), ".shortcut":
        assert groups(keep=keep) == [["kept/a.jpg", "all/a.jpg", "kept2/a.jpg"]]
    assert groups(keep=["all", "kept", "kept2"]) == []
    with pytest.raises(cbir.CbirError, match="no folder kpet"):
        groups(keep="kpet")


def test_a_photo_manager_s_library_is_left_alone():
    library = "Photos Library.photoslibrary"
    copy(save("a.jpg", scene()), f"{library}/originals/0/A.jpeg", f"{library}/originals/1/B.jpeg")
    copy(save("b.jpg", scene(500)), f"{library}/resources/derivatives/C.jpeg")
    save("c.jpg", scene(300))
    save(f"{library}/originals/2/D.jpeg", scaled(scene(300), 0.5))
    assert groups() == [[f"{library}/originals/0/A.jpeg", "a.jpg"]]


def test_a_motion_photo_is_not_spare_beside_a_still():
    still = Path(save("a.jpg", scene())).read_bytes()
    Path("z-motion.jpg").write_bytes(still + b"\0\0\0\x18ftypmp42" + bytes(20_000))
    copy(save("b.jpg", scene(500)), "z/live.jpg", "zz/live.jpg")
    for folder in "z", "zz":
        Path(folder, "live.MOV").write_bytes(b"film")
    save("large.jpg", scene(300))
    save("small.jpg", scaled(scene(300), 0.5))
    Path("small.mov").write_bytes(b"film")
    assert sorted(groups()) == [["z-motion.jpg", "a.jpg"], ["z/live.jpg", "zz/live.jpg", "b.jpg"]]


def test_a_raw_file_is_spare_only_beside_its_own_bytes(shared_data):
    raw = min((shared_data / "more-formats").rglob("*.[dD][nN][gG]"), key=lambda path: path.stat().st_size)
    copy(raw, "a.dng", "b.dng")
    save("developed.png", next(read_frames("a.dng", 0)), compress_level=1)
    assert groups() == [["a.dng", "b.dng"]]


def test_a_diagram_that_holds_its_source_stays():
    texts = PngImagePlugin.PngInfo()
    texts.add_text("mxfile", "<mxfile/>")
    save("a.png", scene())
    save("a.drawio.png", scene(), pnginfo=texts)
    assert groups() == [["a.drawio.png", "a.png"]]
