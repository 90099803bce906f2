"""The area where a query and an indexed picture overlap, as a convex polygon of complex points."""

import numpy as np

from cbir.arrays import Array, Mask
from cbir.keypoints.geometry import Alignment

Rectangle = tuple[complex, complex]
"""The top left and bottom right corners."""


def corners_of(extent: complex) -> Array:
    """Those of a whole picture."""
    return np.array([0, extent.real, extent, 1j * extent.imag])


def overlap(alignment: Alignment, in_query: Rectangle, in_picture: Rectangle) -> Array:
    """A rectangle of the indexed picture, clipped to one of the query (Sutherland and Hodgman, 1974)."""
    (first, last), (low, high) = in_picture, in_query
    inverse, inside = np.linalg.inv(alignment.homography), alignment.points[0]
    x, y, w = inverse * np.sign(inverse[2] @ (inside.real, inside.imag, 1))
    corners = [first, complex(last.real, first.imag), last, complex(first.real, last.imag)]
    for a, b, c in np.array(
        [x - low.real * w, y - low.imag * w, high.real * w - x, high.imag * w - y]
    ).tolist():
        kept = []
        for one, following in zip(corners, corners[1:] + corners[:1], strict=True):
            here, there = (a * corner.real + b * corner.imag + c for corner in (one, following))
            if here >= 0:
                kept.append(one)
            if here * there < 0:
                kept.append(one + (following - one) * here / (here - there))
        corners = kept
    return np.array(corners, complex)


def within(corners: Array, points: Array) -> Mask:
    """Which points lie in a convex polygon, whose corners go clockwise on the screen."""
    sides = np.roll(corners, -1) - corners
    return np.asarray(
        (((points[..., None] - corners) * sides.conj()).imag >= 0).all(axis=-1) & (len(corners) > 2)
    )
