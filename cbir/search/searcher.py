"""A query from start to end: filter, encode, add keypoints, rank, re-rank, look at the files, and fold."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Mask, both
from cbir.errors import ImageError, UsageError, unknown
from cbir.files.presence import Presence
from cbir.paths import shown
from cbir.search.collection import KEYPOINTS, Collection
from cbir.search.encoding import QueryEncoder
from cbir.search.method import Method, Term
from cbir.search.query import EncodedQuery, Query
from cbir.search.ranking import DISTANCES_AT_ONCE, FileSearch, Ranker
from cbir.search.results import Hit, Neighbors
from cbir.search.scan import Found, within
from cbir.text import counted

if TYPE_CHECKING:
    from cbir.search.folding import Fold
    from cbir.search.keypoint_term import KeypointTerm

_QUERIES_AT_ONCE = 1024
_HITS_AT_ONCE = 1 << 22
_APPROXIMATE_DEPTH = 100  # Of the rankings that `distances` gives.
_UNRANKED = 1e38

_log = logging.getLogger("cbir")


class Searcher:
    """A method that is ready for any number of queries. Get one from `Index.searcher`.

    Where a call takes `among`, that is an (N,) mask of the rows to search.

    Attributes:
        searchable: The rows that have the method's vectors, or None if all do.
        plain_term: The method's one term, if nothing is fused with it or re-ranks it.
        block: A good number of queries for one call of `distances`.
    """

    def __init__(
        self,
        collection: Collection,
        method: Method,
        rerank: str | None = None,
        approximate: Sequence[FileSearch] = (),
    ) -> None:
        self._approximate = approximate
        self.name, self._collection, self._method, self._rerank = method.name, collection, method, None
        names = method.descriptors + [KEYPOINTS] * bool(method.keypoint_weight)
        self.descriptors = [collection.descriptors[name] for name in names]
        # Beside another term, keypoints only promote rows, so a row without them is still found.
        self._needed = method.descriptors or names
        self.searchable = collection.having(self._needed)
        if rerank is not None:
            from cbir.search.rerank import RERANKINGS

            if rerank not in RERANKINGS:
                raise unknown("re-ranking", rerank, RERANKINGS)
            if method.scorer is None:
                raise UsageError(f"re-ranking compares vectors; add a term, as in blend+{method.name}")
            self._rerank = RERANKINGS[rerank]
        plain = not (rerank or method.keypoint_weight or approximate)
        self.plain_term = method.scorer if plain and isinstance(method.scorer, Term) else None
        is_quick = plain and not method.costly
        self.block = max(1, min(256, DISTANCES_AT_ONCE // (len(collection) + 1))) if is_quick else 8
        # With keypoints, each query holds an array of N votes, so fewer fit in memory.
        self._at_once = 32 if method.keypoint_weight else _QUERIES_AT_ONCE

    def search(
        self,
        queries: Sequence[Query],
        k: int = 10,
        *,
        include_self: bool = False,
        among: Mask | None = None,
        max_distance: float | None = None,
        folds: "Sequence[Fold]" = (),
    ) -> Iterator[list[Hit] | ImageError]:
        """For each query, its k best hits, or else the reason why one of its images cannot be read.

        Files that have been deleted are left out, and each hit tells the status of its file. A search by words
        puts the pictures that are tagged with them first.
        """
        k, limit = min(checked_k(k), len(self._collection) + 1), _checked_limit(max_distance)
        ranker, states = self._ranker(among), dict[int, Presence]()
        rank = partial(self._rank_existing, limit=limit, states=states)
        for block in threads.slices(len(queries), min(self._at_once, _HITS_AT_ONCE // k)):
            encoder = QueryEncoder(self._collection, self._method.descriptors, asked := queries[block])
            encoded = self._with_keypoints(encoder.encode_all(asked, include_self), ranker.allowed)
            readable = [query for query in encoded if isinstance(query, EncodedQuery)]
            found = rank(ranker, readable, k)
            if not (folds or any(query.is_words for query in asked)):
                hits = self._hits(readable, list(found), states)
                yield from (next(hits) if isinstance(query, EncodedQuery) else query for query in encoded)
                continue
            from cbir.search import folding, words

            for query, each in zip(asked, encoded, strict=True):
                if isinstance(each, ImageError):
                    yield each
                    continue
                ranking = folding.deepening(rank, ranker, each, k, next(found))
                tags = words.tagged(self._collection, query) if query.is_words else None
                if tags is not None and tags.any():
                    ranking = words.tagged_first(rank, ranker, each, k, tags)
                (answer,) = self._hits([each], [folding.first(k, ranking, folds)], states)
                yield answer if tags is None else words.marked(encoder, query, answer, tags)
        if gone := [*states.values()].count(Presence.GONE):
            _log.warning("left out %s; %s", counted(gone, "deleted file"), self._collection.update_advice)

    def nearest(
        self,
        queries: Sequence[Query],
        k: int = 10,
        *,
        include_self: bool = False,
        among: Mask | None = None,
        max_distance: float | None = None,
        folds: "Sequence[Fold]" = (),
    ) -> Neighbors:
        """The k nearest rows to each of Q queries, as (Q, k) arrays. Neither files nor tags are looked at."""
        k, limit, ranker = checked_k(k), _checked_limit(max_distance), self._ranker(among)
        rank, found = partial(self._rank, limit=limit), []
        for block in threads.slices(len(queries), self._at_once):
            encoded = _all_readable(
                self._with_keypoints(self._encode(queries[block], include_self), ranker.allowed)
            )
            firsts = rank(ranker, encoded, k)
            if folds:
                from cbir.search.folding import deepening, first

                pairs = zip(encoded, firsts, strict=True)
                firsts = [first(k, deepening(rank, ranker, query, k, start), folds) for query, start in pairs]
            found += firsts
        return Neighbors.of(found, k)

    def distances(
        self, queries: Sequence[Query], include_self: bool = False, among: Mask | None = None
    ) -> Floats:
        """The float32 (Q, n) distances to the n rows of `among`, over which fusion then normalises.

        They are infinite for a query's own rows, and for rows without a vector. No distance depends on the order of
        the paths, which in a benchmark often gives away the classes. An approximate search finds only the
        nearest hundred rows, and all others tie behind them.
        """
        allowed = both(among, self.searchable)
        population = both(allowed, self._collection.distinct) if among is None else allowed
        ranker = Ranker(
            self._collection,
            self._method,
            allowed,
            population,
            shuffle_ties=True,
            approximate=self._approximate,
        )
        encoded = _all_readable(self._with_keypoints(self._encode(queries, include_self), allowed))
        if self._rerank or self._approximate:
            table: Floats = np.full((len(encoded), len(self._collection)), _UNRANKED, np.float32)
            depth = _APPROXIMATE_DEPTH if self._approximate else len(self._collection)
            for line, (rows, distances) in zip(
                table, self._rank(ranker, encoded, depth, math.inf), strict=True
            ):
                line[rows] = distances
        else:
            table = ranker.table(encoded)
        for line, query in zip(table, encoded, strict=True):
            line[query.own_rows] = np.inf
        if self.searchable is not None:
            table[:, ~self.searchable] = np.inf
        return table if among is None else table.compress(among, axis=1)

    def vectors(self, queries: Sequence[Query]) -> Floats | None:
        """The (Q, D) vectors from which `plain_term` measures these queries' distances, if there are such."""
        return (
            self.plain_term.vectors(_all_readable(self._encode(queries, True))) if self.plain_term else None
        )

    def _ranker(self, among: Mask | None) -> Ranker:
        allowed = self._collection.searched(self._needed, among)
        is_normalised = self._method.keypoint_weight or not isinstance(self._method.scorer, Term)
        population = both(self.searchable, self._collection.distinct) if is_normalised else None
        return Ranker(self._collection, self._method, allowed, population, approximate=self._approximate)

    def _encode(self, queries: Sequence[Query], include_self: bool) -> list[EncodedQuery | ImageError]:
        return QueryEncoder(self._collection, self._method.descriptors, queries).encode_all(
            queries, include_self
        )

    def _with_keypoints(
        self, queries: list[EncodedQuery | ImageError], allowed: Mask | None
    ) -> list[EncodedQuery | ImageError]:
        if not self._method.keypoint_weight:
            return queries

        def verify(query: EncodedQuery | ImageError) -> EncodedQuery | ImageError:
            if isinstance(query, ImageError):
                return query
            if not (query.pictures or self._method.scorer):
                raise UsageError(
                    "keypoints search by pictures, not by colours; choose another method with -d"
                )
            try:
                return term.applied_to(query, allowed)
            except ImageError as error:
                return error

        term = self._keypoints
        return list(threads.parallel_map(verify, queries))

    @cached_property
    def _keypoints(self) -> "KeypointTerm":
        from cbir.search.keypoint_term import KeypointTerm

        return KeypointTerm(self._collection)

    def _rank(self, ranker: Ranker, queries: list[EncodedQuery], k: int, limit: float) -> list[Found]:
        if self._rerank is None:
            return ranker.nearest(queries, k, limit)
        return [within(found, limit) for found in self._rerank(ranker, queries, k)]

    def _rank_existing(
        self,
        ranker: Ranker,
        queries: list[EncodedQuery],
        k: int,
        limit: float,
        states: dict[int, Presence],
        depth: int = 0,
    ) -> Iterator[Found]:
        """Each query's k nearest rows whose files are not gone. `states` gains each row that is looked at.

        The `depth` nearest, at first k, are checked. If too many are gone, the search is repeated four times as deep.
        """
        depth = depth or k
        for block in threads.slices(len(queries), _HITS_AT_ONCE // depth):
            found = self._rank(ranker, queries[block], depth, limit)
            seen = {row for rows, _ in found for row in rows.tolist()}
            states.update(self._collection.presence(seen - states.keys()))
            if gone := [row for row in seen if states[row] is Presence.GONE]:
                too_few = []
                for at, (rows, distances) in enumerate(found):
                    kept = np.flatnonzero(~np.isin(rows, gone))[:k]
                    found[at] = rows[kept], distances[kept]
                    if len(kept) < k and len(rows) == depth:
                        too_few.append(at)
                again = [queries[block.start + at] for at in too_few]
                deeper = self._rank_existing(ranker, again, k, limit, states, 4 * depth)
                for at, each in zip(too_few, deeper, strict=True):
                    found[at] = each
            yield from ((rows[:k], distances[:k]) for rows, distances in found)

    def _hits(
        self, queries: list[EncodedQuery], found: list[Found], states: dict[int, Presence]
    ) -> Iterator[list[Hit]]:
        listed = [rows.tolist() for rows, _ in found]
        distinct = {row for rows in listed for row in rows}
        paths = dict(zip(distinct, shown(map(self._collection.path, distinct)), strict=True))
        statuses = {row: states[row].status for row in distinct}
        for query, rows, (_, distances) in zip(queries, listed, found, strict=True):
            yield [
                Hit(paths[row], distance, statuses[row], query.matches.get(row, 0), row)
                for row, distance in zip(rows, distances.tolist(), strict=True)
            ]


def _all_readable(queries: list[EncodedQuery | ImageError]) -> list[EncodedQuery]:
    readable = []
    for query in queries:
        if isinstance(query, ImageError):
            raise query
        readable.append(query)
    return readable


def checked_k(k: int) -> int:
    if not isinstance(k, int | Integral) or k < 1:
        raise UsageError("k must be a whole number, at least 1")
    return int(k)


def _checked_limit(max_distance: float | None) -> float:
    if max_distance is not None and math.isnan(max_distance):
        raise UsageError("the greatest distance must be a number")
    return math.inf if max_distance is None else max_distance
