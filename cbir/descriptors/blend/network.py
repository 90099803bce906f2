"""A small convolutional network, run as one matrix product a layer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from PIL import Image

from cbir.arrays import Floats

SIDE = 64


class Layer(NamedTuple):
    """A zero-padded convolution and a rectifier."""

    kernel: int
    stride: int
    channels: int

    @property
    def padding(self) -> int:
        return (self.kernel - self.stride + 1) // 2


LAYERS = (
    Layer(4, 2, 24),
    Layer(3, 2, 48),
    Layer(3, 2, 96),
    Layer(3, 1, 96),
    Layer(3, 2, 160),
    Layer(1, 1, 384),
)


def responses(square: Image.Image, learned: Mapping[str, Floats]) -> Floats:
    """The square root of each last channel's mean over an RGB picture and its mirror image, at unit length."""
    pixels = np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).astype(np.float32) / 64 - 2
    maps: Floats = np.stack([pixels, pixels[:, ::-1]])
    for number, layer in enumerate(LAYERS):
        maps = convolve(maps, layer, learned[f"kernel{number}"])
        maps += learned[f"bias{number}"]
        np.maximum(maps, 0, out=maps)
    means = maps.sum(axis=(1, 2)).sum(axis=0) + 1e-6
    return np.asarray(np.sqrt(means / means.sum()))


def convolve(maps: Floats, layer: Layer, kernel: Floats) -> Floats:
    """Correlate (N, side, side, channels) maps with a kernel whose rows run by row, column and channel."""
    count, side, _, channels = maps.shape
    margin, reduced = layer.padding, side // layer.stride
    padded = np.zeros((count, side + 2 * margin, side + 2 * margin, channels), np.float32)
    padded[:, margin : margin + side, margin : margin + side] = maps
    picture, row, column, channel = padded.strides
    windows = as_strided(
        padded,
        (count, reduced, reduced, layer.kernel, layer.kernel * channels),
        (picture, row * layer.stride, column * layer.stride, row, channel),
    )
    return (windows.reshape(-1, len(kernel)) @ kernel).reshape(count, reduced, reduced, -1)
