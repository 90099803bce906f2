"""MPEG-7's edge histogram: which way the edges run in each part of a picture."""

import math

import numpy as np

from cbir.arrays import Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blocks import at_least, edge_responses, tile_sums, video_luma
from cbir.descriptors.pooling import count, normalized
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.metrics.mpeg7 import EDGE_LEVELS

_BLOCKS = 1100
_LEAST_EDGE = 11


@descriptor(
    "edge-histogram", metric="edge-histogram", size=256, form=Form(histogram=True, own="edge-histogram")
)
def edge_histogram(picture: Picture) -> Vector:
    """MPEG-7's edge histogram: the shares of five kinds of edge in each cell of a 4×4 grid.

    Returns (rows, columns, 5), flattened: the standard's codes, from 0 to 7, for vertical, horizontal, 45°, 135° and
    undirected edges. The picture is cut into about 1,100 blocks, and each counts for its strongest edge. With `--size
    0`, the codes equal LIRE's on 20 Corel-1K photos.

    Won, Park and Park, "Efficient use of MPEG-7 edge histogram descriptor", ETRI Journal 24(1), 2002.
    """
    picture = at_least(picture, 8)
    longest = min(math.isqrt(picture.width * picture.height // _BLOCKS), *picture.image.size)
    half = max(longest // 2, 1)
    rows, columns = picture.height // (2 * half), picture.width // (2 * half)
    quarters = tile_sums(video_luma(picture), half, half)[: 2 * rows, : 2 * columns]
    responses = edge_responses(quarters)
    kinds = np.where(responses.max(axis=0) >= _LEAST_EDGE * half**2, responses.argmax(axis=0), 5)
    # A block belongs to the cell of its top left corner.
    down, across = (
        np.arange(rows) * 8 * half // picture.height,
        np.arange(columns) * 8 * half // picture.width,
    )
    counts = count(6 * (4 * down[:, None] + across) + kinds, 16 * 6, None)
    shares = normalized(counts.reshape(16, 6), "l1")[:, :5, None]
    return np.asarray(np.abs(shares - EDGE_LEVELS).argmin(axis=2).ravel(), np.float64)
