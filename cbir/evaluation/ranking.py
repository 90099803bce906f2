"""The ranks at which each query finds its relevant images, with ties broken at random.

A search lists tied images by path. A benchmark's paths often sort by class, so here that would reward a method
for producing ties. Instead each tied image draws a random number, and the ties are sorted by those. The seed
depends only on where the ties lie in the ranking, so a second run or a renamed collection gives the same means.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import shake_128
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cbir import threads
from cbir.arrays import Floats, Ints, Mask
from cbir.evaluation.counting import can_count, count_nearer
from cbir.evaluation.task import Case, Truth
from cbir.metrics import Matrix
from cbir.search.collection import Collection
from cbir.search.method import Term
from cbir.search.query import Query
from cbir.search.scan import measure
from cbir.search.searcher import Searcher

# Counting beats sorting from about these sizes on.
_LEAST_TO_COUNT = 1 << 24  # Queries × gallery rows.
_MOST_TARGETS = 24  # The relevant and ignored images of one query.
_MOST_TO_COPY = 1 << 27  # Gallery rows × dimensions.


class Places(NamedTuple):
    """Where a query's R relevant images lie, by distance and then by grade, before ties are broken."""

    nearer: Ints
    """For each, how many rows are strictly nearer to the query."""
    tied: Ints
    """For each, how many rows are at its distance, itself included."""
    grades: Floats | None
    candidates: int
    """The length of the ranking."""


class Ranks(NamedTuple):
    """The (R,) ranks of a query's relevant images, from 1 and rising."""

    ranks: Ints
    grades: Floats | None
    candidates: int


class Ranking(NamedTuple):
    """Every row that a query ranks, best first, and the ranks of the relevant ones among them."""

    rows: Ints
    hits: Ranks


class TieBreaker:
    """Breaks the ties of one query after another.

    The nth query with a given pattern of ties draws the same numbers in every run. Renaming images can only
    exchange the draws of such queries, which leaves every mean as it was.
    """

    def __init__(self) -> None:
        self._drawn: Counter[int] = Counter()

    def ranks(self, places: Places) -> Ranks:
        nearer, tied, grades, candidates = places
        ranks, (shared,) = nearer + 1, (tied > 1).nonzero()
        if not len(shared):
            return Ranks(ranks, grades, candidates)
        nearer, tied = nearer[shared], tied[shared]
        pattern = xxh3_64_intdigest(np.array([nearer, tied], "<i8").data)
        self._drawn[pattern] += 1
        # All ties draw at once. Adding a tie's offset to its draws keeps them together when they are sorted.
        in_tie = np.arange(len(shared)) - nearer.searchsorted(nearer)
        sizes = tied * (in_tie == 0)
        offsets = sizes.cumsum() - tied
        draws = offsets.repeat(sizes) + _uniform(self._drawn[pattern] << 64 | pattern, offsets[-1] + tied[-1])
        own = draws[offsets + in_tie]
        draws.sort()
        ranks[shared] += draws.searchsorted(own) - offsets
        if grades is not None:
            grades = grades[ranks.argsort(kind="stable")]
        ranks.sort(kind="stable")  # The quickest way for numbers that are nearly in order.
        return Ranks(ranks, grades, candidates)


def ranks(collection: Collection, searcher: Searcher, truth: Truth) -> Iterator[Ranks]:
    """The ranks of each case's relevant images."""
    ties, counted = TieBreaker(), _counted_places(collection, searcher, truth)
    rest = [case for number, case in enumerate(truth.cases) if number not in counted]
    found = _sorted_places(collection, searcher, truth, rest, keep_distances=False)
    for number in range(len(truth.cases)):
        yield ties.ranks(counted[number] if number in counted else next(found)[0])
    next(found, None)  # Lets the stream finish, and so release its threads.


def rankings(collection: Collection, searcher: Searcher, truth: Truth) -> Iterator[Ranking]:
    """Each case's whole ranking, with its relevant images at the ranks that `ranks` gives."""
    ties, rows = TieBreaker(), np.flatnonzero(truth.gallery)
    shuffled = _uniform(0, len(rows)).argsort()
    tables = _sorted_places(collection, searcher, truth, truth.cases, keep_distances=True)
    for case, (places, distances) in zip(truth.cases, tables, strict=True):
        hits, (relevant, grades) = ties.ranks(places), case.relevant()
        order = shuffled[np.argsort(distances[shuffled], kind="stable")][: hits.candidates]
        is_relevant = np.isin(rows[order], relevant, kind="table")
        found = rows[order[is_relevant]]
        if grades is not None and hits.grades is not None:  # Breaking the ties reordered the grades.
            by_grade = np.argsort(grades[np.searchsorted(relevant, found)], kind="stable")
            found[np.argsort(hits.grades, kind="stable")] = found[by_grade]
        others = rows[order[~is_relevant]]
        yield Ranking(np.insert(others, hits.ranks - 1 - np.arange(len(found)), found), hits)


def _uniform(seed: int, count: int) -> Floats:
    """Random numbers from 0 to 1, without the time that it takes to import `numpy.random`."""
    return np.asarray(np.frombuffer(shake_128(seed.to_bytes(16)).digest(8 * int(count)), "<u8") / 2.0**64)


