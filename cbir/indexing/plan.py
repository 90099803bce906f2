"""Step two of an update: decide the rows of the next index, and where each gets its vectors and columns from."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Ints, Mask, lookup, mask_of, pick
from cbir.descriptors import Descriptor
from cbir.files.audience import audience
from cbir.files.catalogue import Catalogue, merge, rows_with
from cbir.files.presence import OTHER_DRIVE
from cbir.files.sidecars import stamp_tags
from cbir.files.volumes import number_volumes
from cbir.images.versions import DECODER_VERSION, was_misread
from cbir.indexing.extraction import Failure
from cbir.indexing.listing import Listing
from cbir.indexing.recognition import Recognition, earlier_records, for_each_file, recognise
from cbir.paths import shown_one
from cbir.store.contents import Contents, Coverage, Skipped
from cbir.store.descriptor_info import IMPORTED, DescriptorInfo
from cbir.store.gather import Supply
from cbir.text import counted

_log = logging.getLogger("cbir")


class Plan(NamedTuple):
    """The N rows of the next index. The earlier rows are those of `old`, followed by those that it has set aside."""

    old: Contents
    rows: Catalogue
    """Their records are completed as the files are read."""
    seen: Mask
    """Which are files that this run has found, and so can read."""
    same_path: Ints
    """For each, the old row with its path, or -1."""
    same_content: Ints
    """For each, an earlier row with its bytes, or -1."""
    previous: Ints
    """For each, the earlier row that it was before any move or edit, or -1."""
    left_out: Mask
    """The old rows that go because they are now excluded or forgotten."""
    vectors: dict[str, Supply]
    """The vectors that exist already, by descriptor."""
    reused: Collection[str]
    """The descriptors whose earlier vectors are still valid."""
    misread: Mask
    """Which rows an older release described wrongly."""
    needs_tags: Mask
    """Which rows' metadata must be read."""
    sidecars: Mapping[bytes, Sequence[bytes]]
    """The sidecars of the files that have any, by path."""
    failures: dict[int, Failure]
    """The rows that an earlier run found to be unreadable, and that have not changed since."""
    coverage: Coverage


def make_plan(
    old: Contents,
    listing: Listing,
    descriptors: Sequence[DescriptorInfo],
    dropped: Collection[str],
    home: bytes,
    logged: Sequence[Array] = (),
    progress: bool = False,
) -> Plan:
    """The plan for an index in the folder `home`.

    The old vectors of the `dropped` descriptors are not used. `logged` has the records in each log of the checkpoint.
    """
    files, reused = listing.files, old.descriptors.keys() - set(dropped)
    failures = _remembered_failures(files, old.coverage.skipped)
    readable = ~mask_of(np.array(list(failures), int), len(files))
    found = recognise(listing, old, logged, readable, progress)
    misread = _find_misread(files, [info for info in descriptors if info.name in reused], progress)
    kept = listing.staying | _keep_out_of_reach(listing, old, found)
    coverage = _coverage(listing, old, found, kept, home)
    sidecars = stamp_tags(files, listing.inventory) if listing.scope.metadata else {}
    needs_tags = files.records["tags_stamp"] != pick(
        old.catalogue.records["tags_stamp"], listing.untouched, 0
    )

    origin: Ints
    rows, origin = files, np.arange(len(files))
    if kept.any() or len(listing.names):
        rows, origin = merge([(files, None), (old.catalogue, kept), (listing.names, None)])
    if not listing.scope.metadata:
        rows.records["tags_stamp"], needs_tags[:] = 0, False
    seen, as_they_were = origin < len(files), np.append(np.arange(len(old)), listing.respelt)
    same_path, same_content, previous = (
        np.append(each, as_they_were)[origin] for each in (listing.same_path, *found)
    )
    file_of = np.where(seen, origin, -1)
    failed = np.flatnonzero(~pick(readable, file_of, True)).tolist()
    return Plan(
        old,
        rows,
        seen,
        same_path,
        same_content,
        previous,
        listing.left_out,
        {info.name: _supply(info, old, info.name in reused, rows, same_content) for info in descriptors},
        reused,
        pick(misread, file_of, False),
        pick(needs_tags & readable, file_of, False),
        sidecars,
        {row: failures[file_of[row]] for row in failed},
        coverage,
    )


