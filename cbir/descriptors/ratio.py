"""Colour ratios: a histogram that does not change with the colour of the light."""

from functools import cache
from typing import Annotated, Literal

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import Light, descriptor
from cbir.descriptors.pooling import Norm, count, normalized, pixel_mask
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.spec import between

_DARKEST = 0.01  # Channels are clipped here, since the logarithm of black is infinite.
_RANGE = 1.125  # The bins cover derivatives from minus this to plus this; the end bins take the rest.
_FINE_SCALE = 0.02  # With `edges=fine`, bins start to widen beyond derivatives of this size.
_RADIUS = 4  # Of the Laplacian of Gaussian, in pixels.


def _odd(bins: int) -> int:
    if bins % 2 == 0:
        raise ValueError("it must be odd, so that a ratio of 1 lies at the centre of a bin")
    return bins


@descriptor(
    "ratio", metric="intersection", form=Form(histogram=True), invariant_to={Light.INTENSITY, Light.COLOR}
)
def ratio(
    picture: Picture,
    operator: Literal["log", "laplacian", "directional"] = "log",
    bins: Annotated[int, between(3, 39), _odd] = 9,
    edges: Literal["fine", "uniform"] = "fine",
    norm: Norm = "l1",
) -> Vector:
    """Funt and Finlayson's joint histogram of the ratios between neighbouring colours.

    Returns (bins, bins, bins), flattened, for the derivatives of log R, log G and log B. Channels, which run from 0 to
    1, are first raised to at least 0.01. A busy background misleads it.

    The `operator` is a Laplacian of Gaussian with σ = 1 (`log`), a 3×3 Laplacian (`laplacian`), or the differences from
    the four neighbours (`directional`), which we count in one histogram.

    `edges=uniform` divides ±1.125 into equal bins. The paper's bins are finer near a ratio of 1, and `edges=fine` is
    our choice of such bins: it divides the range equally in asinh(x / 0.02), which puts the default edges at ±0.011,
    ±0.046, ±0.14 and ±0.39.

    Funt and Finlayson, "Color constant color indexing", IEEE TPAMI 17(5), 1995.
    """
    derivatives = _derivatives(picture, operator)
    levels = np.zeros(derivatives.shape, np.uint8)
    for edge in _edges(bins, edges):
        levels += (derivatives >= edge).view(np.uint8)
    red, green, blue = levels.astype(np.uint16)
    return normalized(count((red * bins + green) * bins + blue, bins**3, pixel_mask(picture, norm)), norm)


def _edges(bins: int, spacing: str) -> Floats:
    """The edges between the bins. Fine ones are evenly spaced in asinh, so they widen away from 0."""
    even = np.linspace(-1, 1, bins + 1)[1:-1]
    edges = (
        even * _RANGE
        if spacing == "uniform"
        else _FINE_SCALE * np.sinh(even * np.arcsinh(_RANGE / _FINE_SCALE))
    )
    return np.asarray(edges, np.float32)


def _derivatives(picture: Picture, operator: str) -> Floats:
    """The (3, H, W) or (3, 4, H, W) derivatives of the log channels, which are mirrored at the border."""
    margin = _RADIUS if operator == "log" else 1
    logs = _logarithms().take(np.pad(picture.planes, ((0, 0), (margin,) * 2, (margin,) * 2), "symmetric"))
    if operator == "log":
        return _laplacian_of_gaussian(logs)
    around = [logs[:, :-2, 1:-1], logs[:, 2:, 1:-1], logs[:, 1:-1, :-2], logs[:, 1:-1, 2:]]
    steps = np.stack(around, axis=1) - logs[:, None, 1:-1, 1:-1]
    return np.asarray(steps if operator == "directional" else steps.sum(axis=1))


@cache
def _logarithms() -> Floats:
    return np.log(np.maximum(np.arange(256) / 255, _DARKEST)).astype(np.float32)


def _laplacian_of_gaussian(padded: Floats) -> Floats:
    """The filter with σ = 1, on the valid part of padded planes. They are flattened so that each tap is one slice."""
    offsets = np.arange(-_RADIUS, _RADIUS + 1)
    gaussian = np.exp(-(offsets**2) / 2) / np.exp(-(offsets**2) / 2).sum()
    # Using the sampled Gaussian's own variance, just under 1, makes the kernel sum to 0, so a gain cancels exactly.
    second_derivative = gaussian * (offsets**2 - gaussian @ offsets**2)
    flat, row = padded.ravel(), padded.shape[2]
    result = np.empty_like(flat)
    across = _filtered(_filtered(flat, gaussian, row), second_derivative, 1)
    down = _filtered(_filtered(flat, second_derivative, row), gaussian, 1)
    result[: len(across)] = across + down
    return result.reshape(padded.shape)[:, : -2 * _RADIUS, : -2 * _RADIUS]


def _filtered(flat: Floats, kernel: Floats, stride: int) -> Floats:
    """The valid part of a convolution with a symmetric kernel whose taps lie `stride` apart."""
    length = len(flat) - 2 * _RADIUS * stride
    taps = [flat[tap * stride :][:length] for tap in range(len(kernel))]
    total = taps[_RADIUS] * float(kernel[_RADIUS])
    for tap in range(_RADIUS):
        total += (taps[tap] + taps[-1 - tap]) * float(kernel[tap])
    return total
