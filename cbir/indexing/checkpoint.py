"""Finished work waits beside the index, in one append-only log for each descriptor, until it is published.

Publishing reads the new vectors from the logs, so memory does not grow with the number of images. A checkpoint
holds nothing that cannot be computed again.
"""

import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cbir import plugins
from cbir.arrays import Array, Ints, Mask
from cbir.descriptors import Descriptor
from cbir.descriptors.base import Local
from cbir.files.audience import OWNER
from cbir.files.catalogue import RECORD, hashes, rows_with
from cbir.files.scope import Scope
from cbir.images.versions import DECODER_VERSION
from cbir.metrics import Matrix
from cbir.paths import folder_of, shown_one
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.layout import VERSION
from cbir.store.publishing import sync
from cbir.text import counted

_SYNC_SECONDS = 3
_FEATURES_AT_ONCE = 1 << 22
_LOG_NAME = re.compile(r"(?P<descriptor>\w+)-\w+-\w+-\d+\.log")
_log = logging.getLogger("cbir")


class Log:
    """One descriptor's entries, all of one size. Local features lie in a second file, picture after picture.

    An entry has a checksum, a file's record, a hash of the named folder that the file was found in, the length and
    checksum of its features, and its vector or thumbnail. Opening a log drops entries that a crash left incomplete.
    """

    def __init__(self, path: Path, payload: np.dtype) -> None:
        self.path, self._features_path = path, path.with_suffix(".features")
        head = [("check", "<u8"), ("file", RECORD), ("folder", "<u8"), ("length", "<i8"), ("sum", "<u8")]
        self._entry = np.dtype([*head, ("payload", payload)])
        self._synced = time.monotonic()
        entries, features = self.entries, _mapped(self._features_path, np.dtype("u1"))
        checks = np.fromiter(map(xxh3_64_intdigest, _checked(entries)), np.uint64, len(entries))
        entries = entries[: _before_first(checks != entries["check"])]
        starts = self._starts(entries).tolist()
        if starts[-1]:
            sums = np.array(
                [xxh3_64_intdigest(features[start:stop].data) for start, stop in pairwise(starts)], "u8"
            )
            entries = entries[: _before_first(sums != entries["sum"])]
        lengths = {self.path: entries.nbytes, self._features_path: starts[len(entries)]}
        del entries, features  # Windows does not shorten a file that is mapped.
        for file, length in lengths.items():
            if file.exists():
                os.truncate(file, length)

    @property
    def entries(self) -> Array:
        return _mapped(self.path, self._entry)

    def find(self, records: Array) -> Ints:
        """For each of some files' records, the entry that has its content, or -1."""
        return rows_with(records["fingerprint"], self.entries["file"]["fingerprint"])

    def append(self, records: Array, folders: Ints, results: Array | list[Local]) -> None:
        """Add entries. They survive a kill at once, and a power cut after the next sync, within a few seconds."""
        entries = np.zeros(len(records), self._entry)
        entries["file"], entries["folder"] = records, folders
        if isinstance(results, list):
            features = [each.features.tobytes() for each in results]
            entries["length"], entries["sum"] = list(map(len, features)), hashes(features)
            entries["payload"] = [each.thumbnail for each in results]
            _append(self._features_path, features)
        else:
            entries["payload"] = results
        entries["check"] = hashes(_checked(entries))
        _append(self.path, [entries.tobytes()])
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            for path in filter(Path.exists, (self._features_path, self.path)):
                with open(path, "ab") as file:
                    sync(file.fileno())
            self._synced = time.monotonic()

    def keep_only(self, chosen: Mask) -> None:
        """Delete the other entries. A crash in between leaves checksums that fail, and so costs only work."""
        lengths = {
            self.path: np.full(len(chosen), self._entry.itemsize),
            self._features_path: self.entries["length"].copy(),
        }
        for path in filter(Path.exists, lengths):
            with open(path, "rb") as old, open(shorter := path.with_suffix(".part"), "wb") as new:
                new.writelines(compress(map(old.read, lengths[path].tolist()), chosen))
            shorter.replace(path)

    def sources(self, info: DescriptorInfo) -> Sequence[Matrix | InvertedFile]:
        """The entries' vectors or local features, in pieces whose rows are numbered one after another."""
        entries = self.entries
        if not (local := Descriptor(info.name).family.local_features):
            return [Matrix(entries["payload"].T)]
        starts, features = (
            self._starts(entries) // local.record.itemsize,
            _mapped(self._features_path, local.record),
        )
        cuts = np.searchsorted(starts, np.arange(_FEATURES_AT_ONCE, starts[-1], _FEATURES_AT_ONCE)).tolist()
        segments = []
        for first, last in pairwise([0, *cuts, len(entries)]):
            counts, thumbnails = np.diff(starts[first : last + 1]), entries["payload"][first:last]
            segment = InvertedFile.of(features[starts[first] : starts[last]], counts, local.words, thumbnails)
            if cuts:  # Together they might not fit in memory.
                segment.rows = self._spilled(segment.rows)
                segment.fields = {name: self._spilled(values) for name, values in segment.fields.items()}
            segments.append(segment)
        return segments

    @staticmethod
    def _starts(entries: Array) -> Ints:
        """Where each entry's features start, in bytes, and where the last one's end."""
        return np.append(0, entries["length"].cumsum())

    def _spilled(self, array: Array) -> Array:
        if not array.size:
            return array
        with tempfile.TemporaryFile(dir=self.path.parent) as file:
            file.write(array.data)
            file.flush()
            return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))


