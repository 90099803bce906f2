"""What an evaluation returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints, Mask
from cbir.text import counted

RECALL_LEVELS = tuple(level / 10 for level in range(11))
RESIDUAL = "-residual"
"""What follows the name of a protocol that leaves out the images judged in feedback."""


class Comparison(NamedTuple):
    """By how much a headline measure exceeds another result's, with a 95% paired bootstrap interval."""

    against: str
    """The other result's label."""
    measure: str
    difference: float
    low: float
    high: float


class ClassScores(NamedTuple):
    """The means over the queries of one class."""

    queries: int
    measures: dict[str, float]


class Leaders(NamedTuple):
    """The start of each query's ranking, as Q×depth matrices."""

    rows: Ints
    """Positions in `paths`, and -1 past the end of a ranking."""
    relevant: Mask
    paths: Sequence[str]


class Result(NamedTuple):
    """One method's scores. Whatever is by query is in the order of `query_paths`."""

    method: str
    protocol: str
    headline: str
    """The measure that the protocol is known by: `mAP` or `N-S`. Higher is better."""
    shown: tuple[str, ...]
    """The measures that belong in a table, in order."""
    per_query: dict[str, Floats]
    """Each query's score by every measure, under the measure's printed name."""
    query_paths: Sequence[str]
    query_classes: Sequence[str]
    """Empty where the ground truth has no classes."""
    precision_recall: Floats
    """Mean interpolated precision at each of `RECALL_LEVELS`."""
    precision_at: Floats
    """Mean precision at k = 1, 2, and so on up to 100 or the size of the index."""
    leaders: Leaders
    unscored: int = 0
    """How many further queries were left out because nothing is relevant to them."""
    fusion: str = "gauss"
    rerank: str | None = None
    feedback: int = 0
    """The rounds of relevance feedback that the method was given."""
    comparison: Comparison | None = None

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {self.per_query[name].mean():.4f}" for name in self.shown)
        return f"<Result of {self.label} by {self.protocol}, {self.queries} queries: {scores}>"

    @property
    def label(self) -> str:
        """What to call this result among others."""
        return f"{self.method} after {counted(self.feedback, 'round')}" if self.feedback else self.method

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

    def retrieved(self, query: int) -> list[tuple[str, bool]]:
        """The first paths that query number `query` found, each with whether it is relevant."""
        rows, relevant, paths = self.leaders
        return [
            (paths[row], bool(hit)) for row, hit in zip(rows[query], relevant[query], strict=True) if row >= 0
        ]
