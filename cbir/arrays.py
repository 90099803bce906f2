"""The kinds of array that pass between modules, and operations on row numbers, in which -1 means none."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sized
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Vector = Floats


class Numbering:
    """The rows of several parts, such as index files, numbered one part after another."""

    def __init__(self, parts: Iterable[Sized]) -> None:
        edges = [0, *accumulate(map(len, parts))]
        self.spans = [range(start, stop) for start, stop in pairwise(edges)]
        """The rows of each part."""
        *self.firsts, self._length = edges

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> tuple[int, int]:
        """The part that holds a row, and the row's number in that part."""
        part = bisect_right(self.firsts, row) - 1
        return part, row - self.firsts[part]

    def split(self, rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """Each part that holds some of `rows`, with their places in `rows` and their numbers in the part."""
        for part, span in enumerate(self.spans):
            if len(places := np.flatnonzero((span.start <= rows) & (rows < span.stop))):
                yield part, places, rows[places] - span.start


def pick(values: Array, rows: Ints, default: Any = -1) -> Array:
    """`values[rows]`, with `default` where the row is -1."""
    return np.append(values, np.array(default, values.dtype))[rows]


def mask_of(rows: Ints, length: int) -> Mask:
    """Which of `length` rows are among `rows`."""
    mask = np.zeros(length + 1, bool)
    mask[rows] = True
    return mask[:-1]


def both(one: Mask | None, other: Mask | None) -> Mask | None:
    """The rows in two masks, each of which may be None for all rows."""
    return one if other is None else other if one is None else one & other


def lookup(needles: Ints, haystack: Ints) -> Ints:
    """Where each needle is in the haystack, or -1."""
    if np.array_equal(needles, haystack):
        return np.arange(len(needles))
    places = np.full(len(needles), -1)
    if len(needles) and len(haystack):
        if len(needles) * 16 < len(haystack):  # Find the few that might match, and sort only those.
            sieve = np.zeros(1 << 22, bool)
            sieve[needles % len(sieve)] = True
            candidates = np.append(0, np.flatnonzero(sieve[haystack % len(sieve)]))
            candidates = candidates[np.argsort(haystack[candidates])]
        else:
            candidates = np.argsort(haystack)
        order = np.argsort(needles)  # Searching in order is several times faster.
        places[order] = candidates.take(np.searchsorted(haystack[candidates], needles[order]), mode="clip")
        places[haystack[places] != needles] = -1
    return places
