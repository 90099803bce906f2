"""The wavelet signature, which finds a picture from a rough painting or a poor scan of it."""

from functools import cache
from typing import Annotated

import numpy as np
from PIL import Image

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES, channels
from cbir.metrics import Form
from cbir.metrics.wavelet import SIDE, encode
from cbir.spec import between

# Magnitudes are rounded to this step, which is larger than float32's error. So every processor finds the same
# coefficients to be zero, and the same ones to be equal.
_STEP = 1e-4


@descriptor("wavelet", metric="wavelet", form=Form(encoded=True, own="wavelet"))
def wavelet(picture: Picture, coefficients: Annotated[int, between(1, 256)] = 40) -> Vector:
    """Jacobs et al.'s signature: the places and signs of the largest Haar coefficients of Y, I and Q.

    The picture is squeezed to 128×128, and each channel gets the orthonormal Haar transform. Returns the three
    channels' means, and then (3, `coefficients`) codes, flattened: 123 numbers by default. A code holds a coefficient's
    position and sign, and each channel's codes are sorted. A coefficient of 0 is never kept: a channel with too few
    others has codes of 0.

    Jacobs, Finkelstein and Salesin, "Fast multiresolution image querying", 1995.
    """
    square = Picture(picture.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    transform = (_haar() @ channels(square, SPACES["yiq"]) @ _haar().T).reshape(3, -1)
    means = transform[:, 0] / SIDE
    # Subtracting less than one step breaks ties in favour of the earlier position.
    magnitudes = np.rint(np.abs(transform[:, 1:]) / _STEP) - np.arange(1, SIDE * SIDE) / (SIDE * SIDE)
    largest = np.argpartition(magnitudes, -coefficients)[:, -coefficients:]
    signs = np.take_along_axis(transform, largest + 1, 1) < 0
    codes = encode(largest + 1, signs) * (np.take_along_axis(magnitudes, largest, 1) > 0)
    return np.concatenate([means, np.sort(codes).ravel()])


@cache
def _haar() -> Floats:
    """The orthonormal Haar basis, one function a row, from coarse to fine."""
    basis = np.ones((1, 1))
    while len(basis) < SIDE:
        basis = np.vstack([np.kron(basis, [1, 1]), np.kron(np.eye(len(basis)), [1, -1])]) / np.sqrt(2)
    return basis
