"""Correcting the colour and brightness of a picture's light, before any descriptor: `NAME:light=grey-world`."""

from functools import cache

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Floats
from cbir.images.picture import Picture, shared

_XYZ_OF_RGB = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))
_SHARP_OF_XYZ = ((1.2694, -0.0988, -0.1706), (-0.8364, 1.8006, 0.0357), (0.0297, -0.0315, 1.0018))
SHARPENING = np.array(_SHARP_OF_XYZ) @ _XYZ_OF_RGB
"""From linear sRGB to Finlayson and Süsstrunk's sharp sensors, on which a change of light is nearly a gain on each."""
MID_GREY = 0.18
_STEPS = 16_383  # Of linear light: fine enough for sRGB's darkest levels.


@shared
def grey_world(picture: Picture) -> Picture:
    """The picture in the light that makes its mean colour a mid grey. Transparent parts neither count nor change.

    Buchsbaum, "A spatial processor model for object colour perception", 1980. Finlayson, Drew and Funt, "Spectral
    sharpening: sensor transformations for improved color constancy", JOSA A 11(5), 1994.
    """
    decoding, encoding = _curves()
    stored = np.asarray(picture.image)
    linear = decoding.take(stored).reshape(-1, 3)
    counted = np.ones(stored.shape[:2], bool)
    for mask in picture.mask, picture.opaque:
        if mask is not None:
            counted &= mask
    mean = counted.ravel().astype(np.float64) @ linear / max(counted.sum(), 1)
    gains = MID_GREY * SHARPENING.sum(axis=1) / np.maximum(SHARPENING @ mean, 1e-6)
    correction = np.linalg.solve(SHARPENING, gains[:, None] * SHARPENING)
    steps = (linear @ (_STEPS * correction.T) + 0.5).clip(0, _STEPS).astype(np.intp)
    corrected = encoding.take(steps).reshape(stored.shape)
    if picture.opaque is not None:
        corrected[~picture.opaque] = stored[~picture.opaque]
    return Picture(Image.fromarray(corrected), mask=picture.mask, opaque=picture.opaque)


@cache
def _curves() -> tuple[Floats, Bytes]:
    """The linear light of each sRGB level, and the nearest level to each step of linear light."""
    halves = np.arange(511) / 510
    light = np.where(halves > 0.04045, ((halves + 0.055) / 1.055) ** 2.4, halves / 12.92)
    return light[::2], np.searchsorted(light[1::2], np.arange(_STEPS + 1) / _STEPS).astype(np.uint8)
