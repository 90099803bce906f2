"""Locating an object in a scene by its colours: the backprojection of Swain and Ballard, "Color indexing" (1991)."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats
from cbir.descriptors.pooling import count, normalized
from cbir.images.decode import ImageLike, load_sizes
from cbir.images.quantizers import grid, quantize
from cbir.images.spaces import SPACES

COLORS = grid(SPACES["opponent"], (16, 16, 8))
_SIZE = 256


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


class Box(NamedTuple):
    """In pixels of a reduced scene."""

    left: int
    top: int
    width: int
    height: int


class Target:
    """The object that fills a model picture, or that its transparency cuts out."""

    def __init__(self, model: ImageLike) -> None:
        pictures, (width, height), _ = load_sizes(model, [_SIZE])
        self.colors, self.opaque = quantize(pictures[_SIZE], COLORS), pictures[_SIZE].opaque
        self.histogram = normalized(count(self.colors, COLORS.size, self.opaque), "l1")
        self.area, self.aspect = width * height, width / height


class Scene:
    """A reduced picture in which to look for a target.

    Attributes:
        colors: (H, W), each pixel's bin.
        projection: (H, W), min(M/I, 1) for each pixel's bin, with M the target's histogram and I the scene's.
    """

    def __init__(self, image: ImageLike, target: Target) -> None:
        pictures, (width, height), _ = load_sizes(image, [_SIZE])
        self.colors, self._target = quantize(pictures[_SIZE], COLORS), target
        self._scales = width / self.colors.shape[1], height / self.colors.shape[0]
        share = np.clip(target.area / (width * height), 0.02, 0.25)
        wanted = target.histogram * share * self.colors.size
        self.projection = np.minimum(wanted / count(self.colors, COLORS.size, None).clip(1), 1)[self.colors]

    def best_box(self) -> Box:
        """The box of the target's shape whose projection differs most significantly from the rest's."""
        rows, columns = self.colors.shape
        integral = _integral(self.projection - self.projection.mean())
        candidates = [(0.0, Box(0, 0, columns, rows))]
        for side in np.geomspace(4, max(rows, columns), 40):
            for shape in self._target.aspect, 1 / self._target.aspect:  # The object may lie on its side.
                width, height = (
                    int(np.clip(side * stretch**0.5, 1, most))
                    for stretch, most in [(shape, columns), (1 / shape, rows)]
                )
                sums = _box_sums(integral, width, height)
                top, left = divmod(int(sums.argmax()), sums.shape[1])
                spread = (width * height * (1 - width * height / self.colors.size)) ** 0.5
                if sums[top, left] > 1e-6:
                    candidates.append((sums[top, left] / spread, Box(left, top, width, height)))
        return max(candidates)[1]

    def histogram(self, box: Box) -> Floats:
        """The shares of the colours in a box."""
        left, top, width, height = box
        return normalized(
            count(self.colors[top : top + height, left : left + width], COLORS.size, None), "l1"
        )

    def location(self, box: Box) -> Location:
        """A box as the answer."""
        left, top, width, height = box
        padded = np.pad(self.projection, [(side // 2, (side - 1) // 2) for side in (height, width)])
        heat = (_box_sums(_integral(padded), width, height) / (width * height)).clip(0, 1)
        place = np.array([left + width / 2, top + height / 2, *box]) * np.tile(self._scales, 3)
        x, y, left, top, width, height = place.astype(int).tolist()
        score = float(np.minimum(self.histogram(box), self._target.histogram).sum())
        return Location(x, y, left, top, width, height, score, heat)


def locate(model: ImageLike, scene: ImageLike) -> Location:
    """Find the object that fills `model`, or that its transparency cuts out, in `scene`.

    Each scene pixel gets min(M/I, 1) for its colour, with M and I the two histograms. Swain and Ballard then
    smooth with a disc of the object's known size. That is rarely known, so boxes of the model's shape are tried
    at many sizes, and the one that stands out most from the rest of the scene wins.
    """
    searched = Scene(scene, Target(model))
    return searched.location(searched.best_box())


def _integral(values: Floats) -> Floats:
    return np.pad(values.cumsum(axis=0).cumsum(axis=1), (1, 0))


def _box_sums(integral: Floats, width: int, height: int) -> Floats:
    down = integral[height:] - integral[:-height]
    return down[:, width:] - down[:, :-width]
