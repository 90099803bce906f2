"""Stored vectors, and the ways in which metrics read them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.quantization import Quantized

LARGEST = 1e15
"""No value of a vector reaches this, so that sums of squares fit in float32."""

_IN_CACHE = 1 << 18  # Numbers that fit in a core's own cache.
_LONG = 1 << 15  # With this many rows, a call for each dimension costs next to nothing.


class Matrix:
    """N vectors of D dimensions, one for each image, held dimension-major as a float32 (D, N) array.

    A row is one image's vector, as in the index, although it lies down a column of `values`. An index stores `sums`
    and `signed` beside the matrix, so that a scan need not read every dimension to learn them. Where they are not
    given they are computed on first use. For embeddings, it also stores a `quantized` copy.
    """

    def __init__(
        self,
        values: Floats,
        sums: Floats | None = None,
        signed: bool | None = None,
        quantized: Quantized | None = None,
    ) -> None:
        self.values, self.quantized = values, quantized
        self._sums = sums
        self._signed = signed
        self._runs: dict[tuple[int, int], Matrix] = {}
        self._rough: dict[int, Floats] = {}

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, rows: slice | Ints) -> "Matrix":
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self  # With all that it has cached.
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            values = self.values[:, rows]
        else:
            values = self.values.take(rows, axis=1)  # Faster, but it would copy all of a strided array.
        return Matrix(values, None if self._sums is None else self._sums[:, rows], self._signed)

    def dimensions(self, run: slice) -> "Matrix":
        """The same rows in a run of the dimensions. It is kept, so that its sums are computed once."""
        if (run.start, run.stop) not in self._runs:
            values = self.values[run]
            self._runs[run.start, run.stop] = Matrix(values, Matrix(values).sums)
        return self._runs[run.start, run.stop]

    def vectors(self, rows: Ints) -> Floats:
        """The (n, D) float64 vectors of some rows."""
        return self.values.T[rows].astype(np.float64)

    @property
    def sums(self) -> Floats:
        """Each vector's sum and its energy (its sum of squares), as a float64 (2, N) array."""
        if self._sums is None:
            squares = np.einsum("dn,dn->n", self.values, self.values, dtype=np.float64)
            self._sums = np.stack([self.values.sum(axis=0, dtype=np.float64), squares])
        return self._sums

    @property
    def signed(self) -> bool:
        """Whether any value may be negative."""
        if self._signed is None:
            self._signed = bool(self.values.min(initial=0) < 0)
        return self._signed

    @cached_property
    def has_tiny_rows(self) -> bool:
        """Whether some vector is so short, without being zero, that float32 products with it underflow."""
        energy = self.sums[1]
        return bool(energy.min(initial=1) < 1e-30 and energy[energy < 1e-30].any())

    def rough_sums(self, power: int) -> Floats:
        """The sums (power 1) or energies (2) in float32: a single number, if it serves every row."""
        if power not in self._rough:
            sums = self.sums[power - 1]
            low, high = sums.min(), sums.max()
            self._rough[power] = np.asarray(high if high - low <= 1e-6 * high else sums, np.float32)
        return self._rough[power]

    @cached_property
    def inverse_lengths(self) -> Floats:
        """1/|t| in float32, or 1 for a vector of zeros."""
        return inverse(np.sqrt(self.sums[1])).astype(np.float32)

    @cached_property
    def wide(self) -> Floats:
        """The values as float64. Ask only a block that fits in the cache for this."""
        return self.values.astype(np.float64)


def inverse(sizes: Floats) -> Floats:
    """1/x, or 1 where x is 0."""
    return np.asarray(1 / (sizes + (sizes == 0)))


def pieces(
    values: Floats, dimensions: Ints, rows: slice | Ints, *, singly: bool = False
) -> Iterator[tuple[Ints, Floats]]:
    """Cache-sized (d, n) blocks of some sorted dimensions of n rows, each with its d dimensions.

    One or two dimensions of a slice make a view, which saves a copy. With `singly`, many rows come one dimension at a
    time, which suits work of a single pass.
    """
    width = len(range(values.shape[1])[rows]) if isinstance(rows, slice) else len(rows)
    step = 1 if singly and width >= _LONG else max(2, _IN_CACHE // max(1, width))
    for start in range(0, len(dimensions), step):
        some = dimensions[start : start + step]
        if not isinstance(rows, slice):
            yield some, _gathered(values, some, rows)
        elif len(some) > 2:
            yield some, values[some, rows]
        else:
            first, last = int(some[0]), int(some[-1])
            yield some, values[first : last + 1 : last - first or 1, rows]


def _gathered(values: Floats, dimensions: Ints, rows: Ints) -> Floats:
    if len(rows) < 1000 and values.flags.c_contiguous:
        places: Ints = dimensions[:, None] * values.shape[1] + rows
        return values.reshape(-1).take(places, mode="clip")
    block = np.empty((len(dimensions), len(rows)), values.dtype)
    for dimension, line in zip(dimensions.tolist(), block, strict=True):
        values[dimension].take(rows, out=line, mode="clip")
    return block


def total(block: Floats) -> Floats:
    """The sum along the first axis. BLAS is twice as fast as `sum`."""
    sums: Floats = block[0] if len(block) == 1 else np.ones(len(block), block.dtype) @ block
    return sums


class Schedule:
    """The order in which a query reads dimensions, heaviest first, cut into stages by the share of weight left.

    This is the idea of BOND (de Vries et al., "Efficient k-NN search on vertically decomposed data", 2002): after a
    few dimensions, most rows are already too far. Dimensions without weight are left out, unless `every`.
    """

    def __init__(self, weights: Vector, shares: Sequence[float], *, every: bool = False) -> None:
        self._order = (-weights).argsort()[: None if every else max(1, np.count_nonzero(weights))]
        rising = [0.0, *weights[self._order[::-1]].cumsum().tolist()]  # The weight of the n lightest.
        self.weight = rising[-1]
        cuts = (max(1, len(rising) - bisect_right(rising, share * self.weight)) for share in shares)
        self._cuts = sorted({0, *cuts, len(self._order)})
        self.unread = [rising[-1 - cut] for cut in self._cuts[1:]]
        """The weight still unread after each stage."""

    def __len__(self) -> int:
        return len(self.unread)

    def dimensions(self, stages: range) -> Ints:
        """The dimensions of these stages, sorted."""
        return np.sort(self._order[self._cuts[stages.start] : self._cuts[stages.stop]])
