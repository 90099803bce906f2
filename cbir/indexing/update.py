"""One update of an index: work out what is missing, take in the results, and publish."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cbir.arrays import Ints, Mask
from cbir.indexing.changes import identify, lookup, recognise, same_content
from cbir.indexing.checkpoint import Log
from cbir.indexing.extract import Failure, Job, Outcome
from cbir.store.catalogue import RECORD, Catalogue, as_folder, merge
from cbir.store.contents import Column, Skipped
from cbir.store.reader import Store
from cbir.store.writer import Gather

NOTHING = Catalogue.of([], [])
_JOB_FILES, _JOB_BYTES = 64, 8 << 20


class Update:
    """The files that are present, and for each the place of its vectors: the old index, a log, or nowhere yet."""

    def __init__(
        self, index: Path, store: Store | None, present: Catalogue, columns: Sequence[Column]
    ) -> None:
        self.present = present
        self.old = store.catalogue if store else NOTHING
        held = store.columns.values() if store else ()
        self._stored = {
            column: store.matrices[column.descriptor] for column in columns if store and column in held
        }
        self.new_columns = [column for column in columns if column not in self._stored]
        self._logs = {column: Log(index, column, self._dimensions(column)) for column in columns}

        self.untouched = recognise(present.records, self.old.records)
        """The old row of each file that has not been touched since, or -1."""
        self.failures = self._remembered(store.skipped) if store else {}
        unknown = (self.untouched < 0) & self.readable
        logged = [log.records for log in self._logs.values()]
        for records in logged:
            unknown &= recognise(present.records, records) < 0
        identify(present, unknown, [self.old.records, *logged])

        self._old_rows = self.untouched.copy()
        touched = self.untouched < 0
        self._old_rows[touched] = same_content(present.records["fingerprint"][touched], self.old.records)
        self._missing = {column: (self._origin(column) < 0) & self.readable for column in columns}
        self.to_describe: Mask = np.any(list(self._missing.values()), axis=0)

    @property
    def needed_columns(self) -> list[Column]:
        """The columns that some file lacks."""
        return [column for column, missing in self._missing.items() if missing.any()]

    @property
    def readable(self) -> Mask:
        """Which files have not failed."""
        readable = np.ones(len(self.present), bool)
        readable[list(self.failures)] = False
        return readable

    def jobs(self, workers: int, max_megapixels: float) -> Iterator[Job]:
        """The files that lack a vector, in batches that shrink towards the end so that workers finish together."""
        left = self.to_describe.copy()
        while left.any():
            first = left.argmax()
            alike = np.all([missing == missing[first] for missing in self._missing.values()], axis=0)
            columns = tuple(column for column, missing in self._missing.items() if missing[first])
            left &= ~alike
            rows = np.flatnonzero(alike)
            while len(rows):
                most = min(_JOB_FILES, 1 + len(rows) // (2 * workers))
                take = 1 + np.count_nonzero(
                    self.present.records["size"][rows[: most - 1]].cumsum() < _JOB_BYTES
                )
                batch, rows = rows[:take].tolist(), rows[take:]
                yield Job(
                    batch,
                    [*map(self.present.path, batch)],
                    self.present.records[batch],
                    columns,
                    max_megapixels,
                )

    def absorb(self, outcome: Outcome) -> None:
        """Checkpoint what a worker did."""
        self.present.records[outcome.rows] = outcome.records
        self.failures |= outcome.failures
        for column, vectors in outcome.vectors.items():
            self._logs[column].append(outcome.records, vectors)

    def contents(self, kept: Mask) -> tuple[Catalogue, dict[Column, Gather]]:
        """The new catalogue and matrices: the files that could be read, and the `kept` rows of the old index."""
        catalogue, order = self.present, None
        if self.failures or kept.any():
            catalogue, order = merge([(self.present, self.readable), (self.old, kept)])
        matrices = {}
        for column, log in self._logs.items():
            origin = self._origin(column)
            if order is not None:
                origin = np.concatenate([origin, np.arange(len(self.old))])[order]
            matrices[column] = Gather(
                [self._stored[column], log.rows] if column in self._stored else [log.rows], origin
            )
        return catalogue, matrices

    def skipped(self, unseen: dict[bytes, str]) -> Skipped:
        """The failures, and the files that could not even be looked at, as the index lists them."""
        entries = {path: (reason, 0) for path, reason in unseen.items()}
        for row, (reason, passing) in self.failures.items():
            entries[self.present.path(row)] = (
                reason,
                0 if passing else int(self.present.records["stamp"][row]),
            )
        paths = sorted(entries)
        records = np.zeros(len(paths), RECORD)
        records["stamp"] = np.array([entries[path][1] for path in paths], np.uint64)
        roots = [*self.present.roots, *(as_folder(os.path.dirname(path)) for path in unseen)]
        return Skipped(Catalogue.of(roots, paths, records), [entries[path][0] for path in paths])

    def discard_checkpoints(self) -> None:
        for log in self._logs.values():
            log.discard()

    def _origin(self, column: Column) -> Ints:
        """Each file's row among the column's stored rows and then its logged ones, or -1."""
        stored = column in self._stored
        origin = self._old_rows.copy() if stored else np.full(len(self.present), -1)
        lacking = np.flatnonzero(origin < 0)
        logged = same_content(self.present.records["fingerprint"][lacking], self._logs[column].records)
        origin[lacking] = np.where(logged < 0, -1, logged + (len(self.old) if stored else 0))
        return origin

    def _dimensions(self, column: Column) -> int:
        return len(self._stored[column].values) if column in self._stored else column.describer().dimensions

    def _remembered(self, skipped: Skipped) -> dict[int, Failure]:
        rows = lookup(skipped.files.records["stamp"], self.present.records["stamp"]).tolist()
        return {
            row: Failure(reason, passing=False)
            for row, reason in zip(rows, skipped.reasons, strict=True)
            if row >= 0
        }
