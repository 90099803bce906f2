"""Recognising a forgotten folder after it, or a folder above it, has been renamed or moved.

A folder's marks are hashes of the names, sizes and times of its first few pictures. They hold no name in the clear.
"""

import os
from collections.abc import Iterable
from itertools import islice

from xxhash import xxh3_64_intdigest

from cbir.arrays import Array
from cbir.files.catalogue import Catalogue
from cbir.files.scope import Scope
from cbir.files.status import lasting_inode, mtime, status_of
from cbir.files.walk import Folder, Walk

_PICTURES = 16


def moved_folders(scope: Scope, folders: Iterable[Folder], indexed: Catalogue) -> dict[bytes, bytes]:
    """The new place of each forgotten folder that has left its own. Only folders without `indexed` rows qualify."""
    lost = {old: marks for old, marks in scope.forgotten.items() if marks and not _fits(old, marks)}
    candidates = {above.real for folder in folders for above in folder.lineage()[:-1]} if lost else ()
    new = (path for path in sorted(candidates) if not any(indexed.spans_under(path)))
    return {path: old for path in new for old, marks in lost.items() if _fits(path, marks)}


def marked(scope: Scope, indexed: Array) -> Scope:
    """A scope with fresh marks for the forgotten folders that can be seen, given the records of the indexed files.

    A picture is marked with its inode number, which a rename keeps. It is also marked without, for moves between
    drives, unless an indexed file has its size and time: that may be a copy, whose folder is not the forgotten one.
    """

    def marks(folder: bytes) -> Iterable[int]:
        for status, with_inode, without in _pictures(folder):
            if lasting_inode(status):
                yield with_inode
            if status.st_size not in indexed["size"][indexed["mtime_ns"] == mtime(status)]:
                yield without

    return scope._replace(
        forgotten={folder: frozenset(marks(folder)) or old for folder, old in scope.forgotten.items()}
    )


def _fits(folder: bytes, marks: frozenset[int]) -> bool:
    """Whether a folder has at least half of the marked pictures, or they are at least half of its own."""
    found = [not marks.isdisjoint(its) for _, *its in _pictures(folder)]
    return any(found) and 2 * sum(found) >= min(len(found), len(marks) / 2)


def _pictures(folder: bytes) -> Iterable[tuple[os.stat_result, int, int]]:
    """The status of a folder's first pictures, each with its marks with and without its inode number."""
    for path in islice((path for _, paths in Walk(Scope((folder,))) for path in paths), _PICTURES):
        if status := status_of(path):
            # Copies between file systems keep whole seconds at best.
            key = b"%b %x %x" % (path[len(folder) :], status.st_size, status.st_mtime_ns // 10**9)
            yield status, xxh3_64_intdigest(key, status.st_ino % 2**64 or 1), xxh3_64_intdigest(key)
