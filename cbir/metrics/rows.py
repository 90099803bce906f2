"""Stored vectors, as metrics read them."""

from functools import cached_property

import numpy as np

from cbir.arrays import Floats, Ints

LARGEST = 1e15
"""No value of a vector reaches this, so that sums of squares fit in float32."""


class Rows:
    """N vectors of D dimensions, one for each image, held dimension-major as a float32 (D, N) array.

    An index stores `sums` and `signed` beside the matrix, so that a scan need not read every dimension to
    learn them. Where they are not given they are computed on first use.
    """

    def __init__(self, values: Floats, sums: Floats | None = None, signed: bool | None = None) -> None:
        self.values = values
        self._sums = sums
        self._signed = signed
        self._partial: dict[tuple[int, int], Floats] = {}
        self._rough: dict[int, Floats] = {}

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, which: slice | Ints) -> "Rows":
        if isinstance(which, slice) or not self.values.flags.c_contiguous:
            values = self.values[:, which]
        else:
            values = self.values.take(which, axis=1)  # Faster, but it would copy all of a strided array.
        return Rows(values, None if self._sums is None else self._sums[:, which], self._signed)

    @property
    def sums(self) -> Floats:
        """Each vector's sum and sum of squares, as a float64 (2, N) array."""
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

    def rough_sums(self, power: int) -> Floats:
        """The sums (power 1) or sums of squares (2) in float32: a single number, if it serves every row."""
        if power not in self._rough:
            sums = self.sums[power - 1]
            low, high = sums.min(), sums.max()
            self._rough[power] = np.asarray(high if high - low <= 1e-6 * high else sums, np.float32)
        return self._rough[power]

    def partial_energy(self, start: int, stop: int) -> Floats:
        """Each vector's float32 sum of squares over a run of dimensions."""
        if (start, stop) not in self._partial:
            self._partial[start, stop] = np.einsum(
                "dn,dn->n", self.values[start:stop], self.values[start:stop]
            )
        return self._partial[start, stop]

    @cached_property
    def inverse_lengths(self) -> Floats:
        """1/|t| in float32, or 1 for a vector of zeros."""
        return inverse_length(self.sums[1]).astype(np.float32)

    @cached_property
    def wide(self) -> Floats:
        """The values as float64. Ask only a block that fits in the cache for this."""
        return self.values.astype(np.float64)


def inverse_length(energy: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(energy + (energy == 0)))
