"""Whether a file has changed: by its status, which is quick, and failing that by its content."""

import os
from collections.abc import Callable
from operator import attrgetter
from typing import IO

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from cbir.images.decode import open_file

COARSE_TICK_NS = 10**7
_INT63 = 2**63 - 1

Fingerprint = tuple[int, int]

changed_at: Callable[[os.stat_result], int] = attrgetter("st_mtime_ns" if os.name == "nt" else "st_ctime_ns")
"""When a file last changed in any way. On Windows, `st_ctime` is when it was created."""


def stamp(path: bytes, status: os.stat_result) -> int:
    """A number that changes whenever the file at `path` may have.

    The ctime reveals an edit whose mtime was set back, and the inode number reveals two folders that swapped names.
    """
    ctime = changed_at(status)
    inode = status.st_ino if ctime % COARSE_TICK_NS else 0  # `lasting_inode`, without the cost of a call.
    return xxh3_64_intdigest(b"%b %x %x %x %x" % (path, status.st_size, status.st_mtime_ns, ctime, inode))


def lasting_inode(status: os.stat_result) -> int:
    """The inode number, or 0 on file systems with coarse clocks: FAT and sshfs make up new ones at each mount."""
    return status.st_ino if changed_at(status) % COARSE_TICK_NS else 0


def last_change(status: os.stat_result) -> tuple[int, int, int]:
    """The size and times, which any write changes. Comparing them shows whether a file changed while it was read."""
    return status.st_size, status.st_mtime_ns, changed_at(status)


def mtime(status: os.stat_result) -> int:
    """A file's modification time as a record holds it. Times before 1970 or after 2262 wrap around."""
    return status.st_mtime_ns & _INT63


def is_unchanged(record: np.void, path: bytes, status: os.stat_result, *, trust_mtime: bool) -> bool:
    """Whether a file still has the content of its record.

    One that has been touched, moved or copied is read to find out. With `trust_mtime` it is not read if its size
    and modification time are the same.
    """
    if stamp(path, status) == record["stamp"]:
        return True
    if record["size"] != status.st_size:
        return False
    same_time, known = bool(record["mtime_ns"] == mtime(status)), tuple(record["fingerprint"].tolist())
    return same_time if not any(known) or (same_time and trust_mtime) else fingerprint(path) == known


def fingerprint(path: bytes) -> Fingerprint:
    """The fingerprint of a file's content, or zeros if it cannot be read."""
    try:
        with open_file(path) as file:
            return fingerprint_of(file)
    except (OSError, ValueError):
        return 0, 0


def fingerprint_of(file: IO[bytes]) -> Fingerprint:
    """The XXH3-128 hash of an open file, as two 64-bit halves."""
    file.seek(0)
    digest = xxh3_128()
    while chunk := file.read(1 << 18):
        digest.update(chunk)
    return divmod(digest.intdigest(), 1 << 64)


def status_of(path: bytes) -> os.stat_result | None:
    """The status of what a path leads to, or None if it cannot be had."""
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None
