"""Rating every picture from a few rated examples, by ridge regression on their vectors.

Oliva and Torralba, "Modeling the shape of the scene", IJCV 42(3), 2001, estimate openness and the like in this way.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.analysis.labels import BY_MEANING, Request, with_vectors
from cbir.arrays import Floats, Mask, Vector
from cbir.descriptors import Descriptor, expand_groups
from cbir.errors import CbirError, UsageError
from cbir.indexing.cells import read_number
from cbir.metrics import LARGEST, Matrix
from cbir.metrics.covariance import principal_axes
from cbir.paths import shown
from cbir.search.collection import Collection
from cbir.search.method import Method, default_descriptor
from cbir.search.searcher import Searcher

PENALTIES = np.geomspace(1e-3, 1e3, 25)
"""The strengths of the ridge that are tried, on vectors whose variances add up to 1."""


class Rating(NamedTuple):
    """A picture's estimated rating. An example has its own."""

    path: str
    rating: float


class Ratings(list[Rating]):
    """A `Rating` for each picture, the highest first, and how well the examples were each rated from the others."""

    method = ""
    examples: frozenset[str] = frozenset()
    """The paths of the examples."""
    error = 0.0
    """The root mean square of the leave-one-out errors."""
    baseline = 0.0
    """The same for guessing the mean of the other examples, without looking at any picture."""


class Ridge(NamedTuple):
    """The estimate x·weights + offset."""

    weights: Vector
    offset: float
    error: float
    """The root mean square of the leave-one-out errors."""


def rate(
    collection: Collection, examples: Mapping[int, Sequence[str]], method: str | None, among: Mask | None
) -> Ratings:
    """Rate the rows of `among` from `examples`, which gives the ratings of some rows as text. Several are averaged."""
    numbers = _numbers(examples, collection)
    given = {
        collection.same_path(row)[0]: float(np.mean([numbers[text] for text in texts]))
        for row, texts in sorted(examples.items())
    }
    given = with_vectors(collection, names := _descriptors(collection, method), given)
    if len(given) < 3 or len({*given.values()}) < 2:
        raise CbirError("rating needs three examples or more, and not all with the same number")
    known, targets = list(given), np.array(list(given.values()))
    request = Request(collection, method, None, 0, among)
    request.choose(searcher := Searcher(collection, Method("+".join(names), names, None)))

    vectors = [collection.vectors(name, known).astype(np.float64) for name in names]
    scales = [1 / math.sqrt(len(names) * each.var(axis=0).sum() or 1) for each in vectors]
    ridge = fit_ridge(np.hstack([each * scale for each, scale in zip(vectors, scales, strict=True)]), targets)
    weights = np.split(ridge.weights, np.cumsum([each.shape[1] for each in vectors[:-1]], dtype=int))
    estimates = np.full(len(collection), ridge.offset)
    for name, its_weights, scale in zip(names, weights, scales, strict=True):
        estimates += _products(its_weights * scale, collection.matrices(name))
    estimates = estimates.round(5 - math.floor(math.log10(np.ptp(targets))))
    estimates[known] = targets

    rows = np.flatnonzero(request.chosen)
    rows = rows[np.argsort(-estimates[rows], kind="stable")]
    ratings = Ratings(map(Rating, shown(map(collection.path, rows.tolist())), estimates[rows].tolist()))
    ratings.method, ratings.examples = searcher.name, frozenset(shown(map(collection.path, known)))
    ratings.error, ratings.baseline = ridge.error, float(targets.std() * len(known) / (len(known) - 1))
    return ratings


def fit_ridge(vectors: Floats, targets: Vector) -> Ridge:
    """The ridge regression of (n,) targets on (n, D) vectors, at the penalty with the least leave-one-out error.

    No refitting is needed: an example's error when left out is its residual over 1 − its leverage.
    """
    mean, axes, variances = principal_axes([Matrix(vectors.T)], len(vectors))
    scores, centred = (vectors - mean) @ axes.T, targets - targets.mean()
    gains = 1 / (variances[:, None] * (len(vectors) - 1) + PENALTIES)
    coefficients = gains * (centred @ scores)[:, None]
    leverages = scores**2 @ gains + 1 / len(vectors)
    errors = np.sqrt(np.mean(((centred[:, None] - scores @ coefficients) / (1 - leverages)) ** 2, axis=0))
    weights = coefficients[:, errors.argmin()] @ axes
    return Ridge(weights, float(targets.mean() - mean @ weights), float(errors.min()))


def _descriptors(collection: Collection, method: str | None) -> list[str]:
    """The stored descriptors that a method names, provided that their numbers can be weighted and added."""
    usable = [
        name
        for name in collection.vector_descriptors
        if not (collection.descriptors[name].is_available and Descriptor(name).form.encoded)
    ]
    method = method or default_descriptor(usable or [*collection.descriptors], BY_MEANING)
    names = []
    for text in expand_groups(method.split("+"), collection.descriptors):
        if text.strip() not in collection.descriptors and re.search("[/@]", text):
            raise UsageError(f"ratings are fitted to the vectors themselves; give {text} no metric or weight")
        if (name := collection.stored_name(text)) not in usable:
            raise UsageError(
                f"{name} is not a vector of measurements; rate by another, such as gist or blend"
            )
        names.append(name)
    return list(dict.fromkeys(names))


def _numbers(examples: Mapping[int, Sequence[str]], collection: Collection) -> dict[str, float]:
    """The value of each rating. The decimal mark is a point, or a comma if that fits more of them."""
    rows = {text: row for row, texts in examples.items() for text in texts}
    by_point, by_comma = ({text: read_number(text, mark) for text in rows} for mark in ".,")
    point_faults, comma_faults = ([*each.values()].count(None) for each in (by_point, by_comma))
    numbers = {}
    for text, number in (by_comma if comma_faults < point_faults else by_point).items():
        is_ambiguous = point_faults == comma_faults == 0 and "," in text
        if number is None or is_ambiguous or abs(number) >= LARGEST:
            raise CbirError(
                f"{_path(collection, rows[text])} is rated {text!r}; write a plain number, such as 3 or 0.75"
            )
        numbers[text] = number
    return numbers


def _products(weights: Vector, matrices: Sequence[Matrix]) -> Vector:
    """The float64 (N,) product of (D,) weights with every row."""
    step = (1 << 19) // len(weights)
    blocks = [matrix.values[:, rows] for matrix in matrices for rows in threads.slices(len(matrix), step)]
    return np.concatenate(list(threads.parallel_map(lambda block: weights @ block, blocks)))


def _path(collection: Collection, row: int) -> str:
    return shown([collection.path(row)])[0]
