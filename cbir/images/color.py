"""Which colour space a file's pixels are in, and converting them to sRGB.

A file names its space by an ICC profile, by the code points of ITU-T H.273 (CICP: HEIF's and AVIF's `nclx`, PNG's
`cICP`), or by an EXIF flag that means Adobe RGB. The PQ and HLG curves are those of ITU-R BT.2100, and HDR's
reference white of 203 cd/m² is from ITU-R BT.2408.
"""

import io
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Floats

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_D65 = (0.3127, 0.3290)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES = {  # The CIE xy of red, green, blue and white.
    "srgb": ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06), _D65),
    "adobe-rgb": ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06), _D65),
    "p3": (*_P3, _D65),
    "bt2020": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),
}
# Other code points are shown as sRGB: encoders write BT.601 and BT.709 on pictures that are plain sRGB.
_CICP_PRIMARIES = {9: "bt2020", 11: "p3", 12: "p3"}
_CICP_CURVES = {8: "linear", 16: "pq", 18: "hlg"}

_HDR_WHITE = 203
_KNEE = 0.5  # HDR light below this share of white is kept as it is, and the rest is compressed.
_PIXELS_AT_ONCE = 1 << 18


class Encoding(NamedTuple):
    """An RGB space that is named without an ICC profile."""

    primaries: str
    curve: str

    @property
    def is_hdr(self) -> bool:
        return self.curve in ("pq", "hlg")


ColorSpace = bytes | Encoding | None
"""An ICC profile, a named space, or None for sRGB."""

ADOBE_RGB = Encoding("adobe-rgb", "adobe-rgb")


def declared_space(info: Mapping[Any, Any]) -> ColorSpace:
    """The space that an image's ICC profile or code points declare. `info` is a PIL image's."""
    profile = info.get("icc_profile")
    profile = profile if profile and isinstance(profile, bytes) else None
    codes = info.get("cicp") or (profile and _cicp_of_profile(profile))
    if not codes and (nclx := info.get("nclx_profile")):  # As pillow-heif gives it.
        codes = nclx["color_primaries"], nclx["transfer_characteristics"]
    if not codes:
        return profile
    named = Encoding(_CICP_PRIMARIES.get(codes[0], "srgb"), _CICP_CURVES.get(codes[1], "srgb"))
    # An ICC profile cannot describe light above white, so HDR's code points overrule it.
    if profile and not named.is_hdr:
        return profile
    return None if named == ("srgb", "srgb") else named


def differs_from_srgb(space: ColorSpace) -> bool:
    """Whether RGB pixels in `space` change when they are converted."""
    return bool(_icc_transform(space, "RGB") if isinstance(space, bytes) else space)


def to_srgb(image: Image.Image, space: ColorSpace) -> Image.Image:
    """An "L", "LA", "RGB", "RGBA" or "CMYK" image in `space`, as an sRGB image of mode "RGB" or "RGBA"."""
    if image.mode in ("LA", "RGBA"):
        colors = to_srgb(image.convert(image.mode[:-1]), space)
        colors.putalpha(image.getchannel("A"))
        return colors
    if isinstance(space, bytes) and (transform := _icc_transform(space, image.mode)):
        converted = transform.apply(image)
        converted.info = {}
        return converted
    if image.mode != "RGB":
        image = image.convert("RGB")
    return _from_encoding(image, space) if isinstance(space, Encoding) else image


@lru_cache(maxsize=16)
def _icc_transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """The conversion to sRGB, or None for a profile that is sRGB already, broken, or for other channels."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    probe = Image.frombytes(mode, (64, 1), bytes(index * 73 % 251 for index in range(64 * len(mode))))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


@lru_cache(maxsize=16)
def _cicp_of_profile(profile: bytes) -> tuple[int, ...] | None:
    """The primaries' and the curve's code points in an ICC profile's `cicp` tag."""
    table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132])]
    for name, offset in struct.iter_unpack(">4sI4x", table[: len(table) // 12 * 12]):
        if name == b"cicp" and offset + 10 <= len(profile):
            return tuple(profile[offset + 8 : offset + 10])
    return None


def _from_encoding(image: Image.Image, encoding: Encoding) -> Image.Image:
    pixels = np.array(image)
    flat = pixels.reshape(-1, 3)
    # A few sparkles do not decide how far the highlights are compressed.
    sample = flat[:: len(flat) // _PIXELS_AT_ONCE + 1]
    peak = float(np.quantile(_light(sample, encoding).max(axis=1), 0.995)) if encoding.is_hdr else 1.0
    for start in range(0, len(flat), _PIXELS_AT_ONCE):
        part = flat[start : start + _PIXELS_AT_ONCE]
        light = _light(part, encoding)
        light = (_compress_highlights(light, peak) if peak > 1 else light).clip(0, 1)
        part[:] = 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055) + 0.5
    return Image.fromarray(pixels)


def _light(pixels: np.ndarray[Any, Any], encoding: Encoding) -> Floats:
    """(N, 3) bytes as linear light in sRGB's primaries, where 1 is white."""
    light: Floats = _linear_levels(encoding.curve)[pixels]
    to_xyz = _to_xyz(encoding.primaries)
    if encoding.curve == "hlg":  # From the scene's light to that of a 1000 cd/m² display, whose gamma is 1.2.
        light *= (light @ to_xyz[1])[:, None] ** 0.2 * (1000 / _HDR_WHITE)
    return np.maximum(light @ np.linalg.solve(_to_xyz("srgb"), to_xyz).T, 0)


def _compress_highlights(light: Floats, peak: float) -> Floats:
    """Reinhard's extended curve (2002) above a knee, which takes `peak` to white and keeps each pixel's hue."""
    brightest = np.maximum(light.max(axis=1, keepdims=True), _KNEE)
    over, most = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    compressed = _KNEE + (1 - _KNEE) * over * (1 + over / most**2) / (1 + over)
    return np.asarray(light * (compressed / brightest))


@lru_cache
def _linear_levels(curve: str) -> Floats:
    """The light of each of the 256 levels."""
    level = np.linspace(0, 1, 256)
    match curve:
        case "pq":
            power = level ** (32 / 2523)
            light = (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 299 / 16 * power)) ** (8192 / 1305)
            light *= 10_000 / _HDR_WHITE
        case "hlg":
            light = np.where(
                level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
            )
        case "adobe-rgb":
            light = level ** (563 / 256)
        case "linear":
            light = level
        case _:
            light = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    return np.asarray(light, np.float32)


@lru_cache
def _to_xyz(primaries: str) -> Floats:
    """The 3×3 matrix from linear RGB to CIE XYZ."""
    x, y = np.transpose(_PRIMARIES[primaries])
    xyz = np.array([x / y, np.ones(4), (1 - x - y) / y])
    return np.asarray(xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3]), np.float32)
