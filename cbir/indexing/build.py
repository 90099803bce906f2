"""`build_index`: bring an index up to date with its folders."""

import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir import plugins
from cbir.arrays import Mask
from cbir.descriptors import DEFAULT, FAMILIES, Descriptor, expand_groups
from cbir.descriptors.base import check_size
from cbir.errors import CbirError, UsageError, unknown
from cbir.images.decode import MAX_MEGAPIXELS
from cbir.images.versions import DECODER_VERSION
from cbir.indexing.checkpoint import imported_logs
from cbir.indexing.discovery import Discovery, discover
from cbir.indexing.extraction import Settings
from cbir.indexing.scope import changed_scope, indexed_folder, sort_places
from cbir.indexing.update import Update
from cbir.models import Weights, model_folders
from cbir.paths import PathLike, index_path, listed, shown, shown_one
from cbir.store.catalogue import EMPTY, rows_with
from cbir.store.contents import IMPORTED, DescriptorInfo, Scope, Skipped
from cbir.store.layout import VERSION
from cbir.store.reader import IndexFile
from cbir.store.writer import Contents, Writer, has_lock_file, writing
from cbir.text import counted

MAX_SHARDS = 100_000
_log = logging.getLogger("cbir")


class Summary(NamedTuple):
    """What an update did, in numbers of images."""

    added: int
    updated: int
    moved: int
    removed: int
    unchanged: int
    skipped: dict[str, str]
    """The files that could not be read, and why."""
    unsupported: dict[str, int]
    """How many files there are of each type that is not read, by suffix."""
    described: int
    """How many images were decoded."""
    seconds: float

    def __str__(self) -> str:
        line = (
            f"{self.added} added, {self.updated} updated, {self.removed} removed, {self.unchanged} unchanged"
        )
        line += f", {self.moved} moved" if self.moved else ""
        line += f", {len(self.skipped)} skipped"
        if self.unsupported:
            kinds = ", ".join(f"{count} .{suffix}" for suffix, count in sorted(self.unsupported.items()))
            line += f", {sum(self.unsupported.values())} unsupported ({kinds})"
        return f"{line} in {self.seconds:.1f} s, {self.described / self.seconds:.0f} images/s"


