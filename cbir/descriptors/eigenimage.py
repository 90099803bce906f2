"""Photobook's appearance: a small grey picture, which the `pca` metric compares by its eigenimages."""

from typing import Annotated

import numpy as np

from cbir.arrays import Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.blocks import luma, standardized
from cbir.descriptors.pooling import cell_means
from cbir.images.picture import Picture
from cbir.spec import between


@descriptor("eigenimage", metric="pca", invariant_to=INTENSITY_CHANGES)
def eigenimage(picture: Picture, side: Annotated[int, between(2, 64)] = 32) -> Vector:
    """Photobook's appearance: a standardised grey thumbnail, for aligned pictures such as faces.

    Returns (`side`, `side`) means of luma, flattened, with mean 0 and deviation 1; a flat picture gives zeros. The
    `pca` metric compares them along the collection's leading principal axes, which are its eigenimages. Photobook
    stores only the coefficients of its eigenimages. Here those are found when the index is searched, so they follow the
    collection as it grows. `cbir reconstruct` rebuilds a picture from them.

    Pentland, Picard and Sclaroff, "Photobook: content-based manipulation of image databases", IJCV 18(3), 1996.
    """
    levels = luma(picture)
    return standardized(cell_means(levels - levels.mean(), side, side).ravel().astype(np.float64))
