"""`build_index`: bring an index up to date with its folders."""

import logging
import os
import time
from collections.abc import Iterable

import numpy as np

from cbir import threads
from cbir.arrays import Mask
from cbir.descriptors import Descriptor
from cbir.descriptors.base import check_size
from cbir.errors import CbirError, UsageError
from cbir.images.decode import MAX_MEGAPIXELS
from cbir.indexing.absences import rows_in_gaps, rows_unreadable_for_now
from cbir.indexing.columns import choose_columns
from cbir.indexing.describing import describe_missing
from cbir.indexing.summary import Summary, tally
from cbir.indexing.survey import sort_places, survey
from cbir.indexing.update import NOTHING, Update
from cbir.paths import PathLike, index_path, listed, shown
from cbir.store.contents import Column, Scope, Skipped
from cbir.store.reader import Store
from cbir.store.writer import publish, writing

_log = logging.getLogger("cbir")


def build_index(
    folders: PathLike | Iterable[PathLike] = (),
    index: PathLike | None = None,
    descriptors: str | Iterable[str] = (),
    *,
    drop: str | Iterable[str] = (),
    size: int | None = None,
    files: Iterable[PathLike] = (),
    exclude: str | Iterable[str] = (),
    clear_excludes: bool = False,
    prune: bool = False,
    shard: tuple[int, int] | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Summary:
    """Create or update an index. Only new and changed files are decoded; with no change, nothing is written.

    Args:
        folders: Folders to add to those that the index already follows. All are walked again.
        index: The index file; by default `$CBIR_INDEX`, or else `cbir.h5`.
        descriptors: Descriptors to add to those stored. A new index gets the default if none is given.
        drop: Stored descriptors to remove.
        size: The working size of `descriptors`, or of all if none is given; 0 keeps every pixel.
        files: Single files to add, whose folders are not walked.
        exclude: Globs of files and folders to leave out. The index remembers them.
        clear_excludes: Forget the remembered globs.
        prune: Drop the rows of folders that are missing, empty or cannot be listed.
        shard: `(i, n)` indexes the i-th of n disjoint shares of the files; count from 0 or from 1.
        max_megapixels: Refuse larger pictures, from their headers.
        jobs: Worker processes; by default one for each usable core.
        scheduler: The address of a Dask scheduler, whose workers then do the describing.
        progress: Show a progress bar on stderr, if that is a terminal.
    """
    started = time.perf_counter()
    index = index_path(index)
    added = [Descriptor.checked(text) for text in listed(descriptors)]
    _check(size, shard, jobs)
    places, dropped, globs, files = listed(folders), listed(drop), listed(exclude), list(files)

    def plan() -> tuple[Store | None, list[Column], Scope, list[PathLike]]:
        store = Store(index) if os.path.exists(index) else None
        before = store.scope if store else Scope()
        new_folders, named_files = sort_places(places, before.folders)
        if not (store or places or files):
            raise UsageError(f"there is no index at {index} yet; name a folder of photos to index")
        scope = Scope(
            tuple(sorted({*before.folders, *new_folders})),
            tuple(sorted({*(() if clear_excludes else before.excludes), *globs})),
            (shard[0] % shard[1], shard[1]) if shard else before.shard,
        )
        if store and scope.shard != before.shard:
            raise CbirError(
                f"{index} holds another share of the files; give each shard its own index with -i"
            )
        return store, choose_columns(store.columns if store else {}, added, dropped, size), scope, named_files

    plan()  # Wrong input is refused before a lock file is made. Only what is read under the lock counts.
    with writing(index) as path:
        store, columns, scope, named_files = plan()
        if store:
            store.verify()
        old, failed = (store.catalogue, store.skipped.files) if store else (NOTHING, NOTHING)
        found = survey(scope, old, failed, named_files + files)
        update = Update(path, store, found.present, columns)
        if prune:
            kept = np.zeros(len(update.old), bool)
            scope = scope._replace(folders=tuple(filter(os.path.isdir, scope.folders)))
        else:
            kept = rows_in_gaps(update, found.gaps)
        describe_missing(update, jobs or threads.count(), scheduler, max_megapixels, progress)
        if not prune:
            kept |= rows_unreadable_for_now(update)

        skipped = update.skipped(found.unseen)
        reasons = dict(zip(shown(skipped.files), skipped.reasons, strict=True))
        for name, reason in reasons.items():
            _log.warning("skipped %s: %s", name, reason)
        counts = tally(update, kept)
        if not store and not any(counts) and not shard:
            unread = "; camera RAW and the like are not read" if found.unsupported else ""
            raise CbirError(f"found no pictures that could be read, so no index was written{unread}")
        if not (store and _is_current(store, update, kept, scope, columns, skipped)):
            publish(path, *update.contents(kept), scope, skipped)
        update.discard_checkpoints()
    described = int(np.count_nonzero(update.to_describe & update.readable))
    return Summary(*counts, reasons, found.unsupported, described, time.perf_counter() - started)


def _check(size: int | None, shard: tuple[int, int] | None, jobs: int | None) -> None:
    check_size(size or 0)
    if shard and not 0 <= shard[0] <= shard[1] > 0:
        raise UsageError(f"there is no shard {shard[0]}/{shard[1]}; count from 1/N to N/N")
    if jobs is not None and jobs < 1:
        raise UsageError("the number of jobs must be at least 1")


def _is_current(
    store: Store, update: Update, kept: Mask, scope: Scope, columns: list[Column], skipped: Skipped
) -> bool:
    untouched = update.untouched[update.readable]
    return (
        not store.has_moved
        and (scope, columns) == (store.scope, list(store.columns.values()))
        and bool((untouched >= 0).all())
        and len(untouched) + np.count_nonzero(kept) == len(store.catalogue)
        and skipped.reasons == store.skipped.reasons
        and list(skipped.files) == list(store.skipped.files)
        and np.array_equal(skipped.files.records["stamp"], store.skipped.files.records["stamp"])
    )
