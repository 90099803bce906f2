"""LMgist written straight from its definition, with a full-size FFT for every filter."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import fft

SIDE, BORDER = 128, 32


def frequencies(n):
    return np.meshgrid(fft.fftfreq(n, 1 / n), fft.fftfreq(n, 1 / n))


@cache
def filters():
    n = SIDE + 2 * BORDER
    u, v = frequencies(n)
    bank = []
    for scale in range(4):
        for j in range(8):
            delta = np.arctan2(v, u) + np.pi * j / 8
            delta = np.where(delta > np.pi, delta - 2 * np.pi, delta)
            radial = 3.5 * (np.hypot(u, v) / n * 1.85**scale / 0.3 - 1) ** 2
            bank.append(np.exp(-radial - 2 * np.pi * delta**2))
    return bank


def low_pass(plane):
    u, v = frequencies(len(plane))
    return fft.ifft2(fft.fft2(plane) * np.exp(-(u**2 + v**2) * np.log(2) / 16)).real


def gist(rgb, blocks=4):
    """The GIST of an (H, W, 3) array of bytes. `blocks` must divide 128."""
    height, width, _ = rgb.shape
    side = min(height, width)
    box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    grey = Image.fromarray(rgb.mean(axis=2).astype(np.float32))
    grey = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box), float)
    grey = (grey - grey.min()) * 255 / (np.ptp(grey) or 1)

    logs = np.pad(np.log1p(grey), 5, "symmetric")
    white = logs - low_pass(logs)
    even = (white / (0.2 + np.sqrt(np.abs(low_pass(white**2)))))[5:-5, 5:-5]

    spectrum = fft.fft2(np.pad(even, BORDER, "symmetric"))
    values = []
    for gain in filters():
        energy = np.abs(fft.ifft2(spectrum * gain))[BORDER:-BORDER, BORDER:-BORDER]
        values.append(energy.reshape(blocks, SIDE // blocks, blocks, -1).mean(axis=(1, 3)).T)
    return np.ravel(values)
