"""Is one picture a part of another, however it was scaled, squeezed, mirrored, turned, relit or compressed?

Pictures are compared as grey squares, so their shapes do not count. A coarse search finds the window of the whole that
has the part's layout. The alignment is then refined, and the two must agree in fine detail, which two photos of one
kind of thing do not.
"""

from functools import cache

import cv2
import numpy as np

from cbir.arrays import Bytes, Floats, Ints
from cbir.copies.likeness import TURNS, turned, turned_layouts

COARSE, FINE = 32, 128
"""The sides of the squares."""

_FREQUENCIES = 7
_SHORTEST = 1 / 3  # Of the whole's side.
_LENGTHS, _STEP = 10, 0.1  # Windows come in so many lengths, and move by this share of their own.
_LEAST_CONTRAST = 20  # A layout that is weaker than this is noise.
_RIM = 8  # Pixels of a fine square.
_REFINING = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3


def layouts(squares: Bytes) -> Floats:
    """The (n, 49) lowest cosine frequencies of n coarse squares, each weighted by its frequency, at length 1."""
    basis = _bases()[:_FREQUENCIES]
    found = (basis @ squares.astype(np.float32) @ basis.T).reshape(len(squares), -1) * _weights()
    return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True).clip(_LEAST_CONTRAST))


def best_windows(whole: Bytes, parts: Floats) -> tuple[Floats, Ints]:
    """For each of n layouts, its best correlation with a window of a coarse square, and that window's number."""
    count = len(_spans())
    by_frequency = _bases().reshape(count, _FREQUENCIES, COARSE).swapaxes(0, 1)
    rows = by_frequency @ whole.astype(np.float32)
    table = (rows[:, None] @ np.ascontiguousarray(by_frequency.swapaxes(1, 2))).reshape(-1, count**2)
    table /= np.sqrt(_weights() ** 2 @ np.square(table)).clip(_LEAST_CONTRAST)
    # A copy gets a quarter turn by losing its orientation tag.
    turns = turned_layouts(parts.reshape(-1, _FREQUENCIES, _FREQUENCIES)) * _weights()
    scores = (turns.reshape(-1, _FREQUENCIES**2) @ table).reshape(len(parts), -1)
    windows = scores.argmax(axis=1)
    return scores[np.arange(len(parts)), windows], windows


def agreement(whole: Bytes, part: Bytes, window: int, side: int) -> float:
    """The correlation of the detail of two fine squares, once the part is aligned with its window.

    `side` is the number of pixels that the smaller picture really has across, since it has no finer detail than that.
    """
    turn, *spans = np.unravel_index(window, (len(TURNS), len(_spans()), len(_spans())))
    (top, height), (left, width) = _spans()[spans]
    # The part's rim is left out. The edge of a border or of a crop would pull the alignment towards it.
    part = turned(part, int(turn))[_RIM:-_RIM, _RIM:-_RIM]
    rim, inner = _RIM / FINE, len(part) / FINE
    warp = np.array([[width * inner, 0, left + width * rim], [0, height * inner, top + height * rim]])
    side = int(np.clip(side * inner, COARSE // 2, len(part) * min(width, height)))
    for size in COARSE, max(COARSE, side // 2):
        ours, theirs, pixels = _in_pixels(whole, part, warp, size)
        try:
            refined = cv2.findTransformECC(theirs, ours, pixels, cv2.MOTION_AFFINE, _REFINING, None, 3)[1]  # type: ignore[call-overload]
        except cv2.error:  # It did not converge.
            break
        warp = _in_shares(refined, ours.shape, size)
    ours, theirs, pixels = _in_pixels(whole, part, warp, side)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(ours, pixels, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    one, other = _detail(np.asarray(aligned, np.float32)), _detail(theirs)
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) + 1e-6))


def _in_pixels(whole: Bytes, part: Bytes, warp: Floats, side: int) -> tuple[Floats, Floats, Floats]:
    """Both at the scale at which the part has this side, and the map from the part's pixels to the whole's."""
    size = (side / np.linalg.norm(warp[:, :2], axis=1).clip(_SHORTEST / 2, 2)).round()
    linear = warp[:, :2] * size[:, None] / side
    shift = warp[:, 2] * size + linear.sum(axis=1) / 2 - 0.5
    ours = cv2.resize(whole.astype(np.float32), (int(size[0]), int(size[1])), interpolation=cv2.INTER_AREA)
    theirs = cv2.resize(part.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return (
        np.asarray(ours, np.float32),
        np.asarray(theirs, np.float32),
        np.column_stack([linear, shift]).astype(np.float32),
    )


def _in_shares(pixels: Floats, shape: tuple[int, ...], side: int) -> Floats:
    """The same map, with both pictures running from 0 to 1."""
    size = np.array(shape[::-1])
    shift = (pixels[:, 2] + 0.5 - pixels[:, :2].sum(axis=1) / 2) / size
    return np.column_stack([pixels[:, :2] * side / size[:, None], shift])


def _detail(grey: Floats) -> Floats:
    """Fine detail with its contrast evened out, so that one outline or frame does not decide."""
    detail = cv2.GaussianBlur(grey, (5, 5), 0.7) - cv2.GaussianBlur(grey, (9, 9), 1.5)
    power = cv2.blur(detail * detail, (7, 7))
    return np.asarray(detail / np.sqrt(power + 0.05 * power.mean() + 1e-3)).ravel()


@cache
def _spans() -> Floats:
    """The (P, 2) starts and lengths that a window may have along one side. The first is the whole side."""
    return np.array(
        [
            (start, length)
            for length in np.geomspace(1, _SHORTEST, _LENGTHS)
            for start in np.linspace(0, 1 - length, 1 + int(np.ceil((1 - length) / length / _STEP)))
        ]
    )


@cache
def _bases() -> Floats:
    """(P × 7, 32): the integral of each span's cosines over each pixel."""
    starts, lengths = _spans().T[:, :, None, None]
    edges = ((np.linspace(0, 1, COARSE + 1) - starts) / lengths).clip(0, 1)
    integrals = edges * np.sinc(np.arange(_FREQUENCIES)[:, None] * edges)
    integrals[:, 1:] *= np.sqrt(2)
    return np.asarray(np.diff(integrals).reshape(-1, COARSE) * np.sqrt(COARSE), np.float32)


@cache
def _weights() -> Floats:
    """A photo's amplitudes fall with frequency. These even them out, and drop the mean."""
    return np.asarray(np.hypot(*np.ogrid[:_FREQUENCIES, :_FREQUENCIES]).ravel(), np.float32)
