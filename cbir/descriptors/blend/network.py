"""The small convolutional network of `blend`, run in NumPy as matrix products.

Feature maps are float32 (N, side, side, channels). A kernel is a matrix with a column for each output channel,
and a row for each row, column and input channel of the window.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cbir.arrays import Bytes, Floats

SIDE = 96
"""The width and height of the input."""


class Layer(NamedTuple):
    """A zero-padded convolution, followed by a ReLU."""

    kernel: int
    stride: int
    channels: int

    @property
    def padding(self) -> int:
        return (self.kernel - self.stride + 1) // 2


LAYERS = (
    Layer(4, 2, 16),
    Layer(3, 2, 32),
    Layer(3, 2, 64),
    Layer(3, 2, 128),
    Layer(3, 1, 128),
    Layer(1, 1, 512),
)
OUTPUT_SIDE = 6
_STRIDED = LAYERS[:4]
_PICTURES_AT_ONCE = 4  # The strided layers have large maps, and this many stay in the processor's cache.


class Network:
    """The network with its weights: `kernel0` to `kernel5`, and `bias0` to `bias5`."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        kernels, biases = ([weights[f"{name}{n}"] for n in range(len(LAYERS))] for name in ("kernel", "bias"))
        self._strided = _StridedLayers(kernels[:4], biases[:4])
        self._winograd = _WinogradConvolution(kernels[4])
        self._last_kernel = kernels[5]
        self._last_biases = biases[4:]

    def __call__(self, pixels: Bytes) -> Floats:
        """The (N, 6, 6, 512) maps of the last layer, for (N, 96, 96, 3) RGB pictures."""
        maps = _bias_and_relu(self._winograd(self._strided(pixels)), self._last_biases[0])
        maps = _bias_and_relu(maps.reshape(-1, maps.shape[-1]) @ self._last_kernel, self._last_biases[1])
        return maps.reshape(len(pixels), OUTPUT_SIDE, OUTPUT_SIDE, -1)


class _StridedLayers:
    """The first four layers, each of which halves the side.

    Since relu(x + b) = max(x, −b) + b, a layer keeps only max(x, −b), and the + b is folded into the next
    layer's bias. Then −b, the layer's "floor", stands for zero in its maps, and so is also their padding.
    One pass over a layer's output thus does the bias, the ReLU and the copy into the next padded input.
    The network's input is (pixel − 128) / 64, so the floor of the pixels is 128.
    """

    def __init__(self, kernels: list[Floats], biases: list[Floats]) -> None:
        self._kernels = [kernels[0] / 64, *kernels[1:]]
        floors = [np.full(3, 128.0)]
        for layer, kernel, bias in zip(_STRIDED, self._kernels, biases, strict=True):
            floors.append(np.tile(floors[-1], layer.kernel**2) @ kernel - bias)
        # NumPy is fastest on long contiguous runs, so each floor is repeated along a whole row of its map.
        self._floor_rows = [
            np.tile(floor.astype(np.float32), (SIDE >> n, 1)) for n, floor in enumerate(floors)
        ]

    def __call__(self, pixels: Bytes) -> Floats:
        """The (N, 6, 6, 128) maps of the fourth layer."""
        at_once = min(len(pixels), _PICTURES_AT_ONCE)
        buffers = [np.tile(row[0], (at_once, len(row) + 2, len(row) + 2, 1)) for row in self._floor_rows]
        results = []
        for start in range(0, len(pixels), at_once):
            padded = [buffer[: len(pixels) - start] for buffer in buffers]
            maps = [each[:, 1:-1, 1:-1] for each in padded]
            maps[0][:] = pixels[start : start + at_once]
            for n, layer in enumerate(_STRIDED):
                convolved = _windows(padded[n], layer) @ self._kernels[n]
                np.maximum(convolved.reshape(maps[n + 1].shape), self._floor_rows[n + 1], out=maps[n + 1])
            results.append(maps[-1] - self._floor_rows[-1])
        return np.concatenate(results)


def _windows(padded: Floats, layer: Layer) -> Floats:
    """im2col: a matrix with a row for each window of some contiguous, padded maps."""
    count, side, _, channels = padded.shape
    picture, row, column, _ = padded.strides
    output_side = (side - layer.kernel) // layer.stride + 1
    # Each row of a window is one opaque item, which NumPy copies twice as fast as its separate floats.
    window_rows = np.ndarray(
        (count, output_side, output_side, layer.kernel),
        np.dtype((np.void, layer.kernel * column)),
        buffer=padded,
        strides=(picture, row * layer.stride, column * layer.stride, row),
    )
    return window_rows.copy().view(np.float32).reshape(-1, layer.kernel**2 * channels)


class _WinogradConvolution:
    """A 3×3 convolution of 6×6 maps, in 64 products for each pair of channels instead of 324.

    Along each axis a convolution is a product of polynomials. So map and kernel are evaluated at 8 points, the
    values are multiplied, and the product is interpolated.

    Lavin and Gray, "Fast algorithms for convolutional neural networks", CVPR 2016.
    """

    _POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # With infinity, these keep rounding errors small.

    def __init__(self, kernel: Floats) -> None:
        # The network correlates, so the kernel is reversed; of the product's 8 terms, the middle 6 are its output.
        along_one_axis = (
            self._evaluation(6),
            self._evaluation(3)[:, ::-1],
            np.linalg.inv(self._evaluation(8))[1:-1],
        )
        self._evaluate, evaluate_kernel, self._interpolate = (
            np.kron(matrix, matrix).astype(np.float32) for matrix in along_one_axis
        )
        self._kernel_values = (evaluate_kernel @ kernel.reshape(9, -1)).reshape(64, -1, kernel.shape[1])

    def __call__(self, maps: Floats) -> Floats:
        """The (N, 36, channels) result for (N, 6, 6, channels) maps."""
        values = self._evaluate @ maps.reshape(len(maps), 36, -1)
        products = values.swapaxes(0, 1) @ self._kernel_values
        return np.asarray(self._interpolate @ products.swapaxes(0, 1))

    def _evaluation(self, terms: int) -> Floats:
        """The (8, terms) matrix from a polynomial's coefficients to its values. The last one is at infinity."""
        return np.vstack([np.vander(self._POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _bias_and_relu(maps: Floats, bias: Floats) -> Floats:
    """relu(maps + bias), in place. NumPy compares with a row several times faster than with a scalar."""
    rows = maps.reshape(-1, OUTPUT_SIDE * len(bias))
    floor = np.tile(-bias, OUTPUT_SIDE)
    np.maximum(rows, floor, out=rows)
    rows -= floor
    return maps
