"""Stricker and Dimai's matching of a centre and four corners."""

from typing import Annotated

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics.base import Metric, metric
from cbir.metrics.cellwise import by_stretches, differences
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows
from cbir.spelling import between

REGIONS = 5
"""The centre, then the top left, top right, bottom left and bottom right."""

_CLOCKWISE = (1, 2, 4, 3)


def _for_each_region(weights: tuple[float, ...]) -> tuple[float, ...]:
    if len(weights) != REGIONS or not any(weights):
        raise ValueError(
            "give 5, not all 0: for the centre, top left, top right, bottom left and bottom right"
        )
    return weights


@metric("by-region")
class ByRegion(Metric):
    """The weighted mean of five regions' L1 distances; with `turns`, the least over rotations and flips."""

    def __init__(
        self,
        form: Form,
        weights: Annotated[tuple[float, ...], between(0, 1e6), _for_each_region] = (1.0,) * REGIONS,
        turns: bool = False,
    ) -> None:
        super().__init__(form)
        self.weights = [weight / sum(weights) for weight in weights]
        # Each pose pairs every region of the query with the stored region that it comes to lie on.
        poses = [(shift, sense) for shift in range(4) for sense in (1, -1)] if turns else [(0, 1)]
        self.poses = [
            [
                (0, 0),
                *((own, _CLOCKWISE[(shift + sense * place) % 4]) for place, own in enumerate(_CLOCKWISE)),
            ]
            for shift, sense in poses
        ]

    @classmethod
    def suits(cls, form: Form) -> bool:
        return form.own == cls.name

    def distances(self, query: Vector, rows: Rows) -> Floats:
        wanted = query.reshape(REGIONS, -1)

        def measure(values: Floats) -> Floats:
            stored = values.reshape(*wanted.shape, -1)
            apart = {}
            for own, other in {pair for pose in self.poses for pair in pose}:
                gaps = differences(wanted[own], stored[other])
                apart[own, other] = np.abs(gaps, out=gaps).sum(axis=0) * self.weights[own]
            return np.asarray(np.min([sum(apart[pair] for pair in pose) for pose in self.poses], axis=0))

        return by_stretches(measure, rows.values, wanted.shape[1])
