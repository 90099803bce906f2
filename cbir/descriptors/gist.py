"""GIST: the responses of a bank of Gabor filters, averaged on a coarse grid."""

from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Floats, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.pooling import cell_means
from cbir.images.picture import Picture
from cbir.spec import between

_SIDE, _BORDER, _WHITENING_BORDER = 128, 32, 5
_ORIENTATIONS = {"lmgist": (8, 8, 8, 8), "lear": (8, 8, 4)}
_LARGEST_LEAR = 512  # A picture with a longer side is reduced first.
_LEAST_GAIN = 3e-5  # Rows of the spectrum in which a filter stays below this share of its peak are left out.
_SAMPLES = (192, 144, 144, 96)
"""For each scale of LMgist, the samples along a side that keep the means of its responses within 1%."""


@descriptor(
    "gist",
    metric="sqeuclidean",
    size=256,
    invariant_to=INTENSITY_CHANGES,
)
def gist(
    picture: Picture,
    variant: Literal["lmgist", "lear"] = "lmgist",
    blocks: Annotated[int, between(1, 16)] = 4,
) -> Vector:
    """Oliva and Torralba's GIST: the layout of a scene's texture, from Gabor filters on a grid.

    The default `variant` follows their LMgist program:

    1. Take the mean of R, G and B, scale its central square to 128×128, and stretch it to 0..255. Call that I.
    2. Take L = ln(1 + I), with a mirrored border of 5 px. With LP the low-pass filter exp(−(u² + v²) ln 2 / 16), W = L
       − LP(L) and P = W / (0.2 + √|LP(W²)|).
    3. Give P a mirrored border of 32 px. For each of 4 scales s and o = 8 orientations j, filter it by exp(−3.5 (ρ ·
       1.85^s / 0.3 − 1)² − 2π (o²/64) δ²), where ρ is the frequency in cycles a pixel and δ is its angle plus πj/o.
    4. Average each response's magnitude on a grid of `blocks` × `blocks`.

    Unlike LMgist, this evaluates the responses of coarse filters on a sparser grid than the pixels. On Corel-1K, that
    changes no value by more than 1%.

    `variant=lear` is LEAR's colour version. It skips step 1 and the border of step 3, has three scales with 8, 8 and 4
    orientations, and filters R, G and B separately, dividing all three by one local deviation. On a square picture it
    equals LEAR's program to 1e-4. Two rules are our choice: on other shapes, frequencies are in cycles a pixel along
    both sides; and a picture larger than 512 px is first reduced to that size.

    Returns (channels, filters, block columns, block rows), flattened, with the filters by scale and then by
    orientation: 1 × 32 × 4 × 4 for `lmgist`, and 3 × 20 × 4 × 4 for `lear`.

    Oliva and Torralba, "Modeling the shape of the scene", IJCV 42(3), 2001.
    Douze, Jégou, Sandhawalia, Amsaleg and Schmid, "Evaluation of GIST descriptors for web-scale image search",
    CIVR 2009, for `lear`.
    """
    from scipy import fft

    lear = variant == "lear"
    border = 0 if lear else _BORDER
    planes = _mirrored(_whitened(_colors(picture) if lear else _grey_square(picture)), border)
    # A sparser grid is accurate only if each block holds a whole number of its points, and many of them.
    sampled = not lear and blocks in (1, 2, 4)
    energies = []
    for spectrum in fft.fftshift(fft.fft2(planes), axes=(1, 2)):
        for window, gain, height in _bank(*spectrum.shape, variant, sampled):
            margin = border * height // len(spectrum)
            inside = slice(margin, -margin or None)
            # The inverse FFT runs along only the rows that the filter passes, then only the columns inside the border.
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
    """The (3, H, W) planes for `lear`."""
    image = picture.image.copy()
    image.thumbnail((_LARGEST_LEAR, _LARGEST_LEAR), Image.Resampling.BILINEAR)
    return Picture(image).planes.astype(np.float32)


def _mirrored(planes: Floats, border: int, below: int = 0, right: int = 0) -> Floats:
    return np.pad(planes, ((0, 0), (border, border + below), (border, border + right)), "symmetric")


def _whitened(planes: Floats) -> Floats:
    """The logarithm of (C, H, W) planes, less its local mean, and divided by its local deviation."""
    _, height, width = planes.shape
    longest = max(height, width) + max(height, width) % 2
    logs = _mirrored(_mirrored(np.log1p(planes), _WHITENING_BORDER), 0, longest - height, longest - width)
    # The filter removes the mean anyway; this reduces rounding.
    logs -= logs.mean(axis=(1, 2), keepdims=True)
    blur = _low_pass(logs.shape[1])
    white = logs - blur @ logs @ blur
    normalized = white / (0.2 + np.sqrt(np.abs(blur @ white.mean(axis=0) ** 2 @ blur)))
    return np.asarray(normalized[:, _WHITENING_BORDER:, _WHITENING_BORDER:][:, :height, :width])


@lru_cache(maxsize=4)
def _low_pass(length: int) -> Floats:
    """The circulant matrix of the filter exp(−u² ln 2 / 16) along one axis."""
    kernel = np.fft.ifft(np.exp(-(np.fft.fftfreq(length, 1 / length) ** 2) * np.log(2) / 16)).real
    matrix = kernel[np.subtract.outer(np.arange(length), np.arange(length))]
    return np.asarray(matrix, np.float32)


class _Filter(NamedTuple):
    """A Gabor filter: its gain within a window of the centred spectrum, and the height of its sampled response.

    The inverse FFT of the window alone has the same magnitude as that of the whole filtered spectrum.
    """

    window: tuple[slice, slice]
    gain: Array
    height: int


@lru_cache(maxsize=4)
def _bank(height: int, width: int, variant: str, sampled: bool) -> list[_Filter]:
    """The filters for padded planes of this size. If `sampled`, their responses are smaller than the planes."""
    v, u = np.ix_(*(np.fft.fftshift(np.fft.fftfreq(side)) for side in (height, width)))
    radius, angle = np.hypot(u, v), np.arctan2(v, u)
    bank = []
    for scale, count in enumerate(_ORIENTATIONS[variant]):
        down, across = (_SAMPLES[scale],) * 2 if sampled else (height, width)
        step = height / down
        # A phase shift moves each sample to the middle of the pixels that it stands for.
        to_middle = np.exp(1j * np.pi * (step - 1) * (u + v)) / step**2
        for orientation in range(count):
            offset = angle + np.pi * orientation / count
            offset -= 2 * np.pi * (offset > np.pi)
            gain = np.exp(
                -3.5 * (radius * 1.85**scale / 0.3 - 1) ** 2 - 2 * np.pi * count**2 / 64 * offset**2
            )
            gain[gain < 1e-12] = 0  # Denormal numbers are slow.
            band = min(down, int(np.sum(gain.max(axis=1) >= _LEAST_GAIN * gain.max())))
            window = _heaviest(gain.sum(axis=1), band), _heaviest(gain.sum(axis=0), across)
            bank.append(_Filter(window, (gain * to_middle)[window].astype(np.complex64), down))
    return bank


def _heaviest(amounts: Floats, length: int) -> slice:
    """The `length` consecutive amounts with the greatest sum."""
    start = int(np.convolve(amounts, np.ones(length), "valid").argmax())
    return slice(start, start + length)
