"""The rule for "the same picture": a copy differs from its remake by no more than its compression explains.

`shows_the_same` looks at every part of the picture. `is_source` decides the direction, on a sample: one file must
explain the other, and not the reverse. The constants below were set on the training set and on rendered documents, and
`benchmarks/copies.py` measures them on other pictures. Errors are in grey levels.
"""

import cv2
import numpy as np

from cbir.arrays import Array, Floats, Mask
from cbir.copies.compression import beyond_rounding, ghost, spread
from cbir.copies.remake import Remake, Versions, luma

MOST_ERROR = 2.1
"""The largest error anywhere in a copy, as a multiple of the error expected there."""
ROUNDING = 1.5
"""The error to expect anywhere. In a faint picture it is an eighth of the contrast."""
EDGE_ERRORS = 0.01, 0.1
"""The share of an edge's height that programs disagree on: in luma when they resize, and in colour."""
ENCODER_ERROR = 0.3
"""The share of compression's error by which two encoders with the same settings may disagree."""
PLAIN = 3
"""How many times more the copy must fail to explain its source than the reverse."""
MOST_GHOST, LEAST_SPREAD = 0.1, 0.18
"""Past these, a picture was made from a JPEG, and is not that JPEG's source."""

_TILE = 8
_NEIGHBORS = np.ones((3, 3), np.uint8)


def is_source(forward: Remake, backward: Remake) -> bool:
    """Whether the copy in `forward` was plainly made from its source. `backward` has the two exchanged."""
    source, copy = forward.source, forward.copy
    if sum(copy.shape) > sum(source.shape) or (copy.steps is None and not forward.is_resized):
        return False
    if _is_resave(forward, backward):
        return True
    if not _is_near(forward) or _bears_marks_of_copy(forward):
        return False
    if copy.steps is None:  # Nothing says how much it lost, so the source must have more to show.
        return (
            _gap(backward) > 1.3 * _gap(forward) + 0.6
            and _unexplained(backward) > PLAIN * _unexplained(forward) + 0.6
        )
    return _unexplained(backward) > PLAIN * _unexplained(forward) + (0.6 if forward.is_resized else 0.25)


def shows_the_same(remake: Remake) -> bool:
    """Whether the copy is its remake in every part, at every scale from a pixel to the whole picture."""
    return _is_near(remake) and worst_error(remake) <= MOST_ERROR


