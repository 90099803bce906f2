"""Hirata and Kato's comparison of a drawing with an edge map, block by block."""

import numpy as np

from cbir.arrays import Array, Floats, Mask, Vector
from cbir.metrics.base import OwnMetric, TableMetric, metric
from cbir.metrics.matrix import Matrix

SIDE = 64

_SHIFTS = np.arange(9, dtype=np.uint64)[:, None]
_LOW_BITS = (0xFF >> _SHIFTS) * np.uint64(0x0101010101010101)
"""For each shift to the right, the bits of every byte that still come from the same byte."""


def encode(edges: Mask) -> Vector:
    """The (256,) vector of a 64×64 map: 16 pixels to a number, the leftmost in the lowest bit."""
    return np.packbits(edges, bitorder="little").view("<u2").astype(np.float64)


@metric("sketch")
class Sketch(OwnMetric, TableMetric):
    """1 − how well the query's edges overlap the other picture's, block by block.

    Each 8×8 block of the query takes its best overlap within 4 pixels of its place. The overlap is Dice's, 2|q ∩ t| /
    (|q| + |t|), so that a picture full of edges does not match every drawing. Blocks count by their edge pixels, so
    what the drawing leaves blank may hold anything. Those two rules are our choice.

    Hirata and Kato, "Query by visual example", 1992.
    """

    def rows_at_once(self, dimensions: int) -> int:
        return 512

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        blocks, stored = _tiles(queries.T, margin=0), _tiles(matrix.values, margin=4)
        amounts = np.bitwise_count(blocks)
        table = np.zeros((len(queries), len(matrix)))
        for y, x in np.argwhere(amounts.any(axis=2)):
            windows = _windows(stored[y : y + 2, x : x + 2])
            sizes = np.bitwise_count(windows)
            for query in np.flatnonzero(amounts[y, x]):
                common, amount = np.bitwise_count(windows & blocks[y, x, query]), amounts[y, x, query]
                table[query] += amount * (
                    1 - 2 * np.divide(common, sizes + amount, dtype=np.float32).max(axis=0)
                )
        totals = amounts.sum(axis=(0, 1))[:, None]
        return np.where(totals, table / np.maximum(totals, 1), stored.any(axis=(0, 1)))


def _tiles(values: Floats, margin: int) -> Array:
    """The (rows, columns, N) tiles of the maps in (256, N) values, with a blank margin of 0 or 4 pixels round them.

    A tile is 8×8 pixels in a 64-bit word, a byte for each row.
    """
    pixels = np.unpackbits(
        np.ascontiguousarray(values.T.clip(0, 0xFFFF), "<u2").view(np.uint8), bitorder="little"
    )
    padded = np.pad(pixels.reshape(-1, SIDE, SIDE), ((0, 0), (margin, margin), (margin, margin)))
    count = padded.shape[1] // 8
    rows = np.packbits(padded, bitorder="little").reshape(-1, count, 8, count)
    return np.ascontiguousarray(rows.transpose(1, 3, 0, 2)).view("<u8")[..., 0]


def _windows(tiles: Array) -> Array:
    """The (81, N) tiles at every place within (2, 2, N) tiles."""
    left, right = tiles[:, :1], tiles[:, 1:]
    upper, lower = ((left >> _SHIFTS) & _LOW_BITS) | ((right << (8 - _SHIFTS)) & ~_LOW_BITS)
    down = 8 * _SHIFTS[:, None]
    return np.asarray((upper >> down) | (lower << (64 - down))).reshape(81, -1)
