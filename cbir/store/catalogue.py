"""The list of an index's files: compact enough for tens of millions, and sorted by path."""

import heapq
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, compress, groupby, islice, pairwise
from operator import attrgetter, itemgetter
from typing import IO

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from cbir.arrays import Array, Bytes, Ints, Mask, lookup
from cbir.images.decode import open_file

SEP = os.fsencode(os.sep)
RECORD = np.dtype(
    [
        ("path_end", "<u8"),  # Where the path ends in the block of names, after its NUL.
        ("stamp", "<u8"),
        ("size", "<i8"),
        ("mtime_ns", "<i8"),
        ("fingerprint", "<u8", 2),  # XXH3-128 of the content, or zeros if it has not been read.
        ("width", "<u4"),
        ("height", "<u4"),
        ("volume", "<u4"),  # Shared by the files that were last seen together; see `presence`.
        ("decoder", "<u4"),  # The version of the decoding that the vectors are known to agree with.
    ]
)
COARSE_TICK_NS = 10**7
_CHUNK = 1 << 16
_INT63 = 2**63 - 1

Fingerprint = tuple[int, int]

changed_at: Callable[[os.stat_result], int] = attrgetter("st_mtime_ns" if os.name == "nt" else "st_ctime_ns")
"""When a file last changed in any way. On Windows, `st_ctime` is when it was created."""


def stamp(path: bytes, status: os.stat_result) -> int:
    """A number that changes whenever the file at `path` may have.

    The ctime defeats a restored mtime, and the inode a swap of two folders. File systems with coarse clocks,
    such as FAT and sshfs, make up new inode numbers at each mount, so theirs are left out.
    """
    ctime = changed_at(status)
    inode = status.st_ino if ctime % COARSE_TICK_NS else 0
    return xxh3_64_intdigest(b"%b %x %x %x %x" % (path, status.st_size, status.st_mtime_ns, ctime, inode))


def mtime(status: os.stat_result) -> int:
    """A file's modification time as a record holds it. Times before 1970 or after 2262 wrap around."""
    return status.st_mtime_ns & _INT63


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


def rows_with(fingerprints: Array, known: Array) -> Ints:
    """For each of some (n, 2) fingerprints, a row of the `known` records that has it, or -1."""
    rows = lookup(fingerprints[:, 0], known["fingerprint"][:, 0])
    found = np.flatnonzero(rows >= 0)
    ours, theirs = fingerprints[found], known["fingerprint"][rows[found]]
    rows[found[(ours != theirs).any(axis=1) | ~ours.any(axis=1)]] = -1
    return rows


def as_folder(path: bytes) -> bytes:
    """`path` with a closing separator, so that it is a prefix of what lies in it and of nothing else."""
    return os.path.join(path, b"")


def folder_of(path: bytes) -> bytes:
    """The folder that holds an absolute path, with its closing separator."""
    return path[: path.rindex(SEP) + 1]


def outermost(folders: Iterable[bytes]) -> list[bytes]:
    """The folders that lie inside no other, sorted."""
    kept: list[bytes] = []
    for folder in sorted(set(folders)):
        if not (kept and folder.startswith(kept[-1])):
            kept.append(folder)
    return kept


class Catalogue:
    """Files, each a root folder, a path below it and a `RECORD`.

    No root lies inside another. Each root's rows are together and sorted, so row order is path order.
    """

    def __init__(self, roots: Sequence[bytes], counts: Iterable[int], names: Bytes, records: Array) -> None:
        self.roots = list(roots)
        self.starts = [0, *accumulate(map(int, counts))]
        self.spans = [range(start, stop) for start, stop in pairwise(self.starts)]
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
        return self.roots[bisect_right(self.starts, row) - 1] + self._names(row, row + 1)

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

    def count_found(self, folder: bytes, at: bytes) -> int:
        """Of a sample of the files in a folder, how many are in the folder `at`, with the same names and sizes."""
        sample = [row for rows in self.spans_under(folder) for row in rows[:: len(rows) // 8 + 1]]
        found = 0
        for row in sample[:: len(sample) // 16 + 1]:
            with suppress(OSError):
                found += os.path.getsize(at + self.path(row)[len(folder) :]) == int(self.records["size"][row])
        return found

    @property
    def volume_count(self) -> int:
        """One more than the highest volume number."""
        return int(self.records["volume"].max(initial=0)) + 1

    def number_volumes(self, folders: Iterable[bytes]) -> None:
        """Renumber the volumes, so that files in different roots, or in different `folders`, never share one."""
        volumes = self.records["volume"]
        before, count = volumes.copy(), self.volume_count
        for number, folder in enumerate(sorted({*self.roots, *folders})):  # Inner folders come later.
            for rows in self.spans_under(folder):
                volumes[rows.start : rows.stop] = before[rows.start : rows.stop] + number * count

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


def merge(parts: Sequence[tuple[Catalogue, Mask | None]]) -> tuple[Catalogue, Ints]:
    """One catalogue of the chosen rows of several; of equal paths, the earliest part's is kept.

    Also gives the origin of each row, numbering the rows of all parts one after another. Volumes are numbered
    in the same way, so that the first part's stay as they are and no two parts share one.
    """
    firsts = [0, *accumulate(len(part) for part, _ in parts)]
    first_volumes = [0, *accumulate(part.volume_count for part, _ in parts)][:-1]
    streams = [
        _entries(part, chosen, first)
        for first, (part, chosen) in zip(firsts, parts, strict=False)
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
        wanted = origin[start : start + _CHUNK]
        for (first, beyond), first_volume, (part, _) in zip(
            pairwise(firsts), first_volumes, parts, strict=True
        ):
            mine = (first <= wanted) & (wanted < beyond)
            taken = part.records[wanted[mine] - first]
            taken["volume"] += np.uint32(first_volume % 2**32)
            records[start : start + _CHUNK][mine] = taken
    return builder.finish(records), origin


def _entries(part: Catalogue, chosen: Mask | None, first: int) -> Iterator[tuple[bytes, int]]:
    chosen = np.ones(len(part), bool) if chosen is None else chosen
    entries = zip(
        part.paths(chosen), compress(range(first, first + len(part)), chosen.tobytes()), strict=True
    )
    # Roots that have moved since they were written may be out of order.
    return entries if part.roots == sorted(part.roots) else iter(sorted(entries))
