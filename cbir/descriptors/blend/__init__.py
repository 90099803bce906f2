"""The default descriptor: histograms and a small network's responses, through a fixed map to 128 numbers."""

from functools import cache
from pathlib import Path

import numpy as np
import xxhash

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blend import measure
from cbir.images.picture import Picture

DIMENSIONS = 128
FILE = Path(__file__).with_name("learned.npy")
COLORS_FILE = FILE.with_name("colors.npy")


@cache
def _identity() -> str:
    return xxhash.xxh3_64_hexdigest(FILE.read_bytes())


@cache
def _learned() -> dict[str, Floats]:
    record = np.load(FILE)
    return {name: record[name].astype(np.float32) for name in record.dtype.names}


def _by_histogram(name: str, histogram: Vector) -> Vector:
    return unit(np.load(COLORS_FILE)[name].astype(np.float32) @ np.sqrt(histogram))


@descriptor("blend", metric="cosine", weights=_identity, dimensions=DIMENSIONS, by_histogram=_by_histogram)
def blend(picture: Picture) -> Vector:
    """Colour, texture and shape in 128 learned numbers: the best answers with nothing to download."""
    learned = _learned()
    square = measure.squared(picture.image)
    features = measure.features(square, learned)
    vector = unit((features - learned["mean"]) @ learned["axes"])
    if grey := measure.greyness(square):
        # Having no colour would outweigh all content, so predict the vector of the same scene in colour.
        shapes = features[: measure.COLORLESS] - learned["grey_mean"]
        predicted = unit(shapes @ learned["grey_axes"] + learned["grey_bias"])
        vector = unit(grey * predicted + (1 - grey) * vector)
    return vector


def unit(vectors: Floats) -> Floats:
    """Scale a vector, or each row, to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
