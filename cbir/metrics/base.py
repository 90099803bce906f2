"""What every metric is, and the registry of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows


class Metric(ABC):
    """A distance from a query to stored vectors: smaller is closer.

    The first line of a subclass's docstring is its help, and the parameters of its `__init__` that have
    defaults are its options (see `cbir.spelling`).
    """

    name: ClassVar[str]

    def __init__(self, form: Form) -> None:
        self.form = form

    @classmethod
    def suits(cls, form: Form) -> bool:
        """Whether the metric makes sense for vectors of this form."""
        return not form.encoded

    def fit(self, collection: Sequence[Rows]) -> None:  # noqa: B027
        """Learn whatever the metric needs from the whole collection, before the first query."""

    @abstractmethod
    def distances(self, query: Vector, rows: Rows) -> Floats:
        """The float64 distances from a float64 query to a block of rows. This is the metric's definition."""

    def table(self, queries: Floats, rows: Rows) -> Floats:
        """The (Q, N) distances from each of Q queries."""
        return np.stack([self.distances(query, rows) for query in queries])


METRICS: dict[str, type[Metric]] = {}
M = TypeVar("M", bound=type[Metric])


def metric(name: str) -> Callable[[M], M]:
    """Register a metric under `name`."""

    def register(kind: M) -> M:
        kind.name = name
        METRICS[name] = kind
        return kind

    return register
