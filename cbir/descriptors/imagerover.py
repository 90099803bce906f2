"""ImageRover's descriptor: the colours and the directions of edges in six overlapping parts of a picture."""

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blocks import luma
from cbir.descriptors.pooling import cell_counts, color_grid, normalized
from cbir.images.picture import Picture
from cbir.images.quantizers import quantize
from cbir.metrics import Form, Part

_REGIONS, _BINS = 6, 64
_LEVELS, _DIRECTIONS = 4, 16
_LEAST_GRADIENT = 4.0  # Levels of luma a pixel.

_PARTS = tuple(
    Part(start, start + _BINS, "l1", 1.0, Form(histogram=True))
    for start in range(0, 2 * _REGIONS * _BINS, _BINS)
)


@descriptor("imagerover", metric="parts", form=Form(histogram=True, parts=_PARTS))
def imagerover(picture: Picture) -> Vector:
    """ImageRover's colour and texture, for the whole picture, its centre and its four corners.

    Returns (2, 6 regions, 64), flattened: histograms of 4×4×4 L*u*v* colours, and then of 16 directions of the gradient
    at 4 levels of a Gaussian pyramid. The regions are the whole, the centre, top left, top right, bottom left and
    bottom right.

    The `parts` metric compares these twelve histograms by `l1`, standardises each distance over the collection, and
    adds them. `imagerover/parts:weights=` takes twelve weights, in the same order.

    The paper shortens each histogram by PCA to search faster; this keeps them whole. The regions' size, which is half
    of each side, and the least gradient that counts, which is 4 levels of luma a pixel, are our choices.

    Sclaroff, Taycher and La Cascia, "ImageRover: a content-based image browser for the World Wide Web", CBAIVL 1997.
    """
    import cv2

    colors = _by_region(cell_counts(quantize(picture, color_grid("luv", (4,))), _BINS, 4, 4, picture.mask))
    level, textures = luma(picture), []
    for _ in range(_LEVELS):
        dx, dy = (cv2.Sobel(level, -1, *order, scale=1 / 8) for order in [(1, 0), (0, 1)])
        directions = np.rint(np.arctan2(dy, dx) * (_DIRECTIONS / np.pi)).astype(np.intp) % _DIRECTIONS
        directions[dx * dx + dy * dy < _LEAST_GRADIENT**2] = _DIRECTIONS
        # Pixels without a direction count towards the total, so a smooth region has small shares.
        textures.append(_by_region(cell_counts(directions, _DIRECTIONS + 1, 4, 4, None))[:, :-1] / _LEVELS)
        level = np.asarray(cv2.pyrDown(level), np.float32)
    return np.concatenate([colors, np.hstack(textures)]).ravel()


def _by_region(cells: Floats) -> Floats:
    """The (6, bins) shares in the whole, the centre and the corners, from (16, bins) counts on a 4×4 grid."""
    grid = cells.reshape(4, 4, -1)
    halves = [grid[y : y + 2, x : x + 2] for y, x in [(1, 1), (0, 0), (0, 2), (2, 0), (2, 2)]]
    return normalized(np.array([region.sum(axis=(0, 1)) for region in [grid, *halves]]), "l1")
