"""VisualSEEk's regions with their boxes, found by back-projecting sets of colours."""

from collections.abc import Iterator

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.pooling import coarse_colors
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES
from cbir.metrics import Form
from cbir.metrics.visualseek import FIELDS, MOST_REGIONS, Kind, encode

_MOST_SETS = 12
_ALIKE = 0.25
"""The radius of a set of colours, in L*a*b* over 100."""
_LEAST_SHARE = 0.003


@descriptor("visualseek", metric="visualseek", form=Form(encoded=True, own="visualseek"))
def visualseek(picture: Picture) -> Vector:
    """VisualSEEk's regions, for queries by coloured boxes: up to 24 patches of one colour.

    The commonest colour and those within 25 L*a*b* units of it form a set. The map of that set's pixels is median
    filtered, and its connected pieces of 0.3% or more are regions. This repeats, for up to twelve sets, with the
    commonest colour that is in no set yet, so regions may overlap. Every set's largest region is kept before any set's
    second. These rules are our choice; the paper tries many sets of HSV bins.

    Returns a 0, which tells a picture from a query's boxes, and then (24, 8), flattened: each region's share of the
    area, its L*, a* and b* over 100, its centroid's x and y, and its width and height. Unused rows are 0.

    Smith and Chang, "VisualSEEk: a fully automated content-based image query system", ACM Multimedia 1996.
    """
    found = [(rank, record) for records in _regions(picture) for rank, record in enumerate(records)]
    found.sort(key=lambda each: (each[0], -each[1][0]))
    return encode(Kind.PICTURE, np.array([record for _, record in found[:MOST_REGIONS]]).reshape(-1, FIELDS))


def _regions(picture: Picture) -> Iterator[Floats]:
    """For each set of colours, the (R, FIELDS) records of its regions, the largest first."""
    import cv2

    numbers, amounts, means = coarse_colors(picture)
    colors = SPACES["lab"].convert(means) / 100
    left, size = amounts.copy(), np.array(picture.image.size)
    for _ in range(_MOST_SETS):
        if left.sum() < _LEAST_SHARE * numbers.size:
            break
        members = np.square(colors - colors[:, left.argmax(), None]).sum(axis=0) < _ALIKE**2
        left[members] = 0
        inside = members.take(numbers) if picture.mask is None else members.take(numbers) & picture.mask
        _, _, boxes, centroids = cv2.connectedComponentsWithStats(cv2.medianBlur(inside.view(np.uint8), 3))
        areas = boxes[:, cv2.CC_STAT_AREA] / numbers.size
        kept = [
            at for at in np.argsort(-areas, kind="stable")[:MOST_REGIONS] if at and areas[at] >= _LEAST_SHARE
        ]
        color = colors @ (amounts * members) / (amounts @ members)
        yield np.hstack(
            [
                areas[kept, None],
                np.tile(color, (len(kept), 1)),
                (centroids[kept] + 0.5) / size,
                boxes[kept, 2:4] / size,
            ]
        )
