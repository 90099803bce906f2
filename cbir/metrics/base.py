"""What every metric is, the forms of vector that it may suit, the bounds by which it prunes, and the registry.

Throughout the package, q is a query and t a stored vector, both of D dimensions. Q queries come as a (Q, D) array,
and N stored vectors as a `Matrix`.
"""

import inspect
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from cbir import plugins, registry, threads
from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.errors import CbirError, UsageError
from cbir.metrics.matrix import Matrix

_FEW_NUMBERS = 1 << 14  # For these, a definition is quicker than setting up a formula.
CANCELLED = 1e-4
"""A difference below this share of its terms has lost too many digits to be rounded reliably to float32."""


class Part(NamedTuple):
    """A run of dimensions that the `parts` metric compares by itself, and then fuses with the others."""

    start: int
    stop: int
    metric: str
    weight: float
    form: "Form"


class Form(NamedTuple):
    """The structure of a descriptor's vectors, which decides the metrics that make sense for them."""

    histogram: bool = False
    """The values are amounts, never negative."""
    colors: Callable[[], Floats] | None = None
    """For a histogram with one colour a bin: gives the (D, C) points at which the bins' colours lie."""
    color_span: float | None = None
    """The distance between two such points that counts as wholly unlike; None means the largest there is."""
    cells: int = 0
    """The vector is this many equal runs of dimensions, one for each cell of the picture."""
    parts: tuple[Part, ...] = ()
    encoded: bool = False
    """The values are codes or unordered records, so only the descriptor's own metric can compare them."""
    own: str = ""
    """The name of a metric made for this descriptor alone."""


class Bound(ABC):
    """A cheap float32 test, for one query, of which rows may be near. It tightens stage by stage.

    A row whose score is above the cutoff for a distance is further than that distance.
    """

    stages: int
    worth_threads = 1 << 15
    """Fewer rows than this are streamed sooner by one thread than handed to several."""
    worth_streaming = 40
    """If one row in this many passes a filter, the first stage reads all rows sooner than it picks those out."""

    @abstractmethod
    def advance(self, stages: range, rows: slice | Ints, totals: Floats) -> None:
        """Do these stages for n rows, updating their (n,) running totals, which start at 0."""

    def scores(self, stage: int, rows: slice | Ints, totals: Floats) -> Floats:
        """The (n,) scores of rows that have these totals after a stage."""
        return totals

    @abstractmethod
    def cutoff(self, stage: int, distance: float) -> float:
        """The highest score, after a stage, that a row within this distance can have."""


class TableBound(ABC):
    """The same test as a `Bound`, for Q queries at once and in one stage.

    Scores are symmetric: where a row is itself one of the queries of another such bound, the score of the pair may be
    tested against that one's cutoff.
    """

    most_rows = math.inf
    """With more rows than this, a `Bound` for each query finds the nearest sooner."""

    @abstractmethod
    def scores(self, rows: slice | Ints) -> Floats:
        """A new float32 (Q, n) array of each query's score for each of n rows."""

    def cutoffs(self, distances: Floats) -> Floats:
        """The highest scores that rows within these float32 distances can have. Both are (..., Q)."""
        with np.errstate(over="ignore"):
            return self._highest(unrounded(distances.astype(np.float64))).astype(np.float32)

    def floors(self, distances: Floats) -> Floats | None:
        """The scores below which rows are nearer than these distances, if the bound can tell."""
        return None

    @abstractmethod
    def _highest(self, distances: Floats) -> Floats:
        """`cutoffs` for float64 distances, with a margin that survives rounding to float32."""


