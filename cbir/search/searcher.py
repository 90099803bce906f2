"""Running one method on one collection: from queries to their exact nearest rows."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Mask, rows_in
from cbir.errors import ImageError, UsageError, unknown
from cbir.paths import PathLike, shown
from cbir.search.batch import nearest_rows
from cbir.search.collection import Collection
from cbir.search.method import KEYPOINTS, Gallery, Method, Term
from cbir.search.query import EncodedQuery, Query, QueryEncoder
from cbir.search.results import Hit, Neighbors
from cbir.search.scan import NONE, Found, best_rows, within
from cbir.store.presence import Presence
from cbir.text import counted

_QUERIES_AT_ONCE = 1024
_HITS_AT_ONCE = 1 << 22
_DISTANCES_AT_ONCE = 1 << 20
_MARKED = (Presence.CHANGED, Presence.OUT_OF_REACH)

_log = logging.getLogger("cbir")


class Searcher:
    """A method that is ready for any number of queries. Get one from `Index.searcher`.

    Where a call takes `among`, that is an (N,) mask of the rows to search, and the others take no part.
    """

    def __init__(self, collection: Collection, method: Method, rerank: str | None) -> None:
        self.name = method.name
        names = method.descriptors + [KEYPOINTS] * bool(method.keypoints)
        self.descriptors = [collection.descriptors[name] for name in names]
        self._collection, self._method, self._rerank = collection, method, None
        self._whole = Ranker(collection, method)
        if rerank is not None:
            from cbir.search.rerank import RERANKINGS

            if rerank not in RERANKINGS:
                raise unknown("re-ranking", rerank, RERANKINGS)
            if method.scorer is None:
                raise UsageError(f"re-ranking compares vectors; add a term, as in blend+{method.name}")
            self._rerank = RERANKINGS[rerank]
        plain = not (rerank or method.keypoints)
        self.plain_term = method.scorer if plain and isinstance(method.scorer, Term) else None
        """The method's one term, if nothing is fused with it or re-ranks it."""
        self.block = (
            8 if not plain or method.costly else max(1, min(256, _DISTANCES_AT_ONCE // (len(collection) + 1)))
        )
        """A good number of queries for one call of `distances`."""
        self._at_once = 32 if method.keypoints else _QUERIES_AT_ONCE  # Keypoints give each query N scores.

    def search(
        self,
        queries: Sequence[Query],
        k: int = 10,
        *,
        include_self: bool = False,
        under: Sequence[PathLike] = (),
        max_distance: float | None = None,
    ) -> Iterator[list[Hit] | ImageError]:
        """For each query, its k best hits, or else the reason why one of its images cannot be read.

        Files that have been deleted are left out, and each hit tells the status of its file.
        """
        k, limit = min(_checked_k(k), len(self._collection) + 1), _checked_limit(max_distance)
        ranker = self._ranker(self._collection.under(under))
        states: dict[int, Presence] = {}
        for block in threads.slices(len(queries), min(self._at_once, _HITS_AT_ONCE // k)):
            encoded = self._encode_each(ranker, queries[block], include_self)
            readable = [query for query in encoded if isinstance(query, EncodedQuery)]
            found = list(self._rank_existing(ranker, readable, k, limit, states, depth=k))
            hits = self._hits(readable, found, states)
            for query in encoded:
                yield next(hits) if isinstance(query, EncodedQuery) else query
        if gone := [*states.values()].count(Presence.GONE):
            _log.warning(
                "left out %s; `cbir index` brings the index up to date", counted(gone, "deleted file")
            )

    def nearest(
        self,
        queries: Array | Sequence[Query],
        k: int = 10,
        *,
        include_self: bool = False,
        among: Mask | None = None,
        under: Sequence[PathLike] = (),
        max_distance: float | None = None,
    ) -> Neighbors:
        """The k nearest rows to each of (Q, D) vectors, (Q,) rows or Q queries, as (Q, k) arrays."""
        k, limit = _checked_k(k), _checked_limit(max_distance)
        ranker = self._ranker(self._collection.under(under), among)
        if isinstance(queries, np.ndarray):
            if self.plain_term and len(self._collection.files) == 1:
                return self._nearest_to_array(self.plain_term, ranker, queries, k, limit, include_self)
            queries = list(map(Query, queries))
        found = [
            each
            for block in threads.slices(len(queries), self._at_once)
            for each in self._rank(ranker, self._encode(ranker, queries[block], include_self), k, limit)
        ]
        return Neighbors.of(found, k)

    def distances(
        self, queries: Sequence[Query], include_self: bool = False, among: Mask | None = None
    ) -> Floats:
        """The float32 (Q, n) distances to the n rows of `among`, which are infinite for a query's own rows.

        No distance depends on the order of the paths, which in a benchmark often gives away the classes.
        """
        ranker = Ranker(self._collection, self._method, among, among, shuffle_ties=True)
        encoded = self._encode(ranker, queries, include_self)
        if self._rerank:
            table: Floats = np.full((len(encoded), len(self._collection)), np.inf, np.float32)
            rankings = self._rank(ranker, encoded, len(self._collection), math.inf)
            for line, (rows, distances) in zip(table, rankings, strict=True):
                line[rows] = distances
        else:
            table = ranker.table(encoded)
            for line, query in zip(table, encoded, strict=True):
                line[query.own_rows] = np.inf
        return table if among is None else table.compress(among, axis=1)

    def vectors(self, queries: Sequence[Query]) -> Floats | None:
        """The (Q, D) vectors from which `plain_term` measures these queries' distances, if there are such."""
        return self.plain_term.vectors(self._encode(self._whole, queries, True)) if self.plain_term else None

    def _ranker(self, under: Mask | None, among: Mask | None = None) -> "Ranker":
        if under is None and among is None:
            return self._whole
        allowed = among if under is None else under if among is None else under & among
        return Ranker(self._collection, self._method, allowed, among)

    def _encode_each(
        self, ranker: "Ranker", queries: Sequence[Query], include_self: bool
    ) -> list[EncodedQuery | ImageError]:
        encoder = QueryEncoder(self._collection, self._method.descriptors, queries, self._method.keypoints)

        def encode(query: Query) -> EncodedQuery | ImageError:
            try:
                return encoder.encode(query, include_self, ranker.allowed)
            except ImageError as error:
                return error

        def encode_block(block: slice) -> list[EncodedQuery | ImageError]:
            encoder.describe_ahead(queries[block])
            return [*map(encode, queries[block])]

        if len(queries) == 1:
            return [encode(queries[0])]
        blocks = threads.slices(len(queries), min(16, -(-len(queries) // threads.count())))
        encoded = threads.parallel_map(encode_block, blocks)
        return [query for block in encoded for query in block]

    def _encode(self, ranker: "Ranker", queries: Sequence[Query], include_self: bool) -> list[EncodedQuery]:
        encoded = []
        for query in self._encode_each(ranker, queries, include_self):
            if isinstance(query, ImageError):
                raise query
            encoded.append(query)
        return encoded

    def _rank(self, ranker: "Ranker", queries: list[EncodedQuery], k: int, limit: float) -> list[Found]:
        if self._rerank is None:
            return ranker.nearest(queries, k, limit)
        return [within(found, limit) for found in self._rerank(ranker, queries, k)]

    def _rank_existing(
        self,
        ranker: "Ranker",
        queries: list[EncodedQuery],
        k: int,
        limit: float,
        states: dict[int, Presence],
        depth: int,
    ) -> Iterator[Found]:
        """Each query's k nearest rows whose files are not gone. `states` gains each row that is looked at.

        A query that has too few of them among its `depth` nearest is asked again, for four times as many.
        """
        for block in threads.slices(len(queries), _HITS_AT_ONCE // depth):
            found = self._rank(ranker, queries[block], depth, limit)
            seen = {row for rows, _ in found for row in rows.tolist()}
            states.update(self._collection.presence([row for row in seen if row not in states]))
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
        marked = {row for row in distinct if states[row] in _MARKED}
        for query, rows, (_, distances) in zip(queries, listed, found, strict=True):
            hits = list(map(Hit, map(paths.__getitem__, rows), distances.tolist()))
            if marked:
                for hit, row in zip(hits, rows, strict=True):
                    if row in marked:
                        hit.status = states[row].value
            if query.keypoint_scores is not None:
                for hit, matches in zip(hits, query.matches(rows).tolist(), strict=True):
                    hit.matches = max(0, matches)
            yield hits

    def _nearest_to_array(
        self, term: Term, ranker: "Ranker", queries: Array, k: int, limit: float, include_self: bool
    ) -> Neighbors:
        """`nearest` for an array of vectors or rows, without a Python loop over the queries."""
        encoder = QueryEncoder(self._collection, [term.descriptor])
        if queries.ndim == 2:
            vectors = term.checked(encoder.checked(queries))
        else:
            for row in queries.min(initial=0), queries.max(initial=0):
                encoder.rows_of(int(row))  # Refuses a row that does not exist.
            vectors = self._collection.vectors(term.descriptor, queries)
        if queries.ndim == 2 or include_self:
            return ranker.scan(term, vectors, k, limit)[0].padded(k)
        rows, distances = ranker.scan(term, vectors, k + 1, limit)[0].padded(k + 1)
        from_own_row_on = np.logical_or.accumulate(rows[:, :k] == queries[:, None], axis=1)
        return Neighbors(*(np.where(from_own_row_on, each[:, 1:], each[:, :k]) for each in (rows, distances)))


class Ranker:
    """Finds the nearest rows to encoded queries, before any re-ranking.

    Args:
        allowed: The rows that may be results. None means all.
        population: The rows over which fusion normalises distances. None means every distinct picture.
        shuffle_ties: Order tied rows by a fixed random permutation instead of by path.
    """

    def __init__(
        self,
        collection: Collection,
        method: Method,
        allowed: Mask | None = None,
        population: Mask | None = None,
        *,
        shuffle_ties: bool = False,
    ) -> None:
        self.collection, self.method, self.allowed = collection, method, allowed
        self._population, self._shuffle_ties = population, shuffle_ties
        self._spans = collection.spans(allowed)

    def nearest(self, queries: list[EncodedQuery], k: int, limit: float = math.inf) -> list[Found]:
        """Each query's k nearest rows within `limit`, other than its own."""
        if not queries or not len(self.collection):
            return [NONE] * len(queries)
        wanted = k + max(len(query.own_rows) for query in queries)
        term = None if self.method.keypoints or self._shuffle_ties else self.method.scorer
        if isinstance(term, Term) and (vectors := term.vectors(queries)) is not None:
            by_file = self.scan(term, vectors, wanted, limit)
        else:
            by_file = self._select(queries, wanted, limit)
        found = []
        for query, *parts in zip(queries, *(each.unpadded() for each in by_file), strict=True):
            rows, distances = parts[0] if len(parts) == 1 else self._merge(parts)
            if own := query.own_rows:
                others = rows != own[0] if len(own) == 1 else ~np.isin(rows, own)
                rows, distances = rows[others], distances[others]
            found.append((rows[:k], distances[:k]))
        return found

    def scan(self, term: Term, vectors: Floats, k: int, limit: float) -> list[Neighbors]:
        """Each file's nearest rows to (Q, D) vectors. The scan passes over rows that cannot be among them."""
        files = zip(self.collection.matrices(term.descriptor), self._spans, strict=True)
        return [
            Neighbors(*nearest_rows(term.metric, vectors, matrix, k, spans, limit)) for matrix, spans in files
        ]

    def table(self, queries: Sequence[EncodedQuery]) -> Floats:
        """The (Q, N) distances to every row, allowed or not."""
        return self.method.table(queries, self._gallery, len(self.collection))

    @cached_property
    def _gallery(self) -> Gallery:
        matrices = {name: self.collection.matrices(name) for name in self.method.descriptors}
        return Gallery(matrices, self.collection.distinct if self._population is None else self._population)

    def _select(self, queries: list[EncodedQuery], k: int, limit: float) -> list[Neighbors]:
        """Each file's nearest rows, chosen from tables of all distances."""
        candidates = [rows_in(spans) for spans in self._spans]
        if self._shuffle_ties:
            candidates = [np.random.default_rng(0).permutation(rows) for rows in candidates]

        def select(block: slice) -> list[Found]:
            table, found = self.table(queries[block]), []
            for first, rows in zip(self.collection.firsts, candidates, strict=True):
                whole = len(rows) == len(self.collection) and not self._shuffle_ties
                part = table if whole else table.take(first + rows, axis=1)
                places, distances = best_rows(np.arange(len(rows)), part, k, limit)
                found.append((np.where(places < 0, -1, rows[places]), distances))
            return found

        blocks = threads.slices(len(queries), _DISTANCES_AT_ONCE // len(self.collection))
        by_file = zip(*threads.parallel_map(select, blocks), strict=True)
        return [Neighbors(*map(np.vstack, zip(*by_block, strict=True))) for by_block in by_file]

    def _merge(self, parts: Sequence[Found]) -> Found:
        """One ranking from each file's. Ties go by path, and a path that several files hold is listed once."""
        firsts = self.collection.firsts
        rows = np.concatenate([first + rows for first, (rows, _) in zip(firsts, parts, strict=True)])
        distances = np.concatenate([distances for _, distances in parts])
        paths = list(map(self.collection.path, rows.tolist()))
        place_of: dict[bytes, int] = {}
        for _, path, place in sorted(zip(distances.tolist(), paths, range(len(rows)), strict=True)):
            place_of.setdefault(path, place)
        order = list(place_of.values())
        return rows[order], distances[order]


def _checked_k(k: int) -> int:
    if not isinstance(k, int | Integral) or k < 1:
        raise UsageError("k must be a whole number, at least 1")
    return int(k)


def _checked_limit(max_distance: float | None) -> float:
    if max_distance is not None and math.isnan(max_distance):
        raise UsageError("the greatest distance must be a number")
    return math.inf if max_distance is None else max_distance
