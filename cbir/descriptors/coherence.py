"""Descriptors of a picture's connected regions of one colour: coherence vectors, and VisualSEEk's regions."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Floats, Ints, Mask, Vector
from cbir.descriptors.base import check_dimensions, descriptor
from cbir.descriptors.pooling import (
    Bins,
    Cells,
    Norm,
    cell_bins,
    cell_count,
    color_grid,
    focus_on,
    normalized,
    padded_flat,
    per_axis,
    pixel_mask,
)
from cbir.graphs import connected_components
from cbir.images.picture import Picture, shared
from cbir.images.quantizers import HSV166, Quantizer, quantize
from cbir.images.spaces import SpaceName
from cbir.metrics import Form, Part
from cbir.metrics.regions import FIELDS, MAX_REGIONS
from cbir.spec import between

Tau = Annotated[float, between(0, 1e9)]
"""The area that a coherent region exceeds: a number of pixels or, if under 1, a share of the picture."""

_ONE_CELL = (1, 1)
_ccv_focus = focus_on(color_grid, lambda grid=(1,), **_: 2 * cell_count(grid))


class Regions(NamedTuple):
    """The R 8-connected regions of one colour in a picture, in the order of their first pixels."""

    colors: Ints
    """(R,) bin numbers."""
    areas: Floats
    """(R,) numbers of pixels."""
    centroids: Floats
    """(R, 2) x and y, from 0 to 1."""


def _ccv_form(**options: Any) -> Form:
    cells = cell_count(**options)
    return Form(histogram=True, cells=cells if cells > 1 else 0)


@descriptor("ccv", metric="l1", form=_ccv_form, focus=_ccv_focus)
def ccv(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    tau: Tau = 0.01,
    blur: bool = True,
    norm: Norm = "l1",
    grid: Cells = (1,),
) -> Vector:
    """Pass and Zabih's colour coherence vector: each colour's pixels in large regions, and in small ones.

    The picture is blurred by a 3×3 mean, if `blur`, and quantised to 64 colours by default. A pixel is coherent if its
    8-connected region of one colour has more than `tau` pixels. A `tau` under 1 is a share of the picture; the default,
    1%, is our choice.

    Returns (cells, 2, colours), flattened: the coherent amounts α, then the incoherent amounts β. The paper counts
    pixels, as `norm=none` does. The default gives shares, so that pictures of different sizes compare. With a `grid`, a
    region ends at its cell's border, a `tau` under 1 is a share of a cell, and the cells are normalised together.

    Pass, Zabih and Miller, "Comparing images using color coherence vectors", ACM Multimedia 1996.
    """
    quantizer, cells = color_grid(space, bins), cell_count(grid)
    check_dimensions(2 * cells * quantizer.size)
    regions = _regions_of(picture, quantizer, blur, norm, per_axis(grid, 2, "grid"))
    coherent = _coherent(regions, tau if tau >= 1 else tau / cells)
    pairs = _coherence_pairs(regions, coherent, cells * quantizer.size)
    return normalized(pairs.reshape(2, cells, -1).swapaxes(0, 1).ravel(), norm)


def _iccv_form(**options: Any) -> Form:
    size = color_grid(**options).size
    pairs = Part(0, 2 * size, "l1", 1.0, Form(histogram=True))
    centroids = Part(2 * size, 4 * size, "cell-l2", 1.0, Form(cells=size))
    return Form(parts=(pairs, centroids))


def _iccv_focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
    quantizer = color_grid(**options)
    centroids = 2 * (quantizer.size + quantizer.around(picture, x, y))
    return np.concatenate([_ccv_focus(picture, x, y, **options), np.add.outer(centroids, [0, 1]).ravel()])


@descriptor("iccv", metric="parts", form=_iccv_form, focus=_iccv_focus)
def iccv(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    tau: Tau = 0.01,
    blur: bool = True,
    norm: Norm = "l1",
) -> Vector:
    """Chen, Gu and Xu's improved CCV, which adds where each colour's largest coherent region lies.

    Returns the vector of `ccv`, with the same `tau` and `blur`, and then each colour's γ: the x and y of the centroid
    of its largest coherent region, or (0, 0) if it has none. The paper gives γ in pixels; here x and y run from 0 to 1.

    There are two distances: `l1` between the CCVs, and the sum of the Euclidean distances between the centroids. For
    each query, the `parts` metric standardises both over the collection and adds them. That sum, and equal weights for
    the two, are our choices. `iccv/parts:weights=3x1` makes the CCV count three times as much, and needs no new index.

    Use `tau=4`, the threshold of the paper's worked example. At the default, which is `ccv`'s, the centroids help
    little or not at all. Corel-1K's mAP and UKBench's N-S are:

    - `ccv`: 0.427 and 2.85. `iccv`: 0.414 and 2.92.
    - `ccv:tau=4`: 0.434 and 2.84. `iccv:tau=4`: 0.452 and 3.20.
    - `iccv:tau=4/parts:weights=3x1`: 0.457 and 3.14.

    The paper's example prints β = 3 for a colour that has one pixel. cbir gives 1.

    The paper gives γ in pixels, and this as x and y from 0 to 1. Summing the centroids' Euclidean distances is
    our choice. The default `tau` is that of `ccv`; with the paper's `tau=4`, `iccv` ranks better.

    Chen, Gu and Xu, "An improved color coherence vector method for CBIR".
    """
    quantizer = color_grid(space, bins)
    regions = _regions_of(picture, quantizer, blur, norm, _ONE_CELL)
    coherent = _coherent(regions, tau)
    by_area = coherent[np.argsort(-regions.areas[coherent], kind="stable")]
    colors, largest = np.unique(regions.colors[by_area], return_index=True)
    centroids = np.zeros((quantizer.size, 2))
    centroids[colors] = regions.centroids[by_area[largest]]
    pairs = normalized(_coherence_pairs(regions, coherent, quantizer.size), norm)
    return np.concatenate([pairs, centroids.ravel()])


@descriptor("color-regions", metric="color-regions", form=Form(encoded=True, own="color-regions"))
def color_regions(picture: Picture, regions: Annotated[int, between(1, MAX_REGIONS)] = 8) -> Vector:
    """VisualSEEk's prominent regions: the colour, size and place of the largest patches of one colour.

    Returns (`regions`, 6), flattened, largest first: the square root of the region's share of the area, its colour as a
    point in the HSV cylinder, and its centroid. Rows for which there is no region are 0. The regions are the largest
    connected ones of `hsv166`'s colours, after a 3×3 blur; that rule is our choice.

    Smith and Chang, "VisualSEEk: a fully automated content-based image query system", ACM Multimedia 1996.
    """
    found = _regions_of(picture, HSV166, blur=True, norm="l1", grid=_ONE_CELL)
    largest = np.argsort(-found.areas, kind="stable")[:regions]
    sizes = np.sqrt(found.areas[largest] / (picture.width * picture.height))
    records = np.zeros((regions, FIELDS))
    records[: len(largest)] = np.c_[sizes, HSV166.colors()[found.colors[largest]], found.centroids[largest]]
    return records.ravel()


def _coherent(regions: Regions, tau: float) -> Ints:
    """The numbers of the regions that are larger than `tau`."""
    # The product is rounded so that 0.29 of 100 pixels is 29, and not a little less.
    return np.flatnonzero(regions.areas > (tau if tau >= 1 else round(tau * regions.areas.sum(), 6)))


def _coherence_pairs(regions: Regions, coherent: Ints, size: int) -> Floats:
    """The (2 × size,) pixel counts α, then β."""
    dimensions = regions.colors + np.intp(size)
    dimensions[coherent] -= size
    return np.bincount(dimensions, regions.areas, 2 * size).astype(np.float64, copy=False)


@shared
def _regions_of(
    picture: Picture, quantizer: Quantizer, blur: bool, norm: Norm, grid: tuple[int, ...]
) -> Regions:
    """The regions within the cells of a grid of columns and rows. Their colours are numbered as by `cell_bins`."""
    colors = quantize(_blurred(picture) if blur else picture, quantizer)
    if grid != _ONE_CELL:
        colors = cell_bins(colors, quantizer.size, *grid)
    return connected_regions(colors, quantizer.size * cell_count(grid), pixel_mask(picture, norm))


@shared
def _blurred(picture: Picture) -> Picture:
    """The rounded mean of each 3×3 pixels. The border is repeated."""
    padded = np.pad(picture.planes, ((0, 0), (1, 1), (1, 1)), "edge").astype(np.uint16)
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    planes = ((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4) // 9).astype(np.uint8)
    return Picture(Image.merge("RGB", [Image.fromarray(plane) for plane in planes]), mask=picture.mask)


def connected_regions(colors: Ints, size: int, mask: Mask | None) -> Regions:
    """The regions of (H, W) bin numbers below `size`, among the pixels of `mask`.

    The graph's nodes are horizontal runs of one colour, since a photo has several times fewer runs than pixels.
    """
    flat, row = padded_flat(colors, size, mask, 1)
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    runs = np.flatnonzero(flat.take(changes) != size)  # The other changes start padding.
    starts = changes.take(runs)
    lengths, run_colors = changes.take(runs + 1) - starts, flat.take(starts)
    run_at = np.repeat(np.arange(-1, len(starts)), np.diff(starts, prepend=0, append=len(flat)))

    # If two runs touch, then the first pixel of one has the other above left of it, above it or below left.
    neighbors = starts + np.array([[-row - 1], [-row], [row - 1]])
    touching = np.flatnonzero(flat.take(neighbors) == run_colors)
    edges = touching % max(len(starts), 1), run_at.take(neighbors.take(touching))
    roots = connected_components(len(starts), *edges)

    firsts = np.flatnonzero(roots == np.arange(len(roots)))
    y, x = np.divmod(starts, row)
    areas, x_sums, y_sums = (
        np.bincount(roots, amounts).take(firsts).astype(np.float64, copy=False)
        for amounts in (lengths, lengths * (x + lengths / 2), lengths * (y - 0.5))
    )
    height, width = colors.shape
    centroids = np.stack([x_sums / (areas * width), y_sums / (areas * height)], axis=1)
    return Regions(run_colors.take(firsts), areas, centroids)