class Metric(ABC):
    """A distance from a query to stored vectors: smaller is closer.

    A subclass needs only `distances`; the other methods make it faster. To let a search skip rows, it returns a `Bound`
    from `bound`, for one query, or a `TableBound` from `table_bound`, for many. The first paragraph of its docstring is
    its help, and the parameters of its `__init__` that have defaults are its options (see `cbir.spec`).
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

    def fit(self, collection: Sequence[Matrix]) -> None:  # noqa: B027
        """Learn whatever the metric needs from the whole collection, before the first query."""

    def taught(self, liked: Floats) -> "Metric":
        """The metric for a query with these (E, D) liked examples. Most learn nothing from them."""
        return self

    @abstractmethod
    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        """The float64 (N,) distances from a float64 (D,) query to a block of rows."""

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        """The float64 (Q, N) distances from float64 (Q, D) queries to a block of rows."""
        return np.stack([self.distances(query, matrix) for query in queries])

    def paired(self, queries: Floats, vectors: Floats) -> Floats:
        """The (n,) distances from each of n queries to its own vector. Both are float64 (n, D)."""
        singles = (Matrix(vector[:, None].astype(np.float32)) for vector in vectors)
        return np.concatenate(list(map(self.distances, queries, singles)))

    def gathered(self, queries: Floats, owners: Ints, matrix: Matrix, rows: Ints) -> Floats:
        """`paired` for the n queries `queries[owners]` and n rows of a matrix."""
        return self.paired(np.asarray(queries[owners], np.float64), matrix.vectors(rows))

    def rows_at_once(self, dimensions: int) -> int:
        """The best size for a block of rows. Long blocks stream well, if few dimensions are read at a time."""
        return min(1 << 15, (1 << 24) // dimensions)

    def bound(self, query: Vector, matrix: Matrix) -> Bound | None:
        """Lower bounds for one float64 query, if the metric has any. Neither the query nor any row is tiny."""
        return None

    def table_bound(self, queries: Floats, matrix: Matrix) -> TableBound | None:
        """Lower bounds for float32 (Q, D) queries together, if they are cheaper than a `bound` for each."""
        return None


class OwnMetric(Metric):
    """A metric made for one descriptor, which names it in its form."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.own == cls.name


class TableMetric(Metric):
    """A metric that is defined for many queries at once, because they share work on the stored rows."""

    @abstractmethod
    def table(self, queries: Floats, matrix: Matrix) -> Floats: ...

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        return np.asarray(self.table(query[None], matrix)[0])


