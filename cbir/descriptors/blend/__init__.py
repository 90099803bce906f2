"""The default descriptor: histograms and a small network's responses, through a fixed map to 128 numbers."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import xxhash
from PIL import Image

from cbir.arrays import Array, Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blend import network, statistics
from cbir.images.picture import Picture

DIMENSIONS = 128
FILE = Path(__file__).with_name("learned.npy")


@cache
def _record() -> Array:
    """The file is one record with a field an array, which loads faster than an .npz."""
    return np.asarray(np.load(FILE))


@cache
def _learned() -> dict[str, Floats]:
    return {name: _record()[name].astype(np.float32) for name in _record().dtype.names or ()}


def _identity() -> str:
    return xxhash.xxh3_64_hexdigest(_record().tobytes())


@descriptor("blend", metric="cosine", weights=_identity, dimensions=DIMENSIONS)
def blend(picture: Picture) -> Vector:
    """Colour, texture and shape in 128 learned numbers: the best answers with nothing to download."""
    learned = _learned()
    vector = (features(squared(picture), learned) - learned["mean"]) @ learned["axes"]
    return np.asarray(vector / np.linalg.norm(vector))


def squared(picture: Picture) -> Image.Image:
    """The picture at the one shape and size that everything is measured at."""
    return picture.image.resize((statistics.SIDE, statistics.SIDE), Image.Resampling.BILINEAR)


def features(square: Image.Image, learned: Mapping[str, Floats]) -> Floats:
    """Everything that is measured, before the map."""
    return np.concatenate([network.responses(square, learned), *statistics.histograms(square)])
