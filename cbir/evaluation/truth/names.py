"""Which image a name in a ground-truth file means."""

import filecmp
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import PurePath

from cbir.errors import CbirError
from cbir.evaluation.task import Folders, Image
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.search.collection import Collection
from cbir.tables import words

END = "\0"  # Ends each item of a cell that was a JSON list.
_MOST_WRONG = 1000
_SUFFIXES = frozenset(f".{suffix.decode()}" for suffix in SUPPORTED | UNSUPPORTED)
_ABSOLUTE = r"(?:[A-Za-z]:)?[\\/]"
_MARK = re.compile(r"\s*[,;|\n]\s*")


def folded(text: str) -> str:
    """`text` without the differences that typing it on another system brings, or quotes around it."""
    return unicodedata.normalize("NFKC", text.casefold()).replace("\\", "/").strip("\"'“”‘’\u200b\ufeff ")


def has_suffix(name: str) -> bool:
    """Whether `name` ends like an image file's."""
    return name[name.rfind(".") :].lower() in _SUFFIXES


class Names:
    """Matches the names in `source` to images.

    A name is an imported ID such as `sku-1`, or a path from `folder` or the current folder, or else the end of an
    indexed path: as written, then in any letter case and Unicode form, then without the extension. Another machine's
    absolute path matches from the name of the indexed folder on.
    """

    def __init__(
        self,
        collection: Collection,
        folders: Folders,
        source: str,
        folder: str = "",
        *,
        allows_skipped: bool = False,
    ) -> None:
        self._allows_skipped = allows_skipped
        self.collection, self.folders, self.source = collection, folders, source
        self._starts = list(dict.fromkeys([os.path.realpath(folder), here := os.getcwd()]))
        self._anchors = {*self._starts, *collection.roots}
        self._skipped, self._size = collection.skipped, len(collection)
        self._root_names = {folded(os.path.basename(root)) for root in collection.roots}
        # Indexed images keep their rows.
        self._paths = [*collection.shown_paths, *folders.outside, *self._skipped]
        self._row_named = {self._paths[row]: row for row in (~collection.is_file).nonzero()[0].tolist()}
        self._absolute = [os.path.join(here, path) for path in self._paths]
        self._row_at = {path: row for row, path in enumerate(self._absolute)}
        self._asking = {
            *folders.queries.nonzero()[0],
            *range(len(collection), len(collection) + len(folders.outside)),
        }
        self._distractors = set(folders.distractors.nonzero()[0].tolist())
        self._matches, self._endings = cache(self._match), cache(self._list_endings)
        self._outside, self._entries = cache(self._find_outside), cache(_entries)
        self._wrong: dict[str, str] = {}

    def __enter__(self) -> "Names":
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        """Report all unmatched names in one error. It replaces any later error, which they may have caused."""
        if self._wrong:
            (name, where), *others = self._wrong.items()
            count, places = (
                f"{'at least ' * bool(interruption)}{len(others):,}",
                dict.fromkeys(dict(others[:5]).values()),
            )
            more = f" ({count} more: {', '.join(places)}{', ...' * (len(others) > 5)})"
            raise self.error(where, self._why_not(name) + more * bool(others)) from None

    def error(self, where: str, why: str) -> CbirError:
        return CbirError(f"{self.source}, {where}: {why}")

    def exists(self, name: str) -> bool:
        return bool(self._matches(name) or self._outside(name))

    def is_image(self, name: str) -> bool:
        """Whether `name` is meant as an image's, even if there is no such image."""
        return has_suffix(name) or self.exists(name)

    def listed(self, cells: Iterable[str]) -> list[str]:
        """The names in `cells`, of which one may hold several: `a.jpg, b.jpg` or `['a.jpg', 'b.jpg']`."""
        found: list[str] = []
        for cell in cells:
            pieces = cell.split(END)
            if len(pieces) == 1 and re.search(r"[\s,;|[]", cell) and not self.exists(cell):
                inside = cell.removeprefix("[").removesuffix("]")
                cuts = [_MARK.split(inside), words(inside), words(_MARK.sub(" ", inside))]
                best = max(cuts, key=lambda cut: sum(map(self.exists, cut[:8])))
                pieces = best if not inside or 2 * sum(map(self.is_image, best)) > len(best) else pieces
            found += filter(None, pieces)
        return found

    def find(self, name: str) -> int | None:
        """The row of the one indexed image that `name` means, if there is one."""
        matches = self._matches(name)
        return matches[0] if len(matches) == 1 and matches[0] < self._size else None

    def row(self, name: str, where: str) -> int:
        """As `find`, for an image that must be indexed. An unmatched name gives a negative row; `__exit__` raises.

        Where skipped files are allowed, each has a negative row of its own, and is no fault.
        """
        matches = self._matches(name)
        if self._allows_skipped and len(matches) == 1 and self._paths[matches[0]] in self._skipped:
            return -_MOST_WRONG - 1 - matches[0]
        if (row := self.find(name)) is None:
            self._wrong.setdefault(name, where)
        if len(self._wrong) > _MOST_WRONG:
            raise self.error(where, "too many wrong names")
        return -len(self._wrong) if row is None else row

    def query(self, name: str, where: str, *, anywhere: bool = True) -> Image:
        """An image that may lie outside the index: in `--queries` first, or else `anywhere` on the disk."""
        matches = self._matches(name, True) if self._asking else self._matches(name)
        if len(matches) > 1:
            raise self.error(where, self._why_not(name, asks=True))
        if matches and matches[0] in self._asking:
            return matches[0] if matches[0] < self._size else self._paths[matches[0]]
        may_be_outside = anywhere and name not in self._row_named and all(row < self._size for row in matches)
        if may_be_outside and (outside := self._outside(name)):
            if not matches or re.match(rf"\.\.?[\\/]|{_ABSOLUTE}", name):
                return outside
            indexed = self._paths[matches[0]]
            if not (os.path.isfile(indexed) and filecmp.cmp(outside, indexed, shallow=False)):
                raise self.error(where, f"{name!r} may be {outside} or the indexed {indexed}; give its path")
        return self.row(name, where)

    def _why_not(self, name: str, asks: bool = False) -> str:
        paths = [self._paths[row] for row in self._matches(name, asks)]
        if not name:
            return "a query or an image is missing"
        if len(paths) > 1:
            return f"{name!r} may be {paths[0]} or {paths[1]}; write more of its path"
        if paths and paths[0] in self._skipped:
            return f"{name!r} was skipped by `cbir index` ({self._skipped[paths[0]]}); repair or remove it"
        if outside := paths[0] if paths else self._outside(name):
            adding = self.collection.command("index", os.path.dirname(outside) or ".")
            return f"{name!r} is not in the index; add its folder with `{adding}`"
        if re.search("[\udc80-\udcff]", name):
            return f"{name!r} is not in the index, and is not UTF-8; save the file as UTF-8"
        if alike := self._matches(posixpath.splitext(posixpath.basename(folded(name)))[0]):
            return f"{name!r} is not in the index; did you mean {self._paths[alike[0]]}?"
        return f"{name!r} is not in the index; correct the name, or index the image"

    def _match(self, name: str, asks: bool = False) -> list[int]:
        """The rows that `name` may mean.

        Among images of the same name, it prefers those that are not distractors; then those in `--queries` if it
        `asks`, and the others if not; then one whose path from an indexed folder is the whole name.
        """
        if name in self._row_named:
            return [self._row_named[name]]
        for path in (os.path.join(start, name) for start in self._starts):
            row = self._row_at.get(path)
            if row is not None or (
                os.path.isfile(path) and (row := self.collection.row_of(path)) is not None
            ):
                return [row]
        for stem, fold in product([False, True], repeat=2):
            parts = [p for p in posixpath.normpath(folded(name) if fold else name).split("/") if p != ".."]
            starts = [0]
            if re.match(_ABSOLUTE, name) and not re.search(rf"[\s,;|]['\"]?{_ABSOLUTE}", name):
                starts += [at for at, part in enumerate(parts[:-1]) if folded(part) in self._root_names]
            for ending in (parts[start:] for start in starts if 0 < len(parts) - start < 32):
                rows = self._endings(stem, fold, len(ending)).get("/".join(ending), [])
                if len(rows) > 1:
                    rows = [row for row in rows if row not in self._distractors] or rows
                    rows = [row for row in rows if (row in self._asking) == asks] or rows
                    above = {row: self._absolute[row].rsplit(os.sep, len(ending))[0] for row in rows}
                    rows = [row for row in rows if above[row] in self._anchors] or rows
                if rows:
                    return rows
        return []

    def _list_endings(self, stem: bool, fold: bool, depth: int) -> dict[str, list[int]]:
        """The rows under each ending of `depth` parts."""
        endings = defaultdict(list)
        for row, path in enumerate(self._absolute):
            ending = "/".join(path.rsplit(os.sep, depth)[-depth:])
            ending = ending.rpartition(".")[0] if stem and has_suffix(ending) else ending
            endings[folded(ending) if fold else ending].append(row)
        return endings

    def _find_outside(self, name: str) -> str | None:
        """The image file that `name` means, if there is one and it is not indexed."""
        for start in self._starts:
            path = start
            for part in PurePath(name.replace("\\", "/")).parts:
                alike = self._entries(path).get(folded(part), [])
                path = os.path.join(path, alike[0] if len(alike) == 1 else part)
            if has_suffix(path) and os.path.isfile(path):
                return os.path.normpath(path) if self.collection.row_of(path) is None else None
        return None


def _entries(folder: str) -> dict[str, list[str]]:
    """A folder's entries by folded name, and its images by folded stem too."""
    entries = defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in os.listdir(folder):
            for key in {entry, os.path.splitext(entry)[0] if has_suffix(entry) else entry}:
                entries[folded(key)].append(entry)
    return entries
