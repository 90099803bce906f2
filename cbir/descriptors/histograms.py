"""Histograms of the colours of a whole picture. In a joint histogram the last channel varies fastest."""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, F, Light, descriptor
from cbir.descriptors.pooling import (
    Bins,
    Norm,
    color_grid,
    count,
    normalized,
    per_axis,
    pixel_centres,
    pixel_mask,
)
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.quantizers import HSV166, Quantizer, canonical_codebook, codebook_quantizer, grid, quantize
from cbir.images.spaces import SPACES, SpaceName, channels, linear
from cbir.metrics import Form
from cbir.spec import between

Quantizers = Sequence[Quantizer]
"""One for a joint histogram, or one for each of several histograms that are laid end to end."""

_DEFAULT_BINS = (8,)
_SWAIN_AXES = linear((1, -1, 0), (-1, -1, 2), (1, 1, 1))


def _histogram_descriptor(
    name: str,
    choose: Callable[..., Quantizers],
    metric: str = "intersection",
    invariant_to: Collection[Light] = (),
) -> Callable[[F], F]:
    """Register a descriptor whose dimensions are the bins of `choose(**options)`."""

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
    mask = pixel_mask(picture, norm)
    counts = [count(quantize(picture, each), each.size, mask, weights) for each in quantizers]
    return normalized(np.concatenate(counts), norm)


def _by_channel(space: SpaceName, bins: tuple[int, ...]) -> Quantizers:
    """For each channel, a grid that divides that channel alone."""
    axes = range(len(bins))
    return [grid(SPACES[space], tuple(bins[axis] if axis == own else 1 for axis in axes)) for own in axes]


def _quantizers(
    space: SpaceName, bins: tuple[int, ...], joint: bool = True, codebook: str = "", **_: Any
) -> Quantizers:
    if not codebook:
        if joint:
            return [color_grid(space, bins)]
        return _by_channel(space, per_axis(bins, len(SPACES[space].low), "bins"))
    if bins != _DEFAULT_BINS or not joint:
        raise UsageError("a codebook takes the place of bins and joint; give one or the other")
    if space == "transformed":
        raise UsageError(
            "a codebook's colours have no fixed place in space=transformed; choose another space"
        )
    return [codebook_quantizer(SPACES[space], codebook)]


def _in_space(space: SpaceName) -> Callable[..., Quantizers]:
    return lambda **options: _quantizers(space, **options)


@_histogram_descriptor("hist", _quantizers)
def hist(
    picture: Picture,
    space: SpaceName = "rgb",
    bins: Bins = _DEFAULT_BINS,
    joint: bool = True,
    codebook: Annotated[str, canonical_codebook] = "",
    norm: Norm = "l1",
) -> Vector:
    """Histogram in any colour space: joint, channel by channel, or over a codebook of colours.

    A `joint` histogram has a bin for each combination of the channels' `bins`. With `joint=false`, each channel has a
    histogram of its own, and they follow one another.

    With a `codebook`, each pixel goes to the nearest of its colours, measured in `space` (on the cylinder for `hsv` and
    `munsell`). Give `vga` (16 colours), `web` (216), or up to 1,024 hex colours, as in `ff0000-fff-000`. For `--at`, we
    take a colour's adjacent ones to be the nearest quarter of the list, and at most 8.

    Smith, "Color for image retrieval", chapter 11 of Castelli and Bergman (eds.), Image Databases, Wiley 2002.
    """
    return _histogram(picture, _quantizers(space, bins, joint, codebook), norm)


@_histogram_descriptor("rgb", _in_space("rgb"))
def rgb(picture: Picture, bins: Bins = (8,), norm: Norm = "l1") -> Vector:
    """Joint histogram of R, G and B.

    Returns (R, G, B) bins, flattened: 8 × 8 × 8 by default.
    """
    return _histogram(picture, _quantizers("rgb", bins), norm)


@_histogram_descriptor("gch", _in_space("rgb"), metric="l2")
def gch(picture: Picture, bins: Bins = (4,), norm: Norm = "l1") -> Vector:
    """Pant's global colour histogram, of 64 RGB colours.

    This is `rgb` with Pant's 4 × 4 × 4 bins and Euclidean distance.

    Pant, "Content based image retrieval using color feature".
    """
    return _histogram(picture, _quantizers("rgb", bins), norm)


@_histogram_descriptor("hsv166", lambda **_: [HSV166])
def hsv166(picture: Picture, norm: Norm = "l1") -> Vector:
    """Smith's HSV histogram: 18 hues × 3 saturations × 3 values, and 4 greys.

    Returns (18, 3, 3) bins, flattened, and then the greys from dark to light. Smith gives no thresholds, so these are
    our choice: a pixel is grey where its saturation or value is under 0.1, and otherwise both are cut at 0.4 and 0.7.

    Smith, "Color for image retrieval", chapter 11 of Castelli and Bergman (eds.), Image Databases, Wiley 2002.
    """
    return _histogram(picture, [HSV166], norm)


