"""A collection's eigenimages, and a picture rebuilt from them.

Turk and Pentland, "Eigenfaces for recognition", Journal of Cognitive Neuroscience 3(1), 1991.
"""

import math
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.errors import UsageError
from cbir.images.decode import ImageLike, load
from cbir.metrics.covariance import principal_axes
from cbir.search.collection import Collection
from cbir.search.method import stored_variant


class Reconstruction(NamedTuple):
    """A picture as the mean plus K eigenimages. Pictures are (side, side) standardised luma, as `eigenimage` gives."""

    original: Floats
    rebuilt: Floats
    """`mean` + Σ coefficient × eigenimage."""
    coefficients: Vector
    """(K,)."""
    mean: Floats
    eigenimages: Floats
    """(K, side, side), each of length 1. The collection varies most along the first."""

    @property
    def error(self) -> float:
        """The root mean square of what is left out: 0 if nothing is, and about 1 if the whole picture is."""
        return float(np.sqrt(np.mean((self.original - self.rebuilt) ** 2)))


def reconstruct(collection: Collection, image: ImageLike, axes: int) -> Reconstruction:
    """Rebuild a picture from that many of the collection's eigenimages, or from all if it has fewer."""
    if axes < 1:
        raise UsageError("the number of eigenimages must be at least 1")
    name = collection.stored_name(stored_variant("eigenimage", collection))
    vector = collection.descriptor(name)(load(image, collection.descriptors[name].size))
    mean, eigenimages, _ = principal_axes(collection.population(name), axes)
    coefficients, square = eigenimages @ (vector - mean), (math.isqrt(len(mean)),) * 2
    return Reconstruction(
        vector.reshape(square),
        (mean + coefficients @ eigenimages).reshape(square),
        coefficients,
        mean.reshape(square),
        eigenimages.reshape(-1, *square),
    )
