"""MPEG-7's colour structure: a histogram that counts the small windows in which each colour occurs."""

import math
from functools import cache

import numpy as np

from cbir.arrays import Array, Bytes, Floats, Ints, Mask, Vector
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture
from cbir.images.spaces import hexcone
from cbir.metrics import Form

_WINDOW = 8
_BANDS = ((0, 1, 32, 224), (6, 4, 8, 192), (20, 16, 4, 128), (60, 16, 4, 64), (110, 16, 4, 0))
"""HMMD's bands of max − min: where each starts, its numbers of hues and of levels, and its first bin."""
_SHARES, _CODES = (0, 0.037, 0.08, 0.195, 0.32, 1), (1, 26, 46, 81, 116, 256)


@descriptor("color-structure", metric="l1", form=Form(histogram=True))
def color_structure(picture: Picture) -> Vector:
    """MPEG-7's colour structure: for each of 256 HMMD colours, how many 8×8 windows contain it.

    HMMD is the standard's colour space of hue, maximum, minimum and their difference. Returns each colour's share of
    the windows, as the standard's code from 0 to 255. With `--size 0`, the codes equal the MPEG-7 reference software's
    on 20 Corel-1K photos.

    A colour scores more when it is scattered than in one patch. Rare colours are magnified, so this cannot search by
    `--color`.

    Messing, van Beek and Errico, "The MPEG-7 colour structure descriptor", ICIP 2001.
    """
    step = 2 ** max(0, math.floor(math.log2(picture.width * picture.height) / 2 - 7.5))
    mask = None if picture.mask is None else picture.mask[::step, ::step]
    shares = window_shares(_hmmd_bins(picture.planes[:, ::step, ::step]), mask)
    return np.asarray(np.floor(np.interp(shares, _SHARES, _CODES)).clip(max=255) * (shares > 0))


def _hmmd_bins(planes: Bytes) -> Ints:
    """The (H, W) bins of (3, H, W) planes."""
    arc, chroma, top = hexcone(planes)
    degrees = (arc * np.float32(60) / np.maximum(chroma, 1) + 0.5).astype(np.intp)
    by_hue, by_level = _tables()
    row = chroma.astype(np.intp)
    return np.asarray(by_hue.take(row * 361 + degrees) + by_level.take(row * 256 + top))


@cache
def _tables() -> tuple[Bytes, Bytes]:
    """The two terms of a bin's number: by max − min and hue in degrees, and by max − min and max."""
    chroma, degrees, top = np.arange(256)[:, None], np.arange(361) % 360, np.arange(256)
    band = np.searchsorted([start for start, *_ in _BANDS], chroma, "right") - 1
    start, hues, levels, first = np.transpose(_BANDS)[:, band]
    middle = (2 * top - chroma + 1) // 2
    level = ((2 * middle - start) * levels // (2 * (255 - start))).clip(0, levels - 1)
    return (first + degrees * hues // 360 * levels).astype(np.uint8), level.astype(np.uint8)


def window_shares(colors: Ints, mask: Mask | None) -> Floats:
    """For each of 256 colours, the share of the 8×8 windows of (H, W) bin numbers that contain it within `mask`.

    Each colour's pixels are bits of 64-bit words, so that one operation serves 57 windows.
    """
    height, width = colors.shape
    down, across = max(height - _WINDOW, 0) + 1, max(width - _WINDOW, 0) + 1
    windows = np.zeros(256)
    for left in range(0, across, 65 - _WINDOW):
        strip = colors[:, left : left + 64]
        bits = np.broadcast_to(np.uint64(1) << np.arange(strip.shape[1], dtype=np.uint64), strip.shape)
        if mask is not None:
            bits = bits * mask[:, left : left + 64]
        words: Array = np.zeros((down + _WINDOW - 1, 256), np.uint64)
        np.add.at(words.ravel(), (256 * np.arange(height)[:, None] + strip).ravel(), bits.ravel())
        for reach in (1, 2, 4):
            words = np.bitwise_or(words[:-reach], words[reach:])
            words |= words >> reach
        words &= np.uint64(2 ** min(across - left, 65 - _WINDOW) - 1)
        windows += np.bitwise_count(words).sum(axis=0, dtype=np.uint32)
    return windows / (down * across)
