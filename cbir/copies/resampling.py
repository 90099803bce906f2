"""Resizing as other programs do it, for any rows and columns of the result.

Resizing is separable: each axis is multiplied by a matrix that has one row of weights for each new pixel. The cubic
filters are the family of Mitchell and Netravali, "Reconstruction filters in computer graphics" (1988).
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from cbir.arrays import Array, Floats, Ints
from cbir.images.spaces import linear_light

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Filter(NamedTuple):
    weight: Callable[[Floats, float], Floats]
    """Of a source pixel at a signed distance, given a source pixel's width. Both are in the filter's units."""
    radius: float
    widens: bool = True
    """Whether its unit grows to the new pixel's width when it reduces. If not, it leaves aliasing."""


def _cubic(b: float, c: float, x: Floats, _: float) -> Floats:
    x = abs(x)
    inner = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b)
    outer = (((-b - 6 * c) * x + (6 * b + 30 * c)) * x - (12 * b + 48 * c)) * x + (8 * b + 24 * c)
    return np.where(x < 1, inner, outer * (x < 2))


def _lanczos(lobes: int, x: Floats, _: float) -> Floats:
    return np.where(abs(x) < lobes, np.sinc(x) * np.sinc(x / lobes), 0)


def _tent(x: Floats, _: float) -> Floats:
    return np.maximum(0, 1 - abs(x))


def _hamming(x: Floats, _: float) -> Floats:
    return np.asarray(np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (abs(x) < 1))


def _box(x: Floats, _: float) -> Floats:
    return np.asarray(abs(x - 1e-4) < 0.5, x.dtype)  # A tie goes to the later pixel.


def _area(x: Floats, width: float) -> Floats:
    return np.asarray((x + width / 2).clip(-0.5, 0.5) - (x - width / 2).clip(-0.5, 0.5))


def _corner(x: Floats, width: float) -> Floats:
    """The pixel under the new one's top left corner."""
    return _box((x + 0.5) / width, width)


LANCZOS = Filter(partial(_lanczos, 3), 3)
PICKING = Filter(_box, 0.5, widens=False), Filter(_corner, 1)
FILTERS = (
    LANCZOS,  # ImageMagick's default.
    Filter(partial(_cubic, 0, 0.5), 2),  # Pillow's, and nearly ffmpeg's.
    Filter(_area, 1),
    Filter(_tent, 1),
    Filter(_hamming, 1),
    Filter(_box, 0.5),
    Filter(_tent, 1, widens=False),  # OpenCV's, and Android's.
    Filter(partial(_cubic, 0, 0.75), 2, widens=False),
    Filter(partial(_lanczos, 4), 4, widens=False),
    *PICKING,
)


class Axis(NamedTuple):
    """Some rows or columns of a resized picture."""

    wanted: Ints
    step: float
    """A new pixel's width in source pixels."""
    length: int
    """The source's."""

    def weights(self, filter: Filter) -> tuple[Ints, Floats]:
        """For the N wanted pixels, the (N, T) source pixels that make them, and their weights."""
        unit = max(self.step, 1) if filter.widens else 1
        centres = (self.wanted[:, None] + 0.5) * self.step - 0.5
        reach = int(filter.radius * unit) + 1
        sources = centres.astype(np.intp) + np.arange(-reach, reach + 1)
        shares = filter.weight(((sources - centres) / unit).astype(np.float32), 1 / unit)
        shares *= (sources >= 0) & (sources < self.length)
        shares[:, reach] += 1e-6  # For a pixel that lies just outside the source.
        return sources.clip(0, self.length - 1), shares / shares.sum(axis=1, keepdims=True)

    def span(self) -> Ints:
        """The source pixels that any filter needs, even if the last new pixel moves by its own width."""
        return np.unique(self.weights(Filter(_tent, 5))[0])

    def matrix(self, filter: Filter, span: Ints) -> "csr_array[np.float32]":
        """The weights, with one column for each source pixel in `span`."""
        from scipy.sparse import csr_array

        sources, shares = self.weights(filter)
        columns = np.searchsorted(span[:-1], sources).ravel()
        starts = np.arange(0, shares.size + 1, shares.shape[1])
        return csr_array((shares.ravel(), columns, starts), (len(shares), len(span)))


def along(matrix: "csr_array[np.float32]", pixels: Array) -> Floats:
    """Resize the first axis. Overshoot is clipped after each axis, as in programs that work in whole numbers."""
    resized = matrix @ pixels.reshape(len(pixels), -1)
    return np.asarray(resized.clip(0, 255, out=resized).reshape(-1, *pixels.shape[1:]))


def to_light(pixels: Array) -> Floats:
    """Levels of 8 bits as amounts of light, from 0 to 255 too. Alpha is one already."""
    light = np.asarray(cv2.LUT(pixels, 255 * linear_light()), np.float32)
    np.atleast_3d(light)[..., 3:] = np.atleast_3d(pixels)[..., 3:]
    return light


def from_light(light: Floats) -> Floats:
    """The reverse of `to_light`, without rounding."""
    levels = np.where(light < 0.8, 12.92 * light, 1.055 * 255 * (light / 255) ** (1 / 2.4) - 0.055 * 255)
    np.atleast_3d(levels)[..., 3:] = np.atleast_3d(light)[..., 3:]
    return levels
