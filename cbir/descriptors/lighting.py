"""Correcting the colour and brightness of a picture's light, before any descriptor: `NAME:light=grey-world`."""

from functools import cache

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Floats
from cbir.images.picture import Picture, shared
from cbir.images.spaces import SPACES, channels

_SHARP = np.array([(1.2694, -0.0988, -0.1706), (-0.8364, 1.8006, 0.0357), (0.0297, -0.0315, 1.0018)])
"""From XYZ to Finlayson and Süsstrunk's sharp sensors, on which a change of light is nearly a gain on each."""
_MID_GREY = 0.18
_STEPS = 16_383  # Of linear light: fine enough for sRGB's darkest levels.


@shared
def grey_world(picture: Picture) -> Picture:
    """The picture in the light that makes its mean colour a mid grey. Transparent parts neither count nor change.

    Each of three sharpened sensor responses is multiplied by the gain that makes its mean that of an 18% grey. That
    level is our choice.

    Buchsbaum, "A spatial processor model for object colour perception", 1980. Finlayson, Drew and Funt, "Spectral
    sharpening: sensor transformations for improved color constancy", JOSA A 11(5), 1994.
    """
    counted = np.ones((picture.height, picture.width), bool)
    for mask in picture.mask, picture.opaque:
        if mask is not None:
            counted &= mask
    xyz = channels(picture, SPACES["xyz"]).reshape(3, -1).astype(np.float64)
    mean = xyz @ counted.ravel() / max(counted.sum(), 1)
    sharp_of_rgb, levels = _tables()
    gains = _MID_GREY * sharp_of_rgb.sum(axis=1) / np.maximum(_SHARP @ mean, 1e-6)
    to_steps = _STEPS * np.linalg.solve(sharp_of_rgb, gains[:, None] * _SHARP)
    steps = (xyz.T @ to_steps.T + 0.5).clip(0, _STEPS).astype(np.intp)
    corrected = levels.take(steps).reshape(*counted.shape, 3)
    if picture.opaque is not None:
        corrected[~picture.opaque] = np.asarray(picture.image)[~picture.opaque]
    return Picture(Image.fromarray(corrected), mask=picture.mask, opaque=picture.opaque)


@cache
def _tables() -> tuple[Floats, Bytes]:
    """The matrix from linear sRGB to the sharp sensors, and the nearest sRGB level to each step of linear light."""
    to_xyz = SPACES["xyz"].convert
    light = to_xyz(np.tile(np.arange(256, dtype=np.uint8), (3, 1)))[1]
    levels = np.rint(np.interp(np.arange(_STEPS + 1) / _STEPS, light, np.arange(256)))
    return _SHARP @ to_xyz(np.diag(np.full(3, 255, np.uint8))), levels.astype(np.uint8)
