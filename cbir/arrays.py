"""The kinds of array that pass between modules, and two operations on rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Vector = Floats


def rows_in(spans: Iterable[range]) -> Ints:
    """The row numbers of some spans, one span after another."""
    return np.concatenate([np.arange(span.start, span.stop) for span in [range(0), *spans]])


def lookup(needles: Ints, haystack: Ints) -> Ints:
    """Where each needle is in the haystack, or -1."""
    if np.array_equal(needles, haystack):
        return np.arange(len(needles))
    places = np.full(len(needles), -1)
    if len(needles) and len(haystack):
        if len(needles) * 16 < len(haystack):  # Sift out the few that might match, to sort only those.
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
