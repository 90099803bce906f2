"""Moments of the colours of a picture."""

from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.options import shortened, typed
from cbir.descriptors.pooling import centres, within
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES, SpaceName, channels
from cbir.spelling import between

_PAIRS = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])


def three_moments(pixels: Floats) -> Floats:
    """The (3, C) mean, deviation and cube root of the third central moment of (C, N) pixels; 0 if N is 0."""
    total = max(pixels.shape[1], 1)
    mean = pixels.sum(axis=1, dtype=np.float64) / total
    centred = pixels - mean[:, None]
    squares = centred * centred
    return np.stack(
        [mean, np.sqrt(squares.sum(axis=1) / total), np.cbrt(np.vecdot(squares, centred) / total)]
    )


def _shortest(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not any(weights):
        raise ValueError("at least one must be more than 0")
    if len(weights) not in (3, 6, 9):
        raise ValueError("give 3 (for the means, the deviations and the skews), or one for each number")
    return shortened(weights, groups=3)


@descriptor("moments", metric="l1")
def moments(
    picture: Picture,
    space: SpaceName = "rgb",
    weights: Annotated[tuple[float, ...], between(0, 1e6), _shortest] = (1.0, 1.0, 1.0),
) -> Vector:
    """Stricker and Orengo's mean, standard deviation and skew of each channel.

    The means come first, then the deviations, then the skews, and each is multiplied by its weight.
    """
    values = three_moments(within(channels(picture, SPACES[space]), picture.mask))
    if typed(weights) not in (3, values.size):
        raise UsageError(f"moments in {space} takes 3 or {values.size} weights, not {typed(weights)}")
    return np.ravel(values * np.reshape(weights, (3, -1)))


def _generalized(picture: Picture, space: SpaceName) -> Floats:
    """The (3, 9) means of 1, x and y times R, G, B, R², G², B², RG, RB and GB, with channel means removed."""
    pixels = within(channels(picture, SPACES[space]), picture.mask).astype(np.float64)
    pixels -= pixels.mean(axis=1, keepdims=True)
    x, y = np.meshgrid(centres(picture.width), centres(picture.height))
    places = within(np.stack([np.ones_like(x), x, y]), picture.mask)
    second = np.stack([((pixels * place) @ pixels.T)[_PAIRS] for place in places])
    return np.asarray(np.hstack([places @ pixels.T, second]) / pixels.shape[1])


@descriptor("generalized-moments", metric="l1", invariant_to={Light.SHIFT})
def generalized_moments(picture: Picture) -> Vector:
    """Mindru's 27 moments of position and colour, of order up to 1 and degree 1 to 2."""
    return _generalized(picture, "rgb").ravel()


@descriptor("moment-invariants", metric="l1", invariant_to=set(Light))
def moment_invariants(picture: Picture) -> Vector:
    """The 21 generalised moments that still vary once each channel is standardised."""
    return _generalized(picture, "transformed").ravel()[6:]
