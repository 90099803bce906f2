"""Whether an alignment shows one picture or object, or only something that two different pictures share.

A logo, a watermark, a toolbar or a common word gives many points that fit one transformation perfectly. So a
count of points is not enough. The rest of the area where the two pictures overlap must bear the alignment out.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Mask
from cbir.descriptors.keypoints.records import SIDE
from cbir.keypoints.features import Features
from cbir.keypoints.geometry import Alignment, transform

_FINE = 4 * SIDE  # The query is warped at this size, and then reduced as the thumbnail was.
_EDGE = 3.0  # A gradient of this many grey levels a pixel counts in full.


class Evidence(NamedTuple):
    """Measures of the overlap. The middle of it counts most, since furniture lies at the edges."""

    matches: int
    coverage: float
    """The share of the query's keypoints that have a matching point nearby."""
    spread: float
    """The share of the area that has one nearby. It is small for a logo on a picture with no other keypoints."""
    centrality: float
    """How much more often keypoints match in the middle than overall. It is 1 if there is no difference."""
    density: float
    """The share of the query's keypoints that match."""
    purity: float
    """The share of the keypoints that voted for the picture that match. Lines of text vote everywhere."""
    tilt: float
    """How many degrees the transformation turns the axes, beyond any right angles."""
    agreement: float = 1.0
    """The mean cosine between the two thumbnails' gradients: 1 for a copy, and 0 for unrelated pictures."""
    difference: float = 0.0
    """The mean difference between the thumbnails, in grey levels."""

    def convinces(self) -> bool:
        """Whether this is a match. The limits were set on the pictures of `benchmarks/keypoints.py`."""
        if self.coverage < 0.6:
            return False
        if self.spread < 0.35:  # Nothing but the thumbnails speaks for the rest of the area.
            # Where they are flat, their gradients are noise, and they must be all but equal instead.
            allowed = 5 if self.agreement >= 0.8 else 1.5
            return self.difference <= allowed and self.matches >= 7 and self.purity >= 0.45
        return self._is_copy() or self._is_copy_of_text() or self._is_snapshot()

    def _is_copy(self) -> bool:
        return self.agreement >= 0.55 and self.matches * self.agreement >= 6 and self.purity >= 0.45

    def _is_copy_of_text(self) -> bool:
        """Letters repeat, so many fit by chance. In a copy they match all over, and the thumbnails are alike."""
        is_even = self.coverage >= 0.95 and self.centrality >= 0.7 and self.density >= 0.14
        return is_even and self.matches >= 25 and (self.agreement >= 0.85 or self.difference <= 5)

    def _is_snapshot(self) -> bool:
        """Glare and shadows spoil a snapshot's thumbnail. Unlike a screenshot, it is never exactly square on."""
        is_even = self.centrality >= 0.65 and self.purity >= 0.38
        is_borne_out = self.matches >= 7 and self.agreement >= 0.1 and self.matches * self.agreement >= 2.8
        return self.tilt > 1 and is_even and is_borne_out


def shared_area(query: Features, alignment: Alignment, extent: complex, luma: Bytes) -> Array | None:
    """The corners of the area that the query shares with an indexed picture, in that picture; or else None."""
    corners = overlap(alignment, query.extent, extent)
    evidence = weigh(query, alignment, extent, luma, corners)
    return corners if evidence and evidence.convinces() else None


def overlap(alignment: Alignment, query_extent: complex, extent: complex) -> Array:
    """The indexed picture's rectangle, clipped to the query's four sides (Sutherland and Hodgman, 1974)."""
    inverse, inside = np.linalg.inv(alignment.homography), alignment.points[0]
    x, y, w = inverse * np.sign(inverse[2] @ (inside.real, inside.imag, 1))
    corners = [0j, complex(extent.real), extent, 1j * extent.imag]
    for a, b, c in np.array([x, y, query_extent.real * w - x, query_extent.imag * w - y]).tolist():
        kept = []
        for one, following in zip(corners, corners[1:] + corners[:1], strict=True):
            here, there = (a * corner.real + b * corner.imag + c for corner in (one, following))
            if here >= 0:
                kept.append(one)
            if here * there < 0:
                kept.append(one + (following - one) * here / (here - there))
        corners = kept
    return np.array(corners, complex)


