"""File systems and operating systems that promise less than Linux's own."""

import errno
import fcntl
import itertools
import os
import sys
from pathlib import Path

import pytest
from photo_kit import fill, names, put, update

import cbir
from cbir.store import publishing


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks(number, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    fill("p", 2), update("p"), put("p/new.jpg", 9)
    monkeypatch.setattr(fcntl, "flock", refuse)
    assert update()[:5] == (1, 0, 0, 0, 2)
    assert "has no locks" in caplog.text


@pytest.mark.parametrize("inodes", [itertools.repeat(0), itertools.repeat(7), itertools.count(1)])
def test_without_true_inode_numbers(inodes, monkeypatch):
    def untrue(real):
        def stat(*arguments, **options):
            status = real(*arguments, **options)
            times = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
            return os.stat_result((status[0], next(inodes), *status[2:]), times)

        return stat

    fill("p/a", 2), fill("p/b", 2, first=2), os.symlink("../b", "p/a/link"), os.symlink("../a", "p/b/link")
    for path in Path("p").rglob("*"):
        os.utime(path, (1, 1))
    with monkeypatch.context() as patch:
        for name in "stat", "lstat", "fstat":
            patch.setattr(os, name, untrue(getattr(os, name)))
        assert (update("p").added, update().described, len(names())) == (4, 0, 4)


def test_a_photo_that_is_only_in_icloud_is_out_of_reach():
    files = fill("p", 3)
    update("p"), files[0].unlink(), files[1].rename("p/.001.jpg.icloud")
    assert (update().removed, names()) == (1, ["p/001.jpg", "p/002.jpg"])
    assert cbir.open_index().search("p/002.jpg")[0].status == "out of reach"


@pytest.mark.parametrize("folder", ["p", "p/2019", "p/2019/june"])
def test_the_rows_of_a_folder_that_was_emptied_go(folder):
    files = fill("p/2019/june", 2)
    fill("q", 1, first=5), update("p", "q")
    for file in files:
        file.unlink()
    for empty in "p/2019/june", "p/2019":
        if len(empty) > len(folder):
            os.rmdir(empty)
    assert (cbir.open_index().search("q/005.jpg"), update().removed) == ([], 2)


def test_a_drive_without_an_id_is_not_known_by_its_top_folder(monkeypatch):
    """Another such drive in its place would have the same inode number there."""
    monkeypatch.setattr(os.path, "ismount", lambda path: path.endswith(b"/usb/"))
    monkeypatch.setattr(os, "statvfs", lambda path: type("Drive", (), {"f_fsid": 0}))
    files = [*fill("usb", 1), *fill("home", 1, first=1)]
    update("usb", "home")
    for file in files:
        file.unlink()
    assert (update().removed, names()) == (1, ["usb/000.jpg"])


def test_macos_is_told_to_empty_the_drive_s_cache(monkeypatch):
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    publishing.sync(9999)
    assert calls == [(9999, 51)]


@pytest.mark.parametrize("refusals", [2, 1000])
def test_windows_waits_for_a_reader_and_then_says_so(refusals, monkeypatch):
    def replace(draft, target, real=Path.replace, tries=itertools.count()):  # noqa: B008
        if next(tries) < refusals:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        return real(draft, target)

    fill("p", 1), update("p"), put("p/new.jpg", 9)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        patch.setattr(publishing, "_READER_SECONDS", 0.2 if refusals > 2 else 60)
        if refusals > 2:
            with pytest.raises(cbir.CbirError, match="another program has it open"):
                update()
            assert len(names()) == 1
        else:
            update()
    assert (update().described, len(names())) == (0, 2)
