"""One or several index files, seen as one list of rows."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.errors import CbirError
from cbir.metrics import Rows
from cbir.paths import PathLike, located
from cbir.search.ordering import Found, best
from cbir.store.catalogue import as_folder, stamp
from cbir.store.reader import Store

Spans = list[list[range]]
"""Some of the rows of each store."""


class Shelf:
    """The rows of each store are numbered after those of the stores before it."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores = stores
        self.columns = stores[0].columns
        *self.firsts, self._length = 0, *accumulate(len(store.catalogue) for store in stores)

    def __len__(self) -> int:
        return self._length

    def path(self, row: int) -> bytes:
        store, row = self._place(row)
        return store.catalogue.path(row)

    def paths(self) -> "chain[bytes]":
        return chain.from_iterable(store.catalogue for store in self.stores)

    def matrices(self, descriptor: str) -> list[Rows]:
        return [store.matrices[descriptor] for store in self.stores]

    def vectors(self, descriptor: str, rows: Sequence[int] | Ints) -> Floats:
        """The (n, D) vectors of some rows."""
        matrices, rows = self.matrices(descriptor), np.asarray(rows, np.intp)
        if len(matrices) == 1:
            return matrices[0].values.take(rows, axis=1).T
        vectors = np.empty((len(rows), len(matrices[0].values)), np.float32)
        for first, matrix in zip(self.firsts, matrices, strict=True):
            mine = (first <= rows) & (rows < first + len(matrix))
            vectors[mine] = matrix.values.take(rows[mine] - first, axis=1).T
        return vectors

    def spans(self, under: Sequence[PathLike] = ()) -> Spans:
        """The rows in any of these folders; without folders, every row."""
        if not under:
            return [[range(len(store.catalogue))] for store in self.stores]
        masks = [np.zeros(len(store.catalogue), bool) for store in self.stores]
        for folder in under:
            names = {os.path.realpath(os.fsencode(folder)), os.path.abspath(os.fsencode(folder))}
            inside = [store.catalogue.under(*map(as_folder, names)) for store in self.stores]
            if not any(mask.any() for mask in inside) and not os.path.isdir(folder):
                raise CbirError(f"there is no folder {os.fspath(folder)}, on the disk or in the index")
            masks = [mask | more for mask, more in zip(masks, inside, strict=True)]
        edges = [np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2) for mask in masks]
        return [[range(*pair) for pair in pairs.tolist()] for pairs in edges]

    def best(self, found: Sequence[Found], k: int) -> Found:
        """The k best of each store's best. Ties go by path, and a path that several stores hold counts once."""
        if len(found) == 1:
            return found[0]
        rows, distances = best(
            [(some + first, far) for first, (some, far) in zip(self.firsts, found, strict=True)],
            len(self) + 1,
        )
        paths = list(map(self.path, rows.tolist()))
        first_of = {path: at for at, path in reversed(list(enumerate(paths)))}
        order = sorted(first_of.values(), key=lambda at: (distances[at], paths[at]))[:k]
        return rows[order], distances[order]

    def rows_of(self, path: PathLike) -> list[int]:
        """The rows of the file that `path` leads to, under any of its names."""
        name = next(located([path]))
        if (
            rows := self._named(name)
            or self._named(os.path.realpath(name))
            or self._named(os.path.abspath(os.fsencode(path)))
        ):
            return rows
        if not os.path.isfile(name):
            return []
        alike = np.flatnonzero(self._sizes == os.path.getsize(name) % (1 << 32))
        mtime = os.stat(name).st_mtime_ns
        suspects = (row for row in alike.tolist() if self._record(row)["mtime_ns"] == mtime)
        return [
            row
            for row in suspects
            if os.path.exists(self.path(row)) and os.path.samefile(self.path(row), name)
        ]

    def is_current(self, row: int) -> bool:
        """Whether a row's vectors may stand for its file: it is untouched since, or out of reach."""
        try:
            status = os.stat(path := self.path(row))
        except OSError:
            return True
        return bool(self._record(row)["stamp"] == stamp(path, status))

    @cached_property
    def _sizes(self) -> Ints:
        return np.concatenate([store.catalogue.records["size"].astype(np.uint32) for store in self.stores])

    def _named(self, path: bytes) -> list[int]:
        found = (store.catalogue.find(path) for store in self.stores)
        return [first + row for first, row in zip(self.firsts, found, strict=True) if row is not None]

    def _record(self, row: int) -> np.void:
        store, row = self._place(row)
        record: np.void = store.catalogue.records[row]
        return record

    def _place(self, row: int) -> tuple[Store, int]:
        number = bisect_right(self.firsts, row) - 1
        return self.stores[number], row - self.firsts[number]