def weigh(
    query: Features, alignment: Alignment, extent: complex, luma: Bytes, corners: Array
) -> Evidence | None:
    """The evidence for an alignment, or None if the overlap is too small to tell."""
    centres = (np.arange(SIDE) + 0.5) / SIDE
    pixels = centres * extent.real + 1j * centres[:, None] * extent.imag
    seen = _within(corners, pixels)
    if seen.sum() < 16:
        return None
    middle = _Middle(pixels[seen], abs(extent) / SIDE / 2)

    with np.errstate(all="ignore"):
        points = transform(alignment.homography, query.frames.points)
        inside = _within(corners, points)
    inside[alignment.keypoints] = True
    # Keypoints that are finer than nearly all the matching ones were probably too fine to be indexed.
    finest = np.sort(query.frames.octaves[alignment.keypoints])[len(alignment.keypoints) // 5]
    eligible = points[inside & (query.frames.octaves >= finest)]
    matches = len(alignment.points)
    reach = np.sqrt(seen.mean() * extent.real * extent.imag * (1 / matches + 0.01))

    def covered(places: Array) -> float:
        near = abs(places.astype(np.complex64)[:, None] - alignment.points).min(axis=1) < reach
        return float(np.average(near, weights=middle.weights(places)))

    evidence = Evidence(
        matches,
        coverage=covered(eligible),
        spread=covered(pixels[seen]),
        centrality=(middle.weights(alignment.points) ** 2).mean() / (middle.weights(eligible) ** 2).mean(),
        density=matches / len(eligible),
        purity=matches / inside[alignment.voters].sum(),
        tilt=_tilt(query, alignment),
    )
    if not evidence.convinces():  # Not even if the thumbnails agreed.
        return evidence
    agreement, difference = _compare(query, alignment, extent, luma, middle.weights(pixels) * seen)
    return evidence._replace(agreement=agreement, difference=difference)


class _Middle:
    """A Gaussian with the centre and the shape of some points."""

    def __init__(self, points: Array, least_spread: float) -> None:
        self._centre = points.mean()
        self._precision = np.linalg.inv(np.cov(points.real, points.imag) + least_spread**2 * np.eye(2))

    def weights(self, points: Array) -> Floats:
        (xx, xy), (_, yy) = self._precision
        x, y = (points - self._centre).real, (points - self._centre).imag
        return np.asarray(np.exp(-(xx * x * x + 2 * xy * x * y + yy * y * y) / 2) + 1e-9)


def _within(corners: Array, points: Array) -> Mask:
    """Which points lie in a convex polygon, whose corners go clockwise on the screen."""
    sides = np.roll(corners, -1) - corners
    return np.asarray(
        (((points[..., None] - corners) * sides.conj()).imag >= 0).all(axis=-1) & (len(corners) > 2)
    )


def _tilt(query: Features, alignment: Alignment) -> float:
    centre = query.frames.points[alignment.keypoints].mean()
    at, *steps = transform(alignment.homography, centre + np.array([0, 1e-3, 1e-3j]))
    return float(abs((np.angle(steps - at, deg=True) + 45) % 90 - 45).max())


def _compare(
    query: Features, alignment: Alignment, extent: complex, luma: Bytes, weights: Floats
) -> tuple[float, float]:
    """The agreement and the difference of the thumbnails, given each pixel's weight."""
    import cv2

    def to_pixels(extent: complex, height: int, width: int) -> Floats:
        return np.array([[width / extent.real, 0, -0.5], [0, height / extent.imag, -0.5], [0, 0, 1]])

    warp = to_pixels(extent, _FINE, _FINE) @ alignment.homography
    warp = warp @ np.linalg.inv(to_pixels(query.extent, *query.grey.shape))
    warped = cv2.warpPerspective(query.grey, warp, (_FINE, _FINE), borderMode=cv2.BORDER_REPLICATE)
    ours = np.asarray(Image.fromarray(warped).resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    theirs = luma.astype(np.float32)
    # Where the query has fewer pixels of the overlap than the thumbnail has, the thumbnail is blurred to suit.
    scale = np.sqrt(abs(np.linalg.det(warp / warp[2, 2]))) * SIDE / _FINE
    if 1.3 < scale < SIDE:
        theirs = np.asarray(cv2.GaussianBlur(theirs, (0, 0), scale / 2))
    one, other = ((cv2.Sobel(each, -1, 1, 0) + 1j * cv2.Sobel(each, -1, 0, 1)) / 8 for each in (ours, theirs))
    cosines = (one * other.conj()).real / (abs(one * other) + 1e-6)
    # A gradient at the rim of the overlap takes in pixels from outside it.
    interior = cv2.erode((weights > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    weights = weights * interior + 1e-9
    edges = weights * np.minimum(1, np.maximum(abs(one), abs(other)) / _EDGE) + 1e-12
    return float(np.average(cosines, weights=edges)), float(np.average(abs(ours - theirs), weights=weights))
