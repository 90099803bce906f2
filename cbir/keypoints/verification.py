"""Whether an alignment shows one picture or object, or only something that two different pictures share.

A perceptron with one hidden layer scores the evidence. `fitting/verification` fits it, and chooses its threshold.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Floats
from cbir.keypoints.evidence import Candidate, weigh
from cbir.keypoints.overlap import overlap, within
from cbir.keypoints.thumbnails import Aligned, pixel_centres

FILE = Path(__file__).with_name("verification.json")


class Model(NamedTuple):
    """The numbers for E measures of `Evidence` and H hidden units."""

    weights: Floats
    """(E, H)."""
    biases: Floats
    """(H,)."""
    outputs: Floats
    """(H,)."""
    threshold: float
    """What the outputs must add up to."""

    def margins(self, evidence: Floats) -> Floats:
        """How far each line of (..., E) evidence is above the threshold, in log odds."""
        return np.asarray(np.tanh(evidence @ self.weights + self.biases) @ self.outputs - self.threshold)


@cache
def model() -> Model:
    """The model that ships in the package."""
    saved = json.loads(FILE.read_bytes())
    weights = np.array(list(saved["weights"].values()))
    return Model(weights, np.array(saved["biases"]), np.array(saved["outputs"]), saved["threshold"])


def is_match(candidate: Candidate) -> bool:
    evidence = weigh(candidate)
    return evidence is not None and bool(model().margins(np.array(evidence.numbers())) > 0)


def shared_area(candidate: Candidate) -> Array:
    """The corners, in the indexed picture, of the part of the overlap that both pictures show."""
    query, _, extent, luma, alignment = candidate
    whole_query = 0j, query.extent
    seen = within(overlap(alignment, whole_query, (0j, extent)), pixel_centres(extent))
    shared = Aligned.of(query, alignment, extent, luma).shared(alignment.points, seen, extent)
    return overlap(alignment, whole_query, shared)
