"""Spatial verification (Philbin et al., 2007): one transformation that explains many of a picture's votes.

Each vote proposes a similarity, by its keypoints' places, sizes and angles. RANSAC refines the best proposal to
an affine transformation, and to a homography where there are enough points for one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Floats, Ints, Mask
from cbir.descriptors.keypoints.records import unpack_frames
from cbir.descriptors.keypoints.sift import PIECE_ASPECT
from cbir.keypoints.features import Features
from cbir.keypoints.voting import Votes

FEWEST = 5
"""The fewest points for which a transformation is reported."""

_PROPOSALS = 32  # For each picture.
_TOLERANCE = 0.012  # Of the indexed picture's longest side or, in a long picture, of a piece's.
_STEP = 1 / 256  # Of the stored places.
_SHAPE_TOLERANCE = 0.6  # In radians of angle, and in natural logarithms of size.
_FOR_AFFINE, _FOR_HOMOGRAPHY = 6, 12


class Alignment(NamedTuple):
    """How a query lies on an indexed picture. Each picture's lengths are in units of its own longest side."""

    homography: Floats
    """(3, 3), from the query to the indexed picture."""
    keypoints: Ints
    """The query's M keypoints that it explains. No two are at one place, in either picture."""
    points: Array
    """(M,) complex: where they are in the indexed picture."""
    voters: Ints
    """All the query's keypoints that voted for the picture or, in a strip, for the part around those."""


class _Correspondences(NamedTuple):
    """Votes as point correspondences. The query's point is conjugated, which mirrors it, if the vote is mirrored."""

    keypoints: Ints
    sources: Array
    targets: Array
    shapes: Array
    """The complex logarithm of the factor that takes the query's keypoint to the other in size and angle."""
    mirrored: Mask
    pieces: Floats
    """The length of a piece of the indexed picture: 1, unless that is a strip."""

    @property
    def tolerances(self) -> Floats:
        """How far from its target a transformation may put the source."""
        return np.asarray(np.maximum(_TOLERANCE * self.pieces, _STEP))


def align(query: Features, votes: Votes, rows: Ints, extents: Array) -> Iterator[tuple[int, Alignment]]:
    """The place in `rows` and the alignment of each picture that has one. `votes` are in order of row."""
    starts = np.searchsorted(votes.rows, rows)
    counts = np.searchsorted(votes.rows, rows, side="right") - starts
    if not counts.any():
        return
    firsts, owners = counts.cumsum() - counts, np.arange(len(rows)).repeat(counts)
    votes = votes.take(np.arange(len(owners)) + (starts - firsts)[owners])
    votes = votes.take(np.lexsort((-votes.weights, owners)))
    pairs = _pairs(query, votes, extents[owners])

    # The heaviest votes of all the pictures are tried at once, which spares most pictures a RANSAC.
    present = np.arange(_PROPOSALS) < counts[:, None]
    best = np.where(present, firsts[:, None] + np.arange(_PROPOSALS), 0)
    proposals, others = (
        _Correspondences._make(field[at] for field in pairs) for at in (best[..., None], best[:, None])
    )
    supporters = _supports(proposals, others) & present[:, None] & present[..., None]
    support = (supporters @ votes.weights[best][..., None])[..., 0] * (supporters.sum(axis=2) >= FEWEST)
    for place in np.flatnonzero(support.any(axis=1)).tolist():
        mine = _Correspondences._make(field[firsts[place] : firsts[place] + counts[place]] for field in pairs)
        if alignment := _refine(mine, int(support[place].argmax())):
            yield place, alignment


def transform(homography: Floats, points: Array) -> Array:
    """Complex points through a homography."""
    (a, b, c), (d, e, f), (g, h, i) = homography.tolist()
    x, y = points.real, points.imag
    return np.asarray((complex(a, d) * x + complex(b, e) * y + complex(c, f)) / (g * x + h * y + i))


def as_xy(points: Array) -> Floats:
    """(N,) complex points as the (N, 2) array that OpenCV takes."""
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)


def _pairs(query: Features, votes: Votes, extents: Array) -> _Correspondences:
    theirs, _ = unpack_frames(votes.frames, extents)
    points, octaves, angles = (field[votes.keypoints] for field in query.frames)
    shapes = np.log(2) * (theirs.octaves - octaves) + 1j * (
        theirs.angles - np.where(votes.mirrored, -angles, angles)
    )
    sources = np.where(votes.mirrored, points.conj(), points)
    sources, targets, shapes = (each.astype(np.complex64) for each in (sources, theirs.points, shapes))
    pieces = PIECE_ASPECT * np.minimum(extents.real, extents.imag).astype(np.float32)
    return _Correspondences(votes.keypoints, sources, targets, shapes, votes.mirrored, pieces.clip(max=1))


