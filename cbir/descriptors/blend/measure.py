"""Everything that `blend` measures in a picture, before the map to few numbers."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from PIL import Image

from cbir.arrays import Floats
from cbir.descriptors.blend import network, statistics

SIDE = statistics.SIDE
LENGTHS = (network.LAYERS[-1].channels, *statistics.LENGTHS)
"""The blocks of the features: the network's, and then the histograms."""
COLORLESS = sum(LENGTHS[:4])
"""How many of the features, from the first, say something about a grey picture."""


def squared(image: Image.Image) -> Image.Image:
    """The picture at the one size that is measured, its brighter half on the left so that mirroring is moot."""
    square = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    columns = np.asarray(square).sum(axis=0, dtype=np.int32)
    if columns[: SIDE // 2].sum() < columns[SIDE // 2 :].sum():
        return square.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return square


def features(square: Image.Image, learned: Mapping[str, Floats]) -> Floats:
    """The root mean square of each of the network's maps, and the histograms. Each block has unit length."""
    pixels = np.asarray(square)
    maps = network.responses(pixels, learned)
    energy = _attention(len(maps)) @ np.square(maps).reshape(-1, maps.shape[2]) + 1e-12
    return np.concatenate([np.sqrt(energy / energy.sum()), *statistics.histograms(pixels)])


def greyness(square: Image.Image) -> float:
    """1 for a grey picture and 0 for a coloured one, with a ramp so that compression noise causes no jump."""
    differences = np.diff(np.asarray(square.reduce(4), np.float32))
    return min(1, max(0, (3 - float(np.sqrt(np.mean(differences**2)))) / 2))


@cache
def _attention(side: int) -> Floats:
    """A weight for each cell. Subjects tend to be central, and crops take the edges."""
    line = np.exp(-0.7 * np.linspace(-1, 1, side, dtype=np.float32) ** 2)
    return np.outer(line, line).ravel()
