"""Whole copies of plain pictures, such as fog, a gradient or a simple shape, which have too few keypoints.

Their thumbnails show nearly all that there is to see, so these are compared, pixel by pixel.
"""

from collections.abc import Iterator

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints
from cbir.descriptors.keypoints.records import SIDE
from cbir.keypoints import features
from cbir.keypoints.features import Features
from cbir.store.inverted import InvertedFile

_MOST_STRONG = 100
"""A picture is plain if it has no more strong keypoints than this."""

_NOISE = 3  # In grey levels: what compression and resizing may change in a thumbnail.
_SHARE_OF_CONTRAST = 0.12  # What they may change besides, at an edge.
_LEAST_CONTRAST = 24  # With less, only colour tells pictures apart, and a grey copy could be of any.
_ASPECT_TOLERANCE = 0.03
_ROWS_AT_ONCE = 1024


def candidates(query: Features, inverted: InvertedFile) -> Ints:
    """The plain rows that are as bright as the query, if it is plain too."""
    if query.thumbnail["strong"] > _MOST_STRONG:
        return np.empty(0, np.intp)
    strong, means = features.summaries(inverted)
    # The indexed picture may be a sharper copy, with more keypoints.
    return np.flatnonzero(
        (strong <= 2 * _MOST_STRONG) & (abs(means[:, 0] - float(query.thumbnail["mean"][0])) <= _NOISE)
    )


def copies(
    query: Features, inverted: InvertedFile, rows: Ints, extents: Array
) -> Iterator[tuple[int, float, Floats]]:
    """The place in `rows` of each copy, its distance from the query (0 to 1), and the homography to it."""
    # A line of small text gives some strong keypoints, and leaves only a faint trace in the thumbnail.
    noise = 1 if query.thumbnail["strong"] > _MOST_STRONG / 5 else _NOISE
    for block in threads.slices(len(rows), _ROWS_AT_ONCE):
        theirs, best = features.thumbnails(inverted, rows[block]), {}
        for luma, chroma, extent, homography in _orientations(query):
            shaped = np.flatnonzero(abs(extents[block] - extent) < _ASPECT_TOLERANCE)
            for place, distance in zip(
                shaped.tolist(), _distances(luma, chroma, theirs[shaped], noise).tolist(), strict=True
            ):
                # The first orientation that fits is kept, so a symmetrical picture is not reported as turned.
                if distance <= 1 and place not in best:
                    best[place] = block.start + place, distance, homography
        yield from best.values()


def _orientations(query: Features) -> Iterator[tuple[Array, Array, complex, Floats]]:
    """The thumbnail in each of the eight ways to turn and mirror it, with its extent and the homography."""
    luma, chroma, extent, homography = (
        query.thumbnail["luma"],
        query.thumbnail["chroma"],
        query.extent,
        np.eye(3),
    )
    for _ in range(4):
        yield luma, chroma, extent, homography
        yield (
            luma[:, ::-1],
            chroma[:, ::-1],
            extent,
            np.array([[-1, 0, extent.real], [0, 1, 0], [0, 0, 1]]) @ homography,
        )
        homography = np.array([[0, 1, 0], [-1, 0, extent.real], [0, 0, 1]]) @ homography
        luma, chroma, extent = np.rot90(luma), np.rot90(chroma), complex(extent.imag, extent.real)


def _distances(luma: Array, chroma: Array, theirs: Array, noise: int) -> Floats:
    """The largest difference from each of `theirs`, as a share of what a copy may have."""
    contrast = float(np.ptp(luma))
    allowed = noise + _SHARE_OF_CONTRAST * contrast
    lumas = abs(theirs["luma"] - luma.astype(np.int16)).reshape(-1, SIDE * SIDE).max(axis=1)
    chromas = abs(theirs["chroma"] - chroma.astype(np.int16)).max(axis=(1, 2, 3))
    if contrast >= _LEAST_CONTRAST:
        chromas[_is_grey(chroma[None]) | _is_grey(theirs["chroma"])] = 0
    return np.asarray(np.maximum(lumas / allowed, chromas / (_NOISE + allowed / 4)))


def _is_grey(chromas: Array) -> Array:
    return np.asarray(abs(chromas - np.int16(128)).max(axis=(1, 2, 3)) <= 1)
