"""The list of an index's rows: compact enough for tens of millions, and sorted by path."""

import heapq
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, groupby, islice
from operator import itemgetter

import numpy as np
from xxhash import xxh3_64_intdigest

from cbir.arrays import Array, Bytes, Ints, Mask, Numbering, lookup
from cbir.paths import NAMES, outermost

RECORD = np.dtype(
    [
        ("path_end", "<u8"),  # Where the path ends in the block of names, after its NUL.
        ("stamp", "<u8"),  # See `status.stamp`.
        ("size", "<i8"),
        ("mtime_ns", "<i8"),
        ("tags_stamp", "<u8"),  # Changes with the file's sidecars. 0 if its metadata has not been read.
        ("volume", "<u4"),  # Shared by the files that were last seen together; see `presence`.
        (
            "decoder",
            "<u2",
        ),  # The `DECODER_VERSION` that its vectors are valid for; 0 if it was never decoded.
        ("damaged", "<u2"),  # 1 if a small part of the picture is missing or corrupt.
        ("fingerprint", "<u8", 2),  # XXH3-128 of the content, or zeros if it has not been read.
        ("width", "<u4"),
        ("height", "<u4"),
    ]
)
CONTENT = "decoder", "damaged", "fingerprint", "width", "height"
"""The fields that come from reading a file, and so hold for every file with the same bytes."""
_CHUNK = 1 << 16


def rows_with(fingerprints: Array, known: Array) -> Ints:
    """For each of some (n, 2) fingerprints, a row of the (m, 2) `known` ones that is equal and not zero, or -1."""
    rows = lookup(fingerprints[:, 0], known[:, 0])
    found = np.flatnonzero(rows >= 0)
    ours, theirs = fingerprints[found], known[rows[found]]
    rows[found[(ours != theirs).any(axis=1) | ~ours.any(axis=1)]] = -1
    return rows


def hashes(paths: Iterable[bytes]) -> Ints:
    """A 64-bit hash of each path, by which millions of paths are matched without a dictionary."""
    return np.fromiter(map(xxh3_64_intdigest, paths), np.uint64)


