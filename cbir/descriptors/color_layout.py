"""MPEG-7's colour layout: the lowest frequencies of an 8×8 thumbnail."""

from functools import cache

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blocks import at_least, luma_thousandths, video_luma
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.metrics.mpeg7 import LAYOUT_COEFFICIENTS

# The standard's quantisers are piecewise linear. These are their corners: the inputs, and then the outputs.
_LUMA_DC = (0, 64, 96, 160, 192, 256), (0, 8, 16, 48, 56, 64)
_CHROMA_DC = (64, 96, 112, 144, 160, 192), (0, 8, 16, 48, 56, 64)
_AC = (0, 64, 128, 256), (0, 64, 96, 128)


@descriptor("color-layout", metric="color-layout", form=Form(own="color-layout"))
def color_layout(picture: Picture) -> Vector:
    """MPEG-7's colour layout: the first DCT coefficients of the mean colours on an 8×8 grid.

    Returns the standard's codes for 21 coefficients of Y, 6 of Cb and 6 of Cr, each in JPEG's zigzag order. With
    `--size 0` they equal LIRE's on 20 Corel-1K photos, except that one of the 660 codes differs by 1.

    Kasutani and Yamada, "The MPEG-7 color layout descriptor", ICIP 2001.
    """
    picture = at_least(picture, 8)
    red, _, blue = picture.planes
    luma = luma_thousandths(picture.planes)
    cb, cr = (
        np.floor((channel * 1000.0 - luma) * (gain / 256_000) + 128.5)
        for channel, gain in [(blue, 126.336), (red, 159.712)]
    )
    down, across = _cells(picture.height), _cells(picture.width)
    pixels = np.outer(down.sum(axis=1), across.sum(axis=1))
    codes = []
    for channel, (plane, kept) in enumerate(
        zip([video_luma(picture), cb, cr], LAYOUT_COEFFICIENTS, strict=True)
    ):
        means = down @ plane @ across.T // pixels
        dc, *rest = np.floor(_zigzag_dct()[:kept] @ means.ravel() + 0.499999)
        ac = np.array(rest) if channel else np.array(rest) // 2
        codes.append([min(np.floor(np.interp(dc // 8, *(_CHROMA_DC if channel else _LUMA_DC))), 63)])
        codes.append((128 + np.sign(ac) * np.floor(np.interp(np.abs(ac), *_AC))) // 8)
    return np.concatenate(codes)


def _cells(length: int) -> Floats:
    """An (8, length) matrix, with 1 where a pixel lies in a cell."""
    return np.asarray(np.arange(length) * 8 // length == np.arange(8)[:, None], np.float64)


@cache
def _zigzag_dct() -> Floats:
    """The (64, 64) orthonormal DCT of a flattened 8×8 block, with its rows in zigzag order."""
    frequencies = np.arange(8)[:, None]
    basis = np.cos(np.pi * frequencies * (np.arange(8) + 0.5) / 8) / np.where(frequencies, 2, np.sqrt(8))
    row, column = np.divmod(np.arange(64), 8)
    zigzag: Ints = np.lexsort([np.where((row + column) % 2, row, column), row + column])
    return np.asarray(np.kron(basis, basis)[zigzag])
