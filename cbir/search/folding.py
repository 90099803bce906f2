"""Folding a ranking: leaving out each result that repeats a better one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from cbir.errors import UsageError
from cbir.search.columns import Columns
from cbir.search.query import EncodedQuery
from cbir.search.ranking import Ranker
from cbir.search.scan import Found

Rank = Callable[[Ranker, list[EncodedQuery], int], Iterable[Found]]
"""Gives each query's k best rows."""
Ranking = Iterator[tuple[int, float]]
"""Rows and their distances, best first, for as long as they are wanted."""
Repeats = Callable[[int], bool]
"""Called with each row of one ranking in turn. True if the row repeats an earlier one."""
Fold = Callable[[], Repeats]
"""Makes a fresh `Repeats` for one ranking."""


def deepening(rank: Rank, ranker: Ranker, query: EncodedQuery, k: int, start: Found | None = None) -> Ranking:
    """A query's whole ranking, of which `start` is the first k. Each further search goes eight times as deep."""
    seen: set[int] = set()
    while True:
        ((rows, distances),) = [start] if start else rank(ranker, [query], k)
        yield from (
            each for each in zip(rows.tolist(), distances.tolist(), strict=True) if each[0] not in seen
        )
        if len(rows) < k:
            return
        seen.update(rows.tolist())
        start, k = None, min(8 * k, len(ranker.collection) + 1)


def first(k: int, ranking: Ranking, folds: Sequence[Fold]) -> Found:
    """The first k rows that no fold calls a repeat."""
    tests = [fold() for fold in folds]
    kept = list(islice((each for each in ranking if not any(repeats(each[0]) for repeats in tests)), k))
    return np.array([row for row, _ in kept], np.intp), np.array(
        [distance for _, distance in kept], np.float32
    )


def one_per(columns: Columns, typed: str) -> Fold:
    """Keep the best row of each value of a column. Each row whose value is unknown stands alone."""
    column = columns[name := columns.named(typed)]
    if column.kind == "list":
        raise UsageError(f"a picture may have several {name}, so there is no one result for each")
    values, known = column.values, column.known

    def start() -> Repeats:
        best: dict[object, int] = {}
        return lambda row: bool(known[row]) and best.setdefault(values.item(row), row) != row

    return start
