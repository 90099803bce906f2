"""Finished work waits beside the index, in one append-only log for each descriptor, until it is published.

Publishing reads the new vectors from the logs, so memory does not grow with the number of images.
"""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cbir import plugins
from cbir.arrays import Array, Ints
from cbir.metrics import Matrix
from cbir.store.catalogue import RECORD, folder_of, rows_with
from cbir.store.contents import IMPORTED, DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.layout import VERSION

_SYNC_SECONDS = 3
_FEATURES_AT_ONCE = 1 << 22


class Log:
    """Entries of one size: a checksum, a file's record, a hash of its folder, and its vector.

    Attributes:
        files: Where the log is kept.
    """

    def __init__(self, folder: Path, info: DescriptorInfo, payload: np.dtype | None = None) -> None:
        self.files = [_log_path(folder, info)]
        payload = np.dtype(("<f4", (info.dimensions,))) if payload is None else payload
        self._entry = np.dtype([("check", "<u8"), ("file", RECORD), ("folder", "<u8"), ("payload", payload)])
        self._synced = time.monotonic()
        self._length = _length(self.files[0], self._entry)
        checks = np.fromiter(map(xxh3_64_intdigest, _checked(self._entries)), np.uint64, self._length)
        self._cut_at_first(checks != self._entries["check"])

    @property
    def records(self) -> Array:
        return self._entries["file"]

    @property
    def folders(self) -> Ints:
        """The `folder_hashes` of the entries' files."""
        return self._entries["folder"]

    def find(self, files: Array) -> Ints:
        """For each of some files' records, the entry that has its content, or -1."""
        return rows_with(files["fingerprint"], self.records)

    def outdated_files(self) -> list[Path]:
        """The logs that other versions of the same plug-in left."""
        descriptor, _ = self.files[0].stem.split("-")
        return [path for path in self.files[0].parent.glob(f"{descriptor}-*") if path not in self.files]

    def sources(self) -> Sequence[Matrix | InvertedFile]:
        """The entries' descriptors, in pieces whose rows are numbered one after another."""
        return [Matrix(self._entries["payload"].T)]

    def append(self, paths: list[bytes], records: Array, results: Array | list[Array]) -> None:
        """Add entries. They outlive the process at once, and a power cut within a few seconds."""
        entries = np.empty(len(records), self._entry)
        entries["file"], entries["folder"], entries["payload"] = records, folder_hashes(paths), results
        entries["check"] = [xxh3_64_intdigest(entry) for entry in _checked(entries)]
        _append(self.files[0], entries)
        self._length += len(entries)
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def sync(self) -> None:
        """Get the entries onto the disk."""
        for path in reversed(self.files):
            with open(path, "ab") as file:
                os.fsync(file.fileno())
        self._synced = time.monotonic()

    @property
    def _entries(self) -> Array:
        return _mapped(self.files[0], self._entry, self._length)

    def _cut_at_first(self, torn: Array) -> None:
        """Drop the first entry that a crash has torn, and all that follow it."""
        self._length = int(np.argmax(np.append(torn, True)))
        if self.files[0].exists():
            os.truncate(self.files[0], self._length * self._entry.itemsize)


class ImportedLog(Log):
    """The imported vectors of files that the index does not hold at present. They cannot be computed again.

    Such a file has gone and may turn up elsewhere, or it waits for the vectors of another import.
    """

    def find(self, files: Array) -> Ints:
        """For each of some files' records, the latest entry that has its content, or -1.

        `write_index` reads no file, so its entries are known by their size and modification time alone.
        """
        latest = self._latest()
        entries = np.append(latest, -1)[rows_with(files["fingerprint"], self.records[latest])]
        unread = _unique_by_size_and_time(
            self.records, latest[~self.records["fingerprint"][latest].any(axis=1)]
        )
        maybe = (entries < 0) & np.isin(files["mtime_ns"], [mtime for _, mtime in unread])
        for key, row in _unique_by_size_and_time(files, np.flatnonzero(maybe)).items():
            entries[row] = unread.get(key, -1)
        return entries

    def is_used_up(self, files: Array) -> bool:
        """Whether every vector belongs to one of these files' records."""
        return not self._length or bool(np.isin(self._latest(), self.find(files)).all())

    def _latest(self) -> Ints:
        """The last entry of each file."""
        keys = zip(self.records["fingerprint"].tolist(), self.records["stamp"].tolist(), strict=True)
        last = {tuple(content) if any(content) else stamp: at for at, (content, stamp) in enumerate(keys)}
        return np.array(list(last.values()), np.intp)