@_histogram_descriptor("opponent", lambda bins, **_: [color_grid(_SWAIN_AXES, bins)])
def opponent(picture: Picture, bins: Bins = (16, 16, 8), norm: Norm = "l1") -> Vector:
    """Swain and Ballard's joint histogram of R−G, 2B−R−G and R+G+B.

    Returns those three axes' bins, flattened: 16 × 16 × 8 by default.

    For their method of finding a cut-out object in a cluttered scene, use `norm=none` and the `swain` metric. Index the
    objects, cropped or on transparency, and query with the scene. The scene's other colours add no distance.

    Swain and Ballard, "Color indexing", IJCV 7(1), 1991.
    """
    return _histogram(picture, [color_grid(_SWAIN_AXES, bins)], norm)


def _o1o2_quantizers(bins: tuple[int, ...], **_: Any) -> Quantizers:
    return _quantizers("opponent", (*per_axis(bins, 2, "bins"), 1))


@_histogram_descriptor("o1o2", _o1o2_quantizers, invariant_to={Light.SHIFT})
def o1o2(picture: Picture, bins: Bins = (16,), norm: Norm = "l1") -> Vector:
    """Joint histogram of the opponent colours O1 and O2, without intensity.

    O1 = (R−G)/√2 and O2 = (R+G−2B)/√6. Returns (O1, O2) bins, flattened: 16 × 16 by default.

    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI 32(9),
    2010.
    """
    return _histogram(picture, _o1o2_quantizers(bins), norm)


@_histogram_descriptor("rg", _in_space("rg"), invariant_to={Light.INTENSITY})
def rg(picture: Picture, bins: Bins = (16,), norm: Norm = "l1") -> Vector:
    """Joint histogram of the chromaticities r = R/(R+G+B) and g = G/(R+G+B).

    Returns (r, g) bins, flattened: 16 × 16 by default. Those with r + g > 1 stay empty. Taking black as (⅓, ⅓) is our
    choice.

    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI 32(9),
    2010.
    """
    return _histogram(picture, _quantizers("rg", bins), norm)


def _hue_quantizers(bins: int, **_: Any) -> Quantizers:
    return _quantizers("hsv", (bins, 1, 1))


@_histogram_descriptor("hue", _hue_quantizers, invariant_to=INTENSITY_CHANGES)
def hue(picture: Picture, bins: Annotated[int, between(1, 360)] = 36, norm: Norm = "l1") -> Vector:
    """Histogram of hue, each pixel weighted by its saturation.

    Returns `bins` numbers for HSV's hue, starting from red; 36 is our choice. A grey picture gives zeros. The paper
    weights by saturation because hue is unstable near grey. We take saturation as the distance from the grey axis,
    which is √(O1² + O2²) in the `opponent` space, since HSV's own changes with a shift of light.

    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI 32(9),
    2010.
    """
    red, green, blue = channels(picture, SPACES["rgb"])
    saturation = np.sqrt(((red - green) ** 2 + (green - blue) ** 2 + (blue - red) ** 2) / 3)
    return _histogram(picture, _hue_quantizers(bins), norm, saturation)


@_histogram_descriptor("transformed", _in_space("transformed"), invariant_to=set(Light))
def transformed(picture: Picture, bins: Bins = (8,), joint: bool = True, norm: Norm = "l1") -> Vector:
    """Histogram of R, G and B, each standardised to mean 0 and deviation 1.

    This is the paper's transformed colour distribution. Returns (R, G, B) bins, flattened, or with `joint=false` one
    channel's histogram after another. The range of ±3 deviations and the 8 × 8 × 8 bins are our choices.

    Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI 32(9),
    2010.
    """
    return _histogram(picture, _quantizers("transformed", bins, joint), norm)


def _ab_quantizers(space: SpaceName, bins: tuple[int, ...], **_: Any) -> Quantizers:
    return _by_channel(space, (1, *per_axis(bins, 2, "bins")))[1:]


@_histogram_descriptor("ab", _ab_quantizers)
def ab(
    picture: Picture, space: Literal["lab", "luv"] = "lab", bins: Bins = (32,), norm: Norm = "l1"
) -> Vector:
    """Crosta's histograms of a* and of b*, without lightness.

    Returns the a* bins, then the b* bins; `space=luv` uses u* and v*. The report gives no number of bins, so 32 each is
    our choice. This is its "simple" method.

    Crosta, Mitchell and Pezzementi, "Content based image retrieval", report of lab 3 of the course E27/CS27.
    """
    return _histogram(picture, _ab_quantizers(space, bins), norm)


@_histogram_descriptor("kernel-hist", _quantizers, metric="hellinger")
def kernel_hist(picture: Picture, space: SpaceName = "rgb", bins: Bins = (8,), norm: Norm = "l1") -> Vector:
    """Joint histogram in which a pixel counts less the further it is from the centre.

    A pixel weighs max(0, 1 − r²), where r is 0 at the centre and 1 on the ellipse that fits in the picture. The
    background lies mostly near the border, and so counts little. The bins are those of `hist`.

    Comaniciu, Ramesh and Meer, "Kernel-based object tracking", IEEE TPAMI 25(5), 2003.
    """
    return _histogram(picture, _quantizers(space, bins), norm, epanechnikov(picture.width, picture.height))


def epanechnikov(width: int, height: int) -> Floats:
    """The (H, W) weights max(0, 1 − r²), where r is 1 on the ellipse that fits in the picture."""
    x, y = (2 * pixel_centres(length) - 1 for length in (width, height))
    return np.asarray(np.maximum(1 - x**2 - y[:, None] ** 2, 0))
