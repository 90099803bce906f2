"""PHOG: the directions of a picture's edges, in a pyramid of cells."""

from typing import Annotated

import numpy as np

from cbir.arrays import Vector
from cbir.descriptors.base import Light, descriptor
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.spec import between

_CANNY_THRESHOLDS = 60, 100


@descriptor(
    "phog",
    metric="l1",
    size=256,
    form=lambda levels, **_: Form(histogram=True, cells=(4**levels - 1) // 3),
    invariant_to={Light.SHIFT},
)
def phog(
    picture: Picture, bins: Annotated[int, between(2, 180)] = 30, levels: Annotated[int, between(1, 4)] = 3
) -> Vector:
    """The pyramid of histograms of oriented gradients: the directions of edges, on ever finer grids.

    At Canny's edges, the gradient's magnitude is summed by direction in each cell of `levels` grids: 1×1, 2×2 and 4×4
    by default. Returns (21 cells, `bins`), flattened, from the whole picture to the finest grid. The bins divide 180°,
    and the first is centred on vertical edges.

    The paper normalises all cells together and compares by χ². Like LIRE, this divides each cell by its maximum, which
    ranks better. Canny's thresholds, 60 and 100, are our choice.

    Bosch, Zisserman and Muñoz, "Representing shape with a spatial pyramid kernel", CIVR 2007.
    """
    import cv2

    dx, dy = cv2.spatialGradient(np.asarray(picture.image.convert("L")), borderType=cv2.BORDER_REPLICATE)
    edges = np.flatnonzero(cv2.Canny(dx, dy, *_CANNY_THRESHOLDS) > 0)
    across, down = dx.take(edges).astype(np.float64), dy.take(edges).astype(np.float64)
    # The margin puts a diagonal that lies between two bins in the upper one, on every processor.
    directions = np.floor(np.arctan2(down, across) * (bins / np.pi) + 0.5 + 1e-9).astype(np.intp) % bins
    y, x = np.divmod(edges, picture.width)
    side = 2 ** (levels - 1)
    cells = y * side // picture.height * side + x * side // picture.width
    finest = np.bincount(cells * bins + directions, np.sqrt(across**2 + down**2), side * side * bins)
    grids = [
        finest.reshape(n, side // n, n, side // n, bins).sum(axis=(1, 3)) for n in 2 ** np.arange(levels)
    ]
    histograms = np.vstack([grid.reshape(-1, bins) for grid in grids])
    return np.asarray(histograms / np.maximum(histograms.max(axis=1, keepdims=True), 1)).ravel()
