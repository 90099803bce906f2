"""The second pixel check, at full resolution: does one spot differ far more than the rest of the picture?

Small print is a few pixels high in a reduced copy, and a 6 differs from an 8 in two or three of them. That is within
what resizing and compression could do, but not within what they did to the other edges of the same picture.

A JPEG allows a sharper test. It moves each frequency of an 8×8 block by at most half a step of its quantisation
table, so only the difference beyond that counts.

The constants are in grey levels, and were set on rendered text and on photos from the training set.
"""

import io

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes

Tables = list[list[int]]
"""A JPEG's quantisation tables of 64 steps each, luminance first. Other formats have none."""

_COSINES = cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS).T
DCT = np.kron(_COSINES, _COSINES)
"""From a block's 64 pixels to its 64 frequencies."""

TILE = 8
_NEIGHBORS = np.ones((3, 3), np.uint8)
_FLOOR = 5  # Always allowed.
_MARGIN = 1.45  # Over the usual error of the picture's edges.
_FLAT = 400  # Errors grow in proportion to this plus a tile's contrast.
_EDGE = 30  # The least contrast of a tile with an edge.
_FEWEST_TILES = 8  # A changed character covers fewer, so it cannot set the usual error.


def spot_excess(source: Bytes, copy: Bytes, tables: Tables, *, resized: bool) -> float:
    """The worst spot of two (H, W, 3) RGB arrays, as a multiple of what a copy may have. `tables` are the copy's."""
    ours, theirs = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (source, copy))
    errors = _unexplained(_filtered_like(ours, theirs) if resized else ours, theirs, tables)
    if errors.max() <= _FLOOR:
        return 0
    if tables:
        # A decoder clips colours at 0 and 255, which moves frequencies further. A trial shows where, and how far.
        Image.fromarray(source).save(file := io.BytesIO(), "JPEG", qtables=tables)
        trial = np.asarray(Image.open(file, formats=["JPEG"]).convert("L"))
        errors = (errors - 0.7 * around(_unexplained(ours, trial, tables))).clip(0)
    contrast = np.minimum(tile_contrast(ours), tile_contrast(theirs))
    scale = contrast.astype(np.float32) + _FLAT
    # The usual error is that of the tile which 3% of those with edges exceed.
    rank = min(errors.size, max(_FEWEST_TILES, int((contrast > _EDGE).sum()) * 3 // 100))
    usual = scale * np.partition(errors / scale, -rank, axis=None)[-rank]
    return float((errors / (_FLOOR + _MARGIN * usual)).max())


def tile_maxima(values: Array, side: int = TILE) -> Array:
    """The largest value of each square tile, for each channel."""
    return cv2.dilate(values, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]


def tile_contrast(picture: Array) -> Array:
    """The steepest edge in and around each tile, for each channel."""
    return around(tile_maxima(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _NEIGHBORS)))


def around(tiles: Array) -> Array:
    """For each tile, the largest value of it and its eight neighbours."""
    return cv2.dilate(tiles, _NEIGHBORS)


def _filtered_like(source: Array, copy: Array) -> Array:
    """`source`, blurred or sharpened to fit `copy`: plus least-squares multiples of its first two Laplacians."""
    once = cv2.Laplacian(source, cv2.CV_32F)
    terms = np.stack([once.ravel(), cv2.Laplacian(once, cv2.CV_32F).ravel()])
    wanted = cv2.subtract(copy, source, dtype=cv2.CV_32F).ravel()
    weights = np.linalg.solve(terms @ terms.T + np.eye(2), terms @ wanted).astype(np.float32)
    return np.asarray(source + (weights @ terms).reshape(source.shape)).clip(0, 255)


def _unexplained(source: Array, copy: Array, tables: Tables) -> Array:
    """Each tile's largest difference in luminance, beyond what quantising with these tables can make."""
    difference = cv2.subtract(copy, source, dtype=cv2.CV_32F)
    if tables:
        height, width = difference.shape
        padded = cv2.copyMakeBorder(difference, 0, -height % 8, 0, -width % 8, cv2.BORDER_REPLICATE)
        blocks = padded.reshape(len(padded) // 8, 8, -1, 8).swapaxes(1, 2)  # A view: (rows, columns, 8, 8).
        frequencies, half_steps = blocks.reshape(-1, 64) @ DCT.T, np.array(tables[0], np.float32) / 2
        frequencies -= frequencies.clip(-half_steps, half_steps)
        blocks[:] = (frequencies @ DCT).reshape(blocks.shape)
        difference = padded[:height, :width]
    return tile_maxima(np.abs(cv2.GaussianBlur(difference, (3, 3), 0.6)))
