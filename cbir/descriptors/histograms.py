"""Histograms of the colours of a whole picture."""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import F, Light, descriptor
from cbir.descriptors.options import Bins, Norm, color_grid, per_axis
from cbir.descriptors.pooling import count, counted, normalized
from cbir.errors import UsageError
from cbir.images import codebooks
from cbir.images.picture import Picture
from cbir.images.quantizers import HSV166, Quantizer, grid, labels
from cbir.images.spaces import SPACES, SpaceName, channels, linear
from cbir.metrics.form import Form
from cbir.spelling import between

Quantizers = Sequence[Quantizer]
"""One for a joint histogram, or one for each of several histograms that are laid end to end."""

_USUAL_BINS = (8,)
_SWAIN = linear((1, -1, 0), (-1, -1, 2), (1, 1, 1))


def _histogram_descriptor(
    name: str,
    choose: Callable[..., Quantizers],
    metric: str = "intersection",
    invariant_to: Collection[Light] = (),
) -> Callable[[F], F]:
    """Register a descriptor whose dimensions are the buckets of `choose(**options)`."""

    def form(**options: Any) -> Form:
        first, *others = choose(**options)
        return (
            Form(histogram=True)
            if others
            else Form(histogram=True, colors=first.colors, color_span=first.span)
        )

    def focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
        quantizers = choose(**options)
        starts = np.cumsum([0, *(each.size for each in quantizers)])
        return np.concatenate(
            [start + each.around(picture, x, y) for start, each in zip(starts, quantizers, strict=False)]
        )

    return descriptor(name, metric=metric, form=form, focus=focus, invariant_to=invariant_to)


def _histogram(picture: Picture, quantizers: Quantizers, norm: Norm, weights: Floats | None = None) -> Vector:
    mask = counted(picture, norm)
    counts = [count(labels(picture, each), each.size, mask, weights) for each in quantizers]
    return normalized(np.concatenate(counts), norm)


def _by_channel(space: SpaceName, bins: tuple[int, ...]) -> Quantizers:
    axes = range(len(bins))
    return [grid(SPACES[space], tuple(bins[axis] if axis == own else 1 for axis in axes)) for own in axes]


def _any(
    space: SpaceName, bins: tuple[int, ...], joint: bool = True, codebook: str = "", **_: Any
) -> Quantizers:
    if not codebook:
        if joint:
            return [color_grid(space, bins)]
        return _by_channel(space, per_axis(bins, len(SPACES[space].low), "bins"))
    if bins != _USUAL_BINS or not joint:
        raise UsageError("a codebook takes the place of bins and joint; give one or the other")
    if space == "transformed":
        raise UsageError(
            "a codebook's colours have no fixed place in space=transformed; choose another space"
        )
    return [codebooks.codebook(SPACES[space], codebook)]


def _in(space: SpaceName) -> Callable[..., Quantizers]:
    return lambda **options: _any(space, **options)


@_histogram_descriptor("hist", _any)
def hist(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = _USUAL_BINS,
    joint: bool = True,
    codebook: Annotated[str, codebooks.canonical] = "",
    norm: Norm = "l1",
) -> Vector:
    """Histogram in any colour space: joint, channel by channel, or over a codebook of colours."""
    return _histogram(picture, _any(space, bins, joint, codebook), norm)


@_histogram_descriptor("rgb", _in("rgb"))
def rgb(picture: Picture, bins: Bins = (8,), norm: Norm = "l1") -> Vector:
    """Joint histogram of R, G and B."""
    return _histogram(picture, _any("rgb", bins), norm)


@_histogram_descriptor("gch", _in("rgb"), metric="l2")
def gch(picture: Picture, bins: Bins = (4,), norm: Norm = "l1") -> Vector:
    """Pant's global colour histogram, of 64 RGB colours."""
    return _histogram(picture, _any("rgb", bins), norm)


@_histogram_descriptor("hsv166", lambda **_: [HSV166])
def hsv166(picture: Picture, norm: Norm = "l1") -> Vector:
    """Smith's HSV histogram: 18 hues × 3 saturations × 3 values, and 4 greys."""
    return _histogram(picture, [HSV166], norm)


@_histogram_descriptor("opponent", lambda bins, **_: [color_grid(_SWAIN, bins)])
def opponent(picture: Picture, bins: Bins = (16, 16, 8), norm: Norm = "l1") -> Vector:
    """Swain and Ballard's joint histogram of R−G, 2B−R−G and R+G+B."""
    return _histogram(picture, [color_grid(_SWAIN, bins)], norm)


def _o1o2(bins: tuple[int, ...], **_: Any) -> Quantizers:
    return _any("opponent", (*per_axis(bins, 2, "bins"), 1))


@_histogram_descriptor("o1o2", _o1o2, invariant_to={Light.SHIFT})
def o1o2(picture: Picture, bins: Bins = (16,), norm: Norm = "l1") -> Vector:
    """Joint histogram of the opponent colours O1 and O2, without intensity."""
    return _histogram(picture, _o1o2(bins), norm)


@_histogram_descriptor("rg", _in("rg"), invariant_to={Light.INTENSITY})
def rg(picture: Picture, bins: Bins = (16,), norm: Norm = "l1") -> Vector:
    """Joint histogram of the chromaticities r = R/(R+G+B) and g = G/(R+G+B)."""
    return _histogram(picture, _any("rg", bins), norm)


def _hues(bins: int, **_: Any) -> Quantizers:
    return _any("hsv", (bins, 1, 1))


@_histogram_descriptor("hue", _hues, invariant_to={Light.INTENSITY, Light.SHIFT, Light.INTENSITY_AND_SHIFT})
def hue(picture: Picture, bins: Annotated[int, between(1, 360)] = 36, norm: Norm = "l1") -> Vector:
    """Histogram of hue, each pixel weighted by its saturation.

    Saturation is the distance from the grey axis, √(O1² + O2²). HSV's own would change with a shift of light.
    """
    red, green, blue = channels(picture, SPACES["rgb"])
    saturation = np.sqrt(((red - green) ** 2 + (green - blue) ** 2 + (blue - red) ** 2) / 3)
    return _histogram(picture, _hues(bins), norm, saturation)


@_histogram_descriptor("transformed", _in("transformed"), invariant_to=set(Light))
def transformed(picture: Picture, bins: Bins = (8,), joint: bool = True, norm: Norm = "l1") -> Vector:
    """Histogram of R, G and B, each standardised to mean 0 and deviation 1."""
    return _histogram(picture, _any("transformed", bins, joint), norm)


def _ab(space: SpaceName, bins: tuple[int, ...], **_: Any) -> Quantizers:
    return _by_channel(space, (1, *per_axis(bins, 2, "bins")))[1:]


@_histogram_descriptor("ab", _ab)
def ab(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (32,), norm: Norm = "l1"
) -> Vector:
    """Crosta's histograms of a* and of b*, without lightness."""
    return _histogram(picture, _ab(space, bins), norm)
