"""The distances of MPEG-7's descriptors that have their own."""

from functools import cache

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics.base import OwnMetric, TableMetric, metric
from cbir.metrics.matrix import Matrix
from cbir.metrics.regions import by_blocks, differences, squared_lengths

ALIKE = 255**0.5
"""Dominant colours closer than this in L*u*v* are merged within a picture, and match in part between two."""

LAYOUT_COEFFICIENTS = (21, 6, 6)
_LAYOUT_WEIGHTS = ((2, 2, 2), (2, 1, 1), (4, 2, 2))
"""The weights of the first three coefficients of Y, Cb and Cr. The others weigh 1."""

EDGE_LEVELS = np.array(
    [
        (0.010867, 0.057915, 0.099526, 0.144849, 0.195573, 0.260504, 0.358031, 0.530128),
        (0.012266, 0.069934, 0.125879, 0.182307, 0.243396, 0.314563, 0.411728, 0.564319),
        (0.004193, 0.025852, 0.046860, 0.068519, 0.093286, 0.123490, 0.161505, 0.228960),
        (0.004174, 0.025924, 0.046232, 0.067163, 0.089655, 0.115391, 0.151904, 0.217745),
        (0.006778, 0.051667, 0.108650, 0.166257, 0.224226, 0.285691, 0.356375, 0.450972),
    ]
)
"""For each kind of edge, the share of a cell's blocks that each of its 8 codes stands for."""


@metric("dominant-color")
class DominantColor(OwnMetric):
    """The quadratic distance between two sets of dominant colours, in which near colours match in part.

    The distance is √(Σ p² + Σ q² − 2 Σ a·p·q), over the shares p and q of the two pictures' colours. For two colours at
    a distance d under T = √255 in L*u*v*, a = 1 − d/1.2T. For others, a = 0.

    Manjunath, Salembier and Sikora (eds.), Introduction to MPEG-7, Wiley 2002.
    """

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        wanted = query.reshape(-1, 4)
        wanted = wanted[wanted[:, 0] > 0]

        def measure(values: Floats) -> Floats:
            stored = values.reshape(-1, 4, values.shape[1]).swapaxes(0, 1)
            shares = stored[0].astype(np.float64)
            # Each colour adds its share times what is left unmatched of it, so equal sets give exactly 0.
            squares, unmatched = np.zeros(values.shape[1]), shares.copy()
            for color in wanted:
                apart = np.sqrt(squared_lengths(differences(color[1:, None], stored[1:])))
                # The margin keeps two colours of one picture apart after their rounding to float32.
                likeness = (apart < ALIKE - 1e-3) * (1 - apart / (1.2 * ALIKE))
                squares += color[0] * (color[0] - (likeness * shares).sum(axis=0))
                unmatched -= color[0] * likeness
            squares += (shares * unmatched).sum(axis=0)
            return np.asarray(np.sqrt(squares.clip(0)))

        return by_blocks(measure, matrix.values, 2 * len(query))


@metric("color-layout")
class ColorLayout(OwnMetric):
    """The sum of the Euclidean distances in Y, Cb and Cr, with more weight on the lowest frequencies.

    The squared differences of the first three coefficients weigh 2, 2, 2 for Y; 2, 1, 1 for Cb; and 4, 2, 2 for Cr. The
    others weigh 1.

    Manjunath, Salembier and Sikora (eds.), Introduction to MPEG-7, Wiley 2002.
    """

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        def measure(values: Floats) -> Floats:
            squares = np.split(differences(query, values) ** 2, np.cumsum(LAYOUT_COEFFICIENTS[:-1]))
            for channel, weights in zip(squares, _LAYOUT_WEIGHTS, strict=True):
                channel[:3] *= np.array(weights, np.float32)[:, None]
            return np.asarray(sum(np.sqrt(channel.sum(axis=0), dtype=np.float64) for channel in squares))

        return by_blocks(measure, matrix.values, len(query))


