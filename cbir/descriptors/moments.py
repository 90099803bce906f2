"""Colour moments: a few statistics of each channel, in place of a histogram."""

from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.pooling import collapse_repeats, count_given, masked, pixel_centres
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES, SpaceName, channels
from cbir.spec import between

_CHANNEL_PAIRS = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])  # RR, GG, BB, RG, RB and GB.


def three_moments(pixels: Floats) -> Floats:
    """The (3, C) mean, deviation and cube root of the third central moment of (C, N) pixels; 0 if N is 0."""
    total = max(pixels.shape[1], 1)
    mean = pixels.sum(axis=1, dtype=np.float64) / total
    centred = pixels - mean[:, None]
    squares = centred * centred
    return np.stack(
        [mean, np.sqrt(squares.sum(axis=1) / total), np.cbrt(np.vecdot(squares, centred) / total)]
    )


def _checked_weights(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not any(weights):
        raise ValueError("at least one must be more than 0")
    if len(weights) not in (3, 6, 9):
        raise ValueError("give 3 (for the means, the deviations and the skews), or one for each number")
    return collapse_repeats(weights, groups=3)


@descriptor("moments", metric="l1")
def moments(
    picture: Picture,
    space: SpaceName = "rgb",
    weights: Annotated[tuple[float, ...], between(0, 1e6), _checked_weights] = (1.0, 1.0, 1.0),
) -> Vector:
    """Stricker and Orengo's mean, standard deviation and skew of each channel.

    Returns each channel's mean, then each standard deviation, then each skew, which is the cube root of the third
    central moment. Hue is not treated as circular. `weights=1x2x1` multiplies those three groups, and nine weights
    multiply each number, so that `l1` is the paper's weighted distance.

    If you check against the worked example in Pant's "Content based image retrieval using color feature": its tables of
    moments give `l1` distances of 0.4285 and 1.2590, not the 0.5878 and 1.5585 in its text. The ranking is the same.

    Stricker and Orengo, "Similarity of color images", Proc. SPIE 2420, 1995.
    """
    values = three_moments(masked(channels(picture, SPACES[space]), picture.mask))
    if count_given(weights) not in (3, values.size):
        raise UsageError(f"moments in {space} takes 3 or {values.size} weights, not {count_given(weights)}")
    return np.ravel(values * np.reshape(weights, (3, -1)))


def _generalized(picture: Picture, space: SpaceName) -> Floats:
    """The (3, 9) generalised moments of the channels of a space, less their means."""
    pixels = masked(channels(picture, SPACES[space]), picture.mask).astype(np.float64)
    pixels -= pixels.mean(axis=1, keepdims=True)
    x, y = np.meshgrid(pixel_centres(picture.width), pixel_centres(picture.height))
    monomials = masked(np.stack([np.ones_like(x), x, y]), picture.mask)
    second = np.stack([((pixels * monomial) @ pixels.T)[_CHANNEL_PAIRS] for monomial in monomials])
    return np.asarray(np.hstack([monomials @ pixels.T, second]) / pixels.shape[1])


@descriptor("generalized-moments", metric="l1", invariant_to={Light.SHIFT})
def generalized_moments(picture: Picture) -> Vector:
    """Mindru's 27 moments of position and colour, of order up to 1 and degree 1 to 2.

    Returns (3, 9), flattened: the means of 1, x and y times R, G, B, R², G², B², RG, RB and GB. Each channel's
    mean is subtracted first, as van de Sande does, so the first three are 0.

    Mindru et al., "Moment invariants for recognition under changing viewpoint and illumination".
    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI
    32(9), 2010.
    """
    return _generalized(picture, "rgb").ravel()


@descriptor("moment-invariants", metric="l1", invariant_to=set(Light))
def moment_invariants(picture: Picture) -> Vector:
    """The 21 generalised moments that still vary once each channel is standardised.

    Returns `generalized-moments` of the standardised channels, without the first six, which are then constant.
    This is our definition. Mindru's own invariants are ratios of moments, which are unbounded on a picture with
    no gradient of colour.
    """
    return _generalized(picture, "transformed").ravel()[6:]