def _remembered_failures(files: Catalogue, skipped: Skipped) -> dict[int, Failure]:
    """The damaged files that have not changed since. What an older release skipped is tried again."""
    records = skipped.files.records
    rows = lookup(records["stamp"], files.records["stamp"])
    rows[records["decoder"] < DECODER_VERSION] = -1
    entries = zip(rows.tolist(), skipped.reasons, strict=True)
    return {row: Failure(reason, transient=False) for row, reason in entries if row >= 0}


def _find_misread(files: Catalogue, stored: Sequence[DescriptorInfo], progress: bool) -> Mask:
    """Which files an older release described wrongly. The others are marked as agreeing with this one."""
    records, misread = files.records, np.zeros(len(files), bool)
    outdated = np.flatnonzero((records["decoder"] > 0) & (records["decoder"] < DECODER_VERSION))
    local = [
        (Descriptor(each.name), each.size) for each in stored if each.kind != "matrix" and each.is_available
    ]

    def is_wrong(row: int) -> bool:
        full_size = int(records["width"][row]), int(records["height"][row])
        # Local features of a strip or a panorama need more pixels than older releases gave them.
        too_small = any(descriptor.working_size(full_size, size) != size for descriptor, size in local)
        return too_small or was_misread(files.path(row), int(records["decoder"][row]))

    misread[outdated] = for_each_file(is_wrong, outdated, progress)
    records["decoder"][outdated[~misread[outdated]]] = DECODER_VERSION
    return misread


def _keep_out_of_reach(listing: Listing, old: Contents, found: Recognition) -> Mask:
    """The old rows of places that cannot be seen.

    If most of a place's photos have turned up under new paths, it has moved, and only its other rows are kept.
    """
    kept, is_new = np.zeros(len(old), bool), listing.same_path < 0
    arrivals = listing.files.records["fingerprint"][is_new]
    for (place, reason), missed in listing.out_of_reach.items():
        rows = np.array(missed)
        moved = np.isin(rows, found.previous[is_new])
        moved |= rows_with(old.catalogue.records["fingerprint"][rows], arrivals) >= 0
        if 2 * np.count_nonzero(moved) > len(rows):
            rows = rows[~moved]
        if len(rows):
            _log.warning(
                "%s is out of reach (%s): keeping its %s; --prune drops what is out of reach",
                *(shown_one(place), reason, counted(len(rows), "image")),
            )
        kept[rows] = True
    return kept


def _coverage(listing: Listing, old: Contents, found: Recognition, kept: Mask, home: bytes) -> Coverage:
    """What the next index knows about the disk. This also gives the listed files their volumes."""
    volumes = old.catalogue.records["volume"].astype(np.int64)
    inherited = pick(volumes, np.where(found.same_content == listing.same_path, listing.same_path, -1))
    # A different drive at the same path gets a new volume, even if it shares a few files with the old drive.
    replaced = [
        row for why, rows in listing.out_of_reach.items() if why.reason == OTHER_DRIVE for row in rows
    ]
    inherited[np.isin(inherited, volumes[replaced])] = -1
    folders, earlier = (
        number_volumes(listing.inventory, listing.files.records, inherited),
        old.coverage.folders,
    )
    in_use = np.isin(earlier["volume"], np.append(folders["volume"], np.unique(volumes[kept])))
    allowed = audience(listing.inventory, home)
    if (kept & old.catalogue.is_file).any():
        allowed &= old.coverage.audience
    return Coverage(listing.scope, listing.skipped, np.union1d(folders, earlier[in_use]), allowed)


def _supply(
    info: DescriptorInfo, old: Contents, is_reused: bool, rows: Catalogue, same_content: Ints
) -> Supply:
    """The earlier vector of each row: that of its own earlier row, or else of any with the same bytes."""
    if not is_reused:
        return Supply(info, [], np.full(len(rows), -1))
    earlier = Supply.of(info, [old, old.set_aside])
    chosen = np.where(pick(earlier.present, same_content, False), same_content, -1)
    if info.origin == IMPORTED and len(lacking := np.flatnonzero(chosen < 0)):
        (having,) = earlier.present.nonzero()
        twins = rows_with(rows.records["fingerprint"][lacking], earlier_records(old)["fingerprint"][having])
        chosen[lacking] = pick(having, twins)
    return earlier.take(chosen)
