"""Where a file lies: in a trash, on a second mount, or in a photo manager's catalogue."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from copy_kit import copy, groups, indexed, save, scene, spare, tree, write
from photo_kit import scratch  # noqa: F401

import cbir
from cbir.copies import mounts
from cbir.copies.disposable import disposable_folder

SECOND = 10**9


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Trash",
            ".Trash-1000",
            ".Trashes",
            "Bin",
            "$RECYCLE.BIN",
            "#recycle",
            "Recently Deleted",
            "Papierkorb",
        ),
        *(
            "files_trashbin",
            "Zuletzt gelo\u0308scht",
            "Corbeille",
            "Корзина",
            "ゴミ箱",
            ".dtrash",
            "to_delete",
        ),
        *(".snapshots", "@Recently-Snapshot", ".zfs", "daily.3", "@GMT-2020.01.02-03.04.05", ".stversions"),
        *("Downloads", "Download", "Téléchargements", "İndirilenler", "下载", "Downloads (2)"),
    ],
)
def test_folders_that_get_emptied_count_at_any_height(name):
    folder = os.fsencode(f"/home/{name}/")
    for root in b"/home/", folder, folder + b"2015/":
        assert disposable_folder(folder + b"2015", [root]) == folder


@pytest.mark.parametrize("name", ["Robin", "Trash art", "Binz", "Daily", "Temple", "Cachet", "2015"])
def test_other_folders_do_not(name):
    assert disposable_folder(os.fsencode(f"/home/{name}"), [b"/home/"]) is None


def test_a_temporary_folder_counts_from_the_indexed_folder_down():
    found = [disposable_folder(b"/x/tmp/set", [root]) for root in (b"/x/", b"/x/tmp/", b"/x/tmp/set/")]
    assert found == [b"/x/tmp/", b"/x/tmp/", None]


@pytest.mark.parametrize("root", ["a", "a/{}"])
@pytest.mark.parametrize("folder", ["Trash", "Downloads", "cache", "Albums"])
def test_nothing_is_spare_beside_a_file_that_may_be_thrown_away(folder, root):
    copy(save(f"a/{folder}/The harbour.jpg", scene()), "b/x.jpg")
    save("b/y.jpg", save(f"a/{folder}/y.jpg", scene(500)), quality=60)
    findings = indexed(root.format(folder)).diff("b")
    if folder == "Albums":
        assert [finding.status for finding in findings] == ["known", "known"]
        assert spare("b") == ["b/x.jpg", "b/y.jpg"]
    else:
        assert all(f"a/{folder}/ is a folder that gets emptied" in finding.reason for finding in findings)
        assert spare("b") == [f"a/{folder}/The harbour.jpg"]
        assert spare(keep=f"a/{folder}") == []


def test_copies_within_one_download_folder_are_spare():
    copy(save("Downloads/x.jpg", scene()), "Downloads/x (1).jpg", "Trash/x.jpg")
    assert groups("Downloads", "Trash") == [["Downloads/x.jpg", "Downloads/x (1).jpg"]]


@pytest.mark.parametrize(
    ("kind", "path", "modified", "changed", "is_another"),
    [
        ("fuse.sshfs", "photos/x.jpg", 5, 5, False),  # Whole seconds, and no change time of its own.
        ("fuse.sshfs", "x.jpg", 5, 777, False),
        ("fuse.rclone", "PHOTOS/X.JPG", 5 + 3600, 5 + 3600, False),  # Another time zone.
        ("fuse.sshfs", "photos/x.jpg", 500, 500, True),
        ("fuse.sshfs", "2015/x.jpg", 5, 5, True),
        ("nfs4", "photos/x.jpg", 5, 9000, False),
        ("cifs", "album/y.jpg", 5, 9000, False),  # The server follows a link.
        ("nfs4", "photos/x.jpg", 5, 12000, True),
        ("vfat", "photos/x.jpg", 5, 9000, True),
        ("unheard-of", "photos/x.jpg", 5, 12000, False),
    ],
)
def test_what_proves_a_file_on_another_mount_to_be_another_file(
    kind, path, modified, changed, is_another, monkeypatch
):
    def status(device, modified, changed):
        return SimpleNamespace(st_dev=device, st_ino=7, st_size=9, st_mtime_ns=modified, st_ctime_ns=changed)

    monkeypatch.setattr(mounts, "_device", lambda folder: 2 if folder.startswith(b"/far") else 1)
    monkeypatch.setattr(mounts.Mounts, "_kinds", {b"/": "ext4", b"/far": kind})
    here = b"/people/me/photos/x.jpg", status(1, 5 * SECOND + 123, 9000 * SECOND + 456)
    there = os.fsencode(f"/far/{path}"), status(2, modified * SECOND, changed * SECOND)
    assert mounts.Mounts().are_two_files(*here, *there) == is_another
    assert mounts.Mounts().are_two_files(*there, *here) == is_another


def test_a_folder_that_is_mounted_again_holds_no_copies(monkeypatch):
    copy(save("photos/2015/x.jpg", scene()), "mount/2015/x.jpg")
    index, stat = indexed("photos", "mount"), os.stat
    assert (index.duplicates()[0].spare, index.diff("mount")[0].status) == (["mount/2015/x.jpg"], "known")

    def as_by_sshfs(path, **more):
        status = stat(path, **more)
        if not os.fsdecode(os.path.abspath(path)).startswith(os.path.abspath("mount")):
            return status
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        time = status.st_mtime_ns // SECOND * SECOND
        return SimpleNamespace(**fields | {"st_dev": 999, "st_mtime_ns": time, "st_ctime_ns": time})

    monkeypatch.setattr(os, "stat", as_by_sshfs)
    assert (index.duplicates(), index.diff("mount")[0].status) == ([], "new")


def lightroom(path, root, relative=None):
    """A catalogue whose one original is `2015/x.jpg` below `root`. It is left open, as Lightroom leaves it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("""
        PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
        CREATE TABLE AgLibraryRootFolder (id_local INTEGER PRIMARY KEY, absolutePath, relativePathFromCatalog);
        CREATE TABLE AgLibraryFolder (id_local INTEGER PRIMARY KEY, pathFromRoot, rootFolder);
        CREATE TABLE AgLibraryFile (id_local INTEGER PRIMARY KEY, baseName, extension, folder);
        INSERT INTO AgLibraryFolder VALUES (2, '2015/', 1);
        INSERT INTO AgLibraryFile VALUES (3, 'x', 'jpg', 2);
    """)
    database.execute("INSERT INTO AgLibraryRootFolder VALUES (1, ?, ?)", (root, relative))
    return database


