"""Which rows the paths and names in a user's list or table mean."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from cbir.paths import NAMES, located
from cbir.search.rows import Rows


def rows_named(rows: Rows, names: Sequence[str], folder: str = "") -> list[list[int]]:
    """The rows of each name: none, one or several.

    A name is a path from `folder` or the current folder, or the name of imported vectors. Failing that, and unless
    it leads to a file, it is the end of an indexed path: as written, then in any letter case, then without the
    extension.
    """
    found: list[list[int]] = [[] for _ in names]
    left = [at for at, name in enumerate(names) if name and "\0" not in name]
    for start in dict.fromkeys([folder, ""]):
        paths = [os.path.join(start, names[at]) for at in left]
        are_files = set()
        for at, path, absolute in zip(left, paths, located(paths), strict=True):
            found[at] = rows.with_path(absolute) or rows.with_path(NAMES + os.fsencode(names[at]))
            if not found[at] and os.path.isfile(path):
                found[at] = rows.rows_of(path)
                are_files.add(at)
        left = [at for at in left if not found[at] and at not in are_files]
    indexed = (
        [os.fsdecode(path.removeprefix(NAMES)).replace(os.sep, "/") for path in rows.paths()] if left else []
    )
    for is_stem, is_folded in product([False, True], repeat=2):
        if not left:
            break
        endings = defaultdict(list)
        for at in left:
            endings[posixpath.normpath(_folded(names[at]) if is_folded else names[at])].append(at)
        depths = {ending.count("/") + 1 for ending in endings}
        for row, path in enumerate(indexed):
            path = posixpath.splitext(path)[0] if is_stem else path
            parts = (_folded(path) if is_folded else path).split("/")
            for depth in depths:
                for at in endings.get("/".join(parts[-depth:]), ()) if depth <= len(parts) else ():
                    found[at].append(row)
        left = [at for at in left if not found[at]]
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold()).replace("\\", "/")
