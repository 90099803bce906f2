"""Local features, with which `cbir match` finds a picture from a crop, a screenshot or a snapshot of it."""

import numpy as np

from cbir.arrays import Array
from cbir.descriptors.base import LocalFeatures, descriptor
from cbir.descriptors.keypoints import records
from cbir.descriptors.keypoints.sift import sift
from cbir.descriptors.keypoints.vocabulary import identity, vocabulary
from cbir.images.picture import Picture

SIZE = 400
KEYPOINTS = 480
"""With the thumbnail, these take 11,060 bytes."""


@descriptor(
    "keypoints",
    metric="",
    size=SIZE,
    weights=identity,
    local_features=LocalFeatures(records.RECORD, records.THUMBNAIL_WORDS.stop),
)
def keypoints(picture: Picture) -> Array:
    """SIFT keypoints in an inverted file: finds this very picture or object, for `cbir match`."""
    found, learned = sift(picture, KEYPOINTS), vocabulary()
    reduced = learned.reduce(found.vectors)
    words, mirrored, _ = learned.nearest_words(reduced)
    codes = learned.encode(reduced, words[:, 0], mirrored[:, 0])
    size = picture.image.size
    return np.concatenate(
        [
            records.pack_keypoints(records.frames_of(found, size), codes, records.extent_of(size)),
            records.pack_thumbnail(records.thumbnail_of(picture.image, found.strong)),
        ]
    )