class Catalogue:
    """Rows, each a root folder, a path below it and a `RECORD`. The rows below `NAMES` are names, not files.

    No root lies inside another. Each root's rows are together and sorted, so row order is path order.
    """

    def __init__(self, roots: Sequence[bytes], counts: Iterable[int], names: Bytes, records: Array) -> None:
        self.roots = list(roots)
        self._numbering = Numbering(map(range, counts))
        self.spans = self._numbering.spans
        """The rows of each root."""
        self._by_root = sorted(zip(self.roots, self.spans, strict=True), key=itemgetter(0))
        self.names = names
        self.records = records
        self._end_of, self._text = records["path_end"].item, names.data  # Quicker than indexing the arrays.

    @classmethod
    def of(cls, roots: Iterable[bytes], paths: Iterable[bytes], records: Array | None = None) -> "Catalogue":
        """The catalogue of sorted absolute `paths`. It takes `records` as its own; without, they are blank."""
        builder = CatalogueBuilder(roots)
        builder.extend(paths)
        return builder.finish(records)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[bytes]:
        """Every absolute path, in row order."""
        for root, rows in zip(self.roots, self.spans, strict=True):
            for start in rows[::_CHUNK]:
                yield from map(root.__add__, self._names(start, min(start + _CHUNK, rows.stop)).split(b"\0"))

    def name(self, row: int) -> bytes:
        """The path of a row below its root."""
        return self._names(row, row + 1)

    def path(self, row: int) -> bytes:
        """The absolute path of a row."""
        return self.roots[self._numbering.place(row)[0]] + self._names(row, row + 1)

    def paths(self, chosen: Mask) -> Iterator[bytes]:
        """The absolute paths of the chosen rows."""
        if np.count_nonzero(chosen) < len(self) // 16:
            return map(self.path, np.flatnonzero(chosen).tolist())
        return compress(self, chosen.tobytes())

    def find(self, path: bytes) -> int | None:
        """The row of an absolute path, by bisection."""
        name, rows = self._within(path)
        row = rows.start + bisect_left(rows, name, key=self.name)
        return row if row in rows and self.name(row) == name else None

    def spans_under(self, folder: bytes) -> list[range]:
        """The rows in a folder, which is given with its closing separator."""
        first, rows = self._within(folder)
        if first and rows:
            edges = [rows.start + bisect_left(rows, edge, key=self.name) for edge in (first, _after(first))]
            return [range(*edges)]
        start, stop = (
            bisect_left(self._by_root, edge, key=itemgetter(0)) for edge in (folder, _after(folder))
        )
        return [rows for _, rows in self._by_root[start:stop]]

    def under(self, *folders: bytes) -> Mask:
        """Which rows lie in any of these folders."""
        inside = np.zeros(len(self), bool)
        for folder in folders:
            for rows in self.spans_under(folder):
                inside[rows.start : rows.stop] = True
        return inside

    @property
    def is_file(self) -> Mask:
        """Which rows are files, and not names."""
        return ~self.under(NAMES)

    def count_found(self, folder: bytes, at: bytes) -> int:
        """Of a sample of the files in a folder, how many are in the folder `at`, with the same names and sizes."""
        sample = [row for rows in self.spans_under(folder) for row in rows[:: len(rows) // 8 + 1]]
        found = 0
        for row in sample[:: len(sample) // 16 + 1]:
            with suppress(OSError):
                found += os.path.getsize(at + self.path(row)[len(folder) :]) == int(self.records["size"][row])
        return found

    def rerooted(self, roots: Sequence[bytes]) -> "Catalogue":
        """The same files, with each root somewhere else."""
        return Catalogue(roots, map(len, self.spans), self.names, self.records)

    def select(self, chosen: Mask) -> "Catalogue":
        """The catalogue of the chosen rows."""
        return self if chosen.all() else merge([(self, chosen)])[0]

    def _within(self, path: bytes) -> tuple[bytes, range]:
        """`path` below the root that holds it, and that root's rows: none, if there is no such root."""
        if before := bisect_right(self._by_root, path, key=itemgetter(0)):
            root, rows = self._by_root[before - 1]
            if path.startswith(root):
                return path[len(root) :], rows
        return path, range(0)

    def _names(self, start: int, stop: int) -> bytes:
        return self._text[self._end_of(start - 1) if start else 0 : self._end_of(stop - 1) - 1].tobytes()


def _after(folder: bytes) -> bytes:
    """The first path that sorts after everything in a folder."""
    return folder[:-1] + bytes([folder[-1] + 1])


class CatalogueBuilder:
    """Collects sorted absolute paths, without keeping a Python object for each."""

    def __init__(self, roots: Iterable[bytes]) -> None:
        self._roots = outermost(roots)
        self._counts = dict.fromkeys(self._roots, 0)
        self._names = bytearray()

    def extend(self, paths: Iterable[bytes]) -> None:
        paths = iter(paths)
        while chunk := list(islice(paths, _CHUNK)):
            start = 0
            while start < len(chunk):
                root = self._roots[bisect_right(self._roots, chunk[start]) - 1]
                stop = bisect_left(chunk, _after(root), start + 1)
                self._names += b"\0".join(chunk[start:stop]).replace(b"\0" + root, b"\0")[len(root) :] + b"\0"
                self._counts[root] += stop - start
                start = stop

    def finish(self, records: Array | None = None) -> Catalogue:
        names = np.frombuffer(self._names, np.uint8)
        used = {root: rows for root, rows in self._counts.items() if rows}
        records = np.zeros(sum(used.values()), RECORD) if records is None else records
        row = 0
        for start in range(0, len(names), 1 << 24):
            ends = np.flatnonzero(names[start : start + (1 << 24)] == 0) + (start + 1)
            records["path_end"][row : row + len(ends)] = ends
            row += len(ends)
        return Catalogue(list(used), used.values(), names, records)


EMPTY = Catalogue.of([], [])


def nameless(records: Array) -> Catalogue:
    """A catalogue of records whose paths are not kept."""
    return Catalogue.of([NAMES], [NAMES] * len(records), records)


def merge(parts: Sequence[tuple[Catalogue, Mask | None]]) -> tuple[Catalogue, Ints]:
    """One catalogue of the chosen rows of several; of equal paths, the earliest part's is kept.

    Also gives the origin of each row, numbering the rows of all parts one after another.
    """
    numbering = Numbering(part for part, _ in parts)
    streams = [
        _entries(part, np.ones(len(part), bool) if chosen is None else chosen, rows)
        for rows, (part, chosen) in zip(numbering.spans, parts, strict=True)
        if len(part) and (chosen is None or chosen.any())
    ]
    entries = (
        streams[0]
        if len(streams) == 1
        else (next(same) for _, same in groupby(heapq.merge(*streams), itemgetter(0)))
    )
    builder = CatalogueBuilder(root for part, _ in parts for root in part.roots)
    origins = [np.empty(0, np.int64)]
    while chunk := list(islice(entries, _CHUNK)):
        builder.extend(map(itemgetter(0), chunk))
        origins.append(np.fromiter(map(itemgetter(1), chunk), np.int64, len(chunk)))
    origin = np.concatenate(origins)
    records = np.empty(len(origin), RECORD)
    for start in range(0, len(origin), _CHUNK):
        for part, places, rows in numbering.split(origin[start : start + _CHUNK]):
            records[start + places] = parts[part][0].records[rows]
    return builder.finish(records), origin


def _entries(part: Catalogue, chosen: Mask, rows: range) -> Iterator[tuple[bytes, int]]:
    entries = zip(part.paths(chosen), compress(rows, chosen.tobytes()), strict=True)
    # Roots that have moved since they were written may be out of order.
    return entries if part.roots == sorted(part.roots) else iter(sorted(entries))
