"""ImageRover's distance, in which liked examples choose the metric and the weight of each part of the vector."""

import copy
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics.base import Form, Metric, metric
from cbir.metrics.matrix import Matrix
from cbir.spec import between

_SAMPLE = 64  # Rows. The mean distances are taken over their 2,016 pairs.
_EPSILON = 0.1
"""Limits the weight of a part in which the liked examples are equal, to about ten times that of an ordinary part."""


@metric("imagerover")
class ImageRover(Metric):
    """ImageRover's feedback: the liked examples choose a Minkowski distance and a weight for each part.

    Each part's Minkowski distance is divided by its mean over the collection, and the result is the weighted mean of
    those. Every part starts with the first of the `orders`, and the same weight. With two liked examples or more,
    counting the query, each part takes the order that gives the least mean distance η among them, and the weight 1/(η +
    0.1). The default orders, the 0.1, and estimating the collection's means on 64 pictures are our choices.

    Use this to study the paper's method. `parts` gains more from feedback, since its weights also learn from the
    unliked examples. With the `imagerover` descriptor on Corel-1K, one round raises the mAP on the unjudged images from
    0.394 to 0.476 by this metric, from 0.399 to 0.507 by `parts`, and from 0.370 to 0.464 by `l1`, where only the query
    moves.

    Sclaroff, Taycher and La Cascia, "ImageRover: a content-based image browser for the World Wide Web", 1997.
    """

    def __init__(
        self, form: Form, orders: Annotated[tuple[float, ...], between(0.25, 16)] = (1.0, 2.0)
    ) -> None:
        super().__init__(form)
        self._orders = orders
        self._parts = [slice(part.start, part.stop) for part in form.parts]
        self._means = np.ones((len(self._parts), len(orders)))
        self.choices = np.zeros(len(self._parts), np.intp)
        """For each part, a place in `orders`."""
        self.weights = np.full(len(self._parts), 1 / len(self._parts))

    @classmethod
    def suits(cls, form: Form) -> bool:
        return bool(form.parts)

    def fit(self, collection: Sequence[Matrix]) -> None:
        step = -(-sum(map(len, collection)) // _SAMPLE)
        if step and len(sample := np.hstack([matrix.values[:, ::step] for matrix in collection]).T) > 1:
            means = self._mean_distances(sample)
            self._means = np.where(means > 0, means, 1)

    def taught(self, liked: Floats) -> "ImageRover":
        if len(liked) < 2:
            return self
        spreads, taught = self._mean_distances(liked) / self._means, copy.copy(self)
        weights = 1 / (spreads.min(axis=1) + _EPSILON)
        taught.choices, taught.weights = spreads.argmin(axis=1), weights / weights.sum()
        return taught

    def rows_at_once(self, dimensions: int) -> int:
        return 1024

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        total = np.zeros(len(matrix))
        for part, choice, weight, means in zip(
            self._parts, self.choices, self.weights, self._means, strict=True
        ):
            gaps = matrix.values[part] - query[part, None]
            total += np.linalg.norm(gaps, self._orders[choice], axis=0) * (weight / means[choice])
        return total

    def _mean_distances(self, vectors: Floats) -> Floats:
        """The (parts, orders) mean distances over all pairs of (n, D) vectors."""
        sums = np.zeros_like(self._means)
        for at in range(1, len(vectors)):
            gaps = vectors[:at] - vectors[at].astype(np.float64)
            sums += [
                [np.linalg.norm(gaps[:, part], order, axis=1).sum() for order in self._orders]
                for part in self._parts
            ]
        return sums / (len(vectors) * (len(vectors) - 1) / 2)