def build_index(
    folders: PathLike | Iterable[PathLike] = (),
    index: PathLike | None = None,
    descriptors: str | Iterable[str] = (),
    *,
    drop: str | Iterable[str] = (),
    size: int | None = None,
    files: PathLike | Iterable[PathLike] = (),
    exclude: str | Iterable[str] = (),
    clear_excludes: bool = False,
    forget: PathLike | Iterable[PathLike] = (),
    prune: bool = False,
    shard: tuple[int, int] | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    weights: Weights = None,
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
        forget: Folders to take out of the index, until they are named again.
        prune: Drop the rows of files that are out of reach, such as those on an unplugged drive, and the
            imported vectors that were set aside when their photos went.
        shard: `(i, n)` indexes the i-th of n disjoint shares of the files; count from 0 or from 1.
        max_megapixels: Refuse larger pictures, from their headers.
        weights: Folders that hold pretrained models, to use in place of a download.
        jobs: Worker processes; by default one for each usable core.
        scheduler: The address of a Dask scheduler, whose workers then do the describing.
        progress: Show a progress bar on stderr, if that is a terminal.
    """
    started = time.perf_counter()
    index, settings = index_path(index), Settings(max_megapixels, model_folders(weights), progress)
    _check_numbers(size, shard, jobs)
    request = _Request(
        places=listed(folders),
        files=listed(files),
        added=[
            Descriptor.checked(text, settings.model_folders) for text in expand_groups(listed(descriptors))
        ],
        dropped=listed(drop),
        size=size,
        globs=listed(exclude),
        clear_excludes=clear_excludes,
        forget=listed(forget),
        prune=prune,
        shard=(shard[0] % shard[1], shard[1]) if shard else None,
    )
    if not (os.path.exists(index) or request.places or request.files):
        raise UsageError(f"there is no index at {index} yet; name a folder of photos to index")
    if not has_lock_file(index):
        _plan(index, request, settings)  # Wrong input is refused before a lock file is made.
    with writing(index) as writer:
        summary = _update(index, writer, request, settings, jobs, scheduler)
    return summary._replace(seconds=time.perf_counter() - started)


class _Request(NamedTuple):
    """The arguments of `build_index` that say what the index is to hold."""

    places: list[PathLike]
    files: list[PathLike]
    added: list[Descriptor]
    dropped: list[str]
    size: int | None
    globs: list[str]
    clear_excludes: bool
    forget: list[PathLike]
    prune: bool
    shard: tuple[int, int] | None


class _Plan(NamedTuple):
    """What a request means for the index as it now is."""

    old: IndexFile | None
    scope: Scope
    descriptors: list[DescriptorInfo]
    reused: list[DescriptorInfo]
    """Those of `descriptors` whose stored vectors stay."""
    named_files: list[PathLike]
    forgotten: list[bytes]


def _plan(index: str, request: _Request, settings: Settings) -> _Plan:
    old = IndexFile(index) if os.path.exists(index) else None
    before = old.scope if old else Scope(shard=request.shard or (0, 1))
    if request.shard and request.shard != before.shard:
        raise CbirError(f"{index} holds another share of the files; give each shard its own index with -i")
    folders, named_files = sort_places(request.places, before.folders)
    forgotten = [indexed_folder(folder, old) for folder in request.forget]
    catalogue, stored = (old.catalogue, old.descriptors) if old else (EMPTY, {})
    scope = changed_scope(before, catalogue, folders, forgotten, request.globs, request.clear_excludes)

    remaining = _without(stored, request.dropped)
    if stored and not remaining and not request.added:
        raise UsageError("that would drop every descriptor; add another with -d, or delete the index")
    descriptors = _with_added(remaining, request.added, request.size, settings)
    reused = [info for info in descriptors if remaining.get(info.name) == info]
    return _Plan(old, scope, descriptors, reused, named_files, forgotten)


def _update(
    index: str, writer: Writer, request: _Request, settings: Settings, jobs: int | None, scheduler: str | None
) -> Summary:
    """Find the files, describe those that need it, and write the index. Returning lets go of the old one."""
    old, scope, descriptors, reused, named_files, forgotten = _plan(index, request, settings)
    found = discover(scope, old, named_files, request.files, forgotten)
    update = Update(writer.checkpoint_dir, old, found, descriptors, reused, settings)
    kept = np.zeros(len(update.old), bool)  # The old rows that stay although their files cannot be read.
    if request.prune:
        scope = scope._replace(folders=tuple(filter(os.path.isdir, scope.folders)))
        update.describe(jobs, scheduler)
    else:
        _keep_out_of_reach(kept, update, found)
        update.describe(jobs, scheduler)
        _keep_unreadable(kept, update, found)
        update.set_aside_imported(kept)

    skipped = update.skipped()
    reasons = dict(zip(shown(skipped.files), skipped.reasons, strict=True))
    for name, reason in reasons.items():
        _log.warning("skipped %s: %s", name, reason)
    counts = _count_changes(update, found, kept)
    if not old and not any(counts) and not request.shard:
        unread = f"; .{', .'.join(found.unsupported)} files are not read" if found.unsupported else ""
        raise CbirError(f"found no pictures that could be read, so no index was written{unread}")
    if not (old and _is_up_to_date(old, scope, descriptors, skipped, update, found, kept)):
        writer.write(Contents(*update.contents(kept), scope, skipped))

    stored = old.descriptors.values() if old else ()
    unwanted = [info for info in stored if request.prune or info not in reused]
    writer.finished_logs = update.finished_logs(scope.folders) + imported_logs(
        writer.checkpoint_dir, unwanted
    )
    described = int(np.count_nonzero(update.to_describe & update.readable))
    return Summary(*counts, reasons, found.unsupported, described, 0)


def _check_numbers(size: int | None, shard: tuple[int, int] | None, jobs: int | None) -> None:
    check_size(size or 0)
    if shard and not 0 <= shard[0] <= shard[1] > 0:
        raise UsageError(f"there is no shard {shard[0]}/{shard[1]}; count from 1/N to N/N")
    if shard and shard[1] > MAX_SHARDS:
        raise UsageError(f"{shard[1]:,} shards are too many; the limit is {MAX_SHARDS:,}")
    if jobs is not None and jobs < 1:
        raise UsageError("the number of jobs must be at least 1")


def _without(stored: Mapping[str, DescriptorInfo], dropped: Iterable[str]) -> dict[str, DescriptorInfo]:
    names = {
        Descriptor(text).name if text not in stored and plugins.is_known(text, FAMILIES) else text
        for text in expand_groups(dropped, stored)
    }
    if wrong := names - stored.keys():
        raise unknown("stored descriptor", min(wrong), stored)
    return {name: info for name, info in stored.items() if name not in names}


def _with_added(
    stored: Mapping[str, DescriptorInfo], added: Sequence[Descriptor], size: int | None, settings: Settings
) -> list[DescriptorInfo]:
    """The stored descriptors, and then the added. `size` applies to the added, or else to all."""
    chosen = dict(stored)
    if not chosen and not added:
        added = [Descriptor(DEFAULT)]
    if not added and size is not None:
        computed = [info for info in chosen.values() if info.origin != IMPORTED]
        added = [info.describer(settings.model_folders) for info in computed]
    for descriptor in added:
        if (info := chosen.get(descriptor.name)) is None:
            chosen[descriptor.name] = DescriptorInfo.of(descriptor, size)
        elif info.origin == IMPORTED:
            raise CbirError(
                f"the index's {info.name} vectors were imported; to replace them, add --drop {info.name}"
            )
        elif size is not None:
            chosen[info.name] = info._replace(size=size)
    return list(chosen.values())


def _keep_out_of_reach(kept: Mask, update: Update, found: Discovery) -> None:
    """Keep the rows of places that cannot be seen.

    If most of a place's photos have turned up under new paths, it has moved, and only its other rows are kept.
    """
    if not found.out_of_reach:
        return
    is_new, old = found.same_path < 0, update.old.records
    arrivals = update.files.records[is_new]
    turned_up = np.isin(np.arange(len(old)), update.same_content[is_new])
    for (place, reason), missed in found.out_of_reach.items():
        rows = np.array(missed)
        moved = turned_up[rows] | (rows_with(old["fingerprint"][rows], arrivals) >= 0)
        if 2 * np.count_nonzero(moved) > len(rows):
            rows = rows[~moved]
        if not len(rows):
            continue
        problem, images = f"{shown_one(place)} is out of reach ({reason})", counted(len(rows), "image")
        if update.new_descriptors:
            raise CbirError(
                f"{problem}, so its {images} cannot get {update.new_descriptors[0].name}; "
                "bring it back, or drop what is out of reach with --prune"
            )
        _log.warning("%s: keeping its %s; --prune drops what is out of reach", problem, images)
        kept[rows] = True


def _keep_unreadable(kept: Mask, update: Update, found: Discovery) -> None:
    """Keep the rows of files that cannot be described now, but have not changed since they were."""
    for row, failure in update.failures.items():
        if update.misread[row] and not failure.transient:
            continue  # An older release missed the damage, so its vector is wrong.
        before = int(found.same_path[row])
        is_unchanged = update.same_content[row] >= 0
        # A file that could not even be hashed is judged by its size and modification time.
        if before >= 0 and failure.transient and not update.files.records["fingerprint"][row].any():
            now, then = update.files.records[row], update.old.records[before]
            is_unchanged |= (now["size"], now["mtime_ns"]) == (then["size"], then["mtime_ns"])
        if is_unchanged and update.new_descriptors:
            raise CbirError(
                f"{shown_one(update.files.path(row))} cannot get {update.new_descriptors[0].name}: "
                f"{failure.reason}; finished work is kept, so put that right, or drop its row with --prune"
            )
        if is_unchanged and before >= 0:
            kept[before] = True


def _count_changes(update: Update, found: Discovery, kept: Mask) -> tuple[int, int, int, int, int]:
    """How many images were added, updated, moved, removed and left unchanged."""
    readable = update.readable
    stayed, arrived = readable & (found.same_path >= 0), readable & (found.same_path < 0)
    left = ~kept  # The old rows whose paths are no longer in the index.
    left[found.same_path[stayed]] = False
    moved = 0
    if left.any() and arrived.any():
        # A file has moved if it has the content of a row that left. `same_content` may name a copy that stayed.
        sources, old = update.same_content[arrived & (update.same_content >= 0)], update.old.records
        by_content = rows_with(old["fingerprint"][sources], old[left])
        sources = np.where(left[sources], sources, np.append(np.flatnonzero(left), -1)[by_content])
        moved = len(np.unique(sources[sources >= 0]))
    changed = (update.same_content != found.same_path) | update.misread | bool(update.new_descriptors)
    updated = int(np.count_nonzero(stayed & changed))
    unchanged = int(stayed.sum()) - updated + int(kept.sum())
    return int(arrived.sum()) - moved, updated, moved, int(left.sum()) - moved, unchanged


def _is_up_to_date(
    old: IndexFile,
    scope: Scope,
    descriptors: list[DescriptorInfo],
    skipped: Skipped,
    update: Update,
    found: Discovery,
    kept: Mask,
) -> bool:
    """Whether the new index would say nothing that the old one does not."""
    untouched, before = found.untouched[update.readable], old.skipped
    return (
        (old.version, old.has_moved, old.scope) == (VERSION, False, scope)
        and descriptors == list(old.descriptors.values())
        and not update.new_descriptors
        and bool((untouched >= 0).all())
        and len(untouched) + np.count_nonzero(kept) == len(old.catalogue)
        and bool((kept | (old.catalogue.records["decoder"] >= DECODER_VERSION)).all())
        and (skipped.reasons, list(skipped.files)) == (before.reasons, list(before.files))
        and np.array_equal(skipped.files.records, before.files.records)
    )
