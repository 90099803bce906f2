"""Finding the nearest rows to encoded queries, before any re-ranking."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Mask, both
from cbir.search import scan
from cbir.search.collection import Collection
from cbir.search.method import Gallery, Method, Term
from cbir.search.query import EncodedQuery
from cbir.search.scan import NONE, Found

DISTANCES_AT_ONCE = 1 << 20


class FileSearch(Protocol):
    """An alternative to the exact scan, to find one file's nearest rows to (Q, D) vectors."""

    def nearest(self, vectors: Floats, k: int, among: Mask | None, limit: float) -> list[Found]: ...


class Ranker:
    """One method on some rows of a collection.

    Args:
        allowed: The rows that may be results. None means all.
        population: The rows over which fusion normalises distances. None means all.
        shuffle_ties: Order tied rows by a fixed random permutation instead of by path.
        approximate: Each file's approximate search, to use in place of a scan.
    """

    def __init__(
        self,
        collection: Collection,
        method: Method,
        allowed: Mask | None = None,
        population: Mask | None = None,
        *,
        shuffle_ties: bool = False,
        approximate: Sequence[FileSearch] = (),
    ) -> None:
        self.collection, self.method, self.allowed = collection, method, allowed
        self._population, self._shuffle_ties = population, shuffle_ties and not approximate
        self._approximate = approximate

    def nearest(self, queries: list[EncodedQuery], k: int, limit: float = math.inf) -> list[Found]:
        """Each query's k nearest rows within `limit`, other than its own."""
        if not queries or not len(self.collection):
            return [NONE] * len(queries)
        wanted = k + max(len(query.own_rows) for query in queries)
        term = None if self.method.keypoint_weight or self._shuffle_ties else self.method.scorer
        if isinstance(term, Term) and (vectors := term.vectors(queries)) is not None:
            by_query = list(zip(*self._scan(term, vectors, wanted, limit), strict=True))
        else:
            by_query = self._select(queries, wanted, limit)
        found = []
        for query, parts in zip(queries, by_query, strict=True):
            rows, distances = parts[0] if len(parts) == 1 else self._merge(parts)
            if own := query.own_rows:
                others = rows != own[0] if len(own) == 1 else ~np.isin(rows, own)
                rows, distances = rows[others], distances[others]
            found.append((rows[:k], distances[:k]))
        return found

    def within(self, rows: Mask) -> "Ranker":
        """The same distances, to those of the allowed rows that are in a mask."""
        allowed = both(self.allowed, rows)
        return Ranker(
            self.collection, self.method, allowed, self._population, shuffle_ties=self._shuffle_ties
        )

    def table(self, queries: Sequence[EncodedQuery]) -> Floats:
        """The (Q, N) distances to every row, allowed or not."""
        return self.method.table(queries, self._gallery, len(self.collection))

    @cached_property
    def _gallery(self) -> Gallery:
        matrices = {name: self.collection.matrices(name) for name in self.method.descriptors}
        return Gallery(matrices, self._population)

    @property
    def _allowed_in_files(self) -> list[Mask | None]:
        spans, allowed = self.collection.numbering.spans, self.allowed
        return [None if allowed is None else allowed[span.start : span.stop] for span in spans]

    def _scan(self, term: Term, vectors: Floats, k: int, limit: float) -> list[list[Found]]:
        """For each file, its nearest rows to (Q, D) vectors. A scan passes over rows that cannot be among them."""
        if self._approximate:
            searches = zip(self._approximate, self._allowed_in_files, strict=True)
            return [search.nearest(vectors, k, among, limit) for search, among in searches]
        files = zip(self.collection.matrices(term.descriptor), self._allowed_in_files, strict=True)
        if len(vectors) == 1:
            return [
                [scan.nearest(term.metric, vectors[0], matrix, k, among, limit)] for matrix, among in files
            ]
        from cbir.search.batch import nearest_rows

        return [nearest_rows(term.metric, vectors, matrix, k, among, limit) for matrix, among in files]

    def _select(self, queries: list[EncodedQuery], k: int, limit: float) -> list[tuple[Found, ...]]:
        """For each query, each file's nearest rows, chosen from a table of all distances."""
        numbering = self.collection.numbering
        candidates = [
            np.arange(len(span)) if among is None else np.flatnonzero(among)
            for span, among in zip(numbering.spans, self._allowed_in_files, strict=True)
        ]
        if self._shuffle_ties:
            candidates = [np.random.default_rng(0).permutation(rows) for rows in candidates]

        def select(block: slice) -> list[tuple[Found, ...]]:
            table, by_file = self.table(queries[block]), []
            for first, rows in zip(numbering.firsts, candidates, strict=True):
                whole = len(rows) == len(numbering) and not self._shuffle_ties
                part = table if whole else table.take(first + rows, axis=1)
                places, distances = scan.in_order(np.arange(len(rows)), part, k)
                by_file.append(
                    [scan.within(each, limit) for each in zip(rows[places], distances, strict=True)]
                )
            return list(zip(*by_file, strict=True))

        blocks = threads.slices(len(queries), DISTANCES_AT_ONCE // len(numbering))
        return [parts for block in threads.parallel_map(select, blocks) for parts in block]

    def _merge(self, parts: Sequence[Found]) -> Found:
        """One ranking from each file's. Ties go by path, and a path that several files hold is listed once."""
        firsts = self.collection.numbering.firsts
        rows = np.concatenate([first + rows for first, (rows, _) in zip(firsts, parts, strict=True)])
        distances = np.concatenate([distances for _, distances in parts])
        paths = list(map(self.collection.path, rows.tolist()))
        place_of: dict[bytes, int] = {}
        for _, path, place in sorted(zip(distances.tolist(), paths, range(len(rows)), strict=True)):
            place_of.setdefault(path, place)
        order = list(place_of.values())
        return rows[order], distances[order]
