"""Step three of an update: compute the vectors that the plan lacks, and read the metadata that it needs."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np

from cbir import plugins, threads
from cbir.arrays import Array, Ints, Mask, mask_of
from cbir.files.catalogue import CONTENT
from cbir.indexing.checkpoint import Checkpoint, Log
from cbir.indexing.extraction import Failure, Job, Outcome, Settings
from cbir.indexing.plan import Plan
from cbir.indexing.workers import Processes, Workers
from cbir.progress import progress_bar
from cbir.store.columns import METADATA, Column, ColumnBuilder
from cbir.store.gather import Supply

_JOB_FILES, _JOB_BYTES = 64, 8 << 20


class Described(NamedTuple):
    """The rows of a plan, as complete as they can be made."""

    vectors: dict[str, Supply]
    metadata: Mapping[str, Column]
    failures: dict[int, Failure]
    gained: Mask
    """Which rows got a vector in this run, or in the interrupted one that it resumes."""
    decoded: int
    """How many files were decoded."""


def describe(
    plan: Plan,
    checkpoint: Checkpoint,
    settings: Settings,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Described:
    """Do a plan's work, here or on a cluster. Vectors are checkpointed as they come, and records are completed."""
    records, failures = plan.rows.records, dict(plan.failures)
    readable = plan.seen & ~mask_of(np.array(list(failures), int), len(records))
    wanted = {name: readable & (~plan.vectors[name].present | plan.misread) for name in checkpoint.logs}
    lacking = {name: rows & ~_recover(checkpoint.logs[name], records, rows) for name, rows in wanted.items()}
    lacking = {name: rows for name, rows in lacking.items() if rows.any()}
    is_unread = readable & ~records["fingerprint"].any(axis=1)
    to_read = np.any([plan.needs_tags | is_unread, *lacking.values()], axis=0)
    metadata, has_tags, decoded = _earlier_metadata(plan), ~plan.needs_tags, 0
    builders = {name: ColumnBuilder(column) for name, column in metadata.items() if plan.needs_tags.any()}

    for outcome in _run(plan, to_read, lacking, settings, jobs, scheduler):
        records[outcome.rows] = outcome.records
        failures |= outcome.failures
        for name, (rows, results) in outcome.results.items():
            checkpoint.append(name, [*map(plan.rows.path, rows)], plan.coverage.scope, records[rows], results)
        decoded += len(outcome.rows) if outcome.results else 0
        for name, builder in builders.items() if outcome.facts else ():
            builder.put(list(outcome.facts), [getattr(facts, name) for facts in outcome.facts.values()])
        has_tags[list(outcome.facts)] = True
    records["tags_stamp"][~has_tags] = 0

    vectors, gained = dict(plan.vectors), np.zeros(len(records), bool)
    for name, log in checkpoint.logs.items():
        found, entries = _logged(log, records, wanted[name])
        vectors[name] = vectors[name].with_vectors(found, log.sources(vectors[name].info), entries)
        gained[found] = True
    metadata |= {name: builder.finish() for name, builder in builders.items()}
    return Described(vectors, metadata, failures, gained, decoded)


def undescribed(plan: Plan) -> Described:
    """A plan's rows as they are, with no file read."""
    plan.rows.records["tags_stamp"][plan.needs_tags] = 0
    return Described(plan.vectors, _earlier_metadata(plan), {}, np.zeros(len(plan.rows), bool), 0)


def _logged(log: Log, records: Array, wanted: Mask) -> tuple[Ints, Ints]:
    """Those of the `wanted` rows that a log has, and their entries."""
    (rows,) = wanted.nonzero()
    entries = log.find(records[rows])
    return rows[entries >= 0], entries[entries >= 0]


def _recover(log: Log, records: Array, wanted: Mask) -> Mask:
    """Which of the `wanted` rows an interrupted run has described. Their records are completed from its log."""
    rows, entries = _logged(log, records, wanted)
    for field in CONTENT:
        records[field][rows] = log.entries["file"][field][entries]
    return mask_of(rows, len(records))


def _earlier_metadata(plan: Plan) -> dict[str, Column]:
    """The metadata columns, with what the old index holds for each row's content."""
    if not plan.coverage.scope.metadata:
        return {}
    old, rows = plan.old, np.where(plan.same_content < len(plan.old), plan.same_content, -1)
    return {
        name: old.columns[name].take(rows) if name in old.columns else Column.unknown(kind, len(rows))
        for name, kind in METADATA.items()
    }


def _run(
    plan: Plan,
    to_read: Mask,
    lacking: dict[str, Mask],
    settings: Settings,
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[Outcome]:
    # Any download happens here, once, and any refusal comes before the work.
    families = [plan.vectors[name].info.describer(settings.model_folders).family for name in lacking]
    settings, rows = settings._replace(packed_plugins=plugins.pack(families)), np.flatnonzero(to_read)
    workers: Workers
    if scheduler:
        from cbir.indexing.cluster import Cluster

        firsts = [span.start for span in plan.rows.spans[:100] if plan.seen[span.start]]
        workers = Cluster(scheduler, [*map(plan.rows.path, [*firsts, *rows[:: len(rows) // 20 + 1]])])
    elif len(rows):
        workers = Processes(min(jobs or threads.count(), len(rows)))
    else:
        return
    with closing(workers), progress_bar(len(rows), "images", settings.progress) as advance:
        for outcome in workers.run(_jobs(plan, rows, lacking, workers.count, settings)):
            yield outcome
            advance(len({*outcome.rows, *outcome.failures}))


def _jobs(
    plan: Plan, left: Ints, lacking: dict[str, Mask], workers: int, settings: Settings
) -> Iterator[Job]:
    """Files that lack the same vectors, in batches that shrink towards the end so that workers finish together."""
    records = plan.rows.records
    while len(left):
        alike = np.all(
            [np.ones(len(left), bool), *(each[left] == each[left[0]] for each in lacking.values())], 0
        )
        descriptors = tuple(plan.vectors[name].info for name, each in lacking.items() if each[left[0]])
        rows, left = left[alike], left[~alike]
        while len(rows):
            most = min(_JOB_FILES, 1 + len(rows) // (2 * workers))
            sizes = records["size"][rows[: most - 1]] * bool(descriptors)
            count = 1 + np.count_nonzero(sizes.cumsum() < _JOB_BYTES)
            batch, rows = rows[:count].tolist(), rows[count:]
            paths = list(map(plan.rows.path, batch))
            sidecars = {
                row: plan.sidecars.get(path, ())
                for row, path in zip(batch, paths, strict=True)
                if plan.needs_tags[row]
            }
            yield Job(batch, paths, records[batch], descriptors, settings, sidecars)
