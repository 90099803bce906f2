"""Second looks at a first ranking. Neither stores anything, and neither costs more on a larger index."""

from collections.abc import Mapping

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics import Rows
from cbir.search.ordering import in_order
from cbir.search.probe import ALONE, Probe
from cbir.search.scoring import Scorer

RERANKINGS = ("expand", "diffusion")
EXPANSION = 8
"""How many of the first results join the query."""
SHORTLIST, COSTLY_SHORTLIST = 700, 40
_NEIGHBORS = 20
_ONE_SIDED = 0.1
"""The worth of an edge that only one of its ends chose."""
_ALPHA = 0.98


def expanded(probe: Probe, results: Mapping[str, Floats], count: int) -> Probe:
    """The probe with its first results as further examples, whose weights fall with rank."""
    weights = np.concatenate([probe.weights, np.linspace(1, 0, EXPANSION, endpoint=False)[:count] / 2])
    return probe._replace(vectors=_joined(probe, results), weights=weights / weights.sum())


def diffused(scorer: Scorer, probe: Probe, shortlist: Mapping[str, Floats], count: int) -> Vector:
    """New distances, from 0 to 1, for the `count` vectors of a shortlist.

    A walk along the graph of near neighbours goes on with chance α at each step. A result is close if walks
    from it often meet the query. An edge weighs 1/rank, which means the same under every metric.
    """
    vectors, size = _joined(probe, shortlist), len(probe.weights) + count
    nodes = [
        probe._replace(vectors={name: each[at : at + 1] for name, each in vectors.items()}, weights=ALONE)
        for at in range(size)
    ]
    table = scorer.table(
        nodes, {name: [Rows(np.ascontiguousarray(each.T))] for name, each in vectors.items()}
    )
    np.fill_diagonal(table, np.inf)
    neighbors = in_order(np.arange(size), table, min(_NEIGHBORS, size - 1))[0]
    chosen = np.zeros((size, size), np.float32)
    np.put_along_axis(chosen, neighbors, 1 / np.arange(1, neighbors.shape[1] + 1), axis=1)
    edges = np.sqrt(chosen * chosen.T) + _ONE_SIDED * (chosen + chosen.T)
    degrees = edges.sum(axis=1, dtype=np.float64)
    edges *= -_ALPHA
    np.fill_diagonal(edges, degrees)
    visits = np.linalg.solve(edges, np.pad(probe.weights, (0, count)))
    return np.asarray((visits.max() - visits[-count:]) / (visits.max() - min(0, visits.min())), np.float32)


def _joined(probe: Probe, results: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: np.vstack([examples, results[name]]) for name, examples in probe.vectors.items()}
