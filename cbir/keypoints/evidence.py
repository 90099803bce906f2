"""What speaks for and against an alignment: where its inliers lie, and how well the pixels around them agree.

A logo, a watermark, a toolbar or a common word gives many points that fit one transformation perfectly. So a
count of inliers is not enough. The rest of the area where the two pictures overlap must bear the alignment out.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Bytes, Floats
from cbir.descriptors.keypoints.records import SIDE
from cbir.descriptors.keypoints.sift import PIECE_ASPECT
from cbir.keypoints.comparison import Comparison, compare
from cbir.keypoints.features import Features
from cbir.keypoints.geometry import Alignment, transform
from cbir.keypoints.overlap import overlap, within
from cbir.keypoints.thumbnails import Aligned, inside_margins, pixel_centres

# Of the thumbnail. A smaller overlap has next to no interior in which to compare gradients.
_FEWEST_PIXELS = 16


class Candidate(NamedTuple):
    """A query, aligned with an indexed picture."""

    query: Features
    row: int
    extent: complex
    luma: Bytes
    """Of the picture's thumbnail."""
    alignment: Alignment


class Evidence(NamedTuple):
    """Measures of the overlap, in which its middle counts most, since frames and toolbars lie at the edges.

    Counts, ratios and sizes that span orders of magnitude are given as logarithms. The model is fitted to these
    definitions, so a change to one needs a new fit.
    """

    log_inliers: float
    log_voted_inliers: float
    """Of those that the inverted file found, and not a second search of all the picture's keypoints."""
    inlier_ratio: float
    """Among the keypoints that voted for the picture. It is low for other text in the same font."""
    log_density: float
    """Of the share of the query's keypoints that are inliers."""
    coverage: float
    """The share of the query's keypoints that have an inlier nearby."""
    spread: float
    """The share of the area that has one nearby. It is small for a logo on a picture with no other keypoints."""
    central_spread: float
    """The same, of the very middle."""
    log_centrality: float
    """Of how much more often keypoints are inliers in the middle than overall."""
    log_size: float
    """Of the inliers' median size, relative to the overlap."""
    log_error: float
    """Of the median distance between an inlier and where the homography puts it."""
    log_zoom: float
    """Of how much larger a length is in the query than in the indexed picture."""
    log_query_keypoints: float
    log_pieces: float
    """Of the indexed picture's length in pieces. A strip's one thumbnail shows little of each."""
    log_picture_share: float
    """Of the share of the indexed picture that is in the overlap."""
    containment: float
    """That share, or the share of the query's keypoints if it is larger."""
    pixels: Comparison

    def numbers(self) -> list[float]:
        """In the order of `MEASURES`."""
        return [*self[:-1], *self.pixels]


MEASURES = Evidence._fields[:-1] + Comparison._fields


def weigh(candidate: Candidate) -> Evidence | None:
    """The evidence for an alignment, or None if the overlap is too small to tell."""
    query, _, extent, luma, alignment = candidate
    corners = overlap(
        alignment, inside_margins(query.thumbnail["luma"], query.extent), inside_margins(luma, extent)
    )
    pixels = pixel_centres(extent)
    seen = within(corners, pixels)
    if seen.sum() < _FEWEST_PIXELS:
        return None
    with np.errstate(all="ignore"):
        points = transform(alignment.homography, query.frames.points)
        inside = within(corners, points)
    inside[alignment.keypoints] = True

    inliers = alignment.points.astype(np.complex64)
    octaves = np.sort(query.frames.octaves[alignment.keypoints])
    voted = np.isin(alignment.keypoints, alignment.voters).sum()
    # Keypoints that are finer than four fifths of the inliers were probably too fine to be indexed.
    eligible = points[inside & (query.frames.octaves >= octaves[len(octaves) // 5])]
    picture_share, query_share = seen.mean(), inside.mean()
    area = picture_share * extent.real * extent.imag
    middle = _Middle(pixels[seen], abs(extent) / SIDE / 2)
    weights = middle.weights(eligible)

    def is_near_an_inlier(places: Array) -> Array:
        """Within the spacing that evenly spread inliers would have, and at least a tenth of the overlap's side."""
        distances = abs(places.astype(np.complex64)[..., None] - inliers).min(axis=-1)
        return np.asarray(distances < np.sqrt(area * (1 / len(inliers) + 0.1**2)))

    pixel_weights, explained = middle.weights(pixels) * seen, is_near_an_inlier(pixels)
    return Evidence(
        log_inliers=np.log(len(inliers)),
        log_voted_inliers=np.log(1 + voted),
        inlier_ratio=(voted + 0.5) / (inside[alignment.voters].sum() + 1),
        log_density=np.log(len(inliers) / len(eligible)),
        coverage=weights @ is_near_an_inlier(eligible) / weights.sum(),
        spread=np.average(explained, weights=pixel_weights),
        central_spread=np.average(explained, weights=pixel_weights**3),
        log_centrality=np.log(0.1 + (middle.weights(inliers) ** 2).mean() / (weights**2).mean()),
        log_size=octaves[len(octaves) // 2] - np.log2(query_share) / 2,
        log_error=np.log(0.001 + np.sort(np.abs(points[alignment.keypoints] - inliers))[len(inliers) // 2]),
        log_zoom=np.log(query.frames.points[alignment.keypoints].std() / inliers.std()),
        log_query_keypoints=np.log(len(points)),
        log_pieces=-np.log(min(1, PIECE_ASPECT * min(extent.real, extent.imag))),
        log_picture_share=np.log(picture_share),
        containment=max(picture_share, query_share),
        pixels=compare(Aligned.of(query, alignment, extent, luma), pixel_weights, explained),
    )


class _Middle:
    """A Gaussian with the centre and the shape of some points."""

    def __init__(self, points: Array, least_spread: float) -> None:
        self._centre = points.mean()
        self._precision = np.linalg.inv(np.cov(points.real, points.imag) + least_spread**2 * np.eye(2))

    def weights(self, points: Array) -> Floats:
        (xx, xy), (_, yy) = self._precision
        x, y = (points - self._centre).real, (points - self._centre).imag
        return np.asarray(np.exp(-(xx * x * x + 2 * xy * x * y + yy * y * y) / 2) + 1e-9)
