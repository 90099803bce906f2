"""`build_index`: bring an index up to date with its folders."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from cbir.descriptors import Descriptor, expand_groups
from cbir.descriptors.base import check_size
from cbir.errors import CbirError, UsageError
from cbir.images.decode import MAX_MEGAPIXELS
from cbir.indexing.checkpoint import Checkpoint
from cbir.indexing.describing import describe
from cbir.indexing.extraction import Settings
from cbir.indexing.listing import Listing, list_disk
from cbir.indexing.plan import make_plan
from cbir.indexing.target import Request, target_of
from cbir.indexing.writing import next_index
from cbir.models import Weights, model_folders
from cbir.paths import PathLike, as_list, index_path
from cbir.store.publishing import Publisher, publishing

MAX_SHARDS = 100_000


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
    missing: dict[str, int]
    """How many images lack each descriptor that some do."""

    def __str__(self) -> str:
        line = (
            f"{self.added} added, {self.updated} updated, {self.removed} removed, {self.unchanged} unchanged"
        )
        line += f", {self.moved} moved" if self.moved else ""
        line += f", {len(self.skipped)} skipped"
        if self.unsupported:
            kinds = ", ".join(f"{count} .{suffix}" for suffix, count in sorted(self.unsupported.items()))
            line += f", {sum(self.unsupported.values())} unsupported ({kinds})"
        rate = self.described / self.seconds
        speed = f", {rate:.0f} images/s" if rate >= 10 else f", {rate:.2g} images/s" if rate else ""
        return f"{line} in {self.seconds:.1f} s{speed}"


def build_index(
    folders: PathLike | Iterable[PathLike] = (),
    index: PathLike | None = None,
    descriptors: str | Iterable[str] = (),
    *,
    drop: str | Iterable[str] = (),
    approximate: str | Iterable[str] = (),
    drop_approximate: str | Iterable[str] = (),
    size: int | None = None,
    files: PathLike | Iterable[PathLike] = (),
    exclude: str | Iterable[str] = (),
    clear_excludes: bool = False,
    forget: PathLike | Iterable[PathLike] = (),
    prune: bool = False,
    metadata: bool | None = None,
    shard: tuple[int, int] | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    weights: Weights = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Summary:
    """Create or update an index. Only new and changed files are decoded; with no change, nothing is written.

    A file that cannot be read is skipped, and named in a notice to the `cbir` logger. After an interruption the old
    index is whole, and the same call resumes. The calling script needs no `__main__` guard.

    Args:
        folders: Folders to add to those that the index already follows. All are walked again.
        index: The index file; by default `$CBIR_INDEX`, or else `cbir.h5`.
        descriptors: Descriptors to add to those stored. A new index gets the default if none is given.
        drop: Stored descriptors to remove.
        approximate: Descriptors to prepare for approximate search, from now on. This needs FAISS.
        drop_approximate: Descriptors that are no longer to be searched approximately. Their vectors stay.
        size: The working size of `descriptors`, or of all if none is given; 0 keeps every pixel.
        files: Single files to add, whose folders are not walked.
        exclude: Globs of files and folders to leave out. The index remembers them.
        clear_excludes: Forget the remembered globs.
        forget: Folders to take out of the index, until they are named again; or imported names and single files.
        prune: Drop the rows of files that are out of reach, such as those on an unplugged drive, the imported
            vectors and columns that were set aside when their photos went, and the work of interrupted runs.
        metadata: Whether to store dates, places, cameras, captions and keywords. The index remembers this.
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
    request = Request(
        places=as_list(folders),
        files=as_list(files),
        added=[
            Descriptor.checked(text, settings.model_folders) for text in expand_groups(as_list(descriptors))
        ],
        dropped=as_list(drop),
        size=size,
        globs=as_list(exclude),
        clear_excludes=clear_excludes,
        forget=as_list(forget),
        shard=(shard[0] % shard[1], shard[1]) if shard else None,
        metadata=metadata,
        approximate=as_list(approximate),
        drop_approximate=as_list(drop_approximate),
    )
    if not (os.path.exists(index) or request.places or request.files):
        raise UsageError(f"there is no index at {index} yet; name a folder of photos to index")
    with publishing(index) as publisher:
        summary = _update(publisher, request, settings, prune, jobs, scheduler)
    return summary._replace(seconds=time.perf_counter() - started)


def _update(
    publisher: Publisher,
    request: Request,
    settings: Settings,
    prune: bool,
    jobs: int | None,
    scheduler: str | None,
) -> Summary:
    """List the disk, plan, describe and write. The old index is released on return, so that it can be replaced."""
    old = publisher.read()
    target = target_of(request, old, settings.model_folders)
    publisher.lock()
    checkpoint = Checkpoint(publisher.checkpoint_dir, target.descriptors)

    listing = list_disk(old, target)
    listing = _pruned(listing) if prune else listing
    plan = make_plan(
        old,
        listing,
        target.descriptors,
        target.dropped,
        publisher.home,
        checkpoint.records,
        settings.progress,
    )
    described = describe(plan, checkpoint, settings, jobs, scheduler)
    result = next_index(plan, described, prune=prune)
    # A centroid can equal one picture's vector, so the lists are retrained when pictures are pruned or forgotten.
    result = result.with_lists(target.approximate, afresh=prune or bool(plan.left_out.any()))

    result.report()
    unsupported = dict(listing.inventory.walk.unsupported)
    if not (old.descriptors or len(result.rows.catalogue) or request.shard):
        unread = f"; .{', .'.join(unsupported)} files are not read" if unsupported else ""
        raise CbirError(f"found no pictures that could be read, so no index was written{unread}")
    if result.differs_from(old):
        publisher.write(result.rows, result.set_aside, result.coverage)
    narrows = prune or request.globs or request.forget
    walked = (
        None
        if narrows
        else {*filter(os.path.isdir, listing.scope.folders), *(top for top, _ in listing.inventory.drives)}
    )
    indexed = result.rows.catalogue.records[: 0 if prune else None]
    publisher.afterwards = checkpoint.tidying(indexed, walked, target.dropped | {*request.dropped})
    return Summary(*result.changes, result.skipped, unsupported, described.decoded, 0, result.missing)


def _pruned(listing: Listing) -> Listing:
    """The listing without the rows and the folders that are out of reach."""
    folders = tuple(filter(os.path.isdir, listing.scope.folders))
    return listing._replace(scope=listing.scope._replace(folders=folders), out_of_reach={})


def _check_numbers(size: int | None, shard: tuple[int, int] | None, jobs: int | None) -> None:
    check_size(size or 0)
    if shard and not 0 <= shard[0] <= shard[1] > 0:
        raise UsageError(f"there is no shard {shard[0]}/{shard[1]}; count from 1/N to N/N")
    if shard and shard[1] > MAX_SHARDS:
        raise UsageError(f"{shard[1]:,} shards are too many; the limit is {MAX_SHARDS:,}")
    if jobs is not None and jobs < 1:
        raise UsageError("the number of jobs must be at least 1")
