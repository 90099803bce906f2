"""Oliva and Torralba's GIST: the energy of a bank of Gabor filters, on a coarse grid."""

from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Floats, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.pooling import cell_means
from cbir.images.picture import Picture
from cbir.spelling import between

_SIDE, _BORDER, _WHITENING_BORDER = 128, 32, 5
_ORIENTATIONS = {"lmgist": (8, 8, 8, 8), "lear": (8, 8, 4)}
_LARGEST_LEAR = 512
_LEAST_GAIN = 3e-5
_SAMPLES = (192, 144, 144, 96)
"""For each scale of LMgist, the samples along a side that keep the means of its responses within 1%."""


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
    # Samples stand for the pixels round them, so they must tile each block and be many in it.
    sampled = not lear and blocks in (1, 2, 4)
    energies = []
    for spectrum in fft.fftshift(fft.fft2(planes), axes=(1, 2)):
        for window, gain, height in _bank(*spectrum.shape, variant, sampled):
            margin = border * height // len(spectrum)
            inside = slice(margin, -margin or None)
            # Only the filter's band goes through the first pass, and only the inside through the second.
            band = fft.ifft(spectrum[window] * gain, overwrite_x=True)[:, inside]
            response = fft.ifft(band, height, axis=0, overwrite_x=True)[inside]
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


class _Filter(NamedTuple):
    """A gain on a window of the centred spectrum, and the number of rows at which its response is sampled.

    Taking the window for a whole spectrum changes the phase of the response, and not its magnitude.
    """

    window: tuple[slice, slice]
    gain: Array
    height: int


@lru_cache(maxsize=4)
def _bank(height: int, width: int, variant: str, sampled: bool) -> list[_Filter]:
    v, u = np.ix_(*(np.fft.fftshift(np.fft.fftfreq(side)) for side in (height, width)))
    radius, angle = np.hypot(u, v), np.arctan2(v, u)
    bank = []
    for scale, count in enumerate(_ORIENTATIONS[variant]):
        down, across = (_SAMPLES[scale],) * 2 if sampled else (height, width)
        step = height / down
        to_middle = np.exp(1j * np.pi * (step - 1) * (u + v)) / step**2
        for turn in range(count):
            away = angle + np.pi * turn / count
            away -= 2 * np.pi * (away > np.pi)
            gain = np.exp(-3.5 * (radius * 1.85**scale / 0.3 - 1) ** 2 - 2 * np.pi * count**2 / 64 * away**2)
            gain[gain < 1e-12] = 0  # Denormal numbers are slow.
            band = min(down, int(np.sum(gain.max(axis=1) >= _LEAST_GAIN * gain.max())))
            window = _heaviest(gain.sum(axis=1), band), _heaviest(gain.sum(axis=0), across)
            bank.append(_Filter(window, (gain * to_middle)[window].astype(np.complex64), down))
    return bank


def _heaviest(amounts: Floats, length: int) -> slice:
    start = int(np.convolve(amounts, np.ones(length), "valid").argmax())
    return slice(start, start + length)
