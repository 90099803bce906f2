"""Approximate search: a shortlist from the inverted lists, narrowed by the quantised copy, and measured exactly."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.descriptors import Descriptor
from cbir.errors import CbirError, UsageError
from cbir.metrics import METRICS, Form, Matrix, Metric
from cbir.metrics.product_quantization import has_faiss, load_faiss
from cbir.metrics.quantization import likely_chords
from cbir.search import scan
from cbir.search.collection import Collection
from cbir.search.method import Method, Term, read_method
from cbir.search.scan import Found
from cbir.search.searcher import Searcher
from cbir.search.shortlists import ListScanner
from cbir.store.lists import StoredLists
from cbir.store.reader import IndexFile

_PROBES = 32  # Lists that a query scans, at least.
_SHORTLIST, _SHORTLIST_A_RESULT = 400, 10  # Rows, at least.
_SHORTLISTED_AT_ONCE = 1 << 17
_FEW = 100  # If one row in this many passes a filter, all that do are the shortlist.
_RECALL_QUERIES, _RECALL_DEPTH = 100, 10


class ApproximateCollection(Collection):
    """A collection that reads single rows of the descriptors with lists, and not their whole matrices.

    Whatever still asks for `matrices` gets them checked in full, as from any collection.
    """

    def __init__(self, whole: Collection) -> None:
        super().__init__(whole.files, whole.model_folders)
        self._whole = whole

    def descriptor(self, name: str) -> Descriptor:
        return self._whole.descriptor(name)

    def missing(self, file: IndexFile, name: str) -> Ints:
        return file.lists[name].missing if name in file.lists else super().missing(file, name)

    def population(self, name: str) -> list[Matrix]:
        """No rows, since the metrics of approximate search fit nothing."""
        if name not in self.approximate:
            return super().population(name)
        return [file.lists[name].unchecked[:0] for file in self.files]

    def vectors(self, name: str, rows: Sequence[int] | Ints) -> Floats:
        vectors = np.empty((len(rows), self.dimensions(name)), np.float32)
        for part, places, own in self.numbering.split(np.asarray(rows, np.intp)):
            vectors[places] = self.files[part].lists[name].vectors(own).T
        return vectors

    def searches(self, method: Method) -> list["ListSearch"]:
        """The search of each file by a method. It is an error if the method has none."""
        term, name = method.scorer, method.descriptors[0] if method.descriptors else ""
        if method.keypoint_weight or not isinstance(term, Term):
            raise UsageError(f"approximate search takes one descriptor and one metric, not {method.name}")
        for file in self.files:
            if name not in file.lists:
                command = self.command("index", "--approximate", name)
                raise CbirError(f"the index is not prepared to search {name} approximately; run: {command}")
            if (metric := file.lists[name].quantizer.metric) != term.metric.name:
                raise UsageError(f"{name} is searched approximately by {metric}, not by {term.metric.name}")
        load_faiss()
        self.descriptors[name].check_plugin(self.model_folders)
        return [ListSearch(file.lists[name], term.metric) for file in self.files]


class ListSearch:
    """The approximate search of one descriptor in one file."""

    def __init__(self, lists: StoredLists, metric: Metric) -> None:
        self._lists, self._metric = lists, metric
        self._can_narrow = lists.unchecked.quantized and metric.name in ("cosine", "l2", "sqeuclidean")

    @cached_property
    def _scanner(self) -> ListScanner:
        return ListScanner(self._lists)

    def nearest(self, vectors: Floats, k: int, among: Mask | None, limit: float = math.inf) -> list[Found]:
        """About the k nearest rows of `among` to each of (Q, D) vectors, with their exact distances."""
        # The more rows there are, the more of them the codes cannot tell from the nearest: about one list's worth.
        length = max(_SHORTLIST, len(self._lists)) + _SHORTLIST_A_RESULT * k
        shortlists = self._shortlists(vectors, length, among)
        return [self._best(vector, rows, k, limit) for vector, rows in zip(vectors, shortlists, strict=True)]

    def _shortlists(self, vectors: Floats, length: int, among: Mask | None) -> Iterator[Ints]:
        lists, total = self._lists, len(self._lists.rows)
        count = total if among is None else int(np.count_nonzero(among))
        if count <= max(length, total // _FEW):
            yield from [np.arange(total) if among is None else np.flatnonzero(among)] * len(vectors)
            return
        bitmap = None if among is None else np.packbits(among, bitorder="little")
        # A filter thins the lists, so more are scanned, for as many rows as without it.
        probes = max(_PROBES, math.isqrt(2 * len(lists))) * total // count
        for block in threads.slices(len(vectors), _SHORTLISTED_AT_ONCE // max(length, probes)):
            tables = self._scanner.shortlists(vectors[block], length, probes, bitmap)
            for vector, rows in zip(vectors[block], tables, strict=True):
                wider = probes
                while rows[-1] < 0 and wider < len(lists):  # The nearest lists hold too few that pass.
                    wider *= 4
                    (rows,) = self._scanner.shortlists(vector[None], length, wider, bitmap)
                yield rows[rows >= 0]

    def _best(self, vector: Vector, rows: Ints, k: int, limit: float) -> Found:
        if self._can_narrow and len(rows) > k and vector.any():
            rows = self._finalists(vector, rows, k)
        query, found = vector.astype(np.float64), []
        for block in threads.slices(len(rows), self._metric.rows_at_once(len(vector))):
            distances = self._metric.distances(query, Matrix(self._lists.vectors(rows[block])))
            found.append((rows[block], distances.astype(np.float32)))
        return scan.best(found, k, limit)

    def _finalists(self, vector: Vector, rows: Ints, k: int) -> Ints:
        """The rows that the quantised copy cannot tell from the k nearest. A row of it is read in one piece."""
        codes, energies = self._lists.directions(rows)
        limits = likely_chords(vector, codes)
        if self._metric.name == "cosine":
            limits[:, energies == 0] = math.sqrt(2)
        else:  # |q − t|² = (|q| − |t|)² + |q| |t| chord².
            ours, theirs = np.linalg.norm(vector.astype(np.float64)), np.sqrt(energies)
            limits = (ours - theirs) ** 2 + ours * theirs * limits**2
        return np.asarray(rows[limits[0] <= np.partition(limits[1], k - 1)[k - 1]])


def approximate_searcher(
    collection: Collection, method: str, metric: str | None = None, rerank: str | None = None
) -> Searcher:
    """A method that is ready to be searched approximately."""
    rows = ApproximateCollection(collection)
    read = read_method(method, rows, metric)
    return Searcher(rows, read, rerank, rows.searches(read))


def measured_recall(file: IndexFile, name: str) -> float | None:
    """The share of the exact top 10 that approximate search finds, with evenly spaced rows as queries.

    A query's own row does not count. A row that ties with the tenth is as good as it. None without FAISS.
    """
    from cbir.search.batch import nearest_rows

    if not has_faiss():
        return None
    lists, having = file.lists[name], file.stored[name].present
    metric, rows = METRICS[lists.quantizer.metric](Form()), np.flatnonzero(having)
    queries, k = lists.vectors(rows[:: -(-len(rows) // _RECALL_QUERIES)]).T, _RECALL_DEPTH + 1
    exact = nearest_rows(metric, queries, file.matrix(name), k, having)
    found = wanted = 0
    for (_, truth), (_, distances) in zip(
        exact, ListSearch(lists, metric).nearest(queries, k, having), strict=True
    ):
        found += max(0, int(np.count_nonzero(distances <= truth[-1])) - 1)
        wanted += len(truth) - 1
    return float(found / wanted) if wanted else 1.0
