"""Getting an update's missing vectors computed."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from cbir.indexing.update import Update
from cbir.indexing.workers import Processes, Workers


def describe_missing(
    update: Update, jobs: int, scheduler: str | None, max_megapixels: float, progress: bool
) -> None:
    """Run the update's jobs, here or on a cluster, and checkpoint each outcome as it comes."""
    rows = np.flatnonzero(update.to_describe)
    for column in update.needed_columns:
        column.describer()  # Any download happens once, and any refusal before the work.
    workers: Workers
    if scheduler:
        from cbir.indexing.cluster import Cluster

        firsts = [span.start for span in update.present.spans[:100]]
        workers = Cluster(
            scheduler, [update.present.path(row) for row in [*firsts, *rows[:: len(rows) // 20 + 1]]]
        )
    else:
        workers = Processes(max(1, min(jobs, len(rows))))
    with closing(workers), _bar(len(rows) if progress else 0) as advance:
        for outcome in workers.run(update.jobs(workers.count, max_megapixels)):
            update.absorb(outcome)
            advance(len(outcome.rows) + len(outcome.failures))


@contextmanager
def _bar(total: int) -> Iterator[Callable[[int], object]]:
    if not total or not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    columns, lines = (
        shutil.get_terminal_size()
    )  # Left to itself, tqdm draws nothing on a terminal of no size.
    with tqdm(total=total, unit=" images", leave=False, ncols=columns - 1, nrows=lines) as bar:
        yield bar.update
