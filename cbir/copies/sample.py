"""The busiest parts of a picture, on which the way that a copy was made is worked out.

A sample is where a few bands of rows cross a few bands of columns, so it is itself a small picture. The bands start on
the compression's grid, and have margins so that they can be blurred.
"""

import cv2
import numpy as np

from cbir.arrays import Array, Ints
from cbir.copies.pixels import Frame, strips

BLOCK = 16
"""The side of JPEG's and WebP's blocks of colour."""

_BAND, _MARGIN = 3 * BLOCK, 8
_WITH_MARGINS = _BAND + 2 * _MARGIN


def busiest_bands(frame: Frame, count: int) -> tuple[Ints, Ints, float]:
    """The rows and the columns of up to `count` bands each, and their share of the picture's edges."""
    edges = np.concatenate([_edges(frame, rows) for rows in strips(frame.shape)])
    rows = _bands(edges.sum(axis=1), count)
    in_rows = edges.take(rows, axis=0, mode="clip")
    columns = _bands(in_rows.sum(axis=0), count)
    in_both = without_margins(in_rows.take(columns, axis=1, mode="clip"))
    return rows, columns, (float(in_both.sum()) + 1) / (float(edges.sum()) + 1)


def without_margins(sample: Array) -> Array:
    """The bands alone, of an array that has the sample's rows and columns."""
    down, across, channels = len(sample) // _WITH_MARGINS, sample.shape[1] // _WITH_MARGINS, sample.shape[2:]
    cells = sample.reshape(down, _WITH_MARGINS, across, _WITH_MARGINS, *channels)
    return cells[:, _MARGIN:-_MARGIN, :, _MARGIN:-_MARGIN].reshape(down * _BAND, across * _BAND, *channels)


def _edges(frame: Frame, rows: slice) -> Array:
    luma = cv2.cvtColor(frame.take(np.arange(rows.start, rows.stop)), cv2.COLOR_RGB2GRAY)
    return cv2.convertScaleAbs(cv2.Laplacian(luma, cv2.CV_16S))


def _bands(activity: Array, count: int) -> Ints:
    """The busiest band in each of `count` equal parts of an axis."""
    if len(activity) >= _BAND:  # Encoders fill a last, partial block each in its own way.
        activity = activity[: len(activity) // BLOCK * BLOCK]
    blocks, length = np.add.reduceat(activity, np.arange(0, len(activity), BLOCK)), _BAND // BLOCK
    starts = [
        BLOCK * part[np.convolve(blocks[part], np.ones(min(length, len(part))), "valid").argmax()]
        for part in np.array_split(np.arange(len(blocks)), np.clip(len(blocks) // length, 1, count))
    ]
    return np.add.outer(starts, np.arange(-_MARGIN, _BAND + _MARGIN)).ravel()