@metric("edge-histogram")
class EdgeHistogram(OwnMetric, TableMetric):
    """The L1 distance between the shares of edges in cells, in groups of cells, and in the whole picture.

    The codes are first turned back into shares. The terms are those of the 16 cells; their means in each row, column
    and quarter, and in the centre; and five times their mean in the whole.

    Won, Park and Park, "Efficient use of MPEG-7 edge histogram descriptor", 2002.
    """

    def rows_at_once(self, dimensions: int) -> int:
        return 1024

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        stored = _edge_sums(matrix.values)
        sums = [np.abs(stored - query[:, None]).sum(axis=0) for query in _edge_sums(queries.T).T]
        return np.asarray(np.array(sums) / 16e6)


def _edge_sums(codes: Floats) -> Floats:
    """The (150, N) shares in cells, groups and the whole, from (80, N) codes. In 16-millionths, so they are exact."""
    starts = np.arange(80)[:, None] % 5 * 8
    shares = np.rint(EDGE_LEVELS * 1e6).take(starts + np.rint(codes).clip(0, 7).astype(np.intp))
    return np.asarray((_edge_groups() @ shares.reshape(16, -1)).reshape(150, -1))


@cache
def _edge_groups() -> Floats:
    """The (30, 16) weights, in sixteenths, of the cells in each group.

    The groups are the 16 single cells, 4 rows, 4 columns, 4 quarters, the centre, and the whole picture.
    """
    row, column = np.divmod(np.arange(16), 4)
    fours = [line == number for line in (row, column, row // 2 * 2 + column // 2) for number in range(4)]
    centre = (row % 3 > 0) & (column % 3 > 0)
    return np.vstack([16 * np.eye(16), 4 * np.array([*fours, centre]), np.full(16, 5)])


@metric("contour-shape")
class ContourShape(OwnMetric):
    """The cost of matching two outlines' peaks of curvature, at the best rotation and mirroring.

    The query's highest peak is laid on each stored peak in turn, both ways round the outline, and the best match is
    kept. Every peak of either outline then costs its distance from the other's nearest, or its height if that is less.
    The relative difference in circularity and the difference in eccentricity are added, since convex outlines have no
    peaks. These costs and their weights are our choice.

    Mokhtarian, Abbasi and Kittler, "Robust and efficient shape indexing through curvature scale space", BMVC 1996.
    """

    _PLACE, _CIRCULARITY, _ECCENTRICITY = 0.5, 0.2, 0.1

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        places, heights = query[2:].astype(np.float32).reshape(-1, 2).T
        count = max(np.count_nonzero(heights), 1)
        places, heights = places[:count] - places[0], heights[:count]

        def measure(values: Floats) -> Floats:
            their_places, their_heights = values[2::2], values[3::2]
            # The axes are mirroring, the stored peak that is the origin, the stored peak, and the row.
            origins = np.where(their_heights > 0, their_places, their_places[0])
            shifted = their_places - origins[:, None]
            shifted = np.array([shifted, -shifted])
            ours, theirs = np.zeros_like(shifted[:, :, 0]), np.zeros_like(shifted) + their_heights
            for place, height in zip(places, heights, strict=True):
                costs = shifted - place
                costs -= np.rint(costs)
                costs = np.abs(costs, out=costs) * self._PLACE + np.abs(their_heights - height)
                ours += np.minimum(costs.min(axis=2), height)
                np.minimum(theirs, costs, out=theirs)
            peaks = (ours + theirs.sum(axis=2)).min(axis=(0, 1)) / 2
            circularity, eccentricity = np.abs(differences(query[:2], values[:2]))
            circularity /= np.maximum(values[0], max(query[0], 1.0))
            return np.asarray(peaks + self._CIRCULARITY * circularity + self._ECCENTRICITY * eccentricity)

        return by_blocks(measure, matrix.values, 8 * len(query) ** 2)