def worst_error(remake: Remake) -> float:
    """The largest error as a multiple of what is expected. It stops at the first strip that is past `MOST_ERROR`."""
    floor = min(ROUNDING, (remake.contrast + 0.1) / 8)
    share = ENCODER_ERROR
    if remake.copy.steps is None:  # The trial's quality is a guess, which the sample corrects.
        share = float(np.clip(_gap(remake) / (_noise(remake) + 0.1), 0.5, 2.5))
    worst, drifts, (height, width) = 0.0, [], remake.copy.shape
    for top, own, versions in remake.strips():
        if np.array_equal(versions.copy, versions.compressed):
            drifts.append(0.0)
            continue
        own = slice(own.start // _TILE, own.stop // _TILE)
        lumas, colors = Versions(*map(luma, versions)), Versions(*map(_colors, versions))
        shares = np.full(lumas.copy.shape, share, np.float32)
        # Encoders fill a last, partial block each in its own way.
        shares[height // _TILE * _TILE - top :] = shares[:, width // _TILE * _TILE :] = max(1, share)
        edges = EDGE_ERRORS[0] * remake.is_resized
        ratios = (
            _ratios(lumas, _TILE, remake.copy.steps, shares, edges, floor),
            _ratios(
                colors, _TILE // 2, None, 1 if remake.copy.steps is not None else share, EDGE_ERRORS[1], floor
            ),
        )
        if (worst := max(worst, *(float(each[own].max()) for each in ratios))) > MOST_ERROR:
            return worst
        drifts.append(max(_drift(planes, share, floor) for planes in (lumas, colors)))
    return max(worst, float(np.mean(drifts)))


def _ratios(
    planes: Versions, side: int, steps: Floats | None, share: float | Floats, edges: float, floor: float
) -> Floats:
    """For each tile, its largest error as a multiple of what is expected, over the levels of a Gaussian pyramid.

    A changed digit shows at the finest level, and a faint shadow at the coarsest.
    """
    copy, made, compressed = planes
    differences = [beyond_rounding(copy - made, steps), copy - compressed, share * (compressed - made)]
    if steps is not None:  # Clipping at black and white moves frequencies further than rounding does.
        differences.append(beyond_rounding(compressed - made, steps))
    # The lower contrast of the two, so that a mark that only one of them has does not excuse itself.
    heights = (
        _tile_maxima(cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _NEIGHBORS), side) for each in (copy, made)
    )
    contrast = cv2.dilate(np.minimum(*heights), _NEIGHBORS)
    worst = np.zeros(contrast.shape[:2], np.float32)
    while side:
        from_made, from_compressed, *trials = (
            _tile_maxima(abs(cv2.GaussianBlur(each, (3, 3), 0.7)), side) for each in differences
        )
        scale = side / _TILE
        expected = (
            cv2.dilate(np.maximum.reduce(trials), _NEIGHBORS) + edges * scale * contrast + floor * scale**0.25
        )
        worst = np.maximum(
            worst, np.atleast_3d(np.minimum(from_made, from_compressed) / expected).max(axis=2)
        )
        differences, side = [cv2.pyrDown(each) for each in differences], side // 2
    return worst


def _drift(planes: Versions, share: float, floor: float) -> float:
    """The mean error as a multiple of what is expected: a change of exposure or tint too weak to show in one tile."""
    copy, made, compressed = (
        cv2.resize(each, None, fx=1 / _TILE, fy=1 / _TILE, interpolation=cv2.INTER_AREA) for each in planes
    )
    expected = share * abs(compressed - made).mean(axis=(0, 1)) + floor / 4
    return float((abs((copy - compressed).mean(axis=(0, 1))) / expected).max())


def _colors(pixels: Array) -> Floats:
    """Cr, Cb and alpha at half the size, which is how most formats store colour."""
    half = cv2.pyrDown(pixels).astype(np.float32)
    planes = cv2.cvtColor(half[..., :3], cv2.COLOR_RGB2YCrCb)
    planes[..., 0] = half[..., 3] if half.shape[2] == 4 else 255
    return np.asarray(planes)


def _tile_maxima(values: Array, side: int) -> Array:
    return cv2.dilate(values, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]


def _gap(remake: Remake) -> float:
    """The sample's error."""
    return float((remake.sample.copy - remake.sample.made).std())


def _noise(remake: Remake) -> float:
    """The error that compression gives the sample."""
    return float((remake.sample.compressed - remake.sample.made).std())


def _residual(remake: Remake) -> float:
    """The error that is left once the remake is compressed too. It is 0 if every step was matched exactly."""
    return float((remake.sample.copy - remake.sample.compressed).std())


def _unexplained(remake: Remake) -> float:
    """The part of the sample's error that compression cannot have made."""
    copy, made, compressed = remake.sample
    error, trial = (
        float(beyond_rounding(each - made, remake.copy.steps).std()) for each in (copy, compressed)
    )
    return max(0, error - (1.5 if remake.copy.steps is None else 1) * trial)


def _is_near(remake: Remake) -> bool:
    """Whether the sample's error is small beside its contrast, and mostly explained."""
    allowed = _gap(remake) / 4 + (0 if not remake.is_resized else 0.5 if remake.copy.steps is not None else 1)
    return _residual(remake) <= remake.sample.copy.std() / 2 + 0.05 and _unexplained(remake) <= allowed


def _is_exact(remake: Remake) -> bool:
    """Whether compressing the remake closes the gap. The seams of the sample leave a little."""
    return _residual(remake) < min(_gap(remake) * 3 / 4, _gap(remake) / 8 + 0.25)


def _is_resave(forward: Remake, backward: Remake) -> bool:
    """Whether the copy is a JPEG's picture saved again at least as finely, and so adds nothing but rounding."""
    ours, theirs = forward.source.steps, forward.copy.steps
    if forward.is_resized or ours is None or theirs is None or theirs.sum() > ours.sum():
        return False
    is_exact = [_is_exact(remake) for remake in (forward, backward)]
    if is_exact[0]:
        return theirs.sum() < ours.sum() or not is_exact[1]
    assert backward.copy.steps is not None
    return ghost(backward.sample.made, backward.copy.steps, _counted(backward)) > PLAIN * MOST_GHOST


def _bears_marks_of_copy(remake: Remake) -> bool:
    """Whether the supposed source has been through the copy's compression, and so was made from it."""
    if (steps := remake.copy.steps) is None:
        return _gap(remake) < _noise(remake) / 2
    copy, made, _ = remake.sample
    least_spread = LEAST_SPREAD * (1 + _residual(remake) / (_gap(remake) + 0.01))  # Less exact, more proof.
    counted = _counted(remake)
    return (
        ghost(remake.nearest, steps, counted) > MOST_GHOST
        or spread(made, copy, steps, counted) < least_spread
    )


def _counted(remake: Remake) -> Mask:
    """The frequencies that can show the copy's rounding. A source's own rounding to nearly equal steps looks alike."""
    counted, ours, theirs = np.arange(64).reshape(8, 8) > 0, remake.source.steps, remake.copy.steps
    return (
        counted if remake.is_resized or ours is None or theirs is None else counted & (theirs >= 1.5 * ours)
    )
