"""One method on one index: its best hits for queries, or its whole rankings."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints
from cbir.errors import ImageError, UsageError, unknown
from cbir.paths import PathLike, shown
from cbir.search import rerank as reranking
from cbir.search.asking import Asker
from cbir.search.finder import DISTANCES_AT_ONCE, Finder
from cbir.search.method import Method
from cbir.search.ordering import Found, best
from cbir.search.probe import Probe
from cbir.search.query import Query
from cbir.search.results import Hit
from cbir.search.shelf import Shelf, Spans

_QUERIES_AT_ONCE = 1024


class Searcher:
    """Get one from `Index.searcher`."""

    def __init__(self, shelf: Shelf, method: Method, rerank: str | None) -> None:
        if rerank is not None and rerank not in reranking.RERANKINGS:
            raise unknown("re-ranking", rerank, reranking.RERANKINGS)
        self.name = method.name
        self._shelf, self._scorer, self._rerank = shelf, method.scorer, rerank
        self._targets = {name: shelf.matrices(name) for name in method.descriptors}
        self._finder = Finder(shelf, method.scorer, self._targets)
        self._asker = Asker(shelf, method.descriptors)

    def search(
        self,
        queries: Sequence[Query],
        k: int = 10,
        *,
        include_self: bool = False,
        under: Sequence[PathLike] = (),
        max_distance: float | None = None,
    ) -> Iterator[list[Hit] | ImageError]:
        """For each query, its k best hits, or else the reason why one of its images cannot be read."""
        limit = math.inf if max_distance is None else max_distance
        if k < 1 or math.isnan(limit):
            raise UsageError("k must be at least 1" if k < 1 else "the greatest distance must be a number")
        spans = self._shelf.spans(under)
        for block in threads.slices(
            len(queries), min(_QUERIES_AT_ONCE, max(1, (1 << 22) // min(k, len(self._shelf) + 1)))
        ):
            probes = self._probes(queries[block])
            readable = [probe for probe in probes if isinstance(probe, Probe)]
            found = iter(self._found(readable, min(k, len(self._shelf) + 1), spans, limit, include_self))
            for probe in probes:
                yield self._hits(next(found)) if isinstance(probe, Probe) else probe

    def rankings(self, queries: Sequence[Query], include_self: bool = False) -> Iterator[Ints]:
        """For each query, every row in the order that `search` would give."""
        spans, everything = self._shelf.spans(), len(self._shelf) + 1

        def rank(block: slice) -> list[Ints]:
            probes = [self._asker.probe(query) for query in queries[block]]
            return [rows for rows, _ in self._found(probes, everything, spans, math.inf, include_self)]

        most = 8 if self._rerank or self._scorer.costly else min(256, DISTANCES_AT_ONCE // everything)
        for rankings in threads.spread(rank, threads.slices(len(queries), most)):
            yield from rankings

    def _probes(self, queries: Sequence[Query]) -> list[Probe | ImageError]:
        def attempt(query: Query) -> Probe | ImageError:
            try:
                return self._asker.probe(query)
            except ImageError as error:
                return error

        blocks = threads.slices(len(queries), min(16, -(-len(queries) // threads.count())))
        return [
            probe
            for some in threads.spread(lambda block: [*map(attempt, queries[block])], blocks)
            for probe in some
        ]

    def _hits(self, found: Found) -> list[Hit]:
        return list(map(Hit, shown(map(self._shelf.path, found[0].tolist())), found[1].tolist()))

    def _found(
        self, probes: list[Probe], k: int, spans: Spans, limit: float, include_self: bool
    ) -> list[Found]:
        if include_self:
            probes = [probe._replace(known=[]) for probe in probes]
        if self._rerank == "expand":
            firsts = self._finder.nearest(probes, reranking.EXPANSION, spans, math.inf)
            probes = [
                reranking.expanded(probe, self._vectors(rows), len(rows))
                for probe, (rows, _) in zip(probes, firsts, strict=True)
            ]
        if self._rerank != "diffusion":
            return self._finder.nearest(probes, k, spans, limit)
        length = reranking.COSTLY_SHORTLIST if self._scorer.costly else reranking.SHORTLIST
        found = zip(probes, self._finder.nearest(probes, max(k, length), spans, math.inf), strict=True)
        return list(threads.spread(lambda each: self._diffused(*each, length, k, limit), list(found)))

    def _diffused(self, probe: Probe, found: Found, length: int, k: int, limit: float) -> Found:
        """The shortlist in its new order, at distances from 0 to 1; then the rest, from 2 on."""
        rows, distances = found
        count = min(length, len(rows))
        if not count:
            return found
        near = reranking.diffused(self._scorer, probe, self._vectors(rows[:count]), count)
        distances = np.concatenate([near, 2 + (distances[count:] - distances[count - 1])])
        order, distances = best([(np.arange(len(rows)), distances)], k, limit)
        return rows[order], distances

    def _vectors(self, rows: Ints) -> dict[str, Floats]:
        return {name: self._shelf.vectors(name, rows) for name in self._targets}
