"""Tamura's texture: the three qualities that QBIC took from a study of what people notice."""

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.pooling import masked, normalized
from cbir.images.picture import Picture

_WIDTHS = (2, 4, 8, 16, 32)
_DIRECTIONS = 16
_LEAST_GRADIENT = 12


@descriptor(
    "tamura",
    metric=lambda histogram: "scaled-l1" if histogram else "scaled-l2",
    size=256,
    invariant_to={Light.SHIFT},
)
def tamura(picture: Picture, histogram: bool = False) -> Vector:
    """Tamura's coarseness, contrast and directionality of luma, which are QBIC's texture.

    Returns these three numbers:

    - Coarseness: for each pixel, the width, from 2 to 32, at which the squares on its opposite sides differ most;
      averaged over the pixels.
    - Contrast: σ²/μ₄^¼, from the variance σ² and the fourth central moment μ₄.
    - Directionality: 1 − the mean of (an edge's angle from the commonest direction / 90°)². The paper measures about
      each peak of the histogram of directions; taking only the highest is our choice.

    `histogram=true` adds the shares of 16 directions, the first centred on vertical edges. Its default metric is
    `scaled-l1`, and it raises Corel-1K's mAP from 0.240 to 0.299.

    Tamura, Mori and Yamawaki, "Textural features corresponding to visual perception", IEEE TSMC 8(6), 1978.
    """
    grey = np.asarray(picture.image.convert("L"))
    shares = normalized(np.bincount(_directions(grey, picture), minlength=_DIRECTIONS) * 1.0, "l1")
    coarseness = masked(_best_widths(grey), picture.mask).mean()
    qualities = [coarseness, _contrast(masked(grey, picture.mask)), _directionality(shares)]
    return np.concatenate([qualities, shares if histogram else []])


def _best_widths(grey: Ints) -> Ints:
    """For each pixel, the width at which the squares on its opposite sides differ most in their means.

    The picture is mirrored at its edges. The widest wins a tie, as in the paper, so a flat picture is the coarsest.
    """
    height, width = grey.shape
    margin = _WIDTHS[-1]
    sums = np.pad(grey, margin, "symmetric").astype(np.int32)
    best = np.zeros(grey.shape, np.int32)
    for rank, side in enumerate(_WIDTHS):
        half = side // 2
        sums = sums[:-half] + sums[half:]
        sums = sums[:, :-half] + sums[:, half:]  # Of the square whose top left pixel this is.
        before, beside = margin - side, margin - half
        across = sums[beside:, before:][:height, :width] - sums[beside:, margin:][:height, :width]
        down = sums[before:, beside:][:height, :width] - sums[margin:, beside:][:height, :width]
        # Differences of means, on one scale of whole numbers, with the rank in the three lowest bits.
        np.maximum(
            best, np.maximum(np.abs(across), np.abs(down)) * (8 * (margin // side) ** 2) + rank, out=best
        )
    return np.asarray(2 << (best & 7))


def _contrast(levels: Ints) -> float:
    """The standard deviation over the fourth root of the kurtosis, which is σ²/μ₄^¼."""
    shares = np.bincount(levels, minlength=256) / len(levels)
    squares = (np.arange(256) - shares @ np.arange(256)) ** 2
    return float(shares @ squares / ((shares @ squares**2) ** 0.25 or 1))


def _directions(grey: Ints, picture: Picture) -> Ints:
    """The bin of the Prewitt gradient's direction, at each pixel where that gradient is strong."""
    padded = np.pad(grey, 1, "edge").astype(np.int16)
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    dx = masked(across[:-2] + across[1:-1] + across[2:], picture.mask)
    dy = masked(down[:, :-2] + down[:, 1:-1] + down[:, 2:], picture.mask)
    strong = np.flatnonzero(np.abs(dx) + np.abs(dy) >= 2 * _LEAST_GRADIENT)
    angles = np.arctan2(dy.take(strong), dx.take(strong), dtype=np.float32)
    return np.asarray(np.rint(angles * (_DIRECTIONS / np.pi)).astype(np.intp) & _DIRECTIONS - 1)


def _directionality(shares: Floats) -> float:
    """1 if all edges run one way, about ⅔ if they run every way, and 0 if there are none."""
    steps = (np.arange(_DIRECTIONS) - shares.argmax() + _DIRECTIONS // 2) % _DIRECTIONS - _DIRECTIONS // 2
    return float(shares @ (1 - (2 * steps / _DIRECTIONS) ** 2))
