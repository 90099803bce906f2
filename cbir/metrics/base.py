"""What every metric is, and the registry of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows


class Bound(ABC):
    """A cheap float32 test, for one query, of which rows may be near. It tightens stage by stage.

    A row whose score is above the cutoff for a distance is further than that distance.
    """

    stages: int

    @abstractmethod
    def advance(self, stages: range, where: slice | Ints, totals: Floats) -> None:
        """Do these stages for some rows, updating the running number of each, which starts at 0."""

    def scores(self, stage: int, where: slice | Ints, totals: Floats) -> Floats:
        return totals

    @abstractmethod
    def cutoff(self, stage: int, distance: float) -> float: ...


class Metric(ABC):
    """A distance from a query to stored vectors: smaller is closer.

    The first line of a subclass's docstring is its help, and the parameters of its `__init__` that have
    defaults are its options (see `cbir.spelling`).
    """

    name: ClassVar[str]
    costly: ClassVar[bool] = False
    """One distance takes so long that a bound pays on any number of rows."""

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

    def rows_at_once(self, dimensions: int) -> int:
        """The best size for a block of rows. Long lines stream well, if the metric reads few of them at a time."""
        return min(1 << 15, (1 << 24) // dimensions)

    def bound(self, query: Vector, rows: Rows) -> Bound | None:
        """Lower bounds by which a scan can pass over rows, if the metric has any. The query is not all zeros."""
        return None


class Tabular(Metric):
    """A metric that matrix products compute for many queries at once."""

    @abstractmethod
    def table(self, queries: Floats, rows: Rows) -> Floats: ...

    def distances(self, query: Vector, rows: Rows) -> Floats:
        return np.asarray(self.table(query[None], rows)[0])

    def rows_at_once(self, dimensions: int) -> int:
        return (1 << 19) // dimensions  # They are all copied to float64.


def slack(dimensions: int) -> float:
    """More than the relative error of a float32 sum of this many terms, each of a few operations."""
    return (dimensions + 32) * 2.0**-23


METRICS: dict[str, type[Metric]] = {}
M = TypeVar("M", bound=type[Metric])


def metric(name: str) -> Callable[[M], M]:
    """Register a metric under `name`."""

    def register(kind: M) -> M:
        kind.name = name
        METRICS[name] = kind
        return kind

    return register
