"""Copying and moving one file. Nothing is overwritten, and a kill at any moment leaves the file whole somewhere."""

import errno
import os
import re
import shutil
from contextlib import suppress

from cbir.files.status import fingerprint, fingerprint_of
from cbir.images.decode import open_file

_PARTIAL = re.compile(rb"\.cbir-partial-(\d+)")  # With the number of the process that writes it.


def copy_file(source: bytes, target: bytes) -> None:
    """Copy a file with its times and tags. It gets its name only once it has been read back and found equal."""
    partial = os.path.join(os.path.dirname(target), b".cbir-partial-%d" % os.getpid())
    try:
        original = open_file(source)
    except ValueError as error:
        raise OSError(errno.EINVAL, str(error)) from None
    try:
        with original, open(partial, "xb") as copy:
            status = os.fstat(original.fileno())
            shutil.copyfileobj(original, copy, 1 << 20)
            copy.flush()
            os.fsync(copy.fileno())
            if hasattr(os, "posix_fadvise"):  # So that it is read back from the disk, and not from memory.
                os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            content = fingerprint_of(original)
        if fingerprint(partial) != content:
            raise OSError(errno.EIO, "the copy differs from the file when it is read back")
        with suppress(OSError):  # Many drives keep no permissions.
            shutil.copystat(source, partial)
        os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
        _rename(partial, target)
    finally:
        with suppress(OSError):
            os.unlink(partial)


def move_file(source: bytes, target: bytes) -> None:
    """Move a file. Between file systems, it is removed only once a checked copy is on the disk."""
    try:
        _rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy_file(source, target)
        _remove_original(source, target)


def is_left_over(source: bytes, target: bytes) -> bool:
    """Whether a move was cut short after it had made the target, so that only removing the source remains."""
    if not (os.path.isfile(target) and os.path.isfile(source)):
        return False
    if os.path.islink(target) or os.path.realpath(source) == os.path.realpath(target):
        return False
    return any(content := fingerprint(source)) and content == fingerprint(target)


def prepare_folder(folder: bytes) -> None:
    """Make a folder to copy into, and clear it of the half-written files of processes that were killed."""
    import psutil

    os.makedirs(folder, exist_ok=True)
    for name in os.listdir(folder):
        if (match := _PARTIAL.fullmatch(name)) and (
            int(match[1]) == os.getpid() or not psutil.pid_exists(int(match[1]))
        ):
            os.unlink(os.path.join(folder, name))


def _rename(source: bytes, target: bytes) -> None:
    """Rename a file, unless the name is taken. `os.rename` would replace what is there, but a new link cannot."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.EXDEV):
            raise
        # FAT and some network drives have no links.
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
        os.rename(source, target)
    else:
        _remove_original(source, target, sync=False)


def _remove_original(source: bytes, target: bytes, *, sync: bool = True) -> None:
    if sync:  # Two file systems write in any order, and a power cut must not find neither name.
        with suppress(OSError):
            folder = os.open(os.path.dirname(target), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    try:
        os.unlink(source)
    except FileNotFoundError:
        pass
    except OSError:
        os.unlink(target)
        raise
