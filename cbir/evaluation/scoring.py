"""From rankings to scores. Only the ranks of a block's hits are held, never the rankings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.evaluation.measures import Hits, measure
from cbir.evaluation.results import Leaders
from cbir.evaluation.truth.cases import Case, Truth
from cbir.search.searcher import Searcher

CURVE_DEPTH = 100
LEADERS = 12
_BLOCK = 1 << 16  # Ranks in a block: small enough that a measure's temporaries stay in the cache.


class Scores(NamedTuple):
    per_query: dict[str, Floats]
    precision_at: Floats
    leaders: Leaders


def ranked(searcher: Searcher, truth: Truth) -> Iterator[Ints]:
    """Each case's ranking, without the rows that it ignores."""
    rankings = searcher.rankings([case.query for case in truth.cases], include_self=truth.include_self)
    for case, ranking in zip(truth.cases, rankings, strict=True):
        yield ranking[np.isin(ranking, case.ignored, invert=True, kind="table")] if case.ignored else ranking


def score(truth: Truth, rankings: Iterable[Ints], names: Sequence[str], paths: Sequence[str]) -> Scores:
    """The measures called `names`, for cases that each have something relevant."""
    cases = truth.cases
    wanted = np.array([case.wanted for case in cases])
    most = int(wanted.max())
    graded = any(case.grades is not None for case in cases)
    per_query: dict[str, Floats] = {name: np.empty(len(cases)) for name in names}
    leaders = Leaders(
        np.full((len(cases), LEADERS), -1, np.int32), np.zeros((len(cases), LEADERS), bool), paths
    )
    depth = min(CURVE_DEPTH, len(paths))
    hits_at = np.zeros(depth + 1)

    stream = iter(rankings)
    step = max(1, _BLOCK // most)
    for block in (slice(start, start + step) for start in range(0, len(cases), step)):
        ranks = np.full((len(wanted[block]), wanted[block].max()), np.inf)
        grades = np.zeros_like(ranks) if graded else None
        hits = Hits(ranks, wanted[block], np.empty(len(ranks), int), most, truth.trapezoid, grades)
        for at, (case, ranking) in enumerate(zip(cases[block], islice(stream, len(ranks)), strict=True)):
            _record(hits, at, case, ranking, len(paths))
            leaders.rows[block.start + at, : len(ranking)] = ranking[:LEADERS]
        for name, scores in per_query.items():
            scores[block] = measure(name)(hits)
        queries, columns = np.nonzero(ranks[:, :depth] <= depth)
        early = ranks[queries, columns].astype(int)
        hits_at += np.bincount(early, minlength=depth + 1)
        leaders.relevant[block][queries[early <= LEADERS], early[early <= LEADERS] - 1] = True
    next(stream, None)  # Lets the stream finish, and so release its threads.
    precision_at = np.cumsum(hits_at[1:]) / np.arange(1, depth + 1) / len(cases)
    return Scores(per_query, precision_at, leaders)


def _record(hits: Hits, at: int, case: Case, ranking: Ints, size: int) -> None:
    worth = np.zeros(size, bool if case.grades is None else float)
    worth[case.relevant] = True if case.grades is None else case.grades
    (places,) = worth.take(ranking).nonzero()
    hits.ranks[at, : len(places)] = places + 1
    hits.candidates[at] = len(ranking)
    if hits.grades is not None:
        hits.grades[at, : len(places)] = worth[ranking[places]]
