"""Pictures that show too little: blank, dark, overexposed, blurred or tiny.

`fitting.audit` chooses the limits of sharpness and of burnt detail. Each score runs from 0 at its limit to 1.
"""

from functools import reduce

import cv2
import numpy as np

from cbir.arrays import Bytes, Floats

SIDE = 256
"""Pictures are judged at this longest side, which is about what a network is given."""

_BLANK = 8  # Grey levels between the darkest and the brightest pixels.
_DARK, _BRIGHT = 64, 150  # The grey levels that 99% of the pixels stay below, or above.
_CLIPPED, _WHITE = 250, 240
_CLIPPED_PIXELS, _CLIPPED_DETAIL = 0.3, 0.2  # Shares.
_SHARP = 0.5  # A photo has about 1.1, and 0.4 after a Gaussian blur of two pixels.
_TINY, _NEVER_TINY, _ALWAYS_TINY = 0.3, 128, 16  # A share of the usual side, and two sides in pixels.


def flaw(rgb: Bytes, grey: Bytes) -> tuple[str, float] | None:
    """A picture's first flaw and its score, if it has any."""
    shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum() / grey.size
    darkest, low, middle, high, brightest = shares.searchsorted([0.0005, 0.01, 0.5, 0.99, 0.9995]).tolist()
    if brightest - darkest < _BLANK and (spread := _colour_spread(rgb)) < _BLANK:
        return "blank", 1 - max(brightest - darkest, spread) / _BLANK
    if high < _DARK:
        return "dark", 1 - high / _DARK
    if low > _BRIGHT:
        return "bright", (low - _BRIGHT) / (255 - _BRIGHT)
    if high > _WHITE and middle > _BRIGHT and (burnt := _burnt_out(rgb)) > 0:
        return "bright", burnt
    if min(grey.shape) > _ALWAYS_TINY and (sharpness := _sharpness(grey)) < _SHARP:
        return "blurred", 1 - sharpness / _SHARP
    return None


def tininess(widths: Floats, heights: Floats) -> Floats:
    """Each picture's score, which is above 0 if it is far smaller than the others. A size of 0 is unknown."""
    sides = np.sqrt(widths.astype(np.float64) * heights)
    if not sides.any():
        return sides
    limit = np.clip(_TINY * np.median(sides[sides > 0]), _ALWAYS_TINY, _NEVER_TINY)
    return np.where(sides > 0, 1 - sides / limit, 0)


def _colour_spread(rgb: Bytes) -> float:
    """Four deviations of the most varied channel, since two colours can have one shade of grey."""
    return 4 * float(cv2.meanStdDev(rgb)[1].max())


def _burnt_out(rgb: Bytes) -> float:
    """Above 0 if many pixels have a clipped channel, and some of the picture's detail lies in among them.

    Detail is what is neither white nor flat, so a pale ground and a drawing's plain colours do not count. The median
    removes the specks that compression leaves in a clipped area.
    """
    lowest, highest = (reduce(pick, cv2.split(rgb)) for pick in (cv2.min, cv2.max))
    if (share := float((highest >= _CLIPPED).mean())) <= _CLIPPED_PIXELS:
        return 0
    around = np.ones((3, 3), np.uint8)
    is_detail = (lowest < _WHITE) & (cv2.morphologyEx(lowest, cv2.MORPH_GRADIENT, around) > _BLANK)
    is_among_clipped = cv2.erode(cv2.medianBlur(highest, 5), around) >= _CLIPPED
    is_burnt = (is_detail & is_among_clipped).sum() > _CLIPPED_DETAIL * is_detail.sum()
    return (share - _CLIPPED_PIXELS) / (1 - _CLIPPED_PIXELS) if is_burnt else 0


def _sharpness(grey: Bytes) -> float:
    """The strength of the finest edges over that of coarser ones.

    Fourth powers give the say to the strongest edges, so a sharp subject before a blurred ground is sharp.
    """
    values = grey.astype(np.float32)
    fine = cv2.GaussianBlur(values, (5, 5), 1)
    bands = values - fine, fine - cv2.GaussianBlur(fine, (9, 9), 2)
    finest, coarser = (cv2.norm(np.square(band[4:-4, 4:-4])) ** 0.5 for band in bands)
    return float(finest / (coarser + 1e-6))