class FeatureLog(Log):
    """The log of a variable-length descriptor. Its local features lie in a second file, picture after picture."""

    def __init__(self, folder: Path, info: DescriptorInfo, record: np.dtype) -> None:
        super().__init__(folder, info, np.dtype(("<u8", (2,))))  # The features' number and checksum.
        self.files.append(self.files[0].with_suffix(".features"))
        self._record, self._words = record, info.dimensions
        features = _mapped(self.files[1], record, _length(self.files[1], record))
        checks = [_hash(features[start:stop]) for start, stop in pairwise(self._starts().tolist())]
        self._cut_at_first(np.array(checks, np.uint64) != self._entries["payload"][:, 1])
        del features
        if self.files[1].exists():
            os.truncate(self.files[1], int(self._starts()[-1]) * record.itemsize)

    def sources(self) -> Sequence[InvertedFile]:
        starts = self._starts()
        features = _mapped(self.files[1], self._record, int(starts[-1]))
        cuts = np.searchsorted(starts, np.arange(_FEATURES_AT_ONCE, starts[-1], _FEATURES_AT_ONCE)).tolist()
        segments = []
        for first, last in pairwise([0, *cuts, self._length]):
            counts = np.diff(starts[first : last + 1])
            segment = InvertedFile.of(features[starts[first] : starts[last]], counts, self._words)
            if cuts:  # Together they might not fit in memory.
                segment.rows = self._spilled(segment.rows)
                segment.fields = {name: self._spilled(values) for name, values in segment.fields.items()}
            segments.append(segment)
        return segments

    def append(self, paths: list[bytes], records: Array, results: Array | list[Array]) -> None:
        _append(self.files[1], np.concatenate(list(results), dtype=self._record))
        super().append(paths, records, np.array([(len(each), _hash(each)) for each in results], np.uint64))

    def _starts(self) -> Ints:
        return np.append(0, self._entries["payload"][:, 0].cumsum(dtype=np.int64))

    def _spilled(self, array: Array) -> Array:
        if not array.size:
            return array
        with tempfile.TemporaryFile(dir=self.files[0].parent) as file:
            file.write(array.data)
            file.flush()
            return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))


def imported_logs(folder: Path, descriptors: Iterable[DescriptorInfo]) -> list[Path]:
    """Where the logs of the imported ones among some descriptors would be."""
    return [_log_path(folder, info) for info in descriptors if info.origin == IMPORTED]


def folder_hashes(paths: Iterable[bytes]) -> Ints:
    """A hash of the folder of each path."""
    return np.fromiter((xxh3_64_intdigest(folder_of(path)) for path in paths), np.uint64)


def _log_path(folder: Path, info: DescriptorInfo) -> Path:
    """A plug-in that has been edited may have logged wrong vectors, so each version has its own log."""
    descriptor = VERSION, info.name, info.size, info.weights, info.dimensions
    version = [f"{number:.4g}" for number in info.signature], plugins.source_of(info.name)
    return folder / "{}-{}.log".format(
        *(xxh3_64_hexdigest(ascii(key).encode()) for key in (descriptor, version))
    )


def _unique_by_size_and_time(records: Array, rows: Ints) -> dict[tuple[int, int], int]:
    """Those of some rows that their size and modification time tell apart, by those two."""
    keys = records[["size", "mtime_ns"]][rows].tolist()
    counts = Counter(keys)
    return {key: row for key, row in zip(keys, rows.tolist(), strict=True) if counts[key] == 1}


def _length(path: Path, dtype: np.dtype) -> int:
    return path.stat().st_size // dtype.itemsize if path.exists() else 0


def _mapped(path: Path, dtype: np.dtype, length: int) -> Array:
    return np.asarray(np.memmap(path, dtype, "r", shape=length)) if length else np.empty(0, dtype)


def _append(path: Path, array: Array) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(path, "ab") as file:
        file.write(array.tobytes())


def _checked(entries: Array) -> Array:
    """The bytes of each entry that its checksum covers."""
    return entries.view("u1").reshape(len(entries), entries.itemsize)[:, 8:]


def _hash(features: Array) -> int:
    """A checksum of the records' fields, and not of any padding between them."""
    return xxh3_64_intdigest(b"".join(features[name].tobytes() for name in features.dtype.names or ()))
