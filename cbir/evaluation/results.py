"""What an evaluation returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats
from cbir.text import counted

RECALL_LEVELS = tuple(level / 10 for level in range(11))
WORST_QUERIES, WORST_DEPTH = 5, 7
RESIDUAL = "-residual"
"""What follows the name of a protocol that leaves out the images judged in feedback."""


class Comparison(NamedTuple):
    """By how much a headline measure exceeds another result's, with a 95% interval."""

    against: str
    """The other result's label."""
    measure: str
    difference: float
    low: float
    high: float
    groups: int
    """How many classes, tags or groups of queries the interval rests on."""


class ClassScores(NamedTuple):
    """The means over the queries of one class."""

    queries: int
    measures: dict[str, float]


class Failure(NamedTuple):
    """One of the queries with the lowest headline scores."""

    query: str
    """Its path, or its words."""
    score: float
    retrieved: list[tuple[str, bool]]
    """The first paths that it found, each with whether it is relevant."""
    is_text: bool = False


class Result(NamedTuple):
    """One method's scores. Per-query values are in the order of `query_paths`."""

    method: str
    protocol: str
    headline: str
    """The measure that the protocol is known by: `mAP`, `mAP@100` or `N-S`. Higher is better."""
    shown: tuple[str, ...]
    """The measures that belong in a table, in order."""
    per_query: dict[str, Floats]
    """Each query's score by every measure, under the measure's printed name."""
    query_paths: Sequence[str]
    """For a text query, its words."""
    query_classes: Sequence[str]
    """Empty where the ground truth has no classes."""
    precision_recall: Floats
    """Mean interpolated precision at each of `RECALL_LEVELS`."""
    precision_at: Floats
    """Mean precision at k = 1, 2, and so on up to 100 or the size of the gallery."""
    worst: Sequence[Failure]
    unscored: int = 0
    """How many further queries were left out because nothing is relevant to them."""
    fusion: str = "gauss"
    rerank: str | None = None
    feedback: int = 0
    """The rounds of relevance feedback that the method was given."""
    comparison: Comparison | None = None
    size: int | list[int] = 0
    """The working size in pixels; where a method's descriptors differ in it, each one's."""
    truth: str = ""
    """A hash of the queries, the gallery and what is relevant."""
    approximate: bool = False

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {self.per_query[name].mean():.4f}" for name in self.shown)
        return f"<Result of {self.label} by {self.protocol}, {self.queries} queries: {scores}>"

    @property
    def label(self) -> str:
        """What to call this result among others."""
        setup = self.protocol.removesuffix(RESIDUAL).partition("-")[2]
        return "".join(
            [
                self.method,
                " approximately" if self.approximate else "",
                f" with {self.rerank}" if self.rerank else "",
                f" after {counted(self.feedback, 'round')}" if self.feedback else "",
                f" ({setup})" if setup else "",
            ]
        )

    @property
    def queries(self) -> int:
        return len(self.query_paths)

    @property
    def measures(self) -> dict[str, float]:
        """The mean of every measure, under its printed name."""
        return {name: float(scores.mean()) for name, scores in self.per_query.items()}

    @property
    def per_class(self) -> dict[str, ClassScores]:
        """The scores of each class, in the ground truth's order."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self.query_classes))}
        if not numbers:
            return {}
        classes = np.array([numbers[name] for name in self.query_classes])
        sizes = np.bincount(classes)
        means = {name: np.bincount(classes, scores) / sizes for name, scores in self.per_query.items()}
        return {
            label: ClassScores(int(sizes[number]), {name: float(means[name][number]) for name in means})
            for label, number in numbers.items()
        }
