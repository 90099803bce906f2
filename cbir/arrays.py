"""The kinds of array that pass between modules."""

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
