"""Recognising files that were read before, whatever they are called now, so that nothing is decoded twice.

The earlier rows are those of the old index, followed by those that it has set aside.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints, Mask, lookup, mask_of, pick
from cbir.files.catalogue import CONTENT, rows_with
from cbir.files.status import fingerprint
from cbir.indexing.listing import Listing
from cbir.progress import progress_bar
from cbir.store.contents import Contents

_FILES_AT_ONCE = 64
T = TypeVar("T")


class Recognition(NamedTuple):
    """For each listed file, two earlier rows, or -1."""

    same_content: Ints
    """A row with the same bytes. The file takes its vectors from this row."""
    previous: Ints
    """The file's own row before any move or edit; no two files share one. The user's columns come from this row."""


def earlier_records(old: Contents) -> Array:
    records = old.catalogue.records
    return np.concatenate([records, old.set_aside.catalogue.records]) if len(old.set_aside) else records


def recognise(
    listing: Listing, old: Contents, logged: Sequence[Array], readable: Mask, progress: bool
) -> Recognition:
    """Match the `readable` files with earlier rows, and complete their records from those and the `logged` ones."""
    records, earlier = listing.files.records, earlier_records(old)
    previous = listing.untouched.copy()
    _copy_content(records, earlier, previous)
    touched = np.flatnonzero((previous < 0) & readable)
    _read_fingerprints(listing, touched, earlier, logged, progress)

    named = touched[listing.same_path[touched] >= 0]
    before = listing.same_path[named]
    is_same = _is_same(records[named], earlier[before])
    previous[named[is_same]] = before[is_same]
    # A file that cannot be read now keeps its old stamp, so that the next update looks at it again.
    unread = is_same & ~records["fingerprint"][named].any(axis=1) & earlier["fingerprint"][before].any(axis=1)
    records["stamp"][named[unread]] = earlier["stamp"][before[unread]]
    if old.has_own_data:
        _follow_by_size_and_time(listing, old, earlier, touched, previous)
    _follow_by_content(records, earlier, touched, previous)

    same_content = previous.copy()
    copies = touched[previous[touched] < 0]
    same_content[copies] = rows_with(records["fingerprint"][copies], earlier["fingerprint"])
    edited = named[(previous[named] < 0) & ~mask_of(previous, len(earlier))[before]]
    previous[edited] = listing.same_path[edited]

    found = records[touched]
    _copy_content(found, earlier, same_content[touched])
    found["fingerprint"] |= records["fingerprint"][touched]  # An earlier row may never have been read.
    records[touched] = found
    return Recognition(same_content, previous)


def for_each_file(read: Callable[[int], T], rows: Ints, progress: bool) -> list[T]:
    """What `read` makes of each row's file, on threads."""
    blocks = [rows[block] for block in threads.slices(len(rows), _FILES_AT_ONCE)]
    results: list[T] = []
    with progress_bar(len(rows), "files", progress and len(blocks) > 1) as advance:
        for some in threads.parallel_map(lambda block: [*map(read, block.tolist())], blocks):
            results += some
            advance(len(some))
    return results


def _read_fingerprints(
    listing: Listing, rows: Ints, earlier: Array, logged: Sequence[Array], progress: bool
) -> None:
    """Fill in the fingerprints of the files that have a known file's size, and so may be that file or its copy."""
    records = listing.files.records
    for known in logged:
        places = lookup(records["stamp"][rows], np.ascontiguousarray(known["stamp"]))
        records["fingerprint"][rows[places >= 0]] = known["fingerprint"][places[places >= 0]]
        rows = rows[places < 0]
    rows = rows[
        np.any([lookup(records["size"][rows], known["size"]) >= 0 for known in (earlier, *logged)], 0)
    ]
    found = for_each_file(lambda row: fingerprint(listing.files.path(row)), rows, progress)
    records["fingerprint"][rows] = np.array(found, np.uint64).reshape(-1, 2)


def _is_same(ours: Array, theirs: Array) -> Mask:
    """Which pairs of records have one content. If either has not been read, their size and time decide."""
    both_read = ours["fingerprint"].any(axis=-1) & theirs["fingerprint"].any(axis=-1)
    alike = (ours["size"] == theirs["size"]) & (ours["mtime_ns"] == theirs["mtime_ns"])
    return np.asarray(np.where(both_read, (ours["fingerprint"] == theirs["fingerprint"]).all(axis=-1), alike))


def _follow_by_size_and_time(
    listing: Listing, old: Contents, earlier: Array, touched: Ints, previous: Ints
) -> None:
    """Find moved files by their size and modification time, and by their name where those are not enough.

    Imported rows may have no fingerprint, and two files with the same content may have different vectors.
    """
    records = listing.files.records

    def old_name(row: int) -> bytes:
        return os.path.basename(old.catalogue.path(row)) if row < len(old) else b""

    for by_name in True, False:
        new = touched[previous[touched] < 0]
        unclaimed = np.flatnonzero(
            ~mask_of(previous, len(earlier)) & np.isin(earlier["size"], records["size"][new])
        )
        names = (os.path.basename(listing.files.path(row)) * by_name for row in new.tolist())
        ours = _unique_keys(records, new, names)
        theirs = _unique_keys(earlier, unclaimed, (old_name(row) * by_name for row in unclaimed.tolist()))
        for key in ours.keys() & theirs.keys():
            if _is_same(records[ours[key]], earlier[theirs[key]]):
                previous[ours[key]] = theirs[key]


def _unique_keys(records: Array, rows: Ints, names: Iterable[bytes]) -> dict[object, int]:
    """A map from (size, modification time, name) to row, for the rows whose key is unique."""
    keys = list(zip(records[["size", "mtime_ns"]][rows].tolist(), names, strict=True))
    counts = Counter(keys)
    return {key: row for key, row in zip(keys, rows.tolist(), strict=True) if counts[key] == 1}


def _follow_by_content(records: Array, earlier: Array, touched: Ints, previous: Ints) -> None:
    """Give each earlier row that no file has claimed to the first file with its fingerprint."""
    if len(new := touched[previous[touched] < 0]):
        unclaimed = np.flatnonzero(~mask_of(previous, len(earlier)))
        found = pick(unclaimed, rows_with(records["fingerprint"][new], earlier["fingerprint"][unclaimed]))
        rows, first = np.unique(found, return_index=True)
        previous[new[first]] = rows


def _copy_content(records: Array, known: Array, rows: Ints) -> None:
    """Copy what is known of each file's content from its row of `known`, unless that row is -1."""
    for block in threads.slices(len(rows) if len(known) else 0, 1 << 16):
        theirs = known.take(rows[block])
        for field in CONTENT:
            np.copyto(records[field][block].T, theirs[field].T, where=rows[block] >= 0)
