"""Quantisers: each sorts a picture's pixels into numbered buckets of colour."""

import math
from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from cbir.arrays import Bytes, Floats, Ints
from cbir.images.picture import Picture, shared
from cbir.images.spaces import SPACES, Space, channels, hexcone

# Greys, and ratios such as 1/4, lie exactly on edges of bins. This share of a bin is more than float32's
# error, so they fall on the upper side with every processor.
_EDGE_MARGIN = 1e-4


class Quantizer(ABC):
    """A partition of the colours into `size` buckets."""

    size: int
    span: float | None = None
    """The distance between two of `colors` that counts as wholly unlike, where a paper sets one."""

    @abstractmethod
    def assign(self, picture: Picture) -> Ints:
        """The (H, W) bucket of each pixel. `labels` remembers it."""

    @abstractmethod
    def colors(self) -> Floats:
        """The (size, C) points at which the buckets' colours lie."""

    @abstractmethod
    def near(self, bucket: int) -> Ints:
        """A bucket and its neighbours, in order."""

    def around(self, picture: Picture, x: int, y: int) -> Ints:
        """The bucket of one pixel, and its neighbours."""
        return self.near(int(labels(picture, self)[y, x]))


@shared
def labels(picture: Picture, quantizer: Quantizer) -> Ints:
    """The (H, W) bucket of each pixel, in the narrowest unsigned type."""
    return quantizer.assign(picture).astype(np.min_scalar_type(quantizer.size - 1), copy=False)


class Grid(Quantizer):
    """Scalar quantisation: each channel's range in equal bins, last channel fastest; 65,536 at most."""

    def __init__(self, space: Space, bins: tuple[int, ...]) -> None:
        self.space, self.bins, self.size = space, bins, math.prod(bins)
        self.span = math.sqrt(5) if space is SPACES["hsv"] else None

    def assign(self, picture: Picture) -> Ints:
        return self.assign_values(
            picture.planes if self.space is SPACES["rgb"] else channels(picture, self.space)
        )

    def assign_values(self, values: Floats | Bytes) -> Ints:
        """The buckets of (C, ...) channels, or of the bytes of R, G and B."""
        buckets = np.zeros(values.shape[1:], np.uint16)
        for channel, count, low, high in zip(values, self.bins, self.space.low, self.space.high, strict=True):
            if count == 1:
                continue
            if channel.dtype == np.uint8:
                place = channel * np.uint16(count) // 255
            else:
                place = (channel - low) * (count / (high - low)) + _EDGE_MARGIN
            buckets *= count
            buckets += place.clip(place.dtype.type(0), place.dtype.type(count - 1)).astype(
                np.uint16, copy=False
            )
        return buckets

    def colors(self) -> Floats:
        shares = (self._places() + 0.5) / self.bins
        return self.space.points((self.space.low + shares * np.subtract(self.space.high, self.space.low)).T).T

    def near(self, bucket: int) -> Ints:
        places = self._places()
        steps = np.abs(places - places[bucket])
        if self.space.radius:
            steps[:, 0] = np.minimum(steps[:, 0], self.bins[0] - steps[:, 0])
        return np.flatnonzero(steps.max(axis=1) <= 1)

    def _places(self) -> Ints:
        return np.indices(self.bins).reshape(len(self.bins), -1).T


@cache
def grid(space: Space, bins: tuple[int, ...]) -> Grid:
    """The one `Grid` with these bins, so that descriptors share its labels."""
    return Grid(space, bins)


class Hsv166(Quantizer):
    """Smith's 18 hues × 3 saturations × 3 values, and then 4 greys, computed exactly.

    A pixel whose s or v is under 0.1 is grey. The rest of s and of v is cut at 0.4 and 0.7.
    """

    size = 166
    span = math.sqrt(5)
    _GREYS = 162
    _HUES = Grid(SPACES["hsv"]._replace(low=(0, 0.1, 0.1)), (18, 3, 3))

    def assign(self, picture: Picture) -> Ints:
        arc, chroma, top = hexcone(picture.planes)
        # A quotient of small integers is rounded to a whole number only if it is one.
        hue = ((3 * arc).astype(np.float32) / (chroma + (chroma == 0))).astype(np.uint8)
        tenfold = 10 * chroma
        saturation = (tenfold >= 4 * top).view(np.uint8) + (tenfold >= 7 * top).view(np.uint8)
        buckets = 9 * hue + 3 * saturation + (top >= 102).view(np.uint8) + (top >= 179).view(np.uint8)
        grey = (tenfold < top) | (top <= 25)
        buckets += grey.view(np.uint8) * (self._GREYS + (top.astype(np.uint8) >> 6) - buckets)
        return np.asarray(buckets)

    def colors(self) -> Floats:
        greys = [(0, 0, (level + 0.5) / 4) for level in range(4)]
        return np.concatenate([self._HUES.colors(), greys])

    def near(self, bucket: int) -> Ints:
        # A grey touches the least saturated buckets of every hue whose values overlap its own.
        place = np.arange(self._GREYS) % 9
        touching = np.array([np.isin(place, values) for values in ([0], [0, 1], [1, 2], [2])])
        if bucket < self._GREYS:
            return np.concatenate(
                [self._HUES.near(bucket), self._GREYS + np.flatnonzero(touching[:, bucket])]
            )
        greys = np.arange(max(bucket - 1, self._GREYS), min(bucket + 2, self.size))
        return np.concatenate([np.flatnonzero(touching[bucket - self._GREYS]), greys])


HSV166 = Hsv166()


class Chroma(Quantizer):
    """Crosta's colour ids: the buckets of the a*b* or u*v* plane that some sRGB colour falls in."""

    def __init__(self, space: Space, bins: tuple[int, ...]) -> None:
        self._grid = grid(space, (1, *bins))
        # Seen along the lightness axis, the faces of the RGB cube cover all that its inside does.
        faces = np.indices((2, 256, 256), np.uint8).reshape(3, -1)
        faces[0] *= 255
        reached = np.zeros(self._grid.size, bool)
        for axis in range(3):
            reached[self._grid.assign_values(space.convert(np.roll(faces, axis, axis=0)))] = True
        self._buckets = np.flatnonzero(reached)
        self._ids = np.maximum(reached.cumsum() - 1, 0).astype(np.uint16)
        self.size = len(self._buckets)

    def assign(self, picture: Picture) -> Ints:
        return np.asarray(self._ids.take(labels(picture, self._grid)))

    def colors(self) -> Floats:
        return self._grid.colors()[self._buckets, 1:]

    def near(self, bucket: int) -> Ints:
        return np.flatnonzero(np.isin(self._buckets, self._grid.near(self._buckets[bucket])))


@cache
def chroma(space: Space, bins: tuple[int, ...]) -> Chroma:
    """The one `Chroma` with these bins."""
    return Chroma(space, bins)
