"""The Tanimoto distance, which LIRE's compact descriptors use."""

import numpy as np

from cbir.arrays import Floats
from cbir.metrics.base import Expanded, Form, metric
from cbir.metrics.inner import energies
from cbir.metrics.matrix import Matrix, inverse


@metric("tanimoto")
class Tanimoto(Expanded):
    """1 − q·t / (q·q + t·t − q·t), with each histogram scaled to sum 1.

    It runs from 0 to 1. LIRE gives 100 times this.

    Chatzichristofis and Boutalis, "CEDD: color and edge directivity descriptor", 2008.
    """

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        ours, theirs = _shares(queries), _shares(vectors)
        squares = energies(ours - theirs)
        return np.asarray(squares * inverse(squares + np.vecdot(ours, theirs)))

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        ours, scales = _shares(queries), inverse(matrix.sums[0])
        products = ours @ matrix.wide * scales
        unions = energies(ours)[:, None] + matrix.sums[1] * scales**2 - products
        return (unions - products) * inverse(unions), np.ones(len(queries))


def _shares(vectors: Floats) -> Floats:
    wide = np.ascontiguousarray(vectors)  # So that every sum goes in the same order.
    return np.asarray(wide * inverse(wide.sum(axis=1, keepdims=True)))