def _sorted_places(
    collection: Collection, searcher: Searcher, truth: Truth, cases: Sequence[Case], *, keep_distances: bool
) -> Iterator[tuple[Places, Floats]]:
    """Each case's places, by sorting its distances to the whole gallery; and those distances, if they are kept.

    Sorting bare distances is several times as fast as sorting rows by them.
    """
    gallery = truth.gallery
    columns = np.cumsum(gallery) - 1
    size, among = int(columns[-1]) + 1, None if gallery.all() else gallery

    def place(block: slice) -> list[tuple[Places, Floats]]:
        table = _distances(collection, searcher, [case.query for case in cases[block]], truth, among)
        wanted = []
        for case, distances in zip(cases[block], table, strict=True):
            ignored = {columns[row] for row in case.ignored if gallery[row]}
            for column in ignored:
                distances[column] = np.inf
            relevant, grades = case.relevant()
            own = distances.take(relevant if among is None else columns.take(relevant))
            if grades is not None:
                grades = grades[np.lexsort((grades, own))]
            own.sort()
            wanted.append((own, grades, size - len(ignored)))
        ordered = table.copy() if keep_distances else table
        ordered.sort()
        found = []
        for (own, grades, candidates), line, distances in zip(wanted, ordered, table, strict=True):
            nearer, tied = line.searchsorted(own), np.ones(len(own), np.intp)
            (shared,) = (line.take(nearer + 1, mode="clip") == own).nonzero()  # Usually few.
            tied[shared] = line.searchsorted(own[shared], "right") - nearer[shared]
            found.append((Places(nearer, tied, grades, candidates), distances))
        return found

    at_once = searcher.block
    if searcher.plain_term and not searcher.plain_term.costly:  # Each block reads the whole matrix once.
        at_once = max(at_once, min(64, (1 << 24) // len(gallery)))
    for found in threads.parallel_map(place, threads.slices(len(cases), at_once)):
        yield from found


def _distances(
    collection: Collection, searcher: Searcher, queries: list[Query], truth: Truth, among: Mask | None
) -> Floats:
    """The (Q, n) distances to the gallery. Stored vectors are compared as they are, not encoded one at a time."""
    term, rows = searcher.plain_term, _plain_rows(queries)
    if term is None or len(collection.files) > 1 or len(rows) < len(queries):
        return searcher.distances(queries, truth.include_self, among)
    vectors = collection.vectors(term.descriptor, rows)
    table = measure(term.metric, np.ascontiguousarray(vectors), *collection.matrices(term.descriptor))
    return table if among is None else table.compress(among, axis=1)


def _plain_rows(queries: list[Query]) -> list[int]:
    """The rows of the queries that are a whole indexed image, without feedback."""
    return [query.image for query in queries if isinstance(query.image, int) and query == Query(query.image)]


def _counted_places(collection: Collection, searcher: Searcher, truth: Truth) -> dict[int, Places]:
    """Places by case number, found without sorting, for the cases with few relevant images and no grades."""
    term, rows, columns = searcher.plain_term, np.flatnonzero(truth.gallery), np.cumsum(truth.gallery) - 1
    cases = {number: case for number, case in enumerate(truth.cases) if _has_few_targets(case)}
    if term is None or len(cases) * len(rows) < _LEAST_TO_COUNT:
        return {}
    if (gallery := _gallery_matrix(collection, term, rows)) is None:
        return {}
    queries = [case.query for case in cases.values()]
    own = [row for row in _plain_rows(queries) if truth.gallery[row]]
    if len(set(own)) == len(cases) > len(rows) / 2:
        vectors, lines = None, columns[own].tolist()  # Every row of the gallery stands as a query.
    elif (vectors := searcher.vectors(queries)) is not None:
        lines = list(range(len(cases)))
    else:
        return {}

    # A query's targets are the rows that it ignores, and then the relevant ones.
    targets = np.full((_MOST_TARGETS, len(rows if vectors is None else vectors)), -1)
    ignored = np.zeros(targets.shape, bool)
    for line, case in zip(lines, cases.values(), strict=True):
        skipped = {row for row in case.ignored if truth.gallery[row]}
        its = [*skipped, *(row for row in case.groups[0].tolist() if row not in skipped)]
        targets[: len(its), line], ignored[: len(skipped), line] = columns[its], True
    used = (targets >= 0).any(axis=1)
    targets, ignored = targets[used], ignored[used]
    if (counts := count_nearer(term.metric, gallery, vectors, targets)) is None:
        return {}

    distances, nearer, tied, complete = counts
    for level in range(ignored.any(axis=1).sum()):
        nearer -= ignored[level] & (distances[level] < distances)
        tied -= ignored[level] & (distances[level] == distances)
    relevant = (targets >= 0) & ~ignored
    order = np.argsort(np.where(relevant, distances, np.inf), axis=0)
    nearer, tied = (np.take_along_axis(each, order, axis=0).T.astype(np.intp) for each in (nearer, tied))
    sizes, candidates = relevant.sum(axis=0).tolist(), (len(rows) - ignored.sum(axis=0)).tolist()
    return {
        number: Places(nearer[line, : sizes[line]], tied[line, : sizes[line]], None, candidates[line])
        for number, line in zip(cases, lines, strict=True)
        if complete[line]
    }


def _has_few_targets(case: Case) -> bool:
    group, *others = case.groups
    return case.grades is None and not others and len(group) + len(case.ignored) <= _MOST_TARGETS


def _gallery_matrix(collection: Collection, term: Term, rows: Ints) -> Matrix | None:
    """The gallery's vectors, unless the metric cannot be counted with, or they would take too much memory."""
    stored, *others = collection.matrices(term.descriptor)
    if not can_count(term.metric, stored):
        return None
    if len(rows) * len(stored.values) > _MOST_TO_COPY:
        return stored if len(rows) == len(stored) and not others else None
    # Row-major, to gather single rows quickly.
    vectors = np.empty((len(rows), len(stored.values)), np.float32)
    for block in threads.slices(len(rows), 1024):
        vectors[block] = collection.vectors(term.descriptor, rows[block])
    return Matrix(vectors.T)
