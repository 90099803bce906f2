"""From SIFT vectors to visual words and signatures.

The vocabulary is a tree of two levels (Nistér and Stewénius, 2006). A signature holds the signs of some fixed
projections of a vector's residual from its word (Hamming embedding: Jégou, Douze and Schmid, 2008).

Unlike in those papers, a vector and its mirror image share a word: whichever of the two is nearer to the
vocabulary is the one encoded. So one search finds mirrored and unmirrored copies alike.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from cbir.arrays import Array, Floats, Ints, Mask

AXES = 64
BRANCHES = 64
LEAVES = 512
WORDS = BRANCHES * LEAVES
BITS = 96
FILE = Path(__file__).with_name("vocabulary.npy")


class Codes(NamedTuple):
    """N encoded vectors."""

    words: Ints
    mirrored: Mask
    """Whether the vector's mirror image was encoded."""
    heads: Ints
    """The first 64 bits of each signature."""
    tails: Ints
    """The other 32."""


class Vocabulary:
    """The learned numbers, which `fitting/vocabulary.py` makes.

    Attributes:
        mean: (128,), the mean RootSIFT vector.
        axes: (128, AXES), principal axes, half whitened. Vectors projected on them are called reduced.
        mirror: (AXES,) of ±1. Multiplying a reduced vector by it gives that of the mirror image.
        branches: (BRANCHES, AXES), the centres of the first level.
        leaves: (BRANCHES, LEAVES, AXES), the centres of the words.
        planes: (AXES, BITS), the projections of the signature.
    """

    def __init__(self, learned: Array) -> None:
        self.mean: Floats = learned["mean"]
        self.axes: Floats = learned["axes"]
        self.mirror: Floats = learned["mirror"]
        self.branches: Floats = learned["branches"]
        self.planes: Floats = learned["planes"]
        self.leaves: Floats = learned["offsets"] * learned["step"]
        self.leaves += self.branches[:, None]
        self._leaf_squares = np.einsum("bla,bla->bl", self.leaves, self.leaves)
        self._residual_size = learned["residual_size"]

    def reduce(self, vectors: Floats) -> Floats:
        """(N, 128) RootSIFT vectors as (N, AXES)."""
        return (vectors - self.mean) @ self.axes

    def nearest_branches(self, reduced: Floats, count: int) -> tuple[Ints, Mask]:
        """The (N, count) nearest branches, and whether it is the vector's mirror image that is near each."""
        both = np.vstack([self.branches, self.branches * self.mirror])
        nearest, _ = smallest((both**2).sum(axis=1) - 2 * reduced @ both.T, count)
        return nearest % BRANCHES, nearest >= BRANCHES

    def handed(self, reduced: Floats, mirrored: Mask) -> Floats:
        """The vectors, with those marked replaced by their mirror images."""
        return reduced * np.stack([np.ones_like(self.mirror), self.mirror]).take(mirrored, axis=0)

    def nearest_words(self, reduced: Floats, count: int = 1) -> tuple[Ints, Mask, Floats]:
        """The (N, count) nearest words, the nearest first, with their handedness and squared distances."""
        tried = each = math.isqrt(count - 1) + 1  # The branches to search, and the leaves to take from each.
        branches, mirrored = self.nearest_branches(reduced, tried)
        branches, mirrored = branches.ravel(), mirrored.ravel()
        order = np.argsort(branches.astype(np.uint8), kind="stable")
        vectors = self.handed(-2 * reduced[order // tried], mirrored[order])
        edges = np.searchsorted(branches[order], range(BRANCHES + 1)).tolist()
        table = np.empty((len(vectors), LEAVES), np.float32)
        for branch, mine in enumerate(map(slice, edges, edges[1:])):
            np.matmul(vectors[mine], self.leaves[branch].T, out=table[mine])
            table[mine] += self._leaf_squares[branch]
        leaves, squares = smallest(table, each)
        leaves[order], squares[order] = leaves.copy(), squares.copy()
        squares = squares.reshape(-1, tried * each) + (reduced**2).sum(axis=1, keepdims=True)
        chosen, squares = smallest(squares, count)
        chosen += tried * each * np.arange(len(chosen))[:, None]
        words = branches[chosen // each] * LEAVES + leaves.take(chosen)
        return words, mirrored[chosen // each], squares

    def encode(self, reduced: Floats, words: Ints, mirrored: Mask) -> Codes:
        """The signatures of N vectors in the words given."""
        residuals = self.handed(reduced, mirrored) - self.leaves.reshape(WORDS, AXES)[words]
        bits = np.packbits(residuals @ self.planes > 0, axis=1)
        return Codes(
            words, mirrored, bits[:, :8].copy().view("<u8")[:, 0], bits[:, 8:].copy().view("<u4")[:, 0]
        )

    def decode(self, codes: Codes) -> Floats:
        """An estimate of the (N, AXES) vectors that were encoded."""
        parts = (np.ascontiguousarray(part)[:, None].view(np.uint8) for part in (codes.heads, codes.tails))
        signs = np.unpackbits(np.hstack(list(parts)), axis=1).astype(np.float32) * 2 - 1
        residuals = self._residual_size * signs @ self.planes.T
        return self.handed(self.leaves.reshape(WORDS, AXES)[codes.words] + residuals, codes.mirrored)


@cache
def vocabulary() -> Vocabulary:
    """The vocabulary that ships in the package."""
    return Vocabulary(np.load(FILE))


@cache
def identity() -> str:
    return xxhash.xxh3_64_hexdigest(FILE.read_bytes())


def smallest(table: Floats, count: int) -> tuple[Ints, Floats]:
    """The columns and values of each line's `count` smallest, in order. Those places of `table` are overwritten.

    For so few, repeated `argmin` is several times quicker than `argpartition`.
    """
    lines = np.arange(len(table))
    columns, values = np.empty((len(table), count), np.intp), np.empty((len(table), count), table.dtype)
    for rank in range(count):
        columns[:, rank] = best = table.argmin(axis=1)
        values[:, rank] = table[lines, best]
        table[lines, best] = np.inf
    return columns, values
