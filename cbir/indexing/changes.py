"""Matching the files that are there now against what is already known, so that nothing is decoded twice."""

from collections.abc import Iterable, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints, Mask
from cbir.indexing.extract import fingerprint
from cbir.store.catalogue import Catalogue

_CONTENT = ["fingerprint", "width", "height"]


def lookup(needles: Ints, haystack: Ints) -> Ints:
    """Where each needle is in the haystack, or -1."""
    if np.array_equal(needles, haystack):
        return np.arange(len(needles))
    places = np.full(len(needles), -1)
    if len(needles) and len(haystack):
        if len(needles) * 16 < len(haystack):  # Sift out the few that might match, to sort only those.
            sieve = np.zeros(1 << 22, bool)
            sieve[needles % len(sieve)] = True
            straws = np.append(0, np.flatnonzero(sieve[haystack % len(sieve)]))
            straws = straws[np.argsort(haystack[straws])]
        else:
            straws = np.argsort(haystack)
        order = np.argsort(needles)  # Searching in order is several times faster.
        places[order] = straws.take(np.searchsorted(haystack[straws], needles[order]), mode="clip")
        places[haystack[places] != needles] = -1
    return places


def same_content(fingerprints: Array, known: Array) -> Ints:
    """For each fingerprint, a row of the `known` records that has it, or -1."""
    rows = lookup(fingerprints[:, 0], known["fingerprint"][:, 0])
    found = np.flatnonzero(rows >= 0)
    ours, theirs = fingerprints[found], known["fingerprint"][rows[found]]
    same = (ours == theirs).all(axis=1) & ours.any(axis=1)
    rows[found[~same]] = -1
    return rows


def same_path(paths: Iterable[bytes], known: Iterable[bytes]) -> Ints:
    """For each path, its place among the `known`, or -1."""
    return lookup(np.fromiter(map(hash, paths), np.int64), np.fromiter(map(hash, known), np.int64))


def recognise(records: Array, known: Array) -> Ints:
    """Complete the records of files that have not been touched. Gives each one's row in `known`, or -1."""
    rows = lookup(np.ascontiguousarray(records["stamp"]), np.ascontiguousarray(known["stamp"]))
    _adopt(records, known, rows)
    return rows


def identify(present: Catalogue, unknown: Mask, sources: Sequence[Array]) -> None:
    """Fingerprint the unknown files that have the size of a known one: they may be renamed, copied or touched."""
    records = present.records
    rows = np.flatnonzero(unknown)
    sizes = records["size"][rows]
    rows = rows[np.any([lookup(sizes, known["size"]) >= 0 for known in sources], axis=0)]
    blocks = [rows[block] for block in threads.slices(len(rows), 256)]
    hashed = threads.spread(lambda block: [fingerprint(present.path(row)) for row in block.tolist()], blocks)
    for block, fingerprints in zip(blocks, hashed, strict=True):
        records["fingerprint"][block] = np.array(fingerprints, np.uint64)
    fresh = records[rows]
    for known in sources:
        _adopt(fresh, known, same_content(fresh["fingerprint"], known))
    records[rows] = fresh


def _adopt(records: Array, known: Array, rows: Ints) -> None:
    for block in threads.slices(len(rows) if len(known) else 0, 1 << 16):
        theirs = known.take(rows[block]) if known.flags.c_contiguous else known[rows[block]]
        for field in _CONTENT:
            np.copyto(records[field][block].T, theirs[field].T, where=rows[block] >= 0)