class Checkpoint:
    """The folder of logs.

    Attributes:
        logs: The log of each of this run's descriptors that can be computed here, by name.
    """

    def __init__(self, folder: Path, descriptors: Iterable[DescriptorInfo]) -> None:
        self._folder = folder
        self.logs = {info.name: self._open(info) for info in descriptors if info.is_available}

    @property
    def records(self) -> list[Array]:
        return [log.entries["file"] for log in self.logs.values()]

    def append(
        self, name: str, paths: list[bytes], scope: Scope, records: Array, results: Array | list[Local]
    ) -> None:
        self._folder.mkdir(OWNER, exist_ok=True)
        folders = hashes(scope.innermost(path) or folder_of(path) for path in paths)
        self.logs[name].append(records, folders, results)

    def tidying(
        self, indexed: Array, walked: Iterable[bytes] | None, dropped: Collection[str]
    ) -> Callable[[], None]:
        """A function that cleans the logs, to be called once an index with the `indexed` records is published.

        It keeps only two kinds of entry:

        - Those of another descriptor for files of the index, unless that descriptor is among the `dropped`.
        - Those from folders that this run has not `walked`. If `walked` is None these go too, since the run may have
          excluded their files.
        """
        ours, chosen = {log.path: log for log in self.logs.values()}, {}
        # Logs that other versions of this run's descriptors wrote are obsolete.
        replaced = {path.name.rsplit("-", 2)[0] for path in ours}
        for path in self._folder.glob("*.log"):
            if not (name := _LOG_NAME.fullmatch(path.name)):
                chosen[path] = np.zeros(0, bool)
                continue
            entries = (ours.get(path) or _open_any(path)).entries
            is_indexed = rows_with(entries["file"]["fingerprint"], indexed["fingerprint"]) >= 0
            elsewhere = ~is_indexed & ~np.isin(entries["folder"], hashes(walked or ())) & (walked is not None)
            is_void = name["descriptor"] in map(_key, dropped) or path.name.rsplit("-", 2)[0] in replaced
            chosen[path] = elsewhere if path in ours else (elsewhere | is_indexed) & (not is_void)
        if waiting := max(map(np.count_nonzero, chosen.values()), default=0):
            _log.warning(
                "%s still holds %s from an interrupted run; repeat that command to finish it, or delete the folder",
                *(shown_one(os.fsencode(self._folder)), counted(int(waiting), "image")),
            )

        def tidy() -> None:
            for path, kept in chosen.items():
                _keep_only(path, kept)
            for path in [*self._folder.glob("*.features"), *self._folder.glob("*.part")]:
                if path.suffix == ".part" or not path.with_suffix(".log").exists():
                    path.unlink()

        return tidy

    def _open(self, info: DescriptorInfo) -> Log:
        """A plug-in that has been edited may have logged wrong vectors, so each version has its own log."""
        local = Descriptor(info.name).family.local_features
        payload = local.thumbnail if local else np.dtype(("<f4", (info.dimensions,)))
        settings = info.size, info.weights, info.dimensions
        version = (
            VERSION,
            DECODER_VERSION,
            [f"{number:.4g}" for number in info.signature],
            plugins.source_of(Descriptor(info.name).family),
        )
        return Log(
            self._folder / f"{_key(info.name)}-{_key(settings)}-{_key(version)}-{payload.itemsize}.log",
            payload,
        )


def _open_any(path: Path) -> Log:
    """A log of any descriptor, whose name gives the size of its entries."""
    return Log(path, np.dtype(("u1", (int(path.stem.rpartition("-")[2]),))))


def _keep_only(path: Path, chosen: Mask) -> None:
    if not chosen.any():
        path.unlink()
    elif not chosen.all():
        _open_any(path).keep_only(chosen)


def _key(value: object) -> str:
    return xxh3_64_hexdigest(ascii(value).encode())


def _before_first(torn: Mask) -> int:
    return int(np.argmax(np.append(torn, True)))


def _mapped(path: Path, dtype: np.dtype) -> Array:
    length = path.stat().st_size // dtype.itemsize if path.exists() else 0
    return np.asarray(np.memmap(path, dtype, "r", shape=length)) if length else np.empty(0, dtype)


def _append(path: Path, pieces: Iterable[bytes]) -> None:
    with open(path, "ab") as file:
        file.writelines(pieces)


def _checked(entries: Array) -> Array:
    """The bytes of each entry that its checksum covers."""
    return entries.view("u1").reshape(len(entries), entries.itemsize)[:, 8:]
