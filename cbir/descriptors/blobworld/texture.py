"""Blobworld's features of a pixel: its texture and smoothed colour, at the scale that suits the texture."""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import Floats
from cbir.images.picture import Picture, shared
from cbir.images.spaces import SPACES, channels

_SCALES = np.arange(8) / 2
"""The σ of each Gaussian window, in pixels."""
_SETTLED = 0.02
"""A smaller change of polarity from one scale to the next means that the window holds the whole texture."""
_LEAST_CONTRAST = 0.1
"""A pixel whose mean contrast over the scales is lower lies in a uniform area, and takes the scale 0."""
_DIRECTIONS = 8


class Features(NamedTuple):
    """(H, W) values of each pixel, from 0 to about 1, and (3, H, W) L*a*b*."""

    color: Floats
    anisotropy: Floats
    polarity: Floats
    contrast: Floats


@shared
def pixel_features(picture: Picture) -> Features:
    """Each pixel's features, at the first scale where its polarity has settled."""
    lab = channels(picture, SPACES["lab"])
    # The gradient of each 2×2 pixels. A central difference would not see stripes that are one pixel wide.
    padded = np.pad(lab[0] / 100, (0, 1), "edge")
    dx, dy = (
        np.diff(padded[1:] + padded[:-1], axis=1) / 2,
        np.diff(padded[:, 1:] + padded[:, :-1], axis=0) / 2,
    )
    angles = np.arange(_DIRECTIONS, dtype=np.float32)[:, None, None] * np.float32(np.pi / _DIRECTIONS)
    along = np.cos(angles) * dx + np.sin(angles) * dy
    by_scale = np.array([[*_blurred(lab, sigma), *_texture(dx, dy, along, sigma)] for sigma in _SCALES])

    polarities = [_blur(polarity, 2 * sigma) for polarity, sigma in zip(by_scale[:, 4], _SCALES, strict=True)]
    settled = np.abs(np.diff(polarities, axis=0)) < _SETTLED
    settled[-1] = True
    chosen = (settled.argmax(axis=0) + 1) * (by_scale[:, 5].mean(axis=0) >= _LEAST_CONTRAST)
    values = np.take_along_axis(by_scale, chosen[None, None], axis=0)[0]
    return Features(values[:3], *values[3:])


def _texture(dx: Floats, dy: Floats, along: Floats, sigma: float) -> tuple[Floats, Floats, Floats]:
    """Anisotropy, polarity and contrast in one window, from the gradient and its (directions, H, W) projections."""
    xx, xy, yy = _blurred(np.array([dx * dx, dx * dy, dy * dy]), sigma)
    # The sum and the difference of the structure tensor's eigenvalues.
    total, difference = xx + yy, np.sqrt((xx - yy) ** 2 + 4 * xy**2)
    main_axis = np.rint(np.arctan2(2 * xy, xx - yy) * (_DIRECTIONS / 2 / np.pi)).astype(np.intp) % _DIRECTIONS
    net, gross = (
        np.take_along_axis(_blurred(each, sigma), main_axis[None], 0)[0] for each in (along, abs(along))
    )
    return 2 * difference / (total + difference + 1e-12), abs(net) / (gross + 1e-6), 2 * np.sqrt(total)


def _blurred(planes: Floats, sigma: float) -> Floats:
    return np.array([_blur(plane, sigma) for plane in planes])


def _blur(plane: Floats, sigma: float) -> Floats:
    side = 2 * round(3 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(plane, (side, side), sigma), np.float32)
