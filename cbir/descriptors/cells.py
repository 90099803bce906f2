"""Colour in fixed parts of the picture."""

from typing import Any, Literal

import numpy as np

from cbir.arrays import Mask, Vector
from cbir.descriptors.base import check_dimensions, descriptor
from cbir.descriptors.moments import three_moments
from cbir.descriptors.options import Bins, Cells, Norm, color_grid, per_axis
from cbir.descriptors.pooling import cell_counts, count, counted, focus_on, normalized, within
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.quantizers import labels
from cbir.images.spaces import SPACES, SpaceName, channels
from cbir.metrics.by_region import REGIONS
from cbir.metrics.form import Form

_LEVELS = ((1, 1), (2, 2), (1, 3))
_USUAL_BINS = (4,)


def _cells(grid: tuple[int, ...], **_: Any) -> int:
    columns, rows = per_axis(grid, 2, "grid")
    return columns * rows


@descriptor(
    "lch",
    metric="cell-l2",
    form=lambda **options: Form(histogram=True, cells=_cells(**options)),
    focus=focus_on(color_grid, _cells),
)
def lch(
    picture: Picture, space: SpaceName = "rgb", bins: Bins = (4,), grid: Cells = (4,), norm: Norm = "l1"
) -> Vector:
    """Pant's local colour histogram: one for each cell of a grid.

    The cells come row by row, and each is normalised by itself.
    """
    quantizer = color_grid(space, bins)
    check_dimensions(quantizer.size * _cells(grid))
    columns, rows = per_axis(grid, 2, "grid")
    counts = cell_counts(labels(picture, quantizer), quantizer.size, columns, rows, counted(picture, norm))
    return normalized(counts, norm).ravel()


def _pyramid_cells(**_: Any) -> int:
    return sum(map(_cells, _LEVELS))


@descriptor(
    "pyramid",
    metric="intersection",
    form=Form(histogram=True, cells=_pyramid_cells()),
    focus=focus_on(color_grid, _pyramid_cells),
)
def pyramid(picture: Picture, space: SpaceName = "rgb", bins: Bins = (4,), norm: Norm = "l1") -> Vector:
    """A spatial pyramid: histograms of the whole picture, of its quarters, and of three horizontal bands.

    The eight are normalised together, so each level weighs the same.
    """
    quantizer = color_grid(space, bins)
    buckets, mask = labels(picture, quantizer), counted(picture, norm)
    levels = [cell_counts(buckets, quantizer.size, columns, rows, mask) for columns, rows in _LEVELS]
    return normalized(np.concatenate(levels).ravel(), norm)


def _five_regions(picture: Picture) -> list[Mask]:
    """A central ellipse with a fifth of the area, then what it leaves of each quarter, row by row.

    A line of pixels through the very middle belongs to both sides, so a flip exchanges regions exactly.
    """
    x, y = ((2 * np.arange(length) + 1 - length) / length for length in (picture.width, picture.height))
    y = y[:, None]
    centre = x**2 + y**2 <= 4 / (REGIONS * np.pi)
    regions = [centre, *(~centre & half & side for half in (y <= 0, y >= 0) for side in (x <= 0, x >= 0))]
    return regions if picture.mask is None else [region & picture.mask for region in regions]


@descriptor(
    "regions",
    metric="by-region",
    form=lambda statistic, **_: Form(histogram=statistic == "histogram", cells=REGIONS, own="by-region"),
)
def regions(
    picture: Picture,
    space: SpaceName = "lab",
    statistic: Literal["moments", "histogram"] = "moments",
    bins: Bins = _USUAL_BINS,
) -> Vector:
    """Stricker and Dimai's five regions: the moments or histograms of the centre and of the four corners."""
    if statistic == "histogram":
        quantizer = color_grid(space, bins)
        counts = [count(labels(picture, quantizer), quantizer.size, mask) for mask in _five_regions(picture)]
        return normalized(np.stack(counts), "l1").ravel()
    if bins != _USUAL_BINS:
        raise UsageError("the moments of regions have no bins; add statistic=histogram, or leave bins out")
    values = channels(picture, SPACES[space])
    return np.ravel([three_moments(within(values, mask)) for mask in _five_regions(picture)])
