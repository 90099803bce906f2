"""What the disk decides: links, changes, folders to keep, libraries, and files that hold more than a picture."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from copy_kit import groups, indexed, save, scaled, scene
from photo_kit import scratch  # noqa: F401
from PIL import Image, PngImagePlugin

import cbir
from cbir.copies import files


def copy(source, *targets):
    for target in targets:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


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


def test_a_keeper_that_became_a_link_to_its_copy():
    copy(save("a.jpg", scene()), "copy.jpg")
    index = indexed()
    os.remove("a.jpg")
    os.symlink("copy.jpg", "a.jpg")
    assert index.duplicates() == []


def test_a_second_mount_is_told_by_its_change_time():
    def file(device, inode, changed):
        return files.File(
            b"", SimpleNamespace(st_dev=device, st_ino=inode, st_size=9, st_ctime_ns=changed), (1, 1)
        )

    assert file(1, 5, 7_000_123).is_alias_of(file(2, 8, 7_000_100))
    assert not file(1, 5, 7_000_123).is_alias_of(file(2, 5, 9_000_000))
    assert not file(1, 5, 7_000_123).is_alias_of(file(1, 6, 7_000_123))


def test_a_file_that_has_gone_or_changed_is_no_copy(caplog):
    copy(save("IMG.jpg", scene()), "Copy of IMG.jpg", "IMG (1).jpg")
    index = indexed()
    assert index.duplicates()[0].paths == ["IMG.jpg", "IMG (1).jpg", "Copy of IMG.jpg"]
    os.remove("IMG.jpg")
    before = os.stat("IMG (1).jpg")
    Path("IMG (1).jpg").write_bytes(bytes(before.st_size))
    os.utime("IMG (1).jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.duplicates() == []
    assert "2 files now missing or changed" in caplog.text


def test_a_keeper_that_goes_during_the_run(monkeypatch):
    save("a.jpg", scene())
    save("b.jpg", "a.jpg", quality=60)
    index, compare = indexed(), files.compare
    monkeypatch.setattr(files, "compare", lambda *frames: os.remove("a.jpg") or compare(*frames))
    assert index.duplicates() == []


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
    save("developed.png", next(files.read_frames("a.dng", 0)), compress_level=1)
    assert groups() == [["a.dng", "b.dng"]]


@pytest.mark.parametrize("sidecar", ["z.xmp", "z.jpg.xmp", "z.AAE"])
def test_a_photo_stays_with_its_sidecar(sidecar):
    copy(save("a.jpg", scene()), "edited/z.jpg", "same/z.jpg", "other/z.jpg")
    for folder, edits in ("edited", "crop"), ("same", "crop"), ("other", "tint"):
        Path(folder, sidecar).write_text(edits)
    assert sorted(path for group in groups() for path in group[1:]) == ["a.jpg", "same/z.jpg"]


@pytest.mark.parametrize("folder", ["Trash", "cache", "tmp"])
def test_nothing_is_spare_beside_a_file_that_may_be_thrown_away(folder):
    copy(save(f"{folder}/a.jpg", scene()), "z/holiday.jpg")
    save("z/small.jpg", scaled(Image.open(save(f"{folder}/b.jpg", scene(500))), 0.5))
    assert groups() == [["z/holiday.jpg", f"{folder}/a.jpg"]]


def test_a_diagram_that_holds_its_source_stays():
    texts = PngImagePlugin.PngInfo()
    texts.add_text("mxfile", "<mxfile/>")
    save("a.png", scene())
    save("a.drawio.png", scene(), pnginfo=texts)
    assert groups() == [["a.drawio.png", "a.png"]]
