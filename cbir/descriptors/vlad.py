"""VLAD (Jégou, Douze, Schmid and Pérez, 2010), intra-normalised (Arandjelović and Zisserman, 2013)."""

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors import codebooks
from cbir.descriptors.base import descriptor
from cbir.descriptors.color_sift import Color, color_sift
from cbir.descriptors.keypoints import SIZE
from cbir.descriptors.keypoints.vocabulary import BRANCHES, identity, vocabulary
from cbir.images.picture import Picture

CENTRES = BRANCHES
AXES = codebooks.AXES


def _identity(color: Color) -> str:
    return identity() if color == "grey" else codebooks.identity()


@descriptor("vlad", metric="cosine", size=SIZE, weights=_identity, dimensions=CENTRES * AXES)
def vlad(picture: Picture, color: Color = "grey") -> Vector:
    """The SIFT keypoints of `keypoints`, pooled into one vector: for the same object or place.

    The 480 keypoints' RootSIFT vectors are shortened to 32 numbers by PCA. Returns (64 centres, 32), flattened: for
    each centre, the sum of the differences from it of the vectors nearest to it. Each sum is scaled to length 1, and
    then the whole. A picture without keypoints gives zeros.

    The centres ship with cbir, and were fitted on Caltech-101. In grey, they are the first level of the vocabulary of
    `keypoints`, which treats a keypoint and its mirror image alike. Each other `color` has its own centres, which do
    not; see `cbir methods color-sift`.

    The `whitened` metric does not help on a collection of 1,000: UKBench's N-S falls from 3.52 to 3.15, and Corel-1K's
    mAP from 0.432 to 0.152.

    Jégou, Douze, Schmid and Pérez, "Aggregating local descriptors into a compact image representation", CVPR 2010.
    Arandjelović and Zisserman, "All about VLAD", CVPR 2013.
    """
    vectors = color_sift(picture, color).vectors
    if color == "grey":
        learned = vocabulary()
        reduced = learned.reduce(vectors)
        nearest, mirrored = learned.nearest_branches(reduced, 1)
        reduced, centres = learned.handed(reduced, mirrored[:, 0]), learned.branches
    else:
        book = codebooks.codebook(color, CENTRES)
        reduced, centres = book.reduce(vectors), book.centres
        nearest, _ = book.nearest(reduced, 1)
    residuals = reduced - centres[nearest[:, 0]]
    return intra_normalized((np.arange(CENTRES)[:, None] == nearest.T) @ residuals[:, :AXES])


def intra_normalized(sums: Floats) -> Floats:
    """The (centres, axes) sums of residuals, with each centre's scaled to length 1, and then the whole."""
    sums = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    return np.asarray(sums / np.linalg.norm(sums).clip(1e-12))
