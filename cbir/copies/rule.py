"""The rule that says whether one file is a reduced or recompressed copy of another.

The supposed source is resized and compressed as the copy was, which gives a **remake**. The copy shows the same picture
if it differs from the remake no more than two encoders would; `shows_the_same` checks that in every part. `is_source`
checks the direction, on a sample of tiles: remaking must work from the source to the copy, and fail the other way.

The constants were set on the training set and on rendered documents, and
`benchmarks/copies.py` measures them on other pictures. Errors are in grey levels.
"""

import cv2
import numpy as np

from cbir.arrays import Array, Floats, Mask
from cbir.copies.compression import beyond_rounding, block_excess, faint_detail, ghost, spread_beyond_rounding
from cbir.copies.remake import Remake, Versions, luma

MOST_ERROR = 2.1
"""The largest error anywhere in a copy, as a multiple of the error that is expected there."""
FLOOR, FLOOR_SHARE = 1.5, 1 / 8
"""The error to expect anywhere, and the most that it may be as a share of the picture's contrast."""
RESIZING_ERROR, COLOR_ERROR = 0.01, 0.18
"""The share of an edge's height on which programs disagree: in luma when they resize, and in colour or at the rim."""
ENCODER_ERROR = 0.3
"""The share of compression's error on which two JPEG encoders with the same tables may disagree."""
LEEWAY = 1.5
"""The factor by which the error of a trial compression may be off, where the quality had to be guessed."""
PLAIN = 4
"""How many times larger the error must be when the source is remade from the copy, than the other way round."""
MOST_GHOST, LEAST_DETAIL = 0.1, 0.3
"""A picture whose `ghost` is higher, or whose `faint_detail` is lower, was made from the JPEG beside it."""
MOST_LOSS = 1 / 3
"""Where compression takes more than this share of the sample's variation, it may also have taken a difference."""

_ROUNDING = 0.5  # The most that rounding to a grey level moves a pixel.
_TILE = 8
_FEW_BLOCKS = 8  # More than a character or two cover.
_NEIGHBORS = np.ones((3, 3), np.uint8)


def is_source(forward: Remake, backward: Remake) -> bool:
    """Whether the copy in `forward` was plainly made from its source. `backward` has the two exchanged.

    An enlargement never plainly was, since a picture without fine detail looks like one. Nor was a file of the same
    size that does not state how it was compressed.
    """
    is_jpeg = forward.copy.steps is not None
    if sum(forward.copy.shape) > sum(forward.source.shape) or not (is_jpeg or forward.is_resized):
        return False
    if _is_resave(forward, backward):
        return True
    if not _is_near(forward) or _is_too_rough(forward) or _bears_marks_of_copy(forward):
        return False
    if forward.is_resized and _ghost(backward) > MOST_GHOST:
        return True  # The copy has been through the source's compression.
    if forward.picks_pixels and _repeats_pixels(backward):
        return False
    if forward.copy.header.lossless:
        return backward.residual > PLAIN * max(forward.gap, _ROUNDING / 2)
    if not forward.is_resized and _is_exact(forward) and backward.residual > PLAIN * _ROUNDING / 2:
        return True
    if _adds_only_grain(forward, backward) or not (is_jpeg or _has_finer_detail(forward, backward)):
        return False
    return _unexplained(backward) > PLAIN * _unexplained(forward) + _ROUNDING


def shows_the_same(remake: Remake) -> bool:
    """Whether the copy is its remake in every part, at every scale from a pixel to the whole picture."""
    return _is_near(remake) and worst_error(remake) <= MOST_ERROR


def is_far(remake: Remake) -> bool:
    """Whether the remake's error is over half of the sample's own variation, as between two frames of pure noise."""
    return remake.residual > float(remake.sample.copy.std()) / 2 + _ROUNDING / 10


