"""Local features, with which `cbir match` finds a picture from a crop, a screenshot or a snapshot of it."""

from cbir.descriptors.base import Local, LocalFeatures, descriptor
from cbir.descriptors.keypoints import records
from cbir.descriptors.keypoints.sift import sift_in_pieces, working_size
from cbir.descriptors.keypoints.vocabulary import WORDS, identity, vocabulary
from cbir.images.picture import Picture

SIZE = 400
KEYPOINTS = 480
"""With the thumbnail, these take 10,756 bytes."""


@descriptor(
    "keypoints",
    metric="",
    size=SIZE,
    weights=identity,
    local_features=LocalFeatures(records.RECORD, WORDS, records.THUMBNAIL, working_size),
)
def keypoints(picture: Picture) -> Local:
    """SIFT keypoints in an inverted file: finds this very picture or object, for `cbir match`."""
    found, learned = sift_in_pieces(picture, KEYPOINTS), vocabulary()
    reduced = learned.reduce(found.vectors)
    words, mirrored, _ = learned.nearest_words(reduced)
    codes = learned.encode(reduced, words[:, 0], mirrored[:, 0])
    size = picture.image.size
    return Local(
        records.pack_keypoints(records.frames_of(found, size), codes, records.extent_of(size)),
        records.thumbnail_of(picture.image, found.strong),
    )
