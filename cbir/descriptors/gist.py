"""Oliva and Torralba's GIST: the energy of a bank of Gabor filters, on a coarse grid."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from PIL import Image

from cbir.arrays import Array, Floats, Ints, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.pooling import cell_means
from cbir.images.picture import Picture
from cbir.spelling import between

_SIDE, _BORDER, _WHITENING_BORDER = 128, 32, 5
_ORIENTATIONS = {"lmgist": (8, 8, 8, 8), "lear": (8, 8, 4)}
_LARGEST_LEAR = 512
_LEAST_GAIN = 3e-5


@descriptor(
    "gist",
    metric="sqeuclidean",
    size=256,
    invariant_to={Light.INTENSITY, Light.SHIFT, Light.INTENSITY_AND_SHIFT},
)
def gist(
    picture: Picture,
    variant: Literal["lmgist", "lear"] = "lmgist",
    blocks: Annotated[int, between(1, 16)] = 4,
) -> Vector:
    """Oliva and Torralba's GIST: the layout of a scene's texture, as LMgist or, in colour, as LEAR's code.

    The order is channel, scale, orientation, block column, block row.
    """
    from scipy import fft

    lear = variant == "lear"
    border = 0 if lear else _BORDER
    planes = _mirrored(_whitened(_colors(picture) if lear else _grey_square(picture)), border)
    inside = slice(border, -border or None)
    energies = []
    for spectrum in fft.fft2(planes):
        for rows, gain in _bank(*spectrum.shape, variant):
            # Only the filter's band goes through the first pass, and only the inside through the second.
            band = fft.ifft(spectrum[rows] * gain, overwrite_x=True)[:, inside]
            response = fft.ifft(band, len(spectrum), axis=0)[inside]
            energies.append(cell_means(np.abs(response), blocks, blocks).T)
    return np.ravel(energies)


def _grey_square(picture: Picture) -> Floats:
    """The (1, S, S) middle of the picture, stretched to 0..255."""
    side = min(picture.width, picture.height)
    left, top = (picture.width - side) / 2, (picture.height - side) / 2
    grey = Image.fromarray(picture.planes.sum(axis=0, dtype=np.uint16).astype(np.float32))
    square = np.asarray(
        grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    )
    contrast = float(np.ptp(square))
    return np.asarray((square - square.min())[None] * (255 / contrast if contrast > 1e-3 else 0))


def _colors(picture: Picture) -> Floats:
    image = picture.image.copy()
    image.thumbnail((_LARGEST_LEAR, _LARGEST_LEAR), Image.Resampling.BILINEAR)
    return Picture(image).planes.astype(np.float32)


def _mirrored(planes: Floats, border: int, below: int = 0, right: int = 0) -> Floats:
    return np.pad(planes, ((0, 0), (border, border + below), (border, border + right)), "symmetric")


def _whitened(planes: Floats) -> Floats:
    """Log luminance less its local mean, over its local deviation."""
    _, height, width = planes.shape
    longest = max(height, width) + max(height, width) % 2
    logs = _mirrored(_mirrored(np.log1p(planes), _WHITENING_BORDER), 0, longest - height, longest - width)
    logs -= logs.mean(axis=(1, 2), keepdims=True)  # This changes only the rounding errors, which shrink.
    blur = _low_pass(logs.shape[1])
    white = logs - blur @ logs @ blur
    even = white / (0.2 + np.sqrt(np.abs(blur @ white.mean(axis=0) ** 2 @ blur)))
    return np.asarray(even[:, _WHITENING_BORDER:, _WHITENING_BORDER:][:, :height, :width])


@lru_cache(maxsize=4)
def _low_pass(length: int) -> Floats:
    """The circulant matrix of the filter exp(−u² ln 2 / 16) along one axis."""
    kernel = np.fft.ifft(np.exp(-(np.fft.fftfreq(length, 1 / length) ** 2) * np.log(2) / 16)).real
    matrix = kernel[np.subtract.outer(np.arange(length), np.arange(length))]
    return np.asarray(matrix, np.float32)


@lru_cache(maxsize=4)
def _bank(height: int, width: int, variant: str) -> list[tuple[Ints, Array]]:
    """For each filter, the run of rows of the spectrum that it passes, and its gain on them.

    Moving the run to the top of the spectrum changes the phase of a response, and not its magnitude.
    """
    v, u = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    radius, angle = np.hypot(u, v), np.arctan2(v, u)
    rising = np.fft.fftshift(np.arange(height))
    bank: list[tuple[Ints, Array]] = []
    for scale, count in enumerate(_ORIENTATIONS[variant]):
        for turn in range(count):
            away = angle + np.pi * turn / count
            away -= 2 * np.pi * (away > np.pi)
            gain = np.exp(-3.5 * (radius * 1.85**scale / 0.3 - 1) ** 2 - 2 * np.pi * count**2 / 64 * away**2)
            gain[gain < 1e-12] = 0  # Denormal numbers are slow.
            passed = np.flatnonzero(gain[rising].max(axis=1) >= _LEAST_GAIN * gain.max())
            rows = rising[passed[0] : passed[-1] + 1]
            bank.append((rows, gain[rows].astype(np.complex64)))
    return bank
