"""Whether an alignment shows one picture or object, or only something that two different pictures share.

A logo, a watermark, a toolbar or a common word gives many points that fit one transformation perfectly. So a
count of points is not enough. The rest of the area where the two pictures overlap must bear the alignment out.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Bytes, Floats, Mask
from cbir.descriptors.keypoints.records import SIDE
from cbir.keypoints.features import Features
from cbir.keypoints.geometry import Alignment, transform
from cbir.keypoints.thumbnails import Aligned, Rectangle, inside_margins


class Candidate(NamedTuple):
    """A query, aligned with an indexed picture."""

    query: Features
    row: int
    extent: complex
    luma: Bytes
    """Of the picture's thumbnail."""
    alignment: Alignment


class Evidence(NamedTuple):
    """Measures of the overlap. The middle of it counts most, since logos and toolbars lie at the edges."""

    matches: int
    coverage: float
    """The share of the query's keypoints that have a matching point nearby."""
    spread: float
    """The share of the area that has one nearby. It is small for a logo on a picture with no other keypoints."""
    centrality: float
    """How much more often keypoints match in the middle than overall. It is 1 if there is no difference."""
    density: float
    """The share of the query's keypoints that match."""
    inlier_ratio: float
    """The share of the keypoints that voted for the picture that match. Lines of text vote everywhere."""
    edges: float = 1.0
    """How well the thumbnails' edges agree, where both have some: 1 for a copy, and 0 for unrelated pictures."""
    shading: float = 1.0
    """The same for all their gradients. Glare and shadows lower this, but hardly `edges`."""
    difference: float = 0.0
    """The mean difference between the thumbnails, in grey levels."""

    def is_match(self) -> bool:
        """The limits are a compromise between the kinds of query in `benchmarks/keypoints.py`."""
        # Glare has keypoints of its own, but unlike a logo's surroundings they cast few votes.
        if self.coverage < (0.45 if self.inlier_ratio >= 0.75 and self.spread >= 0.35 else 0.6):
            return False
        if self.spread < 0.35:  # Only the thumbnails say anything about the rest of the area.
            # Where they are flat, their gradients are noise, and they must be all but equal instead.
            allowed = 5 if self.shading >= 0.8 else 1.5
            return self.difference <= allowed and self.matches >= 7 and self.inlier_ratio >= 0.45
        return self._is_copy() or self._is_copy_of_text() or self._is_other_view()

    def _is_copy(self) -> bool:
        """The thumbnails agree so well that it does not matter where the matching points lie."""
        least_inlier_ratio = 0.38 if self.matches >= 15 and self.shading >= 0.7 else 0.45
        return (
            self.edges >= 0.7 and self.matches * self.edges >= 5 and self.inlier_ratio >= least_inlier_ratio
        )

    def _is_copy_of_text(self) -> bool:
        """Letters repeat, so many fit by chance. In a copy they match all over, and the thumbnails are alike."""
        is_even = self.coverage >= 0.95 and self.centrality >= 0.7 and self.density >= 0.14
        return is_even and self.matches >= 25 and (self.shading >= 0.85 or self.difference <= 5)

    def _is_other_view(self) -> bool:
        """Depth, glare or something in front spoils part of the thumbnail, so the middle must match well."""
        is_half_identical = self.density > 0.12 and self.spread < 0.58  # As two uses of one template are.
        is_even = self.centrality + self.edges >= 1 and not is_half_identical
        least_inlier_ratio = 0.45 if self.matches >= 8 else 0.7  # One shared word can give seven points.
        is_enough = self.edges >= 0.3 and self.matches * self.edges >= 3.5
        return is_even and is_enough and self.inlier_ratio >= least_inlier_ratio


def is_match(candidate: Candidate) -> bool:
    query, _, extent, luma, alignment = candidate
    judged = overlap(
        alignment, inside_margins(query.thumbnail["luma"], query.extent), inside_margins(luma, extent)
    )
    evidence = weigh(query, alignment, extent, luma, judged)
    return evidence is not None and bool(evidence.is_match())


def shared_area(candidate: Candidate) -> Array:
    """The corners, in the indexed picture, of the part of the overlap that both pictures show."""
    query, _, extent, luma, alignment = candidate
    whole_query = 0j, query.extent
    seen = _within(overlap(alignment, whole_query, (0j, extent)), _pixel_centres(extent))
    shared = Aligned.of(query, alignment.homography, extent, luma).shared(alignment.points, seen, extent)
    return overlap(alignment, whole_query, shared)


def overlap(alignment: Alignment, in_query: Rectangle, in_picture: Rectangle) -> Array:
    """A rectangle of the indexed picture, clipped to one of the query (Sutherland and Hodgman, 1974)."""
    (first, last), (low, high) = in_picture, in_query
    inverse, inside = np.linalg.inv(alignment.homography), alignment.points[0]
    x, y, w = inverse * np.sign(inverse[2] @ (inside.real, inside.imag, 1))
    corners = [first, complex(last.real, first.imag), last, complex(first.real, last.imag)]
    for a, b, c in np.array(
        [x - low.real * w, y - low.imag * w, high.real * w - x, high.imag * w - y]
    ).tolist():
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
    pixels = _pixel_centres(extent)
    seen = _within(corners, pixels)
    if seen.sum() < 16:
        return None
    middle = _Middle(pixels[seen], abs(extent) / SIDE / 2)

    with np.errstate(all="ignore"):
        points = transform(alignment.homography, query.frames.points)
        inside = _within(corners, points)
    inside[alignment.keypoints] = True
    if seen.mean() < 0.1 and inside.mean() < 0.5:  # Two corners, which one word may fill.
        return None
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
        inlier_ratio=matches / inside[alignment.voters].sum(),
    )
    if not evidence.is_match():  # Not even if the thumbnails agreed.
        return evidence
    thumbnails = Aligned.of(query, alignment.homography, extent, luma)
    edges, shading, difference = thumbnails.compare(middle.weights(pixels) * seen)
    return evidence._replace(edges=edges, shading=shading, difference=difference)


class _Middle:
    """A Gaussian with the centre and the shape of some points."""

    def __init__(self, points: Array, least_spread: float) -> None:
        self._centre = points.mean()
        self._precision = np.linalg.inv(np.cov(points.real, points.imag) + least_spread**2 * np.eye(2))

    def weights(self, points: Array) -> Floats:
        (xx, xy), (_, yy) = self._precision
        x, y = (points - self._centre).real, (points - self._centre).imag
        return np.asarray(np.exp(-(xx * x * x + 2 * xy * x * y + yy * y * y) / 2) + 1e-9)


def _pixel_centres(extent: complex) -> Array:
    """Where a thumbnail's (SIDE, SIDE) pixels are in its picture."""
    centres = (np.arange(SIDE) + 0.5) / SIDE
    return np.asarray(centres * extent.real + 1j * centres[:, None] * extent.imag)


def _within(corners: Array, points: Array) -> Mask:
    """Which points lie in a convex polygon, whose corners go clockwise on the screen."""
    sides = np.roll(corners, -1) - corners
    return np.asarray(
        (((points[..., None] - corners) * sides.conj()).imag >= 0).all(axis=-1) & (len(corners) > 2)
    )
