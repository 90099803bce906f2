"""Texture as the energy that passes a bank of Gabor filters, at five scales and in six directions."""

from functools import cache

import numpy as np
from PIL import Image

from cbir.arrays import Array, Floats, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.blocks import luma
from cbir.images.picture import Picture, shared

_SIDE, _SCALES, _DIRECTIONS = 128, 5, 6


@descriptor("gabor", metric="scaled-l1", size=256, invariant_to={Light.SHIFT})
def gabor(picture: Picture) -> Vector:
    """Manjunath and Ma's texture: the mean and deviation of the magnitude of 30 Gabor filters' responses.

    The filters have five scales s, from 0 to 4, and six directions. A filter's gain is 2^(−9(ρ/ρₛ − 1)² − (δ/15°)²),
    where ρ is the frequency in cycles a pixel, ρₛ = 0.375/2^s, and δ is the angle from the filter's direction. These
    filters, which are those of `homogeneous-texture`, and squeezing luma to 128×128, are our choices.

    Returns (5 scales, 6 directions, 2), flattened, from fine to coarse. The first direction responds to vertical
    stripes.

    Manjunath and Ma, "Texture features for browsing and retrieval of image data", IEEE TPAMI 18(8), 1996.
    """
    from scipy import fft

    spectrum = _spectrum(picture)
    features = []
    for gain in _bank():
        magnitudes = np.abs(fft.ifft2(spectrum * gain, overwrite_x=True)).ravel()
        mean = magnitudes.mean()
        magnitudes -= mean
        features += [mean, np.sqrt(magnitudes @ magnitudes / magnitudes.size)]
    return np.array(features)


@descriptor("homogeneous-texture", metric="scaled-l1", size=256)
def homogeneous_texture(picture: Picture) -> Vector:
    """MPEG-7's homogeneous texture: the mean and deviation of luma, and of the power in 30 Gabor channels.

    Returns 62 numbers: luma's mean and deviation, then ln(1 + x) of the mean power for (5 scales, 6 directions), then
    the same of the power's deviation. `gabor` defines the channels. The standard samples the spectrum on a polar grid
    and rounds to bytes. This takes the plain spectrum of the picture squeezed to 128×128, so its numbers are not the
    standard's.

    Ro, Kim, Kang, Manjunath and Kim, "MPEG-7 homogeneous texture descriptor", ETRI Journal 23(2), 2001.
    """
    square, power = _square(picture), np.abs(_spectrum(picture)).ravel() ** 2
    squares, fourths = _powers_of_gains()
    means = (squares @ power).astype(np.float64) / power.size
    deviations = np.sqrt(((fourths @ power**2) / power.size - means**2).clip(0))
    return np.concatenate([[square.mean(), square.std()], np.log1p(means), np.log1p(deviations)])


@shared
def _square(picture: Picture) -> Floats:
    return np.asarray(Image.fromarray(luma(picture)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


@shared
def _spectrum(picture: Picture) -> Array:
    """The complex64 FFT of the square, less its mean."""
    from scipy import fft

    return np.asarray(fft.fft2(_square(picture) - _square(picture).mean(dtype=np.float64).astype(np.float32)))


@cache
def _bank() -> Floats:
    """The (30, 128, 128) gains. Each falls to a half where it meets its neighbours, in scale and in direction."""
    v, u = np.ix_(np.fft.fftfreq(_SIDE), np.fft.fftfreq(_SIDE))
    centres = 0.375 / 2 ** np.arange(_SCALES)[:, None, None]
    radial = 2 ** (-9 * (np.hypot(u, v) / centres - 1) ** 2)
    degrees = np.degrees(np.arctan2(v, u)) - 180 / _DIRECTIONS * np.arange(_DIRECTIONS)[:, None, None]
    angular = 2 ** -((((degrees + 180) % 360 - 180) / 15) ** 2)
    gains = (radial[:, None] * angular).reshape(-1, _SIDE, _SIDE)
    return np.asarray(gains * (gains > 1e-7), np.float32)  # Denormal numbers are slow.


@cache
def _powers_of_gains() -> tuple[Floats, Floats]:
    squares = _bank().reshape(-1, _SIDE * _SIDE) ** 2
    return squares, squares**2
