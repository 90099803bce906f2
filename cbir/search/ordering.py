"""Putting rows in order of distance. Ties go to the earlier row, which has the earlier path."""

import math
from collections.abc import Sequence

import numpy as np

from cbir.arrays import Floats, Ints

Found = tuple[Ints, Floats]
"""Rows, and their float32 distances."""

NONE: Found = np.empty(0, np.intp), np.empty(0, np.float32)


def best(found: Sequence[Found], k: int, limit: float = math.inf) -> Found:
    """The k nearest of some rows, in order, leaving out any beyond `limit`."""
    rows, distances = found[0] if len(found) == 1 else map(np.concatenate, zip(NONE, *found, strict=True))
    if len(rows) > 2 * k:
        limit = min(limit, float(np.partition(distances, k - 1)[k - 1]))
    return in_order(*within((rows, distances), limit), k)


def within(found: Found, limit: float) -> Found:
    """The rows that are at most `limit` away."""
    if limit > 1e38:
        return found
    near = np.flatnonzero(found[1] <= max(limit, -1e38))
    return found[0][near], found[1][near]


def best_each(rows: Ints, table: Floats, k: int, limit: float = math.inf) -> list[Found]:
    """`best` for each line of a table of distances to the same rows."""
    if len(rows) > 2 * k or limit < math.inf:
        return [best([(rows, distances)], k, limit) for distances in table]
    return list(zip(*in_order(rows, table, k), strict=True))


def in_order(rows: Ints, distances: Floats, k: int) -> Found:
    """The k nearest rows along the last axis.

    One sort of (distance, row) as an integer is ten times as fast as a stable argsort.
    """
    signed = bool(np.signbit(distances).any())
    keys = np.empty((*distances.shape, 2), "<i4")
    keys[..., 0], keys[..., 1] = (
        rows,
        _flipped(distances + np.float32(0)) if signed else distances.view(np.int32),
    )
    keys.view("<i8")[..., 0].sort()
    rows, bits = keys[..., :k, 0], keys[..., :k, 1]
    return rows.astype(np.intp), (_flipped(bits) if signed else bits).view(np.float32)


def _flipped(numbers: Floats | Ints) -> Ints:
    """The bits of floats as integers that sort the same way even below 0, and back."""
    bits = numbers.view(np.int32)
    return np.asarray(bits ^ ((bits >> 31) & 0x7FFFFFFF))
