"""A query as vectors: the image's own, and those of any examples that steer it."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Mask, Vector

ALONE = np.ones(1)
"""The weights of a probe with one example."""
_REPULSION = 0.5
"""How far unliked examples push, against a pull of 1 from the liked."""


class Probe(NamedTuple):
    """Weighted examples. The weights sum to 1, and those of unliked examples are negative."""

    vectors: dict[str, Floats]
    """For each descriptor, the (E, D) examples."""
    weights: Vector
    known: list[int]
    """The rows of the examples that are in the index."""
    focus: dict[str, Mask]
    """For each descriptor that has it, the only dimensions to compare."""


def rocchio(liked: int, unliked: int) -> Vector:
    """Weights that move to the mean of the liked examples, and on away from the mean of the unliked."""
    push = _REPULSION * unliked / (liked + unliked)
    return np.concatenate([np.full(liked, (1 + push) / liked), np.full(unliked, -push / max(unliked, 1))])


def moved(examples: Floats, weights: Vector, *, histogram: bool) -> Vector:
    """The weighted sum of examples. A histogram stays one, with the mass of its liked examples."""
    if len(weights) == 1:
        return np.asarray(examples[0])
    vector = weights @ examples
    if histogram:
        vector = vector.clip(0)
        vector *= np.average(examples.sum(axis=1), weights=weights.clip(0)) / (vector.sum() or 1)
    return vector.astype(np.float32)
