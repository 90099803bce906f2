"""Distances along the principal axes of the collection."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from cbir.arrays import Floats
from cbir.metrics.base import Form, metric
from cbir.metrics.colors import check_size
from cbir.metrics.covariance import PrincipalAxes, principal_axes
from cbir.metrics.mapped_cosine import MappedCosine
from cbir.metrics.matrix import Matrix
from cbir.metrics.quadratic import Mapped
from cbir.spec import between

EIGENIMAGES = 40
_MOST_WHITENED = 256
_PICTURES_AN_AXIS = 4


@metric("pca")
class Projected(Mapped):
    """The Euclidean distance along the collection's leading principal axes.

    This is Photobook's distance for appearance. It learns `axes` axes from the collection; N pictures have at most N −
    1. It takes at most 4,096 dimensions.

    Pentland, Picard and Sclaroff, "Photobook: content-based manipulation of image databases", IJCV 18(3), 1996.
    """

    root = True

    def __init__(self, form: Form, axes: Annotated[int, between(1, 4096)] = EIGENIMAGES) -> None:
        super().__init__(form)
        self._most = axes

    def fit(self, collection: Sequence[Matrix]) -> None:
        self._map = _fitted(self.name, collection, self._most).axes

    @property
    def map(self) -> Floats:
        return self._map


@metric("whitened")
class Whitened(MappedCosine):
    """The cosine distance along the collection's leading principal axes, each scaled to a variance of 1.

    Vectors are centred, projected on `axes` axes that are learned from the collection, and divided by the deviation
    along each. That plays down what many pictures share. It takes at most 4,096 dimensions.

    Whitening N pictures along all their N − 1 axes would put them all equally far apart. So the default, `axes=0`,
    takes one axis for every four pictures, from 2 to 256.

    Jégou and Chum, "Negative evidences and co-occurrences in image retrieval", ECCV 2012.
    """

    def __init__(self, form: Form, axes: Annotated[int, between(0, 4096)] = 0) -> None:
        super().__init__(form)
        self._most = axes

    def fit(self, collection: Sequence[Matrix]) -> None:
        supported = min(max(2, sum(map(len, collection)) // _PICTURES_AN_AXIS), _MOST_WHITENED)
        self._mean, axes, variances = _fitted(self.name, collection, self._most or supported)
        self._map = axes.T / np.sqrt(variances)

    def mapped(self, vectors: Floats) -> Floats:
        return (vectors - self._mean) @ self._map


def _fitted(name: str, collection: Sequence[Matrix], most: int) -> PrincipalAxes:
    """The principal axes. Where all rows are equal there are none, and the vectors' own axes stand in."""
    dimensions = len(collection[0].values)
    check_size(name, dimensions)
    found = principal_axes(collection, most)
    return found if len(found.axes) else PrincipalAxes(found.mean, np.eye(dimensions), np.ones(dimensions))
