"""Recognising a forgotten folder after it, or a folder above it, has been renamed or moved.

A forgotten folder is one that `index --forget` took out. It is recognised by hashes, called marks, which reveal
no names: of its name and inode number, which survive a rename of a folder above it; and of its first few pictures,
by their inode numbers and by their content.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from xxhash import xxh3_64_intdigest

from cbir.arrays import Array
from cbir.files.catalogue import Catalogue
from cbir.files.scope import Scope
from cbir.files.status import fingerprint, lasting_inode, status_of
from cbir.files.walk import Folder, Walk

_PICTURES = 16


def moved_folders(scope: Scope, folders: Iterable[Folder], indexed: Catalogue) -> dict[bytes, bytes]:
    """The old place of each forgotten folder that has turned up at a new one, where nothing is `indexed`."""
    lost = {old: marks for old, marks in scope.forgotten.items() if marks and not _fits(old, marks)}
    candidates = {above for folder in folders for above in folder.lineage()[:-1]} if lost else ()
    new = sorted(each.real for each in candidates if not any(indexed.spans_under(each.path)))
    return {path: old for path in new for old, marks in lost.items() if _fits(path, marks)}


def marked(scope: Scope, indexed: Array) -> Scope:
    """A scope with fresh marks for the forgotten folders that can be seen, given the indexed files' fingerprints.

    A picture's content is not marked if an indexed file has the same, or that file's folder could be taken for it.
    """

    def marks(folder: bytes, old: frozenset[int]) -> frozenset[int]:
        pictures = list(islice(_pictures(folder), _PICTURES))
        by_status = {*_own_marks(folder), *(mark for _, *its in pictures for mark in its)}
        if by_status <= old:
            return old
        contents = (fingerprint(path)[0] for path, _, _ in pictures)
        return frozenset(by_status.union(_mark(each) for each in contents if each not in indexed[:, 0]))

    return scope._replace(forgotten={folder: marks(folder, old) for folder, old in scope.forgotten.items()})


def _fits(folder: bytes, marks: frozenset[int]) -> bool:
    """Whether a folder is the marked one itself, or its first pictures are mostly marked ones."""

    def is_marked(path: bytes, by_inode: int, by_size: int) -> bool:
        return by_inode in marks or (by_size in marks and _mark(fingerprint(path)[0]) in marks)

    by_name, by_inode = _own_marks(folder) or (0, 0)
    if by_name in marks:
        return True
    if by_inode in marks:  # Either it was renamed, or a new folder has reused a deleted one's inode number.
        return any(is_marked(*picture) for picture in _pictures(folder))
    found = [is_marked(*picture) for picture in islice(_pictures(folder), _PICTURES)]
    return any(found) and 2 * sum(found) >= min(len(found), len(marks) // 3)


def _own_marks(folder: bytes) -> tuple[int, ...]:
    """The marks of a folder's inode number with its name and without, if it has a lasting one."""
    if not ((status := status_of(folder)) and (inode := lasting_inode(status))):
        return ()
    return _mark(os.path.basename(folder[:-1]), inode), _mark(b"", inode)


def _pictures(folder: bytes) -> Iterator[tuple[bytes, int, int]]:
    """A folder's pictures, each with a mark of its name, inode and time, and one of its name and size."""
    for path in (path for _, paths in Walk(Scope((folder,))) for path in paths):
        if status := status_of(path):
            name, inode = path[len(folder) :], lasting_inode(status) or path
            yield path, _mark(name, inode, status.st_mtime_ns), _mark(name, status.st_size)


def _mark(*parts: bytes | int) -> int:
    return xxh3_64_intdigest(ascii(parts).encode())
