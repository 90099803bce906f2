"""VLAD (Jégou, Douze, Schmid and Pérez, 2010), intra-normalised (Arandjelović and Zisserman, 2013)."""

import numpy as np

from cbir.arrays import Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.keypoints import KEYPOINTS, SIZE
from cbir.descriptors.keypoints.sift import sift
from cbir.descriptors.keypoints.vocabulary import BRANCHES, identity, vocabulary
from cbir.images.picture import Picture

AXES = 32


@descriptor("vlad", metric="cosine", size=SIZE, weights=identity, dimensions=BRANCHES * AXES)
def vlad(picture: Picture) -> Vector:
    """The SIFT keypoints of `keypoints`, pooled into one vector: for the same object or place.

    The result is (BRANCHES, AXES): for each centre of the vocabulary's first level, the sum of the residuals of
    the keypoints nearest to it, scaled to length 1. A picture without keypoints gives zeros.
    """
    learned = vocabulary()
    reduced = learned.reduce(sift(picture, KEYPOINTS).vectors)
    branches, mirrored = learned.nearest_branches(reduced, 1)
    residuals = learned.handed(reduced, mirrored[:, 0]) - learned.branches[branches[:, 0]]
    sums = (np.arange(BRANCHES)[:, None] == branches.T) @ residuals[:, :AXES]
    sums /= np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    return np.asarray(sums / np.linalg.norm(sums).clip(1e-12))
