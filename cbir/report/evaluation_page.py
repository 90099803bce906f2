"""The page of an evaluation: the comparison table, curves, scores by class and the worst queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.evaluation.measures import lower_is_better
from cbir.evaluation.results import WORST_DEPTH, WORST_QUERIES, Result
from cbir.paths import PathLike
from cbir.report.curves import charts, pen
from cbir.report.page import MAX_PICTURES, write_page

MAX_CLASSES = 100


class ClassRow(NamedTuple):
    name: str
    queries: set[int]
    """How many were scored, which feedback can make differ between results."""
    scores: list[float | None]
    """Each result's headline measure."""


def write_evaluation_page(results: Sequence[Result], file: PathLike) -> None:
    """Write one self-contained HTML page that compares `results`, which share a ground truth."""
    both = charts(results)
    count = min(WORST_QUERIES, MAX_PICTURES // (len(results) * (1 + WORST_DEPTH)))
    worst = [result.worst[:count] for result in results]
    failures = [failure for of_result in worst for failure in of_result]
    classes = _classes(results)
    write_page(
        "evaluation.html",
        file,
        [failure.query for failure in failures if not failure.is_text]
        + [path for failure in failures for path, _ in failure.retrieved],
        results=results,
        best=_best(results),
        pens=[pen(number) for number in range(len(results))],
        charts=both,
        classes=classes[:MAX_CLASSES],
        class_count=len(classes),
        worst=worst,
        note="" if count else f"Worst queries are left out: the limit is {MAX_PICTURES:,} pictures.",
    )


def _best(results: Sequence[Result]) -> dict[str, float]:
    """The best mean of each measure in the table. The headline comes first, where a phone shows it."""
    names = dict.fromkeys(name for result in results for name in [result.headline, *result.shown])
    means = [result.measures for result in results]
    return {
        name: (min if lower_is_better(name) else max)(mean[name] for mean in means if name in mean)
        for name in names
    }


def _classes(results: Sequence[Result]) -> list[ClassRow]:
    """The classes, hardest first."""
    rows: dict[str, ClassRow] = {}
    for column, result in enumerate(results):
        for name, (queries, measures) in result.per_class.items():
            row = rows.setdefault(name, ClassRow(name, set(), [None] * len(results)))
            row.queries.add(queries)
            row.scores[column] = measures[result.headline]
    return sorted(
        rows.values(), key=lambda row: np.mean([score for score in row.scores if score is not None])
    )