class Expanded(TableMetric):
    """A metric whose definition, `paired`, expands to a faster formula, as Σ(q − t)² does to q·q + t·t − 2 q·t.

    Such a formula subtracts large terms, so it loses its digits where q is close to t. Those pairs are measured again
    by the definition.
    """

    root: ClassVar[bool] = False
    """The formula gives the square of the distance."""

    @abstractmethod
    def paired(self, queries: Floats, vectors: Floats) -> Floats: ...

    @abstractmethod
    def expansion(self, queries: Floats, matrix: Matrix) -> tuple[Floats, Floats]:
        """The formula's float64 (Q, N) values, and for each query the size of the terms that may cancel."""

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        if len(queries) == 1 and matrix.values.size <= _FEW_NUMBERS:
            return self.paired(queries.repeat(len(matrix), axis=0), matrix.wide.T)[None]
        table, sizes = self.expansion(queries, matrix)
        floors = CANCELLED * sizes
        if (table.min(axis=1, initial=np.inf) < floors).any():
            self.repair(table, table < floors[:, None], queries, matrix)
        return np.sqrt(table, out=table) if self.root else table

    def repair(self, table: Floats, cancelled: Mask, queries: Floats, matrix: Matrix) -> None:
        """Replace the formula's values by the definition's, wherever the (Q, N) mask `cancelled` is set."""
        # Perhaps many equal frames: measure each once.
        if np.count_nonzero(cancelled) > 8 * sum(table.shape):
            (ours, our_groups), (theirs, their_groups) = _distinct(queries), _distinct(matrix.values.T)
            if len(ours) * len(theirs) < table.size:
                table[:] = self.squared(self.table(queries[ours], matrix[theirs]))[our_groups][
                    :, their_groups
                ]
                return
        owners, rows = np.divmod(np.flatnonzero(cancelled), len(matrix))
        for some in threads.slices(len(rows), (1 << 15) // queries.shape[1]):
            distances = self.paired(queries[owners[some]], matrix.values.T[rows[some]].astype(np.float64))
            table[owners[some], rows[some]] = self.squared(distances)

    def squared(self, distance: Any) -> Any:
        """A distance, or an array of them, on the scale of the formula."""
        return distance**2 if self.root else distance


def _distinct(vectors: Floats) -> tuple[Ints, Ints]:
    """The first of each group of equal (n, D) vectors, and the (n,) group of each."""
    firsts: dict[bytes, int] = {}
    leaders = [firsts.setdefault(vector.tobytes(), number) for number, vector in enumerate(vectors)]
    return np.unique(leaders, return_inverse=True)


def unrounded(distance: Any) -> Any:
    """More than any value that float32 rounds to this distance, or to each of an array of them."""
    return distance + abs(distance) * 2.0**-22 + 1e-37


def slack(dimensions: int) -> float:
    """Twice the largest relative error of a float32 sum of this many terms, each of a few operations."""
    return (dimensions + 32) * 2.0**-23


METRICS: registry.Registry[type[Metric]] = registry.METRICS
F = TypeVar("F", bound=Callable[..., Any])


def metric(name: str, *, histogram: bool = False, vectorized: bool = True) -> Callable[[F], F]:
    """Register `function(query, vectors, **options)` as a metric, for use as in `-m NAME`.

    The function gets a (D,) query and (N, D) stored vectors, both float64, and returns their (N,) distances: smaller
    is closer. It is called on blocks of rows, from several threads. The first paragraph of its docstring is its help.
    Parameters with defaults are its options, as in `NAME:key=value`, and their annotations say what they accept.

        @cbir.metric("lorentzian")
        def lorentzian(query, vectors, scale: float = 1.0):
            '''Σ ln(1 + scale·|q − t|).'''
            return np.log1p(scale * np.abs(vectors - query)).sum(axis=1)

    A subclass of `Metric`, which can also prune, is registered in the same way.

    Args:
        name: Lower-case letters, digits, `-` and `_`. A name that is taken is refused.
        histogram: The function makes sense only for histograms, and is refused for other descriptors.
        vectorized: If false, the function gets one (D,) stored vector at a time and returns one number, as SciPy's
            distance functions do. That is far slower.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        raise UsageError(
            f'a metric needs a name of lower-case letters, digits, - and _, as in @cbir.metric("mine"), not {name!r}'
        )

    def register(definition: F) -> F:
        if taken := METRICS.get(name):
            raise UsageError(f"there is already a metric called {name}, in {taken.__module__}")
        is_class = isinstance(definition, type) and issubclass(definition, Metric)
        kind: Any = definition if is_class else _from_function(definition, histogram, vectorized)
        kind.name = name
        METRICS[name] = kind
        return definition

    return register


def _from_function(function: Callable[..., Any], histogram: bool, vectorized: bool) -> type[Metric]:
    class FunctionMetric(Metric):
        __doc__, __module__ = inspect.getdoc(function) or "", function.__module__

        def __init__(self, form: Form, /, **options: Any) -> None:
            super().__init__(form)
            self._options = options

        __init__.__wrapped__ = function  # type: ignore[attr-defined]  # So its options are the function's.

        @classmethod
        def suits(cls, form: Form) -> bool:
            return form.histogram if histogram else not form.encoded

        def fit(self, collection: Sequence[Matrix]) -> None:
            """Refuse a function that mixes rows up, since its results would depend on the size of a block."""
            for sample in (matrix[:: -(-len(matrix) // 5)] for matrix in collection if len(matrix)):
                query = sample.wide[:, 0]
                together = self.distances(query, sample)
                alone = self.paired(np.tile(query, (len(sample), 1)), sample.wide.T)
                if not np.allclose(together, alone, rtol=1e-4, atol=1e-4 * np.abs(together).max() + 1e-7):
                    raise CbirError(
                        f"the metric {self.name} gives a vector another distance when it comes with other vectors; "
                        "does a sum, norm or maximum in it lack axis=1?"
                    )

        def rows_at_once(self, dimensions: int) -> int:
            return (1 << 16) // dimensions  # The function's temporaries stay in the cache.

        def distances(self, query: Vector, matrix: Matrix) -> Floats:
            # The function may overwrite them.
            query, vectors = (query.copy(), matrix.values.T.astype(np.float64))
            try:
                if vectorized:
                    result = function(query, vectors, **self._options)
                else:
                    result = [function(query.copy(), vector, **self._options) for vector in vectors]
                distances = np.asarray(result, np.float64)
            except Exception as error:
                shapes = f"{query.shape} and {vectors.shape if vectorized else query.shape}"
                raise plugins.failure(f"the metric {self.name} failed on shapes {shapes}", error) from error
            if distances.shape != (len(matrix),):
                raise CbirError(
                    f"the metric {self.name} must return one distance for each vector, but gave shape "
                    f"{distances.shape} for vectors of shape {vectors.shape}; sum with axis=1, or declare a "
                    "function of two single vectors with vectorized=False"
                )
            if not (np.abs(distances) < 1e38).all():
                raise CbirError(
                    f"the metric {self.name} gave NaN or a distance beyond 1e38, which cannot be ranked"
                )
            return distances

    return FunctionMetric
