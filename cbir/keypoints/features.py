"""A query's local features, from its pixels or from what an index stores for it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Ints
from cbir.descriptors.keypoints import records
from cbir.descriptors.keypoints.records import Frames
from cbir.descriptors.keypoints.sift import sift, sift_in_pieces, working_size
from cbir.descriptors.keypoints.vocabulary import Codes, vocabulary
from cbir.images.decode import reduced
from cbir.images.picture import Picture
from cbir.images.selection import Selection
from cbir.store.inverted import InvertedFile

SIZE = 800
"""A query's working size: twice an indexed picture's, which may fill only a part of it."""

_KEYPOINTS = 1500
_SIZE_POWER = 0.6  # Favours large keypoints: a fragment shows detail that is too fine to have been indexed.
_GRID = 16  # Small cells leave a small picture its share of keypoints, even in a page full of text.
_GREY_SIZE = 256


class Features(NamedTuple):
    """The N keypoints of a query, and what verification needs of its pixels."""

    frames: Frames
    vectors: Floats
    """(N, AXES), reduced."""
    extent: complex
    """Its width and height, in units of its longest side."""
    grey: Bytes
    """A small copy, not necessarily in proportion."""
    thumbnail: Array


def of_selection(selection: Selection) -> Features:
    left, top, right, bottom = selection.box
    return of_picture(selection.picture(working_size((right - left, bottom - top), SIZE)))


def of_picture(picture: Picture) -> Features:
    found = sift_in_pieces(picture, _KEYPOINTS, partial(sift, size_power=_SIZE_POWER, grid=_GRID))
    size = picture.image.size
    small = picture.image.resize(reduced(size, working_size(size, _GREY_SIZE)), Image.Resampling.BILINEAR)
    return Features(
        records.frames_of(found, size),
        vocabulary().reduce(found.vectors),
        complex(records.extent_of(size)),
        np.asarray(small.convert("L")),
        records.thumbnail_of(picture.image, found.strong),
    )


def of_records(stored: Array, thumbnail: Array, extent: complex) -> Features:
    """The features of an indexed picture, from its records and its thumbnail."""
    frames, mirrored = records.unpack_frames(stored["frame"], np.asarray(extent))
    vectors = vocabulary().decode(Codes(stored["word"], mirrored, stored["head"], stored["tail"]))
    return Features(frames, vectors, extent, thumbnail["luma"], thumbnail)


def thumbnails(inverted: InvertedFile, rows: Ints) -> Array:
    """The stored thumbnails of some rows."""
    return inverted.thumbnails[rows]


def summaries(inverted: InvertedFile) -> tuple[Bytes, Bytes]:
    """The fields `strong` (N,) and `mean` (N, 3) of every thumbnail."""
    return inverted.thumbnails["strong"], inverted.thumbnails["mean"]
