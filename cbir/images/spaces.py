"""The colour spaces that a descriptor's `space` option chooses from.

Bins divide each channel's range equally. A value on the edge between two bins goes to the upper one, and a value
outside the range goes to the first or last bin. The CIE spaces use the D65 white.

- `rgb`: sRGB values, 0..1.
- `hsv`: hue, saturation and value, each 0..1.
- `xyz`: CIE XYZ of linearised sRGB, from 0 to the white.
- `lab`: L* 0..100, a* −87..99, b* −108..95.
- `luv`: L* 0..100, u* −84..176, v* −135..108.
- `yiq`, `yuv`, `ycrcb`, `opp`: the matrices of Smith's equation 11.3 on `rgb`, over the range that the RGB cube
  reaches.
- `opponent`: O1 = (R−G)/√2, O2 = (R+G−2B)/√6, O3 = (R+G+B)/√3, over the range that the RGB cube reaches.
- `rg`: R/(R+G+B) and G/(R+G+B), 0..1. We take black as (⅓, ⅓).
- `transformed`: R, G and B, each standardised to mean 0 and standard deviation 1. A flat channel is 0. The range,
  −3..3, is our choice.
- `munsell`: hue 0..1, value −1.6..10, chroma 0..29.5.

Smith names Miyahara's transform to `munsell` without its constants, so these are our choice. X = .620R + .178G + .204B,
Y = .299R + .587G + .114B, Z = .056G + .942B and f(t) = 11.6 ∛t − 1.6. Value is f(Y). With θ the angle of (M1, M2) =
(f(X) − f(Y), 0.4 (f(Z) − f(Y))), hue and chroma are the angle and length of ((8.88 + 0.966 cos θ) M1, (8.025 + 2.558
sin θ) M2).

Smith, "Color for image retrieval", chapter 11 of Castelli and Bergman (eds.), Image Databases, Wiley 2002.

For `opponent`, `rg` and `transformed`: van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and
scene recognition", IEEE TPAMI 32(9), 2010.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from cbir.arrays import Bytes, Floats, Ints, Mask
from cbir.images.picture import Picture, shared

SpaceName = Literal[
    "rgb",
    "hsv",
    "xyz",
    "lab",
    "luv",
    "yiq",
    "yuv",
    "ycrcb",
    "opp",
    "opponent",
    "rg",
    "transformed",
    "munsell",
]
_Rows = Sequence[Sequence[float]]

_LUMA = (0.299, 0.587, 0.114)
_XYZ = ((0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227))
_D65 = (0.95047, 1.0, 1.08883)


class Space(NamedTuple):
    """A conversion from (3, ...) planes of 8-bit sRGB to float32 (C, ...) channels, and each channel's range."""

    convert: Callable[[Bytes], Floats]
    low: tuple[float, ...]
    high: tuple[float, ...]
    radius: int = 0
    """In a cylindrical space, the channel of distance from the axis. Channel 0 is then hue, in turns."""

    def points(self, values: Floats) -> Floats:
        """(C, ...) channels as Cartesian coordinates, between which Euclidean distance makes sense."""
        if not self.radius:
            return values
        angle, radius = 2 * np.pi * values[0], values[self.radius]
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), values[3 - self.radius]])


@shared
def channels(picture: Picture, space: Space) -> Floats:
    """The (C, H, W) channels of a picture."""
    if space.convert is standardized:
        return standardized(picture.planes, picture.mask)
    return space.convert(picture.planes)


def linear(*matrix: Sequence[float]) -> Space:
    """The space that `matrix` makes of R, G and B in 0..1."""
    low = tuple(sum(min(weight, 0) for weight in row) for row in matrix)
    high = tuple(sum(max(weight, 0) for weight in row) for row in matrix)
    return Space(partial(_linear_of_rgb, matrix), low, high)


def standardized(planes: Bytes, mask: Mask | None = None) -> Floats:
    """Each plane less its mean, over its standard deviation, both taken within `mask`. A flat plane is 0."""
    values = planes.reshape(3, -1).astype(np.float64)
    sample = values if mask is None else values[:, mask.ravel()]
    deviation = sample.std(axis=1, keepdims=True)
    values -= sample.mean(axis=1, keepdims=True)
    values /= np.where(deviation > 0, deviation, 1)
    return np.asarray(values.reshape(planes.shape), np.float32)


