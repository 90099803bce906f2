"""Cosine distances between vectors that are first changed in a way learned from the collection."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints
from cbir.metrics.base import Expanded, Form, metric
from cbir.metrics.inner import Cosine, energies
from cbir.metrics.matrix import Matrix, inverse


class MappedCosine(Expanded):
    """1 − the cosine of the angle between `mapped` vectors. Those that map to zeros behave as under `cosine`."""

    @abstractmethod
    def mapped(self, vectors: Floats) -> Floats:
        """Float64 (n, K) vectors for (n, D) ones."""

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        # In one layout, equal vectors are rounded alike.
        ours, theirs = (self.mapped(np.ascontiguousarray(each)) for each in (queries, vectors))
        return Cosine(self.form).paired(ours, theirs)

    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        ours, theirs = self.mapped(queries), self.mapped(matrix.values.T)
        our_lengths, their_lengths = np.sqrt(energies(ours)), np.sqrt(np.einsum("nk,nk->n", theirs, theirs))
        table = 1 - (ours * inverse(our_lengths)[:, None]) @ theirs.T * inverse(their_lengths)
        table[our_lengths == 0] = their_lengths > 0
        return table, np.sign(our_lengths)

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.


@metric("tf-idf")
class TfIdf(MappedCosine):
    """The cosine distance, with rare bins weighted more than common ones.

    Each bin is multiplied by ln(N/n), where n of the collection's N pictures have it above 0. n counts as at least 1,
    and N as at least 2. So it learns from the collection.

    Sivic and Zisserman, "Video Google: a text retrieval approach to object matching in videos", ICCV 2003.
    """

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.histogram

    def fit(self, collection: Sequence[Matrix]) -> None:
        def holders(bins: slice) -> Ints:
            return np.asarray(sum(np.count_nonzero(matrix.values[bins], axis=1) for matrix in collection))

        count = max(2, sum(map(len, collection)))  # With N = 1, every weight would be 0.
        runs = threads.slices(len(collection[0].values), max(1, (1 << 20) // count))
        self._weights = np.log(count / np.concatenate(list(threads.parallel_map(holders, runs))).clip(1))

    def mapped(self, vectors: Floats) -> Floats:
        return np.asarray(vectors * self._weights)
