"""The query warped onto an indexed picture's thumbnail, and the part of it that the two share."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Mask
from cbir.descriptors.keypoints.records import SIDE
from cbir.keypoints.features import Features
from cbir.keypoints.geometry import Alignment, transform
from cbir.keypoints.overlap import Rectangle

_FINE = 4 * SIDE  # The query is warped at this size, and then reduced as the thumbnail was.
_BLANK = 3  # The grey levels by which a margin may vary.
_LEAST_INSIDE = 0.35  # The share of a picture that its margins must leave.
_ALIKE = 0.6  # The share of a line's pixels that must be alike. By chance, about 0.4 are.


class Aligned(NamedTuple):
    """The query warped to an indexed picture's thumbnail, and that thumbnail. Both are (SIDE, SIDE)."""

    ours: Floats
    theirs: Floats

    @classmethod
    def of(cls, query: Features, alignment: Alignment, extent: complex, luma: Bytes) -> "Aligned":
        import cv2

        def to_pixels(extent: complex, height: int, width: int) -> Floats:
            return np.array([[width / extent.real, 0, -0.5], [0, height / extent.imag, -0.5], [0, 0, 1]])

        grey, onto = query.grey, to_pixels(extent, _FINE, _FINE) @ alignment.homography
        # A warp samples points, so a query that it would shrink is first reduced by averaging.
        middle, steps = (
            query.frames.points[alignment.keypoints].mean(),
            np.array([query.extent.real, 1j * query.extent.imag]),
        )
        spans = abs(transform(onto, middle + steps / _FINE) - transform(onto, middle)) * _FINE
        halvings = np.log2(grey.shape[::-1] / spans.clip(1)).astype(int).clip(0)
        grey = np.asarray(
            Image.fromarray(grey).resize(tuple((grey.shape[::-1] >> halvings).tolist()), Image.Resampling.BOX)
        )
        warp = onto @ np.linalg.inv(to_pixels(query.extent, *grey.shape))
        warped = cv2.warpPerspective(grey, warp, (_FINE, _FINE), borderMode=cv2.BORDER_REPLICATE)
        ours = np.asarray(Image.fromarray(warped).resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
        theirs = luma.astype(np.float32)
        # Where the query has fewer pixels of the overlap than the thumbnail has, the thumbnail is blurred to suit.
        scale = np.sqrt(abs(np.linalg.det(warp / warp[2, 2]))) * SIDE / _FINE
        if 1.3 < scale < SIDE:
            theirs = np.asarray(cv2.GaussianBlur(theirs, (0, 0), scale / 2))
        return cls(ours, theirs)

    def shared(self, points: Array, seen: Mask, extent: complex) -> Rectangle:
        """The rectangle around the matching points, widened on each side for as far as the thumbnails are alike.

        A page may show a crop of the picture, so the two can part well within their overlap, whose pixels are
        those in `seen`.
        """
        xs, ys = (SIDE * np.array([points.real / extent.real, points.imag / extent.imag])).astype(int)
        columns, rows = slice(xs.min(), xs.max() + 1), slice(ys.min(), ys.max() + 1)
        levels = np.stack([self.theirs, np.ones_like(self.theirs)], axis=-1)
        relit = levels @ np.linalg.lstsq(levels[ys, xs], self.ours[ys, xs])[0]
        ours, theirs = map(gradients, self)
        alike = (abs(self.ours - relit) < 10) | (cosines(ours, theirs) > 0.5)
        blank = (abs(theirs) < 1.5) & (abs(ours) < 14)  # A shadow is enough to make blank paper differ.
        scores = (alike - _ALIKE) * (seen & (alike | ~blank))
        (left, right), (top, bottom) = (
            _widened(columns, scores[rows].sum(axis=0)),
            _widened(rows, scores[:, columns].sum(axis=1)),
        )
        return _rectangle(np.array([[left, top], [right, bottom]]), extent)


def inside_margins(luma: Bytes, extent: complex) -> Rectangle:
    """A picture without its blank margins.

    A catalogue shows a cover on white, and a snapshot of that cover has a table there instead. Margins come in
    pairs: what is blank on one side alone is part of the picture. And a picture that is mostly blank is taken
    whole, or a signature on a night sky would match all that bear the signature.
    """
    drawn = abs(luma - np.int16(luma[0, 0])) > _BLANK
    lines = np.array([drawn.any(axis=0), drawn.any(axis=1)])
    if lines.sum(axis=1).prod() < _LEAST_INSIDE * SIDE**2:
        return 0j, extent
    margins = (lines | lines[:, ::-1]).argmax(axis=1)
    margins += margins > 0  # The pixel next to a margin is partly margin.
    return _rectangle(np.array([margins, SIDE - margins]), extent)


def pixel_centres(extent: complex) -> Array:
    """Where a thumbnail's (SIDE, SIDE) pixels are in its picture."""
    centres = (np.arange(SIDE) + 0.5) / SIDE
    return np.asarray(centres * extent.real + 1j * centres[:, None] * extent.imag)


def _rectangle(corners: Array, extent: complex) -> Rectangle:
    """From the x and y of two corners, in the thumbnail's pixels."""
    first, last = corners / SIDE @ (extent.real, 1j * extent.imag)
    return first, last


def _widened(lines: slice, scores: Floats) -> tuple[int, int]:
    """The start and stop that take in `lines` and have the greatest total score."""

    def left_out(inwards: Floats) -> int:
        """How many outer lines to leave out: none if they would be only two, since a rim is always blurred."""
        count = int(np.append(0, inwards).cumsum().argmin())
        return count if np.count_nonzero(inwards[:count]) > 2 else 0

    return left_out(scores[: lines.start]), SIDE - left_out(scores[lines.stop :][::-1])


def gradients(pixels: Floats) -> Array:
    """As complex numbers, in grey levels a pixel."""
    import cv2

    return np.asarray((cv2.Sobel(pixels, -1, 1, 0) + 1j * cv2.Sobel(pixels, -1, 0, 1)) / 8)


def cosines(one: Array, other: Array) -> Floats:
    return np.asarray((one * other.conj()).real / (abs(one * other) + 1e-6))