def hexcone(planes: Bytes) -> tuple[Ints, Ints, Ints]:
    """HSV as exact integers (arc, chroma, top): h = arc / (6 chroma), s = chroma / top and v = top / 255."""
    red, green, blue = wide = planes.astype(np.int16)
    top, bottom = wide.max(axis=0), wide.min(axis=0)
    chroma = top - bottom
    # Where green ≥ blue, this one sum equals each of the usual three cases of hue. The other half of the
    # hue circle is its mirror image.
    arc = green + blue - red + chroma - bottom
    arc += (green < blue) * (6 * chroma - 2 * arc)
    return arc, chroma, top


def _linear_of(matrix: _Rows, values: Floats) -> Floats:
    product = np.array(matrix, np.float32) @ values.reshape(3, -1)
    return product.reshape(len(matrix), *values.shape[1:])


def _linear_of_rgb(matrix: _Rows, planes: Bytes) -> Floats:
    return _linear_of(matrix, _rgb(planes))


def _rgb(planes: Bytes) -> Floats:
    return np.asarray(planes / np.float32(255))


def _hsv(planes: Bytes) -> Floats:
    arc, chroma, top = np.array(hexcone(planes), np.float32)
    return np.stack([arc / np.maximum(6 * chroma, 1), chroma / np.maximum(top, 1), top / 255])


def _rg(planes: Bytes) -> Floats:
    values = planes.astype(np.float32)
    values += planes.max(axis=0) == 0  # Black has the chromaticity of the other greys.
    return np.asarray(values[:2] / values.sum(axis=0))


@cache
def linear_light() -> Floats:
    """sRGB's decoding curve, for each of the 256 levels."""
    level = np.arange(256) / 255
    return np.where(level > 0.04045, ((level + 0.055) / 1.055) ** 2.4, level / 12.92).astype(np.float32)


def _xyz(planes: Bytes) -> Floats:
    return _linear_of(_XYZ, linear_light().take(planes))


def _cie_root(share: Floats) -> Floats:
    return np.where(share > 0.008856, np.cbrt(share), 7.787 * share + 16 / 116)


def _lab(planes: Bytes) -> Floats:
    x, y, z = (_cie_root(channel / white) for channel, white in zip(_xyz(planes), _D65, strict=True))
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _luv(planes: Bytes) -> Floats:
    x, y, z = _xyz(planes)
    lightness = 116 * _cie_root(y) - 16
    total, white = np.maximum(x + 15 * y + 3 * z, 1e-12), _D65[0] + 15 * _D65[1] + 3 * _D65[2]
    u, v = 4 * (x / total - _D65[0] / white), 9 * (y / total - _D65[1] / white)
    return np.stack([lightness, 13 * lightness * u, 13 * lightness * v])


def _munsell(planes: Bytes) -> Floats:
    """Munsell hue, value and chroma, after Miyahara's mathematical transform."""
    x, y, z = 11.6 * np.cbrt(_linear_of_rgb(((0.620, 0.178, 0.204), _LUMA, (0, 0.056, 0.942)), planes)) - 1.6
    m1, m2 = x - y, 0.4 * (z - y)
    angle = np.arctan2(m2, m1)
    s1, s2 = (8.88 + 0.966 * np.cos(angle)) * m1, (8.025 + 2.558 * np.sin(angle)) * m2
    return np.stack([np.arctan2(s2, s1) / (2 * np.pi) % 1, y, np.hypot(s1, s2)])


SPACES: dict[SpaceName, Space] = {
    "rgb": Space(_rgb, (0, 0, 0), (1, 1, 1)),
    "hsv": Space(_hsv, (0, 0, 0), (1, 1, 1), radius=1),
    "xyz": Space(_xyz, (0, 0, 0), _D65),
    # The ranges of `lab`, `luv` and `munsell` just enclose the colours of sRGB.
    "lab": Space(_lab, (0, -87, -108), (100, 99, 95)),
    "luv": Space(_luv, (0, -84, -135), (100, 176, 108)),
    "yiq": linear(_LUMA, (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)),
    "yuv": linear(_LUMA, (-0.147, -0.289, 0.436), (0.615, -0.515, -0.100)),
    "ycrcb": linear(_LUMA, (0.5, -0.4187, -0.0813), (-0.1687, -0.3313, 0.5)),
    "opp": linear((0.333, 0.333, 0.333), (-0.5, -0.5, 1), (0.5, -1, 0.5)),
    "opponent": linear((2**-0.5, -(2**-0.5), 0), (6**-0.5, 6**-0.5, -2 * 6**-0.5), (3**-0.5,) * 3),
    "rg": Space(_rg, (0, 0), (1, 1)),
    "transformed": Space(standardized, (-3, -3, -3), (3, 3, 3)),
    "munsell": Space(_munsell, (0, -1.6, 0), (1, 10, 29.5), radius=2),
}
