"""Do two pictures show one scene? Their small grey versions must agree in detail, and not only in layout.

Two photos of a flower in the middle of the frame share their colours and their layout, but not their petals.
"""

import os
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import Bytes, Floats
from cbir.copies.pixels import flattened
from cbir.errors import ImageError
from cbir.images.frames import read_frames

TURNS = [(swaps, down, across) for swaps in (False, True) for down in (1, -1) for across in (1, -1)]
"""The eight ways to turn and mirror a picture: whether its axes change places, and then the direction of each."""
FREQUENCIES = 12
"""The side of a layout."""

_READ_SIDE, _SIDE = 256, 64
_THICK = 16  # Rows, of a picture as it is read.
_ZOOMS = 0.9, 0.8, 0.7
_MIDDLE = 0.8  # The share of each side that is looked for in the other picture.


class Look(NamedTuple):
    """What is kept of a picture to compare it."""

    grey: Bytes
    """What lies inside its border, at a longest side of 64."""
    layouts: list[Floats]
    """The layout of that, and then of the whole picture if it has a border."""


def look_of(path: bytes) -> Look | None:
    """None for a blank or unreadable picture."""
    try:
        grey = np.asarray(flattened(next(read_frames(os.fsdecode(path), _READ_SIDE)), "gray").convert("L"))
    except ImageError:
        return None
    inside = _inside_border(grey)
    parts = [inside, grey] if inside.size < grey.size else [grey]
    layouts = [layout for layout in map(_layout, parts) if layout is not None]
    return Look(_scaled(parts[0], _SIDE / max(parts[0].shape)), layouts) if layouts else None


def likeness(one: Bytes, other: Bytes, enough: float = 1) -> float:
    """The best correlation of the detail of two `Look.grey`, over shifts and zooms. It stops at `enough`."""
    best, details = 0.0, (_detail(one), _detail(other))
    for zoom in (1, *_ZOOMS):
        for part, whole in (one, details[1]), (other, details[0]):
            detail = _detail(_scaled(part, zoom))
            top, left = (round(side * (1 - _MIDDLE) / 2) for side in detail.shape)
            middle = detail[top : len(detail) - top, left : detail.shape[1] - left]
            if middle.shape[0] <= whole.shape[0] and middle.shape[1] <= whole.shape[1]:
                best = max(best, float(cv2.matchTemplate(whole, middle, cv2.TM_CCORR_NORMED).max()))
            if best >= enough:
                return best
    return best


def turned(grey: Bytes, turn: int) -> Bytes:
    """A picture after one of `TURNS`."""
    swaps, down, across = TURNS[turn]
    return np.ascontiguousarray((grey.T if swaps else grey)[::down, ::across])


def turned_layouts(layout: Floats) -> Floats:
    """(..., 8, F × F): layouts of (..., F, F) frequencies after each of `TURNS`."""
    swapped = np.stack([layout, layout.swapaxes(-1, -2)], axis=-3).repeat(len(TURNS) // 2, axis=-3)
    return np.asarray(swapped * _signs(layout.shape[-1])).reshape(*layout.shape[:-2], len(TURNS), -1)


@cache
def _signs(frequencies: int) -> Floats:
    """(8, F, F): mirroring changes the sign of each odd frequency."""
    powers = np.arange(frequencies)
    return np.array([np.outer(down**powers, across**powers) for _, down, across in TURNS], np.float32)


def _scaled(grey: Bytes, zoom: float) -> Bytes:
    size = [max(1, round(side * zoom)) for side in grey.shape[::-1]]
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))


def _detail(grey: Bytes) -> Floats:
    """Fine detail with its contrast evened out, so that one strong edge, such as a horizon, does not decide."""
    values = grey.astype(np.float32)
    detail = cv2.GaussianBlur(values, (5, 5), 0.7) - cv2.GaussianBlur(values, (9, 9), 1.5)
    return np.asarray(detail / np.sqrt(cv2.blur(detail * detail, (7, 7)) + 0.5))


def _layout(grey: Bytes) -> Floats | None:
    """The lowest cosine frequencies at length 1, each weighted by its frequency. None for a blank picture."""
    cells = cv2.resize(grey.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    layout = cv2.dct(cells)[:FREQUENCIES, :FREQUENCIES] * np.hypot(*np.ogrid[:FREQUENCIES, :FREQUENCIES])
    length = np.linalg.norm(layout)
    return (layout / length).astype(np.float32) if length > 50 else None


def _inside_border(grey: Bytes) -> Bytes:
    """A picture without its border, its letterbox or a caption's bar. Its own plain margins go too."""
    # Each axis has two turns, since a border hides a plain margin within it.
    for _ in range(4):
        grey = _without_bars(grey, plain=0.98, thick=1).T
    for _ in range(2):  # A line of text in a bar is no part of the picture.
        grey = _without_bars(grey, plain=0.6, thick=_THICK).T
    return grey


def _without_bars(grey: Bytes, plain: float, thick: int) -> Bytes:
    """From the first to the last run of `thick` rows in which less than the share `plain` has one shade."""
    shades = np.sort(grey, axis=1)[:, grey.shape[1] // 2, None].astype(np.int16)
    rows = np.flatnonzero((abs(grey - shades) <= 3).mean(axis=1) < plain)
    starts = rows[:-thick][rows[thick:] - rows[:-thick] == thick]
    inside = grey[starts[0] : starts[-1] + thick + 1] if len(starts) else grey
    return inside if len(inside) > 2 * _THICK else grey
