"""Hirata and Kato's comparison of a drawing with an edge map, block by block."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbir.arrays import Array, Floats, Mask, Vector
from cbir.metrics.base import OwnMetric, metric
from cbir.metrics.matrix import Matrix

SIDE = 64
_BLOCK, _REACH = 8, 4


def encode(edges: Mask) -> Vector:
    """The (256,) vector of a 64×64 map: 16 pixels to a number, the leftmost in the lowest bit."""
    return np.packbits(edges, bitorder="little").view("<u2").astype(np.float64)


@metric("sketch")
class Sketch(OwnMetric):
    """1 − how well each 8×8 block of the query's edges overlaps the other picture's, when moved by up to 4 pixels.

    A block's overlap is Dice's 2|q ∩ t| / (|q| + |t|), so that a thicket of edges does not match every drawing. Blocks
    count by their edge pixels, so what the drawing leaves blank may hold anything. Both rules are our choice. Hirata
    and Kato, "Query by visual example", 1992.
    """

    def rows_at_once(self, dimensions: int) -> int:
        return 64

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        return np.asarray(self.table(query[None], matrix)[0])

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        windows = _windows(matrix.values.T)
        sizes = np.bitwise_count(windows)
        table = np.empty((len(queries), len(matrix)))
        for query, distances in zip(queries, table, strict=True):
            blocks = _windows(query[None], reach=0).ravel()
            amounts = np.bitwise_count(blocks)
            if not amounts.any():
                distances[:] = sizes.any(axis=(0, 1))
                continue
            distances[:] = 0
            for at in np.flatnonzero(amounts):
                common = np.bitwise_count(windows[at] & blocks[at])
                overlaps = np.divide(common, sizes[at] + amounts[at], dtype=np.float32).max(axis=0)
                distances += amounts[at] * (1 - 2 * overlaps)
            distances /= amounts.sum()
        return table


def _windows(vectors: Floats, reach: int = _REACH) -> Array:
    """For the maps of (N, 256) vectors, the (64 blocks, shifts, N) 8×8 pixels at each place, as 64-bit words."""
    rows = np.ascontiguousarray(vectors.clip(0, 0xFFFF), "<u2").view("<u8")
    rows = np.pad(rows, ((0, 0), (reach, reach)))
    moved = [rows << np.uint64(x) if x > 0 else rows >> np.uint64(-x) for x in range(-reach, reach + 1)]
    # Each byte is a row of a block. The axes become the shift across, the map, the block's column and the row.
    strips = np.array(moved, "<u8")[..., None].view(np.uint8).swapaxes(2, 3).copy()
    words = sliding_window_view(strips, _BLOCK, axis=3).view(np.uint64)[..., 0]
    shifted = sliding_window_view(words, 2 * reach + 1, axis=3)[:, :, :, ::_BLOCK]
    return shifted.transpose(2, 3, 0, 4, 1).reshape((SIDE // _BLOCK) ** 2, -1, len(vectors))
