"""One update of an index: which files lack vectors, getting those computed, and what the new index holds.

Nothing is decoded twice. A file's vectors are looked for by its stamp, and then by a fingerprint of its content,
in the old index and in the checkpoint of any run that was interrupted.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from cbir import plugins, threads
from cbir.arrays import Array, Ints, Mask, lookup
from cbir.errors import CbirError
from cbir.images.versions import DECODER_VERSION, was_misread
from cbir.indexing.checkpoint import FeatureLog, ImportedLog, Log, folder_hashes
from cbir.indexing.discovery import Discovery
from cbir.indexing.extraction import Failure, Job, Outcome, Settings
from cbir.indexing.workers import Processes, Workers
from cbir.metrics import Matrix
from cbir.paths import shown_one
from cbir.progress import progress_bar
from cbir.store.catalogue import EMPTY, RECORD, Catalogue, as_folder, fingerprint, merge, rows_with
from cbir.store.contents import IMPORTED, DescriptorInfo, Skipped
from cbir.store.gather import Gather, gather
from cbir.store.inverted import InvertedFile
from cbir.store.presence import OTHER_DRIVE
from cbir.store.reader import IndexFile
from cbir.text import counted

_JOB_FILES, _JOB_BYTES = 64, 8 << 20
_CONTENT = ["fingerprint", "width", "height"]
T = TypeVar("T")
_log = logging.getLogger("cbir")


class Update:
    """The files that were found, and for each where its vectors are: in the old index, in a log, or nowhere yet.

    Of the `descriptors` that the new index is to hold, those that are `reused` keep their old vectors.

    Attributes:
        files: The files that were found. Their records are completed as they are read.
        old: The files of the old index.
        same_content: For each file, an old row that has its content, or -1.
        misread: Which files an older release described wrongly.
        new_descriptors: The descriptors that the old index lacks.
        to_describe: Which files lack some vector.
        failures: Why each file that could not be described could not.
    """

    def __init__(
        self,
        checkpoint_dir: Path,
        old: IndexFile | None,
        found: Discovery,
        descriptors: Sequence[DescriptorInfo],
        reused: Sequence[DescriptorInfo],
        settings: Settings,
    ) -> None:
        self.files, self.old = found.files, old.catalogue if old else EMPTY
        self._found, self._settings, self._descriptors = found, settings, descriptors
        self._stored = {info.name: old.stored(info.name) for info in reused if old}
        self.new_descriptors = [info for info in descriptors if info.name not in self._stored]
        self._logs = {
            info.name: self._open_log(checkpoint_dir, info)
            for info in descriptors
            if info.kind == "matrix" or info.is_available
        }
        self.failures = self._remembered_failures(old.skipped) if old else {}
        self.same_content = self._recognise()
        self.misread = self._find_misread()
        self._find_lacking()

    @property
    def readable(self) -> Mask:
        """Which files have not failed."""
        readable = np.ones(len(self.files), bool)
        readable[list(self.failures)] = False
        return readable

    @property
    def needed(self) -> list[DescriptorInfo]:
        """The descriptors that some file lacks."""
        return [info for info in self._descriptors if self._lacking[info.name].any()]

    def describe(self, jobs: int | None, scheduler: str | None) -> None:
        """Compute the missing vectors, here or on a cluster, and checkpoint them as they come."""
        for info in self.needed:
            if not info.is_available:
                self._skip_or_refuse(info)
        # Any download happens here, once, and any refusal comes before the work.
        families = [info.describer(self._settings.model_folders).family for info in self.needed]
        settings = self._settings._replace(packed_plugins=plugins.pack(families))
        rows = np.flatnonzero(self.to_describe)
        workers: Workers
        if scheduler:
            from cbir.indexing.cluster import Cluster

            sample = [*(span.start for span in self.files.spans[:100]), *rows[:: len(rows) // 20 + 1]]
            workers = Cluster(scheduler, [*map(self.files.path, sample)])
        elif len(rows):
            workers = Processes(min(jobs or threads.count(), len(rows)))
        else:
            return
        with closing(workers), progress_bar(len(rows), "images", settings.progress) as advance:
            for outcome in workers.run(self._jobs(workers.count, settings)):
                self._checkpoint(outcome)
                advance(len(outcome.rows) + len(outcome.failures))

    def set_aside_imported(self, kept: Mask) -> None:
        """Log the imported vectors of the old rows that are to be dropped, in case their photos turn up again."""
        logs = {name: log for name, log in self._logs.items() if isinstance(log, ImportedLog)}
        if not logs:
            return
        dropped = ~kept
        dropped[self.same_content[self.readable & (self.same_content >= 0)]] = False
        dropped &= rows_with(self.old.records["fingerprint"], self.files.records[self.readable]) < 0
        if not len(rows := np.flatnonzero(dropped)):
            return
        for name, log in logs.items():
            matrix = self._stored[name]
            assert isinstance(matrix, Matrix)
            log.append(list(self.old.paths(dropped)), self.old.records[rows], matrix[rows].values.T)
            log.sync()
        _log.warning(
            "keeping the imported vectors of %s in %s, in case they turn up elsewhere; --prune deletes them",
            counted(len(rows), "removed image"),
            shown_one(os.fsencode(log.files[0].parent)),
        )

    def contents(self, kept: Mask) -> tuple[Catalogue, dict[DescriptorInfo, Gather]]:
        """The new index's files and descriptors: the files that could be read, and the `kept` old rows."""
        catalogue, order = self.files, None
        catalogue.records["decoder"] = DECODER_VERSION
        if self.failures or kept.any():
            catalogue, order = merge([(self.files, self.readable), (self.old, kept)])
            self._join_volumes(catalogue, order - len(self.files))
        gathers = {}
        for info in self._descriptors:
            sources, origin = self.sources(info)
            if order is not None:
                origin = np.concatenate([origin, np.arange(len(self.old))])[order]
            gathers[info] = gather(sources, origin)
        return catalogue, gathers

    def sources(self, info: DescriptorInfo) -> tuple[list[Matrix | InvertedFile], Ints]:
        """Where a descriptor's data lies, stored and then logged, and each file's row in that, or -1."""
        stored = [self._stored[info.name]] if info.name in self._stored else []
        logged = self._logs[info.name].sources() if info.name in self._logs else []
        return [*stored, *logged], self._origin(info)

    def skipped(self) -> Skipped:
        """The failures, and the files that could not even be looked at, as the index lists them."""
        entries = {path: (reason, 0) for path, reason in self._found.unreadable.items()}
        roots = [*self.files.roots, *(as_folder(os.path.dirname(path)) for path in entries)]
        for row, (reason, transient, _) in self.failures.items():
            entries[self.files.path(row)] = reason, 0 if transient else int(self.files.records["stamp"][row])
        paths = sorted(entries)
        records = np.zeros(len(paths), RECORD)
        records["stamp"] = np.array([entries[path][1] for path in paths], np.uint64)
        records["decoder"] = DECODER_VERSION
        return Skipped(Catalogue.of(roots, paths, records), [entries[path][0] for path in paths])

    def finished_logs(self, walked: Sequence[bytes]) -> list[Path]:
        """The checkpoint files that the new index makes needless.

        A log stays if it holds work that this run could not use, because the photos' folder was not among those
        `walked`, or was out of reach. Such work comes from an interrupted run.
        """
        finished, waiting = [], 0
        for log in self._logs.values():
            if isinstance(log, ImportedLog):
                finished += log.files if log.is_used_up(self.files.records[self.readable]) else []
                continue
            unused = log.folders[rows_with(log.records["fingerprint"], self.files.records) < 0]
            if len(unused):
                unused = unused[
                    lookup(unused, folder_hashes(self.files.paths(self.files.under(*walked)))) < 0
                ]
            finished += log.outdated_files() + ([] if len(unused) else log.files)
            if len(unused) > waiting:
                waiting, folder = len(unused), log.files[0].parent
        if waiting:
            _log.warning(
                "%s still holds %s from an interrupted run; repeat that command to finish it, or delete the folder",
                shown_one(os.fsencode(folder)),
                counted(waiting, "image"),
            )
        return finished

    def _open_log(self, folder: Path, info: DescriptorInfo) -> Log:
        if info.origin == IMPORTED:
            return ImportedLog(folder, info)
        if info.kind == "matrix":
            return Log(folder, info)
        features = info.describer(self._settings.model_folders).family.local_features
        assert features
        return FeatureLog(folder, info, features.record)

    def _remembered_failures(self, skipped: Skipped) -> dict[int, Failure]:
        """The damaged files that have not changed since. What an older release skipped is tried again."""
        records = skipped.files.records
        rows = lookup(records["stamp"], self.files.records["stamp"])
        rows[records["decoder"] < DECODER_VERSION] = -1
        entries = zip(rows.tolist(), skipped.reasons, strict=True)
        return {row: Failure(reason, transient=False) for row, reason in entries if row >= 0}

    def _recognise(self) -> Ints:
        """Complete the records of the files that were read before. Gives the old row of each one's content."""
        records, old = self.files.records, self.old.records
        logged = [log.records for log in self._logs.values()]
        rows = self._found.untouched.copy()
        _copy_content(records, old, rows)
        unknown = (rows < 0) & self.readable
        for known in logged:
            places = lookup(np.ascontiguousarray(records["stamp"]), np.ascontiguousarray(known["stamp"]))
            _copy_content(records, known, places)
            unknown &= places < 0

        # A file with the size of a known one may have been renamed, copied or touched, so it is hashed.
        suspects = np.flatnonzero(unknown)
        sizes = records["size"][suspects]
        suspects = suspects[np.any([lookup(sizes, known["size"]) >= 0 for known in (old, *logged)], axis=0)]
        records["fingerprint"][suspects] = read_fingerprints(self.files, suspects, self._settings.progress)
        hashed = records[suspects]
        for known in old, *logged:
            _copy_content(hashed, known, rows_with(hashed["fingerprint"], known))
        records[suspects] = hashed

        # Of several old rows with a file's content, the one with its path is preferred.
        touched = np.flatnonzero(rows < 0)
        rows[touched] = rows_with(records["fingerprint"][touched], old)
        named = touched[self._found.same_path[touched] >= 0]
        before = self._found.same_path[named]
        is_same = (records["fingerprint"][named] == old["fingerprint"][before]).all(axis=1)
        is_same &= rows[named] >= 0
        rows[named[is_same]] = before[is_same]
        if any(info.origin == IMPORTED for info in self._descriptors):
            self._follow_imported(rows, np.setdiff1d(touched, named[is_same]))
        return rows

    def _follow_imported(self, rows: Ints, touched: Ints) -> None:
        """Find old rows by size and modification time, which a move or a `chmod` keeps.

        Imported vectors cannot be made again, their rows may have no fingerprint, and two files with the same
        content may have different vectors. The path, or else the name, decides between several candidates.
        """
        unclaimed = np.ones(len(self.old), bool)
        unclaimed[np.delete(rows, touched)] = False
        ours, theirs = set(touched.tolist()), set(np.flatnonzero(unclaimed).tolist())
        for part in _whole_path, os.path.basename, _no_path:
            new, old = _unique_keys(self.files, ours, part), _unique_keys(self.old, theirs, part)
            for row, before in ((new[key], old[key]) for key in new.keys() & old.keys()):
                known = self.old.records["fingerprint"][before]
                if not known.any() or (known == self.files.records["fingerprint"][row]).all():
                    rows[row] = before
                    ours.remove(row)
                    theirs.remove(before)

    def _find_misread(self) -> Mask:
        misread = np.zeros(len(self.files), bool)
        old = self.old.records
        # Rows without a width were given to `write_index`, and never decoded by cbir.
        if (outdated := (old["decoder"] < DECODER_VERSION) & (old["width"] > 0)).any():
            rows = np.flatnonzero(np.append(outdated, False)[self.same_content])
            versions = old["decoder"][self.same_content]
            misread[rows] = _for_each_file(
                lambda row: was_misread(self.files.path(row), int(versions[row])),
                rows,
                self._settings.progress,
            )
        return misread

    def _origin(self, info: DescriptorInfo) -> Ints:
        """Each file's row among a descriptor's stored rows and then its logged ones, or -1."""
        is_stored = info.name in self._stored
        origin = self.same_content.copy() if is_stored else np.full(len(self.files), -1)
        if info.origin != IMPORTED:
            origin[self.misread] = -1
        if info.name in self._logs:
            lacking = np.flatnonzero(origin < 0)
            logged = self._logs[info.name].find(self.files.records[lacking])
            origin[lacking] = np.where(logged < 0, -1, logged + (len(self.old) if is_stored else 0))
        return origin

    def _find_lacking(self) -> None:
        """Work out which readable files lack each descriptor."""
        readable = self.readable
        self._lacking = {info.name: (self._origin(info) < 0) & readable for info in self._descriptors}
        self.to_describe: Mask = np.any([np.zeros(len(self.files), bool), *self._lacking.values()], axis=0)

    def _skip_or_refuse(self, info: DescriptorInfo) -> None:
        """Stop the run if a picture lacks a descriptor that cannot be computed. Unreadable files need none."""
        with closing(Processes(1)) as workers:
            for row in np.flatnonzero(self._lacking[info.name]).tolist():
                job = Job([row], [self.files.path(row)], self.files.records[[row]], (), self._settings)
                for outcome in workers.run([job]):
                    if outcome.rows:
                        raise self._cannot_describe(info, row)
                    self.failures |= outcome.failures
        self._find_lacking()

    def _cannot_describe(self, info: DescriptorInfo, example: int) -> CbirError:
        count = int(np.count_nonzero(self._lacking[info.name] & self.readable))
        advice = f"; give them with `cbir import {info.name} ...`" if info.origin == IMPORTED else ""
        return CbirError(
            f"{info.name} is missing for {counted(count, 'new or changed file')}, such as "
            f"{shown_one(self.files.path(example))}: {info.why_unavailable}{advice}, "
            f"or remove it with --drop {info.name}"
        )

    def _jobs(self, workers: int, settings: Settings) -> Iterator[Job]:
        """The files that lack a vector, in batches that shrink towards the end so that workers finish together."""
        left, records = self.to_describe.copy(), self.files.records
        while left.any():
            first = left.argmax()
            alike = np.all([lacking == lacking[first] for lacking in self._lacking.values()], axis=0)
            descriptors = tuple(info for info in self._descriptors if self._lacking[info.name][first])
            left &= ~alike
            rows = np.flatnonzero(alike)
            while len(rows):
                most = min(_JOB_FILES, 1 + len(rows) // (2 * workers))
                count = 1 + np.count_nonzero(records["size"][rows[: most - 1]].cumsum() < _JOB_BYTES)
                batch, rows = rows[:count].tolist(), rows[count:]
                yield Job(batch, [*map(self.files.path, batch)], records[batch], descriptors, settings)

    def _checkpoint(self, outcome: Outcome) -> None:
        self.files.records[outcome.rows] = outcome.records
        self.failures |= outcome.failures
        paths = [*map(self.files.path, outcome.rows)]
        for name, results in outcome.results.items():
            self._logs[name].append(paths, outcome.records, results)

    def _join_volumes(self, catalogue: Catalogue, old_rows: Ints) -> None:
        """Put each kept row in the new volume of an unchanged file that shared its old volume, if there is one.

        `old_rows` gives the old row of each kept row of the new `catalogue`, and is negative for the others.
        """
        before, now = self.old.records["volume"], self.files.records["volume"]
        unchanged = np.flatnonzero((self.same_content >= 0) & (self.same_content == self._found.same_path))
        kept = np.flatnonzero(old_rows >= 0)
        for obstacle, rows in self._found.out_of_reach.items():
            # What it has in common with the old drive must not vouch for that.
            if obstacle.reason == OTHER_DRIVE:
                kept = kept[~np.isin(old_rows[kept], rows)]
        partners = lookup(before[old_rows[kept]], before[self.same_content[unchanged]])
        catalogue.records["volume"][kept[partners >= 0]] = now[unchanged[partners[partners >= 0]]]


def read_fingerprints(files: Catalogue, rows: Ints, progress: bool) -> Array:
    """The (n, 2) fingerprints of some rows' files as they are now."""
    hashes = _for_each_file(lambda row: fingerprint(files.path(row)), rows, progress)
    return np.array(hashes, np.uint64).reshape(-1, 2)


def _for_each_file(read: Callable[[int], T], rows: Ints, progress: bool) -> list[T]:
    """What `read` makes of each row's file, on threads."""
    blocks = [rows[block] for block in threads.slices(len(rows), _JOB_FILES)]
    results: list[T] = []
    with progress_bar(len(rows), "files", progress and len(blocks) > 1) as advance:
        for some in threads.parallel_map(lambda block: [*map(read, block.tolist())], blocks):
            results += some
            advance(len(some))
    return results


def _copy_content(records: Array, known: Array, rows: Ints) -> None:
    """Copy each file's fingerprint, width and height from its row of `known`, unless that row is -1."""
    for block in threads.slices(len(rows) if len(known) else 0, 1 << 16):
        theirs = known.take(rows[block]) if known.flags.c_contiguous else known[rows[block]]
        for field in _CONTENT:
            np.copyto(records[field][block].T, theirs[field].T, where=rows[block] >= 0)


def _whole_path(path: bytes) -> bytes:
    return path


def _no_path(path: bytes) -> bytes:
    return b""


def _unique_keys(files: Catalogue, rows: set[int], part: Callable[[bytes], bytes]) -> dict[object, int]:
    """Those of some rows that their size, modification time and a part of their path tell apart, by that key."""
    sizes, times = files.records["size"], files.records["mtime_ns"]
    keys = {row: (int(sizes[row]), int(times[row]), part(files.path(row))) for row in rows}
    counts = Counter(keys.values())
    return {key: row for row, key in keys.items() if counts[key] == 1}
