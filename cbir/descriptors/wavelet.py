"""Jacobs, Finkelstein and Salesin's multiresolution signature."""

from functools import cache
from typing import Annotated

import numpy as np
from PIL import Image

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES, channels
from cbir.metrics.form import Form
from cbir.metrics.wavelet import SIDE, encode
from cbir.spelling import between

# Coefficients are compared in steps that are coarser than their rounding errors, so that a zero has no sign
# and the earlier of two equals is the larger on every processor.
_STEP = 1e-4


@descriptor("wavelet", metric="wavelet", form=Form(encoded=True, own="wavelet"))
def wavelet(picture: Picture, coefficients: Annotated[int, between(1, 256)] = 40) -> Vector:
    """Jacobs et al.'s signature: the places and signs of the largest Haar coefficients of Y, I and Q.

    The three means come first, then each channel's codes in rising order, with 0 for any that it lacks.
    """
    square = Picture(picture.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    transform = (_haar() @ channels(square, SPACES["yiq"]) @ _haar().T).reshape(3, -1)
    means = transform[:, 0] / SIDE
    ranks = np.rint(np.abs(transform[:, 1:]) / _STEP) - np.arange(1, SIDE * SIDE) / (SIDE * SIDE)
    largest = np.argpartition(ranks, -coefficients)[:, -coefficients:]
    signs = np.take_along_axis(transform, largest + 1, 1) < 0
    codes = encode(largest + 1, signs) * (np.take_along_axis(ranks, largest, 1) > 0)
    return np.concatenate([means, np.sort(codes).ravel()])


@cache
def _haar() -> Floats:
    """The orthonormal Haar basis, one function a row, from coarse to fine."""
    basis = np.ones((1, 1))
    while len(basis) < SIDE:
        basis = np.vstack([np.kron(basis, [1, 1]), np.kron(np.eye(len(basis)), [1, -1])]) / np.sqrt(2)
    return basis
