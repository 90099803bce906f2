"""Colour quantisers: each sorts a picture's pixels into numbered bins.

Smith, "Color for image retrieval", chapter 11 of Castelli and Bergman (eds.), Image Databases, Wiley 2002,
section 11.2.2, describes scalar and vector quantisation and the 166 HSV colours.
"""

import math
import re
from abc import ABC, abstractmethod
from functools import cache
from itertools import product

import numpy as np

from cbir.arrays import Bytes, Floats, Ints
from cbir.images.picture import Picture, shared
from cbir.images.spaces import SPACES, Space, channels, hexcone

# Greys, and ratios such as 1/4, lie exactly on the edges of bins. Adding this share of a bin, which is more
# than float32's error, puts them in the upper bin on every processor.
_EDGE_MARGIN = 1e-4

MAX_CODEBOOK_COLORS = 1024
NAMED_CODEBOOKS = {
    "vga": "000000-c0c0c0-808080-ffffff-800000-ff0000-800080-ff00ff-"
    "008000-00ff00-808000-ffff00-000080-0000ff-008080-00ffff",
    "web": "-".join(map("".join, product(["00", "33", "66", "99", "cc", "ff"], repeat=3))),
}


class Quantizer(ABC):
    """A partition of the colours into `size` bins."""

    size: int
    span: float | None = None
    """The distance between two of `colors` at which their similarity is 0, where a paper sets one."""

    @abstractmethod
    def assign(self, picture: Picture) -> Ints:
        """The (H, W) bin of each pixel. Call `quantize`, which computes this once for each picture."""

    @abstractmethod
    def colors(self) -> Floats:
        """The (size, C) colours of the bins, as Cartesian points."""

    @abstractmethod
    def near(self, number: int) -> Ints:
        """A bin and its neighbours, in rising order."""

    def around(self, picture: Picture, x: int, y: int) -> Ints:
        """The bin of one pixel, and its neighbours."""
        return self.near(int(quantize(picture, self)[y, x]))


@shared
def quantize(picture: Picture, quantizer: Quantizer) -> Ints:
    """The (H, W) bin of each pixel, in the narrowest unsigned type."""
    return quantizer.assign(picture).astype(np.min_scalar_type(quantizer.size - 1), copy=False)


class Grid(Quantizer):
    """Scalar quantisation: each channel's range in equal bins, 65,536 at most. The last channel varies fastest."""

    def __init__(self, space: Space, bins: tuple[int, ...]) -> None:
        self.space, self.bins, self.size = space, bins, math.prod(bins)
        self.span = math.sqrt(5) if space is SPACES["hsv"] else None

    def assign(self, picture: Picture) -> Ints:
        return self.assign_values(
            picture.planes if self.space is SPACES["rgb"] else channels(picture, self.space)
        )

    def assign_values(self, values: Floats | Bytes) -> Ints:
        """The bins of (C, ...) channels, or of the bytes of R, G and B."""
        numbers = np.zeros(values.shape[1:], np.uint16)
        for channel, count, low, high in zip(values, self.bins, self.space.low, self.space.high, strict=True):
            if count == 1:
                continue
            if channel.dtype == np.uint8:
                level = channel * np.uint16(count) // 255
            else:
                level = (channel - low) * (count / (high - low)) + _EDGE_MARGIN
            numbers *= count
            level = level.clip(level.dtype.type(0), level.dtype.type(count - 1))
            numbers += level.astype(np.uint16, copy=False)
        return numbers

    def colors(self) -> Floats:
        shares = (self._coordinates() + 0.5) / self.bins
        return self.space.points((self.space.low + shares * np.subtract(self.space.high, self.space.low)).T).T

    def near(self, number: int) -> Ints:
        coordinates = self._coordinates()
        steps = np.abs(coordinates - coordinates[number])
        if self.space.radius:
            steps[:, 0] = np.minimum(steps[:, 0], self.bins[0] - steps[:, 0])
        return np.flatnonzero(steps.max(axis=1) <= 1)

    def _coordinates(self) -> Ints:
        """The (size, C) level of each bin along each channel."""
        return np.indices(self.bins).reshape(len(self.bins), -1).T


@cache
def grid(space: Space, bins: tuple[int, ...]) -> Grid:
    """The `Grid` with these bins. It is cached, so that descriptors share its work on a picture."""
    return Grid(space, bins)


