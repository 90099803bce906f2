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
    """SIFT keypoints in an inverted file: finds this very picture or object, for `cbir match`.

    Keeps up to 480 SIFT keypoints, spread over the picture, and a 32×32 thumbnail. A picture more than three times as
    long as it is wide is cut into pieces, and each gets that many. A keypoint is stored as its place, size and angle,
    one of 32,768 visual words, and a signature of 96 bits that tells apart keypoints of the same word. Unlike in the
    papers, a keypoint and its mirror image share a word, so that one search finds mirrored copies too.

    There is no vector, and so no metric. Pictures that share keypoints with the query are looked up by word, and then
    checked for whether those keypoints lie in the same arrangement.

    Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60(2), 2004. Jégou, Douze and Schmid,
    "Hamming embedding and weak geometric consistency for large scale image search", ECCV 2008.
    """
    found, learned = sift_in_pieces(picture, KEYPOINTS), vocabulary()
    reduced = learned.reduce(found.vectors)
    words, mirrored, _ = learned.nearest_words(reduced)
    codes = learned.encode(reduced, words[:, 0], mirrored[:, 0])
    size = picture.image.size
    return Local(
        records.pack_keypoints(records.frames_of(found, size), codes, records.extent_of(size)),
        records.thumbnail_of(picture.image, found.strong),
    )
