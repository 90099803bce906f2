"""Colour layout: histograms, moments or means of fixed parts of the picture."""

from typing import Annotated, Literal

import numpy as np

from cbir.arrays import Mask, Vector
from cbir.descriptors.base import check_dimensions, descriptor
from cbir.descriptors.moments import three_moments
from cbir.descriptors.pooling import (
    Bins,
    Cells,
    Norm,
    cell_count,
    cell_counts,
    cell_means,
    color_grid,
    count,
    focus_on,
    masked,
    normalized,
    per_axis,
    pixel_mask,
)
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.quantizers import quantize
from cbir.images.spaces import SPACES, SpaceName, channels
from cbir.metrics import Form
from cbir.metrics.regions import REGIONS
from cbir.spec import between

_PYRAMID_GRIDS = ((1, 1), (2, 2), (1, 3))  # Columns and rows.
_PYRAMID_CELLS = sum(columns * rows for columns, rows in _PYRAMID_GRIDS)
_DEFAULT_BINS = (4,)


@descriptor("layout", metric="l2")
def layout(picture: Picture, space: SpaceName = "rgb", grid: Cells = (4,)) -> Vector:
    """The mean colour in each cell of a grid.

    Returns (rows, columns, channels), flattened: 48 numbers by default. A pixel that straddles two cells counts for
    each by its area.
    """
    means = cell_means(channels(picture, SPACES[space]), *per_axis(grid, 2, "grid"))
    return means.transpose(1, 2, 0).ravel()


@descriptor("tiny", metric="l2")
def tiny(picture: Picture, side: Annotated[int, between(1, 128)] = 32) -> Vector:
    """Torralba, Fergus and Freeman's tiny image: a square colour thumbnail.

    Returns (`side`, `side`, 3) RGB values from 0 to 1, flattened. The picture is squeezed to the square, and its
    brightness and contrast are not normalised.

    Torralba, Fergus and Freeman, "80 million tiny images", IEEE TPAMI 30(11), 2008.
    """
    return layout(picture, "rgb", (side,))


@descriptor(
    "lch",
    metric="cell-l2",
    form=lambda **options: Form(histogram=True, cells=cell_count(**options)),
    focus=focus_on(color_grid, cell_count),
)
def lch(
    picture: Picture, space: SpaceName = "rgb", bins: Bins = (4,), grid: Cells = (4,), norm: Norm = "l1"
) -> Vector:
    """Pant's local colour histogram: one for each cell of a grid.

    Returns (rows, columns, colours), flattened: 4 × 4 × 64 by default. Each cell is normalised by itself.

    Pant, "Content based image retrieval using color feature".
    """
    quantizer = color_grid(space, bins)
    check_dimensions(quantizer.size * cell_count(grid))
    columns, rows = per_axis(grid, 2, "grid")
    counts = cell_counts(
        quantize(picture, quantizer), quantizer.size, columns, rows, pixel_mask(picture, norm)
    )
    return normalized(counts, norm).ravel()


@descriptor(
    "pyramid",
    metric="intersection",
    form=Form(histogram=True, cells=_PYRAMID_CELLS),
    focus=focus_on(color_grid, lambda **_: _PYRAMID_CELLS),
)
def pyramid(picture: Picture, space: SpaceName = "rgb", bins: Bins = (4,), norm: Norm = "l1") -> Vector:
    """A spatial pyramid: histograms of the whole picture, of its quarters, and of three horizontal bands.

    Returns (8 cells, colours), flattened. Both papers count visual words where this counts colours. The grids are van
    de Sande's. The cells are normalised together, so the three levels weigh the same; that is our choice.

    Lazebnik, Schmid and Ponce, "Beyond bags of features", CVPR 2006.
    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI
    32(9), 2010.
    """
    quantizer = color_grid(space, bins)
    colors, mask = quantize(picture, quantizer), pixel_mask(picture, norm)
    levels = [cell_counts(colors, quantizer.size, columns, rows, mask) for columns, rows in _PYRAMID_GRIDS]
    return normalized(np.concatenate(levels).ravel(), norm)


@descriptor(
    "regions",
    metric="by-region",
    form=lambda statistic, **_: Form(histogram=statistic == "histogram", cells=REGIONS, own="by-region"),
)
def regions(
    picture: Picture,
    space: SpaceName = "lab",
    statistic: Literal["moments", "histogram"] = "moments",
    bins: Bins = _DEFAULT_BINS,
) -> Vector:
    """Stricker and Dimai's five regions: the moments or histograms of the centre and of the four corners.

    The centre is an ellipse with a fifth of the area. The corners are the rest of each quarter: top left, top right,
    bottom left and bottom right. The size of the centre, the sharp borders between regions and the default `space` are
    our choices.

    Returns (5 regions, 3 moments, channels), flattened, with the statistics of `moments`. With `statistic=histogram`,
    it returns (5 regions, colours).

    Stricker and Dimai's method as described in Smith, "Color for image retrieval", chapter 11 of Castelli and
    Bergman (eds.), Image Databases, Wiley 2002.
    """
    if statistic == "histogram":
        quantizer = color_grid(space, bins)
        counts = [
            count(quantize(picture, quantizer), quantizer.size, mask) for mask in _five_regions(picture)
        ]
        return normalized(np.stack(counts), "l1").ravel()
    if bins != _DEFAULT_BINS:
        raise UsageError("the moments of regions have no bins; add statistic=histogram, or leave bins out")
    values = channels(picture, SPACES[space])
    return np.ravel([three_moments(masked(values, mask)) for mask in _five_regions(picture)])


def _five_regions(picture: Picture) -> list[Mask]:
    """(H, W) masks of a central ellipse with a fifth of the area, then of the rest of each quarter, row by row.

    A middle row or column belongs to the quarters on both sides, so that a flip exchanges regions exactly.
    """
    x, y = ((2 * np.arange(length) + 1 - length) / length for length in (picture.width, picture.height))
    y = y[:, None]
    centre = x**2 + y**2 <= 4 / (REGIONS * np.pi)
    regions = [centre, *(~centre & half & side for half in (y <= 0, y >= 0) for side in (x <= 0, x >= 0))]
    return regions if picture.mask is None else [region & picture.mask for region in regions]