def capture_one(path, windows, mac, folder, is_relative):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("""
            CREATE TABLE ZPATHLOCATION (Z_PK INTEGER PRIMARY KEY, ZWINROOT, ZMACROOT, ZRELATIVEPATH, ZISRELATIVE);
            CREATE TABLE ZIMAGE (Z_PK INTEGER PRIMARY KEY, ZIMAGELOCATION, ZIMAGEFILENAME);
            INSERT INTO ZIMAGE VALUES (1, 4, 'x.jpg');
        """)
        database.execute(
            "INSERT INTO ZPATHLOCATION VALUES (4, ?, ?, ?, ?)", (windows, mac, folder, is_relative)
        )


@pytest.fixture
def photos(monkeypatch):
    """Unless it is protected, `photos/2015/x.jpg` is spare."""
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    copy(save("photos/2015/x.jpg", scene()), "photos/2014/x.jpg")
    assert spare("photos") == ["photos/2015/x.jpg"]
    return os.path.abspath("photos") + "/"


@pytest.mark.parametrize("place", ["photos/deep/er", ".", "Lightroom", "home/Pictures/Lightroom/Main"])
def test_the_originals_of_a_lightroom_catalogue_stay(place, photos):
    with closing(lightroom(f"{place}/My #1?.lrcat", photos)):
        assert spare("photos") == ["photos/2014/x.jpg"]
    before = tree()
    (group,) = indexed("photos").duplicates()
    assert (group.spare, group.copies[0].protected) == (["photos/2014/x.jpg"], True)
    assert group.copies[0].reason.endswith("My #1?.lrcat")
    assert tree() == before


