"""The small vocabularies of `bow`, and of `vlad` in colour, which `fitting/codebooks.py` makes."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from cbir.arrays import Floats, Ints
from cbir.descriptors.color_sift import Color
from cbir.descriptors.keypoints.vocabulary import smallest

AXES = 32
SOFT_WORDS = 3
FILE = Path(__file__).with_name("codebooks.npz")


class Codebook(NamedTuple):
    """K visual words for SIFT vectors of D numbers."""

    mean: Floats
    """(D,)."""
    axes: Floats
    """(D, AXES) principal axes, half whitened. Vectors projected on them are called reduced."""
    centres: Floats
    """(K, AXES)."""
    spread: float
    """The 2σ² of soft assignment, at which the third nearest word typically weighs 1/e of the nearest."""

    def reduce(self, vectors: Floats) -> Floats:
        """(N, D) vectors as (N, AXES)."""
        return (vectors - self.mean) @ self.axes

    def nearest(self, reduced: Floats, count: int) -> tuple[Ints, Floats]:
        """The (N, count) nearest words, and by how much each one's squared distance exceeds the first's."""
        table = reduced @ (-2 * self.centres.T)
        table += np.vecdot(self.centres, self.centres)
        words, squares = smallest(table, count)
        return words, squares - squares[:, :1]


@cache
def codebook(color: Color, words: int) -> Codebook:
    """A codebook that ships in the package."""
    with np.load(FILE) as stored:
        mean, axes = (stored[f"{color}/{name}"].astype(np.float32) for name in ("mean", "axes"))
        step, spread = stored[f"{color}/{words}/scales"]
        return Codebook(mean, axes, stored[f"{color}/{words}/centres"] * step, float(spread))


@cache
def identity() -> str:
    return xxhash.xxh3_64_hexdigest(FILE.read_bytes())
