"""The curves of an evaluation, described once for the HTML page and for matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array
from cbir.errors import UsageError
from cbir.evaluation.results import RECALL_LEVELS, Result

_COLORS = ("#2f6fd6", "#e0701a", "#1d9a6c", "#cf3f68", "#8a5cd6", "#1aa3b8", "#a8860b", "#6b7683")
_DASHES = ((), (4, 2), (1, 1.5), (4, 1.5, 1, 1.5), (8, 2))


class Pen(NamedTuple):
    """How one method is drawn. Dashes and gaps are in line widths."""

    color: str
    dashes: tuple[float, ...]


class Chart(NamedTuple):
    """Precision, from 0 to 1, against something else. The ticks span the x axis."""

    title: str
    x_label: str
    x_ticks: list[float]
    curves: list[tuple[Array, Array]]
    """The x and y of each result."""


def pen(number: int) -> Pen:
    turn, color = divmod(number, len(_COLORS))
    return Pen(_COLORS[color], _DASHES[turn % len(_DASHES)])


def charts(results: Sequence[Result]) -> list[Chart]:
    """The precision–recall and precision-at-k curves."""
    if not results:
        raise UsageError("there are no results to draw; evaluate at least one method")
    deepest = max(len(result.precision_at) for result in results)
    step = next(step for step in (1, 2, 5, 10, 20, deepest) if deepest <= 6 * step)
    return [
        Chart(
            "Precision and recall",
            "Recall",
            list(RECALL_LEVELS[::2]),
            [(np.array(RECALL_LEVELS), result.precision_recall) for result in results],
        ),
        Chart(
            "Precision at k",
            "Results examined, k",
            list(range(0, max(deepest, 1) + step, step)),
            [(np.arange(len(result.precision_at)) + 1, result.precision_at) for result in results],
        ),
    ]