@pytest.mark.parametrize(("root", "relative"), [("D:/Pictures/", None), ("/Volumes/Old/", "../photos/")])
def test_a_catalogue_from_another_computer(root, relative, photos):
    lightroom("Lightroom/a.lrcat", root, relative).close()
    assert spare() == ["photos/2014/x.jpg"]


def test_a_catalogue_elsewhere_is_named_by_the_user_or_by_lightroom_s_preferences(photos):
    lightroom("far/away/a.lrcat", photos).close()
    assert spare("photos") == ["photos/2015/x.jpg"]
    assert spare("photos", keep="far/away/a.lrcat") == ["photos/2014/x.jpg"]
    listed = os.path.abspath("far/away/a.lrcat").replace("/", "\\" * 4)
    preferences = "home/AppData/Roaming/Adobe/Lightroom/Preferences/Lightroom Startup Preferences.agprefs"
    write(
        preferences,
        f'prefs = {{\n\trecentLibraries20 = "recentLibraries = {{\\\n\t\\"{listed}\\",\\\n}}",\n}}',
    )
    assert spare("photos") == ["photos/2014/x.jpg"]


@pytest.mark.parametrize("kind", ["macOS", "Windows", "session", "settings"])
def test_the_originals_of_capture_one_stay(kind, photos):
    if kind == "macOS":
        capture_one("Work.cocatalog/Work.cocatalogdb", None, "/", f"{photos[1:]}2015", False)
    elif kind == "Windows":
        capture_one("photos/Work/Work.cocatalogdb", "H:\\", None, "photos\\2015", False)
    elif kind == "session":
        capture_one("photos/Shoot.cosessiondb", None, "", "2015", True)
    else:
        write("photos/2015/CaptureOne/Settings153/x.jpg.cos", "edits")
    assert spare() == ["photos/2014/x.jpg"]


def test_the_companions_of_an_original_stay_with_it(photos):
    copy(save("photos/2015/x.png", scene(500)), "photos/2014/x.png")
    lightroom("a.lrcat", photos).close()
    assert spare() == ["photos/2014/x.jpg", "photos/2014/x.png"]


def test_a_catalogue_that_cannot_be_read_protects_its_whole_folder(photos, caplog):
    copy("photos/2015/x.jpg", "card/x.jpg")
    write("photos/a.lrcat", "no database")
    assert spare("card") == ["card/x.jpg"]
    assert "cannot read the catalogue photos/a.lrcat" in caplog.text
    with pytest.raises(cbir.CbirError, match="cannot read the catalogue"):
        spare(keep="photos/a.lrcat")


@pytest.mark.parametrize("folder", ["photos/albums", "photos/excluded", "photos/spare"])
def test_a_link_protects_from_a_folder_that_is_not_indexed(folder):
    copy(save("photos/a.jpg", scene()), "photos/backup/a.jpg")
    write("photos/spare/.cbir-spare", "")
    cbir.build_index("photos", "cbir.h5", jobs=1, exclude=["excluded"])
    assert spare("photos") == ["photos/backup/a.jpg"]
    os.makedirs(folder, exist_ok=True)
    os.symlink("../backup/a.jpg", f"{folder}/best")
    assert spare("photos") == ["photos/a.jpg"]


@pytest.mark.parametrize(("folder", "expected"), [("Albums", "known"), ("Trash", "new")])
def test_a_trash_is_known_through_a_link(folder, expected):
    save("photos/b.jpg", scene(200))
    copy(save(f"elsewhere/{folder}/a.jpg", scene()), "card/a.jpg")
    os.symlink(f"../elsewhere/{folder}", "photos/more")
    assert [finding.status for finding in indexed("photos").diff("card")] == [expected]