def worst_error(remake: Remake) -> float:
    """The largest error as a multiple of what is expected. It stops at the first strip that is past `MOST_ERROR`."""
    steps, (height, width) = remake.copy.steps, remake.copy.shape
    floor = min(FLOOR, FLOOR_SHARE * max(remake.contrast, _ROUNDING))
    # The sample corrects a guessed quality.
    whole = (
        1 if steps is not None else float(np.clip(remake.gap / (remake.noise + 0.1), LEEWAY**-2, LEEWAY**2))
    )
    share = whole if steps is None else ENCODER_ERROR
    worst, drifts, excesses = 0.0, [], [np.zeros(_FEW_BLOCKS, np.float32)]
    for top, own, versions in remake.strips():
        if np.array_equal(versions.copy, versions.compressed):
            drifts.append(0.0)
            continue
        lumas, colors = Versions(*map(luma, versions)), Versions(*map(_colors, versions))
        # Each program has its own way to fill a last, partial block, and to resize the rim.
        rows, columns = np.ogrid[top : top + len(lumas.copy), : lumas.copy.shape[1]]
        is_in_whole_block = (rows < height // _TILE * _TILE) & (columns < width // _TILE * _TILE)
        shares = np.where(is_in_whole_block, np.float32(share), np.float32(whole))
        rows, columns = rows[::_TILE], columns[:, ::_TILE]
        is_rim = (rows == 0) | (columns == 0) | (rows + _TILE >= height) | (columns + _TILE >= width)
        edge_shares = np.asarray(np.where(is_rim, COLOR_ERROR, RESIZING_ERROR) * remake.is_resized)
        ratios = np.maximum(
            _ratios(lumas, _TILE, steps, shares, edge_shares, floor),
            _ratios(colors, _TILE // 2, None, whole, COLOR_ERROR * (1.0 + is_rim[..., None]), floor),
        ) * ((rows < height) & (columns < width))
        own_tiles = slice(own.start // _TILE, own.stop // _TILE)
        if (worst := max(worst, float(ratios[own_tiles].max()))) > MOST_ERROR:
            return worst
        drifts.append(max(_drift(planes, share, floor) for planes in (lumas, colors)))
        if steps is not None:
            excesses.append((block_excess(*lumas, steps) * ~is_rim)[own_tiles].ravel())
    # What a program does differently shows in many blocks, and what was changed in the picture shows in few.
    usual, *_, largest = np.sort(np.concatenate(excesses))[-_FEW_BLOCKS:]
    return max(worst, float(np.mean(drifts)), float(largest / (LEEWAY * usual + floor)))


def _ratios(
    planes: Versions,
    side: int,
    steps: Floats | None,
    share: float | Floats,
    edge_share: float | Floats,
    floor: float,
) -> Floats:
    """For each tile, its largest error as a multiple of what is expected, over the levels of a Gaussian pyramid.

    A changed digit shows at the finest level, and a faint shadow at the coarsest. The error is what is left after
    allowing for JPEG's rounding or after compressing the remake, whichever is less. What is expected is the sum of a
    `share` of the trial compression's error nearby, a share of the nearest edge, and the floor.
    """
    copy, made, compressed = planes
    differences = [beyond_rounding(copy - made, steps), copy - compressed, share * (compressed - made)]
    if steps is not None:  # Clipping at black and white moves frequencies further than rounding does.
        differences.append(beyond_rounding(compressed - made, steps))
    # The lower edge of the two, so that a mark that only one of them has does not excuse itself.
    heights = (
        _tile_maxima(cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _NEIGHBORS), side) for each in (copy, made)
    )
    edges = edge_share * cv2.dilate(np.minimum(*heights), _NEIGHBORS)
    worst = np.zeros(edges.shape[:2], np.float32)
    while True:
        from_made, from_compressed, *trials = (
            _tile_maxima(abs(cv2.GaussianBlur(each, (3, 3), 0.7)), side) for each in differences
        )
        scale = (
            side / _TILE
        )  # Errors at edges average out with each level, and those of flat areas hardly do.
        expected = cv2.dilate(np.maximum.reduce(trials), _NEIGHBORS) + edges * scale + floor * scale**0.25
        worst = np.maximum(
            worst, np.atleast_3d(np.minimum(from_made, from_compressed) / expected).max(axis=2)
        )
        if not (side := side // 2):
            return np.asarray(worst)
        differences = [cv2.pyrDown(each) for each in differences]


def _drift(planes: Versions, share: float, floor: float) -> float:
    """The mean error as a multiple of what is expected: a change of exposure or tint too weak to show in one tile."""
    copy, made, compressed = (
        cv2.resize(each, None, fx=1 / _TILE, fy=1 / _TILE, interpolation=cv2.INTER_AREA) for each in planes
    )
    expected = share * abs(compressed - made).mean(axis=(0, 1)) + floor / 4
    return float((abs((copy - compressed).mean(axis=(0, 1))) / expected).max())


def _colors(pixels: Array) -> Floats:
    """Alpha, Cr and Cb at half the size, which is how most formats store colour."""
    half = cv2.pyrDown(pixels).astype(np.float32)
    planes = cv2.cvtColor(half[..., :3], cv2.COLOR_RGB2YCrCb)
    planes[..., 0] = half[..., 3] if half.shape[2] == 4 else 255
    return np.asarray(planes)


def _tile_maxima(values: Array, side: int) -> Array:
    return cv2.dilate(values, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]


def _unexplained(remake: Remake) -> float:
    """The part of the sample's error that compression cannot have made."""
    (copy, made, compressed), steps = remake.sample, remake.copy.steps
    error, trial = (spread_beyond_rounding(each - made, steps) for each in (copy, compressed))
    return max(0, error - (LEEWAY if steps is None else 1) * trial)


def _is_near(remake: Remake) -> bool:
    """Whether the sample's error is mostly explained. Resizing adds a filter to guess, and rounds twice."""
    allowed = ENCODER_ERROR * remake.gap
    allowed = allowed + 2 * _ROUNDING if remake.is_resized else allowed / 2
    return not is_far(remake) and _unexplained(remake) <= allowed


def _is_too_rough(remake: Remake) -> bool:
    """Whether compression erases much of what the picture shows, as it does with small, pale print.

    Only a JPEG's blocks can be checked frequency by frequency, so any other format may lose half as much.
    """
    share = MOST_LOSS / (2 if remake.copy.steps is None else 1)
    return remake.noise > share * float(remake.sample.made.std()) + _ROUNDING / 2


def _repeats_pixels(enlarging: Remake) -> bool:
    """Whether the larger picture repeats its rows and columns as often as an enlargement without a filter does.

    Picking pixels undoes such an enlargement exactly, so it says nothing about which of the two came first.
    """
    sample = enlarging.sample.copy
    period = np.ones((1, 1 + int(np.ceil(1 / max(0.1, 1 - enlarging.step)))), np.uint8)
    changes = (abs(np.diff(plane)).mean(axis=0, keepdims=True) for plane in (sample, sample.T))
    return all(LEEWAY * cv2.erode(each, period).sum() < cv2.dilate(each, period).sum() for each in changes)


def _adds_only_grain(forward: Remake, backward: Remake) -> bool:
    """Whether all that the source has beyond the copy may be grain, which an editor can add to an enlargement.

    A scene's detail lies at its edges and textures, whereas grain is spread evenly. A sensor's noise is even too, but
    it was there when the copy was compressed, so a remake with it comes closer to the copy. Added grain does not help.
    """
    detail = backward.sample.copy - backward.sample.made
    tiles = detail.reshape(len(detail) // _TILE, _TILE, -1, _TILE).std(axis=(1, 3))
    weak, strong = np.quantile(tiles, [0.1, 0.9])
    return bool(strong <= LEEWAY * weak) and forward.residual * LEEWAY**2 > forward.gap


def _has_finer_detail(forward: Remake, backward: Remake) -> bool:
    """Whether the source has detail that the copy lacks, where the copy's format does not state its quality.

    A copy that is crisper than its source needs more proof, since enlarging softens.
    """
    needed = (LEEWAY - _shared_loss(forward) + forward.sharpening) * forward.gap
    return not _is_near(backward) and backward.gap >= needed


def _is_exact(remake: Remake) -> bool:
    """Whether compressing the remake gives the copy again. The seams of the sample leave a little."""
    return remake.residual < min(remake.gap, _ROUNDING / 2)


def _is_resave(forward: Remake, backward: Remake) -> bool:
    """Whether the copy is a JPEG's picture saved again at least as finely, and so adds nothing but rounding."""
    ours, theirs = backward.copy.steps, forward.copy.steps
    if forward.is_resized or ours is None or theirs is None or theirs.sum() > ours.sum():
        return False
    if _is_exact(forward):
        return bool(theirs.sum() < ours.sum()) or not _is_exact(backward)
    return _ghost(backward) > PLAIN * MOST_GHOST


def _bears_marks_of_copy(remake: Remake) -> bool:
    """Whether the supposed source has been through the copy's compression, and so was made from it."""
    if (steps := remake.copy.steps) is None:
        return remake.gap * LEEWAY**2 < remake.noise
    exactness = max(0, 1 - remake.residual / (remake.gap + 0.01))  # Without it, the faintest ghost counts.
    detail = faint_detail(remake.sample.made, steps, _counted(remake, more_than=2))
    return _ghost(remake) > MOST_GHOST * exactness or detail < LEAST_DETAIL


def _ghost(remake: Remake) -> float:
    steps = remake.copy.steps
    return 0 if steps is None else ghost(remake.nearest, steps, _counted(remake, more_than=1.45))


def _shared_loss(remake: Remake) -> float:
    """The correlation of what the copy lacks with what the trial compression took away."""
    shared = (remake.gap**2 + remake.noise**2 - remake.residual**2) / 2
    return shared / (remake.gap * remake.noise + 0.01)


def _counted(remake: Remake, more_than: float) -> Mask:
    """The frequencies that can show the copy's rounding.

    A source that is a JPEG on the same grid hides it with its own, unless the copy's step is `more_than` times its.
    """
    counted, ours, theirs = np.arange(64).reshape(8, 8) > 0, remake.source.steps, remake.copy.steps
    if remake.is_resized or ours is None or theirs is None:
        return counted
    return counted & (theirs > more_than * ours)
