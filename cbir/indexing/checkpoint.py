"""Finished vectors wait beside the index, in one append-only log a matrix, until they are published.

A log is also where publishing reads new vectors from, so memory does not grow with the number of images.
"""

import os
import time
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cbir.arrays import Array, Floats
from cbir.metrics.rows import Rows
from cbir.store.catalogue import RECORD
from cbir.store.contents import VERSION, Column
from cbir.store.writer import workshop

_SYNC_SECONDS = 3


class Log:
    """Entries of one size, each a file's record, its vector and a checksum."""

    def __init__(self, index: Path, column: Column, dimensions: int) -> None:
        self._path = workshop(index) / f"{xxh3_64_hexdigest(repr((VERSION, *column)).encode())}.log"
        self._entry = np.dtype([("check", "<u8"), ("file", RECORD), ("vector", "<f4", (dimensions,))])
        self._synced = time.monotonic()
        self._length = self._whole_entries() if self._path.exists() else 0

    @property
    def records(self) -> Array:
        return self._entries()["file"]

    @property
    def rows(self) -> Rows:
        return Rows(self._entries()["vector"].T)

    def append(self, records: Array, vectors: Floats) -> None:
        """Add entries. They outlive the process at once, and a power cut within a few seconds."""
        entries = np.empty(len(records), self._entry)
        entries["file"], entries["vector"] = records, vectors
        entries["check"] = [xxh3_64_intdigest(entry) for entry in self._checked(entries)]
        self._path.parent.mkdir(exist_ok=True)
        with open(self._path, "ab") as file:
            file.write(entries.tobytes())
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()
        self._length += len(entries)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _entries(self) -> Array:
        if not self._length:
            return np.empty(0, self._entry)
        return np.asarray(np.memmap(self._path, self._entry, "r", shape=self._length))

    def _checked(self, entries: Array) -> Array:
        return entries.view("u1").reshape(len(entries), self._entry.itemsize)[:, 8:]

    def _whole_entries(self) -> int:
        """Count the entries before the first torn one, and cut off the rest."""
        self._length = self._path.stat().st_size // self._entry.itemsize
        entries = self._entries()
        checks = np.fromiter(map(xxh3_64_intdigest, self._checked(entries)), np.uint64, len(entries))
        whole = int(np.argmax(np.append(checks != entries["check"], True)))
        del entries
        os.truncate(self._path, whole * self._entry.itemsize)
        return whole
