"""Locating an object in a scene by its colours: the backprojection of Swain and Ballard, "Color indexing" (1991)."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.descriptors.pooling import count
from cbir.images.decode import ImageLike, load_sizes
from cbir.images.quantizers import grid, quantize
from cbir.images.spaces import SPACES

_SIZE = 256
_COLORS = grid(SPACES["opponent"], (16, 16, 8))


class Location(NamedTuple):
    """The centre of the likeliest place, and the box around it, in pixels of the full-size scene."""

    x: int
    y: int
    left: int
    top: int
    width: int
    height: int
    score: float
    """The intersection of the box's histogram with the model's: 1 for the same colours, 0 for none of them."""
    heat: Floats
    """(H, W): the mean of the backprojection around each pixel of the reduced scene, from 0 to 1."""


def locate(model: ImageLike, scene: ImageLike) -> Location:
    """Find the object that fills `model`, or that its transparency cuts out, in `scene`.

    Each scene pixel gets min(M/I, 1) for its colour, with M and I the two histograms. Swain and Ballard then
    smooth with a disc of the object's known size. That is rarely known, so boxes of the model's shape are tried
    at many sizes, and the one that stands out most from the rest of the scene wins.
    """
    (models, model_size, _), (scenes, (full_width, full_height), _) = (
        load_sizes(each, [_SIZE]) for each in (model, scene)
    )
    colors = quantize(scenes[_SIZE], _COLORS)
    wanted = count(quantize(models[_SIZE], _COLORS), _COLORS.size, models[_SIZE].opaque)
    wanted /= wanted.sum() or 1
    share = np.clip(np.prod(model_size) / (full_width * full_height), 0.02, 0.25)
    ratio = np.minimum(wanted * share * colors.size / count(colors, _COLORS.size, None).clip(1), 1)
    projection = ratio[colors]

    left, top, width, height = _best_box(projection, model_size[0] / model_size[1])
    inside = count(colors[top : top + height, left : left + width], _COLORS.size, None) / (width * height)
    padded = np.pad(projection, [(side // 2, (side - 1) // 2) for side in (height, width)])
    heat = (_box_sums(_integral(padded), width, height) / (width * height)).clip(0, 1)
    scale = np.tile([full_width / colors.shape[1], full_height / colors.shape[0]], 3)
    place: Ints = (np.array([left + width / 2, top + height / 2, left, top, width, height]) * scale).astype(
        int
    )
    x, y, left, top, width, height = place.tolist()
    return Location(x, y, left, top, width, height, float(np.minimum(inside, wanted).sum()), heat)


def _best_box(projection: Floats, aspect: float) -> tuple[int, int, int, int]:
    """The left, top, width and height of the box whose mean differs most significantly from the rest's."""
    rows, columns = projection.shape
    integral, candidates = _integral(projection - projection.mean()), [(0.0, (0, 0, columns, rows))]
    for side in np.geomspace(4, max(rows, columns), 40):
        for shape in aspect, 1 / aspect:  # The object may lie on its side.
            width, height = (
                int(np.clip(side * stretch**0.5, 1, most))
                for stretch, most in [(shape, columns), (1 / shape, rows)]
            )
            sums = _box_sums(integral, width, height)
            top, left = divmod(int(sums.argmax()), sums.shape[1])
            spread = (width * height * (1 - width * height / projection.size)) ** 0.5
            if sums[top, left] > 1e-6:
                candidates.append((sums[top, left] / spread, (left, top, width, height)))
    return max(candidates)[1]


def _integral(values: Floats) -> Floats:
    return np.pad(values.cumsum(axis=0).cumsum(axis=1), (1, 0))


def _box_sums(integral: Floats, width: int, height: int) -> Floats:
    down = integral[height:] - integral[:-height]
    return down[:, width:] - down[:, :-width]
