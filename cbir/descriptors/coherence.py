"""Descriptors of a picture's connected regions of colour."""

from typing import Annotated, Any

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.components import Components, components
from cbir.descriptors.options import Bins, Norm, color_grid
from cbir.descriptors.pooling import focus_on, normalized
from cbir.images.picture import Picture
from cbir.images.quantizers import HSV166
from cbir.images.spaces import SpaceName
from cbir.metrics.color_regions import FIELDS, MAX_REGIONS
from cbir.metrics.form import Form, Part
from cbir.spelling import between

Tau = Annotated[float, between(0, 1e9)]
_focus = focus_on(color_grid, lambda **_: 2)


def _coherent(found: Components, tau: float) -> Ints:
    """The components of more than `tau` pixels or, where `tau` is under 1, that share of the pixels."""
    # The product is rounded so that 0.29 of 100 pixels is 29, and not a little less.
    return np.flatnonzero(found.areas > (tau if tau >= 1 else round(tau * found.areas.sum(), 6)))


def _pairs(found: Components, coherent: Ints, size: int) -> Floats:
    places = found.colors + np.intp(size)
    places[coherent] -= size
    return np.bincount(places, found.areas, 2 * size).astype(np.float64, copy=False)


@descriptor("ccv", metric="l1", form=Form(histogram=True), focus=_focus)
def ccv(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    tau: Tau = 0.01,
    blur: bool = True,
    norm: Norm = "l1",
) -> Vector:
    """Pass and Zabih's colour coherence vector: each colour's pixels in large regions, and in small ones.

    Every colour's α comes first, and then every β.
    """
    quantizer = color_grid(space, bins)
    found = components(picture, quantizer, blur, norm)
    return normalized(_pairs(found, _coherent(found, tau), quantizer.size), norm)


def _improved_form(**options: Any) -> Form:
    size = color_grid(**options).size
    pairs = Part(0, 2 * size, "l1", 1.0, Form(histogram=True))
    return Form(parts=(pairs, Part(2 * size, 4 * size, "cell-l2", 1.0, Form(cells=size))))


def _improved_focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
    quantizer = color_grid(**options)
    centroids = 2 * (quantizer.size + quantizer.around(picture, x, y))
    return np.concatenate([_focus(picture, x, y, **options), np.add.outer(centroids, [0, 1]).ravel()])


@descriptor("iccv", metric="parts", form=_improved_form, focus=_improved_focus)
def iccv(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = (4,),
    tau: Tau = 0.01,
    blur: bool = True,
    norm: Norm = "l1",
) -> Vector:
    """Chen, Gu and Xu's improved CCV, which adds where each colour's largest coherent region lies.

    The `ccv` is followed by an (x, y) for each colour, which is (0, 0) where none is coherent.
    """
    quantizer = color_grid(space, bins)
    found = components(picture, quantizer, blur, norm)
    coherent = _coherent(found, tau)
    by_area = coherent[np.argsort(-found.areas[coherent], kind="stable")]
    colors, largest = np.unique(found.colors[by_area], return_index=True)
    centroids = np.zeros((quantizer.size, 2))
    centroids[colors] = found.centroids[by_area[largest]]
    return np.concatenate([normalized(_pairs(found, coherent, quantizer.size), norm), centroids.ravel()])


@descriptor("color-regions", metric="color-regions", form=Form(encoded=True, own="color-regions"))
def color_regions(picture: Picture, regions: Annotated[int, between(1, MAX_REGIONS)] = 8) -> Vector:
    """VisualSEEk's prominent regions: the colour, size and place of the largest patches of one colour.

    Each region is a record of `FIELDS` numbers, largest first. Records that are left over are all 0.
    """
    found = components(picture, HSV166, blur=True, norm="l1")
    largest = np.argsort(-found.areas, kind="stable")[:regions]
    sizes = np.sqrt(found.areas[largest] / (picture.width * picture.height))
    records = np.zeros((regions, FIELDS))
    records[: len(largest)] = np.c_[sizes, HSV166.colors()[found.colors[largest]], found.centroids[largest]]
    return records.ravel()