class Hsv166(Quantizer):
    """Smith's 18 hues × 3 saturations × 3 values, and then 4 greys, computed exactly.

    Smith gives no thresholds, so these are ours: a pixel whose s or v is under 0.1 is grey, and the rest of s
    and of v is cut at 0.4 and 0.7.
    """

    size = 166
    span = math.sqrt(5)
    _FIRST_GREY = 162
    _COLORED = Grid(SPACES["hsv"]._replace(low=(0, 0.1, 0.1)), (18, 3, 3))

    def assign(self, picture: Picture) -> Ints:
        arc, chroma, top = hexcone(picture.planes)
        # For integers this small, float32 division gives a whole number only if the exact quotient is one.
        hue = ((3 * arc).astype(np.float32) / (chroma + (chroma == 0))).astype(np.uint8)
        return self.bins_of(hue, chroma, top, top)

    def bins_of(self, hue: Bytes, chroma: Ints, full_chroma: Ints | np.int16, value: Ints) -> Bytes:
        """The bins of colours with `hue` in 0..17, saturation `chroma / full_chroma` and `value` in 0..255."""
        tenfold = 10 * chroma
        saturation = (tenfold >= 4 * full_chroma).view(np.uint8) + (tenfold >= 7 * full_chroma).view(np.uint8)
        bins = 9 * hue + 3 * saturation + (value >= 102).view(np.uint8) + (value >= 179).view(np.uint8)
        grey = (tenfold < full_chroma) | (value <= 25)
        # This is np.where(grey, grey's bin, bins), without its slow branches.
        bins += grey.view(np.uint8) * (self._FIRST_GREY + (value.astype(np.uint8) >> 6) - bins)
        return np.asarray(bins)

    def colors(self) -> Floats:
        greys = [(0, 0, (level + 0.5) / 4) for level in range(4)]
        return np.concatenate([self._COLORED.colors(), greys])

    def near(self, number: int) -> Ints:
        # A grey touches the least saturated bins of every hue whose values overlap its own.
        within_hue = np.arange(self._FIRST_GREY) % 9
        touching = np.array([np.isin(within_hue, values) for values in ([0], [0, 1], [1, 2], [2])])
        if number < self._FIRST_GREY:
            return np.concatenate(
                [self._COLORED.near(number), self._FIRST_GREY + np.flatnonzero(touching[:, number])]
            )
        greys = np.arange(max(number - 1, self._FIRST_GREY), min(number + 2, self.size))
        return np.concatenate([np.flatnonzero(touching[number - self._FIRST_GREY]), greys])


HSV166 = Hsv166()


class Chroma(Quantizer):
    """Crosta's colour ids: those bins of a grid on the a*b* or u*v* plane that some sRGB colour falls in."""

    def __init__(self, space: Space, bins: tuple[int, ...]) -> None:
        self._grid = grid(space, (1, *bins))
        # The six faces of the RGB cube reach every chromaticity that its inside does.
        faces = np.indices((2, 256, 256), np.uint8).reshape(3, -1)
        faces[0] *= 255
        reached = np.zeros(self._grid.size, bool)
        for axis in range(3):
            reached[self._grid.assign_values(space.convert(np.roll(faces, axis, axis=0)))] = True
        self._grid_bins = np.flatnonzero(reached)
        self._ids = np.maximum(reached.cumsum() - 1, 0).astype(np.uint16)
        self.size = len(self._grid_bins)

    def assign(self, picture: Picture) -> Ints:
        return np.asarray(self._ids.take(quantize(picture, self._grid)))

    def colors(self) -> Floats:
        return self._grid.colors()[self._grid_bins, 1:]

    def near(self, number: int) -> Ints:
        return np.flatnonzero(np.isin(self._grid_bins, self._grid.near(self._grid_bins[number])))


@cache
def chroma(space: Space, bins: tuple[int, ...]) -> Chroma:
    """The cached `Chroma` with these bins."""
    return Chroma(space, bins)


class Codebook(Quantizer):
    """Vector quantisation: each pixel goes to the nearest of a list of colours, by Euclidean distance in a space."""

    _NEIGHBORS = 8
    _PIXELS_AT_ONCE = 1024

    def __init__(self, space: Space, text: str) -> None:
        digits = NAMED_CODEBOOKS.get(text, text).replace("-", "")
        rgb = np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 3)
        self._space, self.size = space, len(rgb)
        self._points = space.points(space.convert(rgb.T)).T.astype(np.float64)

    def assign(self, picture: Picture) -> Ints:
        pixels = self._space.points(channels(picture, self._space)).reshape(self._points.shape[1], -1).T
        # The colour c nearest to a pixel p has the greatest p·c − |c|²/2. The small rising term is larger than
        # rounding errors, so the first of two equally near colours always wins.
        offsets = (self._points**2).sum(axis=1) / 2 + 1e-11 * np.arange(self.size)
        nearest = [
            (pixels[start : start + self._PIXELS_AT_ONCE] @ self._points.T - offsets).argmax(axis=1)
            for start in range(0, len(pixels), self._PIXELS_AT_ONCE)
        ]
        return np.concatenate(nearest).reshape(picture.height, picture.width)

    def colors(self) -> Floats:
        return self._points

    def near(self, number: int) -> Ints:
        distances = ((self._points - self._points[number]) ** 2).sum(axis=1)
        return np.sort(np.argsort(distances, kind="stable")[: 1 + min(self._NEIGHBORS, self.size // 4)])


@cache
def codebook_quantizer(space: Space, text: str) -> Codebook:
    """The cached `Codebook` of the colours in `text`, which is as `canonical_codebook` gives it."""
    return Codebook(space, text)


def canonical_codebook(text: str) -> str:
    """Check a codebook as typed. Returns its name if it has one, or else six hex digits a colour, joined by -."""
    text = text.lower()
    colors = [color.strip().removeprefix("#") for color in NAMED_CODEBOOKS.get(text, text).split("-")]
    if not all(re.fullmatch("([0-9a-f]{3}){1,2}", color) for color in colors):
        names = ", ".join(NAMED_CODEBOOKS)
        raise ValueError(f"it must be {names}, or hex colours joined by -, such as ff0000-ffffff-000000")
    colors = [color if len(color) == 6 else "".join(2 * digit for digit in color) for color in colors]
    if not 2 <= len(set(colors)) == len(colors) <= MAX_CODEBOOK_COLORS:
        raise ValueError(f"it must list 2 to {MAX_CODEBOOK_COLORS} colours, each once")
    text = "-".join(colors)
    return next((name for name, listed in NAMED_CODEBOOKS.items() if listed == text), text)
