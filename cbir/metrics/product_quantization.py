"""Product quantisation: a vector as its nearest centroid, and four bits for each few dimensions of the residual.

Jégou, Douze and Schmid, "Product quantization for nearest neighbor search" (2011). The vectors are first turned to
their principal axes, which are dealt out so that each subspace gets a like share of the variance, much as in Ge et
al., "Optimized product quantization" (2013).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints
from cbir.errors import missing_extra
from cbir.metrics.k_means import assign, k_means
from cbir.metrics.matrix import inverse

BITS = 4
_MOST_AXES = 512
_ROWS_FOR_AXES = 2048
_ROWS_A_CENTROID, _ROWS_A_CODEWORD = 40, 128  # To train on.
_ROUNDS = 10
_ENCODED_AT_ONCE = 1024

Fetch = Callable[[Ints], Floats]
"""Gives the (n, D) vectors of some rows."""


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
    return vectors * inverse(lengths).astype(np.float32)[:, None]


def _roots(vectors: Floats) -> Floats:
    return np.asarray(np.copysign(np.sqrt(np.abs(vectors)), vectors))


MAPS: dict[str, Callable[[Floats], Floats]] = {
    "cosine": _unit,
    **dict.fromkeys(["l2", "sqeuclidean"], np.asarray),
    **dict.fromkeys(["hellinger", "chi2", "intersection", "l1"], _roots),
}
"""For each metric, the map after which Euclidean distances rank vectors as it does, or nearly so."""

ARRAYS = "mean", "axes", "centroids", "codebooks", "spreads", "distortions"
"""The fields of a quantiser after its metric."""


def has_faiss() -> bool:
    return find_spec("faiss") is not None


def load_faiss() -> Any:
    if not has_faiss():
        raise missing_extra("approximate search", "approximate")
    import faiss

    return faiss


@dataclass(frozen=True, eq=False)
class Quantizer:
    """What is learned from a collection: A axes, L centroids, and 16 codewords in each of M subspaces."""

    metric: str
    mean: Floats
    """(D,)"""
    axes: Floats
    """(D, A)"""
    centroids: Floats
    """(L, A)"""
    codebooks: Floats
    """(M, 16, A/M), where M is even."""
    spreads: Floats
    """(L,): the mean squared distance from each centroid to its vectors."""
    distortions: Floats
    """(L,): the part of that which the codes lose."""

    @classmethod
    def trained(cls, metric: str, fetch: Fetch, rows: Ints) -> "Quantizer":
        """One that suits some rows, of which there is at least one. The same vectors give the same quantiser."""
        lists, random = math.isqrt(len(rows)), np.random.default_rng(0)
        chosen = np.sort(random.choice(rows, min(len(rows), _ROWS_A_CENTROID * lists), replace=False))
        sample = MAPS[metric](fetch(chosen))
        sample = sample[np.resize(random.permutation(len(sample)), max(len(sample), 1 << BITS))]
        mean = sample.mean(axis=0)
        sample -= mean
        axes, subspaces = _dealt_axes(sample[:_ROWS_FOR_AXES])
        points = sample @ axes
        centroids = k_means(points, lists, _ROUNDS, random)
        cells = assign(points, centroids)
        points -= centroids[cells]
        spreads = np.bincount(cells, np.vecdot(points, points), lists) / np.bincount(cells, None, lists).clip(
            1
        )
        some = points[: _ROWS_A_CODEWORD << BITS]
        pieces = np.split(some, subspaces, axis=1)
        codebooks = np.array([k_means(piece, 1 << BITS, _ROUNDS, random) for piece in pieces])
        coded = np.hstack(
            [words[assign(piece, words)] for piece, words in zip(pieces, codebooks, strict=True)]
        )
        lost = np.var(some - coded, dtype=np.float64) / (np.var(some, dtype=np.float64) or 1)
        return cls(metric, mean, axes, centroids, codebooks, *np.array([spreads, lost * spreads], np.float32))

    @property
    def code_bytes(self) -> int:
        return len(self.codebooks) // 2

    @cached_property
    def _offsets(self) -> Floats:
        return np.asarray((np.vecdot(self.centroids, self.centroids) + self.spreads / 2) / 2)

    def points(self, vectors: Floats) -> Floats:
        """(n, D) float32 vectors in the (n, A) space of the centroids."""
        return (MAPS[self.metric](vectors) - self.mean) @ self.axes

    def probed(self, points: Floats, count: int) -> Ints:
        """The (n, count) lists that most likely hold the nearest rows to (n, A) points, the likeliest first.

        A list's average row is further off than its centroid by its spread, and its nearest by about half of that.
        """
        return (self._offsets - points @ self.centroids.T).argsort(axis=1)[:, :count]

    def encode(self, fetch: Fetch, rows: Ints) -> tuple[Ints, Bytes]:
        """The (n,) nearest centroids of some rows, and their (n, M/2) codes."""
        nearest, codes = np.empty(len(rows), np.uint16), np.empty((len(rows), self.code_bytes), np.uint8)
        halves, word_halves = (np.vecdot(each, each) / 2 for each in (self.centroids, self.codebooks))

        def fill(block: slice) -> None:
            points = self.points(fetch(rows[block]))
            scores = points @ self.centroids.T
            nearest[block] = np.subtract(scores, halves, out=scores).argmax(axis=1)
            points -= self.centroids[nearest[block]]
            pieces = points.reshape(len(points), len(self.codebooks), -1).swapaxes(0, 1)
            scores = pieces @ self.codebooks.mT
            words = np.subtract(scores, word_halves[:, None], out=scores).argmax(axis=2).astype(np.uint8)
            codes[block] = (words[::2] | words[1::2] << BITS).T

        threads.parallel_each(fill, threads.slices(len(rows), _ENCODED_AT_ONCE))
        return nearest, codes


def _dealt_axes(centred: Floats) -> tuple[Floats, int]:
    """The (D, A) principal axes of a sample, subspace by subspace and padded with zeros; and the number of subspaces.

    Short vectors get more bits a dimension, since a code of a few bytes tells too few rows apart.
    """
    axes = np.linalg.svd(centred, full_matrices=False).Vh[:_MOST_AXES]
    width = min(4, max(1, len(axes) // 64))
    axes = np.pad(axes, ((0, -len(axes) % (2 * width)), (0, 0)))
    hands = np.arange(len(axes)).reshape(width, -1)
    hands[1:] = hands[1:, ::-1]  # The strongest axis goes with the weakest of each later round.
    return np.ascontiguousarray(axes[hands.T.ravel()].T), hands.shape[1]
