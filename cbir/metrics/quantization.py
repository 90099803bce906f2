"""Scalar quantisation: each vector's direction in bytes, a quarter of its size, from which cosines are bounded.

A vector is scaled to unit length, rotated, and rounded to one signed byte a dimension. The rotation is the same for
every vector, so it changes no cosine. It spreads the few large values that embeddings have over all dimensions, so
that one small step suits them all. The length of what rounding lost is kept too, and limits the error of a cosine.

The rotation and the step are part of the index format.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints

FEWEST_DIMENSIONS = 64
"""Shorter vectors are read as quickly in float32."""

# To the root mean square of a unit vector's values. Those beyond about four times that are clipped.
_STEPS = 32
_AT_ONCE = 1 << 17  # Numbers that stay in a core's cache while they are quantised.
_SHORT = 192  # Dimensions. For such rows, starting on each takes as long as its products.
_JOINED = 4  # So this many short rows are multiplied as one, where the processor multiplies bytes quickly.


class Quantized(NamedTuple):
    """N vectors' directions."""

    codes: Array
    """(N, code_length(D)) int8."""
    errors: Floats
    """(N,) float32: how far each direction is from what its code stands for."""


def code_length(dimensions: int) -> int:
    """The rotation works on pairs of numbers."""
    return dimensions + dimensions % 2


def quantize(vectors: Floats) -> Quantized:
    """The codes of (N, D) vectors. A vector of zeros has a code of zeros."""
    count, dimensions = vectors.shape
    length = code_length(dimensions)
    result = Quantized(np.empty((count, length), np.int8), np.empty(count, np.float32))

    def fill(rows: slice) -> None:
        rotated = _rotated(vectors[rows])
        result.codes[rows] = whole = np.rint(rotated).clip(-127, 127)
        rotated -= whole
        result.errors[rows] = np.sqrt(np.vecdot(rotated, rotated)) / _scale(length)

    threads.parallel_each(fill, threads.slices(count, _AT_ONCE // length))
    return result


def likely_chords(query: Floats, codes: Array) -> Floats:
    """The (2, n) least and greatest likely distances between the direction of a (D,) query and those of n codes.

    Rounding errors of length e point every way, so they move a distance by about e/√D, and twice that is allowed for.
    Directions that are within a step of each other are rounded alike, and their distance may be off by all of e.
    """
    import numkong

    length, squares = codes.shape[1], np.empty((1, len(codes)), np.float32)
    code = np.rint(_rotated(query[None])).clip(-127, 127).astype(np.int8)
    numkong.cdist(code, codes, metric="sqeuclidean", out=squares)
    steps, error = np.sqrt(squares[0]), math.sqrt(2 / 12)  # In each dimension, from rounding both.
    margins = np.where(squares[0] < length, error * math.sqrt(length), 2 * error)
    return np.asarray(np.array([np.maximum(steps - margins, 0), steps + margins]) / _scale(length))


class CosineBound:
    """Lower bounds on −cos angle(q, t), for one (D,) query and the quantised rows.

    For unit vectors q and t whose codes stand for q′ and t′, q·t − q′·t′ = q·(t − t′) + (q − q′)·t′. That is at most
    t's error, plus q's error times the length of t′, which rounding makes at most 1 + 0.5 / `_STEPS`.
    """

    def __init__(self, query: Floats, rows: Quantized) -> None:
        import numkong

        self._rows, (self._code, (error,)) = rows, quantize(-query[None])
        length = self._code.shape[1]
        self._unit = np.float32(_scale(length) ** -2)
        self.margin = float(error) * (1 + 0.5 / _STEPS) + 1e-6
        """What the bounds may still be too high by: the query's share of the error, and float32's rounding."""
        self._joined = None
        if length <= _SHORT and _has_vnni():
            diagonal = np.eye(_JOINED, dtype=np.int8)[:, :, None] * self._code
            self._joined = numkong.dots_pack(diagonal.reshape(_JOINED, -1))

    def fill(self, rows: slice | Ints, bounds: Floats) -> None:
        """Write the float32 (n,) bounds for n rows."""
        import numkong

        codes, done = (
            self._rows.codes[rows] if isinstance(rows, slice) else self._rows.codes.take(rows, axis=0),
            0,
        )
        if self._joined is not None and (done := len(codes) // _JOINED * _JOINED):
            products = numkong.dots_packed(codes[:done].reshape(done // _JOINED, -1), self._joined)
            bounds[:done] = np.asarray(products).ravel()
        if done < len(codes):
            numkong.cdist(self._code, codes[done:], metric="dot", out=bounds[None, done:])
        bounds *= self._unit
        bounds -= self._rows.errors[rows]


@cache
def _has_vnni() -> bool:
    import numkong

    return bool(numkong.get_capabilities()["icelake"])


def _rotated(vectors: Floats) -> Floats:
    """The directions of (n, D) vectors, rotated and in steps, before they are rounded."""
    length = code_length(vectors.shape[1])
    block = np.zeros((len(vectors), length))
    block[:, : vectors.shape[1]] = vectors
    block *= _scale(length) / np.sqrt(np.vecdot(block, block) + 1e-300)[:, None]
    return np.fft.fft(block.view(complex) * _chirp(length // 2), norm="ortho").view(float)


def _scale(length: int) -> float:
    """The length of a unit vector, in steps."""
    return _STEPS * math.sqrt(length)


@cache
def _chirp(count: int) -> Array:
    """Phases that keep the Fourier transform from gathering a smooth vector into a few values."""
    return np.asarray(np.exp(1j * np.pi / count * np.arange(count) ** 2))
