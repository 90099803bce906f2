"""A small convolutional network, run as one matrix product a layer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cbir.arrays import Bytes, Floats


class Layer(NamedTuple):
    """A zero-padded convolution and a rectifier."""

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


def responses(pixels: Bytes, learned: Mapping[str, Floats]) -> Floats:
    """The last layer's maps of a square (side, side, 3) picture, a sixteenth as wide and with channels last."""
    maps: Floats = pixels * np.float32(1 / 64) - 2
    for number, layer in enumerate(LAYERS):
        maps = _convolved(maps, layer, learned[f"kernel{number}"])
        maps += learned[f"bias{number}"]
        np.maximum(maps, 0, out=maps)
    return maps


def _convolved(maps: Floats, layer: Layer, kernel: Floats) -> Floats:
    """Correlate maps with a kernel whose rows run by row, column and channel."""
    side, _, channels = maps.shape
    margin, reduced = layer.padding, side // layer.stride
    padded = np.zeros((side + 2 * margin, side + 2 * margin, channels), np.float32)
    padded[margin : margin + side, margin : margin + side] = maps
    row, column, channel = padded.strides
    windows = as_strided(
        padded,
        (reduced, reduced, layer.kernel, layer.kernel * channels),
        (row * layer.stride, column * layer.stride, row, channel),
    )
    return np.asarray(windows.reshape(-1, len(kernel)) @ kernel).reshape(reduced, reduced, -1)
