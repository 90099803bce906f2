"""One method on one index: its best hits for queries, or its whole rankings."""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral

from cbir import threads
from cbir.arrays import Ints
from cbir.errors import ImageError, UsageError, unknown
from cbir.paths import PathLike, shown
from cbir.search.asking import Asker
from cbir.search.finder import DISTANCES_AT_ONCE, Finder
from cbir.search.method import Method
from cbir.search.ordering import Found, within
from cbir.search.probe import Probe
from cbir.search.query import Query
from cbir.search.rerank import RERANKINGS
from cbir.search.results import Hit
from cbir.search.shelf import Shelf, Spans

_QUERIES_AT_ONCE = 1024
_HITS_AT_ONCE = 1 << 22


class Searcher:
    """Get one from `Index.searcher`."""

    def __init__(self, shelf: Shelf, method: Method, rerank: str | None) -> None:
        if rerank is not None and rerank not in RERANKINGS:
            raise unknown("re-ranking", rerank, RERANKINGS)
        self.name = method.name
        self._shelf, self._rerank = shelf, RERANKINGS[rerank] if rerank else None
        self._finder, self._asker = Finder(shelf, method), Asker(shelf, method.descriptors)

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
        if not isinstance(k, Integral) or k < 1:
            raise UsageError("k must be a whole number, at least 1")
        if math.isnan(limit):
            raise UsageError("the greatest distance must be a number")
        spans, k = self._shelf.spans(under), min(int(k), len(self._shelf) + 1)
        for block in threads.slices(len(queries), min(_QUERIES_AT_ONCE, _HITS_AT_ONCE // k)):
            probes = self._probes(queries[block])
            readable = [probe for probe in probes if isinstance(probe, Probe)]
            found = iter(self._found(readable, k, spans, limit, include_self))
            for probe in probes:
                yield self._hits(next(found)) if isinstance(probe, Probe) else probe

    def rankings(self, queries: Sequence[Query], include_self: bool = False) -> Iterator[Ints]:
        """For each query, every row in the order that `search` would give."""
        spans, everything = self._shelf.spans(), len(self._shelf) + 1

        def rank(block: slice) -> list[Ints]:
            probes = [self._asker.probe(query) for query in queries[block]]
            return [rows for rows, _ in self._found(probes, everything, spans, math.inf, include_self)]

        most = 8 if self._rerank or self._finder.scorer.costly else min(256, DISTANCES_AT_ONCE // everything)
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
        if self._rerank is None:
            return self._finder.nearest(probes, k, spans, limit)
        reranked = self._rerank(self._finder, probes, k, spans)
        return [within(found, limit) for found in reranked]
