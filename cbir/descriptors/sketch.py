"""QBIC's query by sketch: a small map of a picture's main edges, which a line drawing can match."""

import numpy as np
from PIL import Image

from cbir.arrays import Floats, Mask, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.lbp import halved
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.metrics.sketch import SIDE, encode


@descriptor(
    "sketch",
    metric="sketch",
    form=Form(encoded=True, own="sketch"),
    invariant_to=INTENSITY_CHANGES,
)
def sketch(picture: Picture) -> Vector:
    """QBIC's sketch: a 64×64 map of thin edges, to compare a line drawing with photos.

    Returns the map row by row, 16 pixels to a number. Edges are the ridges of the colour gradient that are half a
    standard deviation above its mean. The gradient is taken at 128×128 and then reduced, so that the two sides of a
    pen's stroke merge into one edge. These rules are our choice.

    Draw the main outlines with a thin pen, where they lie in the frame. This is the slowest descriptor to search: about
    one CPU second for 100,000 pictures.

    Hirata and Kato, "Query by visual example", EDBT 1992.
    """
    square = Picture(picture.image.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BILINEAR))
    padded = np.pad(square.planes, ((0, 0), (1, 1), (1, 1)), "edge").astype(np.float32)
    squares = _sobel(padded) ** 2 + _sobel(padded.swapaxes(1, 2)).swapaxes(1, 2) ** 2
    strength = halved(np.sqrt(squares.sum(axis=0)))
    # Whole numbers keep ties exact.
    strength = np.rint(strength * (1000 / (strength.max() or 1)))
    return encode(_ridges(strength) & (strength > strength.mean() + strength.std() / 2))


def _sobel(planes: Floats) -> Floats:
    """The derivative down the inner pixels of (3, H, W) planes."""
    down = planes[:, 2:] - planes[:, :-2]
    return np.asarray(down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:])


def _ridges(strength: Floats) -> Mask:
    """Where the strength peaks across an edge, which is in the one of four directions where it bends down most."""
    padded = np.pad(strength, 1, "edge")
    steps = [(0, 1), (1, 0), (1, 1), (1, -1)]
    before, after = (
        np.array([padded[1 + sign * y :, 1 + sign * x :][:SIDE, :SIDE] for y, x in steps]) for sign in (-1, 1)
    )
    bends = (2 * strength - before - after) / np.array([1, 1, 2, 2])[:, None, None]
    peaks = (strength > before) & (strength >= after)
    return np.asarray(np.take_along_axis(peaks, bends.argmax(axis=0)[None], 0)[0])