def _supports(proposal: _Correspondences, others: _Correspondences) -> Mask:
    """Whether others fit a pair's similarity. The tolerance grows with distance, to allow for perspective."""
    factor = np.exp(proposal.shapes)
    steps = others.targets - proposal.targets
    errors = np.abs(factor * (others.sources - proposal.sources) - steps)
    near = errors < proposal.tolerances + 0.45 * np.abs(steps)
    alike = np.abs(np.exp(others.shapes) - factor) < _SHAPE_TOLERANCE * np.abs(factor)
    return np.asarray(near & alike & (others.mirrored == proposal.mirrored))


def _refine(pairs: _Correspondences, proposal: int) -> Alignment | None:
    """From one pair's similarity to the most general transformation that the pairs support."""
    import cv2

    seed = _Correspondences._make(field[proposal] for field in pairs)
    # Where the query is enlarged, so are the errors in its points.
    tolerance = float(seed.tolerances) * max(1, float(np.exp(seed.shapes.real)) / 2)
    candidates = np.flatnonzero(_supports(seed, pairs))
    candidates = candidates[_distinct(pairs, candidates)] if len(candidates) < _FOR_HOMOGRAPHY else candidates
    if len(candidates) < FEWEST:
        return None
    sources, targets = as_xy(pairs.sources), as_xy(pairs.targets)
    best: Ints = candidates[:0]
    homography: Floats = np.eye(3)
    for needed, estimate in (
        (0, cv2.estimateAffinePartial2D),
        (_FOR_AFFINE, cv2.estimateAffine2D),
        (_FOR_HOMOGRAPHY, cv2.findHomography),
        (_FOR_HOMOGRAPHY, cv2.findHomography),  # Again, with the points that the first one reaches.
    ):
        if len(candidates) < needed or (needed == _FOR_HOMOGRAPHY and len(best) < _FOR_AFFINE):
            break
        model = estimate(
            sources[candidates],
            targets[candidates],
            method=cv2.RANSAC,
            ransacReprojThreshold=tolerance,
            maxIters=200,
        )[0]
        if model is None:
            continue
        fitted = np.vstack([model, [0, 0, 1]])[:3].astype(np.float64)
        errors = _errors(fitted, pairs, seed.mirrored)
        inliers = np.flatnonzero(errors < tolerance)
        inliers = inliers[_distinct(pairs, inliers)]
        candidates = np.union1d(candidates, np.flatnonzero(errors < 5 * tolerance))
        # More freedom must explain clearly more points, since it extrapolates worse beyond them.
        if len(inliers) > 1.05 * len(best) and len(inliers) >= needed:
            best, homography = inliers, fitted
    if len(best) < FEWEST:
        return None
    is_near = abs(targets - targets[best].mean(axis=0)).max(axis=1) <= seed.pieces
    return Alignment(
        homography * (1, -1 if seed.mirrored else 1, 1),
        pairs.keypoints[best],
        pairs.targets[best],
        np.union1d(pairs.keypoints[is_near], pairs.keypoints[best]),
    )


def _errors(homography: Floats, pairs: _Correspondences, mirrored: Mask) -> Floats:
    """How far a homography puts each source from its target; infinite if their sizes or angles disagree."""
    with np.errstate(all="ignore"):
        step = 1e-3
        at, right, below = transform(homography, pairs.sources + np.array([[0], [step], [step * 1j]]))
        # Near a point, a homography is z → similar·z + skew·conj(z).
        similar, skew = ((right - at + sign * 1j * (below - at)) / (2 * step) for sign in (-1, 1))
        alike = np.abs(np.exp(pairs.shapes) - similar) < _SHAPE_TOLERANCE * np.abs(similar)
        plausible = alike & (np.abs(skew) < 0.5 * np.abs(similar)) & (pairs.mirrored == mirrored)
        return np.where(plausible, np.abs(at - pairs.targets), np.inf)


def _distinct(pairs: _Correspondences, chosen: Ints) -> Ints:
    """The places in `chosen` of pairs that share no point with an earlier one."""
    kept = np.unique(pairs.targets[chosen], return_index=True)[1]
    return np.sort(kept[np.unique(pairs.sources[chosen[kept]], return_index=True)[1]])
