"""Which image a name in a ground-truth file means."""

import filecmp
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product

from cbir.errors import CbirError
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.search.index import Index

_SUFFIXES = frozenset(f".{suffix.decode()}" for suffix in SUPPORTED | UNSUPPORTED)
_ABSOLUTE = r"(?:[A-Za-z]:)?[\\/]"


def folded(text: str) -> str:
    """`text` without the differences that typing it on another system brings, or quotes around it."""
    return unicodedata.normalize("NFKC", text.casefold()).replace("\\", "/").strip("\"'“”‘’\u200b\ufeff ")


def has_suffix(name: str) -> bool:
    """Whether `name` ends like an image file's."""
    return posixpath.splitext(name)[1].lower() in _SUFFIXES


class Names:
    """Matches names to the images of an index, and gathers those that it cannot match into one error.

    A name is a path from `folder` or the current folder, or else the end of an indexed path: as written, then
    in any letter case and Unicode form, then without the extension.
    """

    def __init__(self, index: Index, source: str, folder: str = "") -> None:
        self.index, self.source = index, source
        self._folders = list(dict.fromkeys([os.path.realpath(folder), here := os.getcwd()]))
        self._anchors = {os.path.normpath(path) for path in [*self._folders, *index.roots]}
        self._root_names = {folded(os.path.basename(os.path.normpath(root))) for root in index.roots}
        self._skipped = dict(index.skipped)
        self._paths = [*index.paths, *self._skipped]
        self._absolute = [os.path.join(here, path) for path in self._paths]
        self._deepest = max((path.count(os.sep) + 1 for path in self._absolute), default=0)
        self._faults: dict[str, str] = {}
        self._matches = cache(self._match)
        self._row = cache(self._only_row)
        self._endings = cache(self._list_endings)
        self._entries = cache(_list_entries)
        self._outside = cache(self._find_outside)
        self.exists = cache(self._exists)

    def find(self, name: str) -> int | str | None:
        """The row or the outside file that `name` means, if it means one."""
        return self._outside(name) or (row if (row := self._row(name)) >= 0 else None)

    def rows(self, names: Sequence[str], where: str) -> list[int]:
        """The row of each name, or -1 with a fault noted."""
        rows = list(map(self._row, names))
        if -1 in rows:
            for name in (name for name, row in zip(names, rows, strict=True) if row < 0):
                self.fault(where, self._why_not(name))
        return rows

    def query(self, name: str, where: str) -> int | str:
        """A row, or the path of a file outside the index."""
        outside, matches = self._outside(name), self._matches(name)
        if not outside or any(row >= len(self.index) for row in matches):
            return self.rows([name], where)[0]
        if not matches or re.match(rf"\.\.?[\\/]|{_ABSOLUTE}", name):
            return outside
        indexed = self._paths[matches[0]]
        if not (os.path.isfile(indexed) and filecmp.cmp(outside, indexed, shallow=False)):
            self.fault(where, f"{name!r} may be {outside} or the indexed {indexed}; write its whole path")
        return self.rows([name], where)[0]

    def fault(self, where: str, why: str) -> None:
        self._faults.setdefault(why, where)

    def check(self) -> None:
        """Raise if any fault was noted: leaving an image out would change the scores."""
        if self._faults:
            (why, where), *others = self._faults.items()
            places = list(dict.fromkeys(where for _, where in others))
            more = f" ({len(others):,} more: {', '.join(places[:5])}{', ...' * (len(places) > 5)})"
            raise CbirError(f"{self.source}, {where}: {why}{more if others else ''}")

    def _exists(self, name: str) -> bool:
        return bool(self._matches(name) or self._outside(name))

    def _only_row(self, name: str) -> int:
        matches = self._matches(name)
        return matches[0] if len(matches) == 1 and matches[0] < len(self.index) else -1

    def _why_not(self, name: str) -> str:
        paths = [self._paths[row] for row in self._matches(name)]
        if not name:
            return "the name of an image is missing"
        if len(paths) > 1:
            return f"{name!r} may be {paths[0]} or {paths[1]}; write more of its path"
        if paths:
            return (
                f"{name!r} was skipped when the index was made ({self._skipped[paths[0]]}); mend or remove it"
            )
        if outside := self._outside(name):
            return f"{name!r} is not in the index; add {os.path.dirname(outside)} with `cbir index`"
        if re.search("[\udc80-\udcff]", name):
            return f"{name!r} is not in the index, and is not UTF-8; save the file as UTF-8"
        if alike := self._matches(posixpath.splitext(posixpath.basename(folded(name)))[0]):
            return f"{name!r} is not in the index; did you mean {self._paths[alike[0]]}?"
        return f"{name!r} is not in the index; correct the name, or index the image"

    def _match(self, name: str) -> list[int]:
        for path in (os.path.join(folder, name) for folder in self._folders):
            if os.path.isfile(path) and (row := self.index.row_of(path)) is not None:
                return [row]
        for stem, fold in product([False, True], repeat=2):
            parts = posixpath.normpath(folded(name) if fold else name).split("/")
            for ending in self._tails(name, [part for part in parts if part != ".."]):
                if rows := self._endings(stem, fold, len(ending)).get("/".join(ending)):
                    above = {row: self._absolute[row].rsplit(os.sep, len(ending))[0] for row in rows}
                    return [row for row in rows if above[row] in self._anchors] or rows
        return []

    def _tails(self, name: str, parts: list[str]) -> list[list[str]]:
        """All of `parts`, and for another machine's whole path what follows from the name of a root on."""
        tails = [parts]
        words = re.split("[\\s,;|\"']+", name)
        is_several = any(map(has_suffix, words[:-1])) or any(re.match(_ABSOLUTE, word) for word in words[1:])
        if re.match(_ABSOLUTE, name) and not is_several:
            tails += [
                parts[start:] for start, part in enumerate(parts[:-1]) if folded(part) in self._root_names
            ]
        return [tail for tail in tails if 0 < len(tail) <= self._deepest]

    def _list_endings(self, stem: bool, fold: bool, depth: int) -> dict[str, list[int]]:
        """The rows under each ending of `depth` parts."""
        endings = defaultdict(list)
        for row, path in enumerate(self._absolute):
            ending = "/".join((os.path.splitext(path)[0] if stem else path).split(os.sep)[-depth:])
            endings[folded(ending) if fold else ending].append(row)
        return endings

    def _find_outside(self, name: str) -> str | None:
        """The image file that `name` means, if there is one and it is not indexed."""
        for folder in self._folders:
            path = os.path.join(folder, name)
            if not os.path.isfile(path):
                path = os.sep if name.startswith(os.sep) else folder
                for part in filter(None, folded(name).split("/")):
                    entries = self._entries(path).get(part, [])
                    path = os.path.join(path, entries[0] if len(entries) == 1 else part)
            if has_suffix(path) and os.path.isfile(path):
                return os.path.normpath(path) if self.index.row_of(path) is None else None
        return None


def _list_entries(folder: str) -> dict[str, list[str]]:
    """A folder's entries by folded name, and its images by folded stem too."""
    entries = defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in os.listdir(folder):
            entries[folded(entry)].append(entry)
            if has_suffix(entry):
                entries[folded(os.path.splitext(entry)[0])].append(entry)
    return entries
