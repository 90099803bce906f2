"""Which files an update should consider, and which of the index's rows it cannot judge."""

import errno
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Ints, rows_in
from cbir.errors import CbirError
from cbir.indexing.walk import Walk
from cbir.paths import PathLike, located
from cbir.store.catalogue import SEP, Catalogue, as_folder
from cbir.store.contents import Scope

_ABSENT = os.strerror(errno.ENOENT)


class Gap(NamedTuple):
    """A place that cannot be seen now, such as an unplugged drive, and the index's rows that lie in it."""

    place: bytes
    reason: str
    rows: Ints


class Survey(NamedTuple):
    present: Catalogue
    gaps: list[Gap]
    unseen: dict[bytes, str]
    """Files and folders that could not be looked at, and why."""
    unsupported: dict[str, int]
    """How many pictures there are of each type that is not read."""


def sort_places(places: Iterable[PathLike], known: Sequence[bytes]) -> tuple[list[bytes], list[PathLike]]:
    """Split what the user named into folders and files. Only a folder that the index knows may be missing."""
    folders, files = [], []
    for place in places:
        folder = as_folder(os.path.realpath(os.fsencode(place)))
        if os.fspath(place) and (os.path.isdir(place) or folder in known):
            folders.append(folder)
        elif os.path.isfile(place):
            files.append(place)
        else:
            raise CbirError(
                f"there is no folder {os.fspath(place)}; check its name, and that its drive is mounted"
            )
    return folders, files


def survey(scope: Scope, old: Catalogue, skipped: Catalogue, files: Iterable[PathLike]) -> Survey:
    """Walk the scope's folders, and look at the files that are listed now or were before."""
    walk = Walk(scope)
    walk.folders()
    roots = [root for root in old.roots if not root.startswith(scope.folders)]
    gone = {root for root in roots if not os.path.isdir(root)}
    outside = ~old.under(*scope.folders, *gone)
    fileless = outside & (old.records["stamp"] == 0)  # `write_index` was given paths that name no file.
    named = {
        path for path in set(located(files)) if not path.startswith(scope.folders) and walk.is_picture(path)
    }
    retried = skipped.paths(~skipped.under(*scope.folders))
    listed = sorted(named.union(old.paths(outside & ~fileless), retried))
    walk.files(listed, {*roots, *(as_folder(os.path.dirname(path)) for path in listed)})
    empty = [folder for folder in (*scope.folders, *roots) if not walk.saw_pictures_in(folder)]
    present = walk.finish()
    walk.settle()

    places = {folder: _ABSENT if folder in gone else "it holds no pictures now" for folder in empty}
    unseen = {}
    for path, why in walk.unreachable.items():
        deleted = why == _ABSENT and not path.startswith(scope.folders) and not os.path.islink(path)
        if not deleted:
            places[path] = why
        elif not os.path.isdir(folder := os.path.dirname(path)):
            places[as_folder(folder)] = why
        # A missing folder, or a dangling link that is not named like a picture, is no file that was skipped.
        if os.path.isdir(path) if path.endswith(SEP) else not deleted or path in named:
            unseen[path.rstrip(SEP)] = why
    gaps = [Gap(place, why, _rows_at(place, old, walk)) for place, why in places.items()]
    rows = [row for row in np.flatnonzero(fileless).tolist() if present.find(old.path(row)) is None]
    if rows:
        gaps.append(Gap(old.path(rows[0]), "it has never been seen as a file", np.array(rows)))
    return Survey(present, gaps, unseen, dict(walk.unsupported))


def _rows_at(place: bytes, old: Catalogue, walk: Walk) -> Ints:
    if not place.endswith(SEP):
        row = old.find(place)
        return np.array([] if row is None else [row], int)
    rows = rows_in(old.spans_under(place))
    return rows[[not walk.excluded(old.path(row)) for row in rows]] if walk.scope.excludes else rows
