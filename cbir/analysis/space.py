"""The vectors that `audit` and `group` work on, and the graph of their nearest neighbours."""

import logging
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cbir import threads
from cbir.analysis.labels import BY_MEANING
from cbir.arrays import Floats, Ints, Mask, both
from cbir.errors import UsageError
from cbir.files.presence import Presence
from cbir.metrics import Matrix
from cbir.search.collection import Collection
from cbir.search.method import Term, default_descriptor, read_method
from cbir.search.neighbors import neighbor_graph
from cbir.search.results import Neighbors
from cbir.search.scan import measure, measure_pairs
from cbir.text import counted

NEIGHBORS = 15
_SAMPLE = 512  # Pictures, from which typical distances are taken.
_NUMBERS_AT_ONCE = 1 << 22
_log = logging.getLogger("cbir")


def present_rows(collection: Collection, among: Mask | None) -> Ints:
    """The rows of `among`, each path once, without those whose files have been deleted."""
    among = both(among, collection.distinct)
    chosen = np.ones(len(collection), bool) if among is None else among.copy()
    states = collection.presence(np.flatnonzero(chosen & collection.is_file).tolist())
    if gone := [row for row, state in states.items() if state is Presence.GONE]:
        _log.warning("left out %s; %s", counted(len(gone), "deleted file"), collection.update_advice)
        chosen[gone] = False
    if changed := sum(state is Presence.CHANGED for state in states.values()):
        _log.warning("%s changed since indexing; %s", counted(changed, "file"), collection.update_advice)
    return np.flatnonzero(chosen)


class Space:
    """n pictures under one descriptor and metric. Pictures are numbered by their place in `rows`."""

    def __init__(self, collection: Collection, method: str | None, among: Mask | None) -> None:
        stored = collection.vector_descriptors or [*collection.descriptors]
        chosen = read_method(method or default_descriptor(stored, BY_MEANING), collection)
        term = chosen.scorer
        if not isinstance(term, Term) or chosen.keypoint_weight or term.metric.form.encoded:
            raise UsageError(
                f"{chosen.name} is not one plain vector and metric; choose one such as blend or dinov2"
            )
        self.collection, self.term, self.name = collection, term, chosen.name
        self.rows = present_rows(collection, collection.searched([term.descriptor], among))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def graph(self) -> Neighbors:
        """Each picture's nearest neighbours."""
        return self._neighbors(self.rows, None)

    def graph_between(self, asking: Ints, among: Ints) -> Neighbors:
        """For some pictures, their nearest neighbours among some others."""
        if len(asking) == len(among) == len(self):
            return self.graph
        return self._neighbors(self.rows[asking], self.rows[among])

    def _neighbors(self, rows: Ints, among: Ints | None) -> Neighbors:
        found, distances = neighbor_graph(self.collection, self.term, rows, NEIGHBORS, among)
        places = np.full(len(self.collection) + 1, -1, np.int32)
        places[self.rows] = np.arange(len(self))
        return Neighbors(places[found], distances)

    def ties(self) -> csr_array:
        """The graph as a symmetric (n, n) matrix. A neighbour's weight falls evenly with its rank."""
        k = min(NEIGHBORS, max(1, len(self) // 4))
        neighbors = self.graph.rows[:, :k]
        one_way = sparse_rows(neighbors, 1 - np.arange(k) / k, len(self))
        return csr_array(one_way + one_way.T)

    def vectors(self, places: Ints) -> Floats:
        return self.collection.vectors(self.term.descriptor, self.rows[places])

    def blocks(self, count: int) -> list[slice]:
        """`range(count)` in pieces whose vectors take little memory."""
        return threads.slices(count, _NUMBERS_AT_ONCE // self.collection.dimensions(self.term.descriptor))

    def sums(self, membership: csr_array) -> Floats:
        """The (C, D) sums of each class's vectors, from an (n, C) matrix with a 1 for each member."""
        sums = np.zeros((membership.shape[1], self.collection.dimensions(self.term.descriptor)), np.float32)
        for block in self.blocks(len(self)):
            classes = np.unique((part := membership[block]).indices)
            sums[classes] += part[:, classes].T @ self.vectors(np.arange(block.start, block.stop))
        return sums

    def distances(self, these: Floats, those: Floats) -> Floats:
        """The (m,) distances between the lines of two (m, D) arrays."""
        lines = np.arange(len(these))
        matrix = Matrix(np.ascontiguousarray(those.T, np.float32))
        return measure_pairs(self.term.metric, these.astype(np.float64), matrix, lines, lines)

    def distance_by_chance(self, vectors: Floats) -> float:
        """The median distance from some (m, D) vectors to the pictures, which is that of an unrelated picture."""
        sample = self.vectors(self.sample)
        return float(np.median(measure(self.term.metric, vectors, Matrix(np.ascontiguousarray(sample.T)))))

    @cached_property
    def spread(self) -> float:
        """The distance between two unrelated pictures."""
        return self.distance_by_chance(self.vectors(self.sample))

    @cached_property
    def sample(self) -> Ints:
        """A few hundred pictures, the same in every run."""
        return np.sort(np.random.default_rng(0).choice(len(self), min(len(self), _SAMPLE), replace=False))


def sparse_rows(columns: Ints, weights: Floats | float, width: int) -> csr_array:
    """The (n, width) matrix that has `weights` in each line's (n, k) `columns`, except where those are -1."""
    is_real = columns >= 0
    starts = np.concatenate([[0], is_real.sum(axis=1).cumsum()]).astype(np.int32)
    values = np.broadcast_to(np.asarray(weights, np.float32), columns.shape)[is_real]
    return csr_array((values, columns[is_real].astype(np.int32), starts), shape=(len(columns), width))
