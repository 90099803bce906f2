"""Second looks at a first ranking. Neither stores anything, and neither costs more on a larger index."""

from collections.abc import Mapping

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.metrics import Rows
from cbir.search.probe import Probe
from cbir.search.scoring import Scorer

RERANKINGS = ("expand", "diffusion")
EXPANSION = 8
"""How many of the first results join the query."""
SHORTLIST, COSTLY_SHORTLIST = 500, 40
_NEIGHBORS = 20
_SEEDS = 5
_ALPHA = 0.98


def expanded(probe: Probe, results: Mapping[str, Floats], count: int) -> Probe:
    """The probe with its first results as further examples, whose weights fall with rank."""
    weights = np.concatenate([probe.weights, np.linspace(1, 0, EXPANSION, endpoint=False)[:count] / 2])
    vectors = {name: np.vstack([examples, results[name]]) for name, examples in probe.vectors.items()}
    return probe._replace(vectors=vectors, weights=weights / weights.sum())


def diffused(scorer: Scorer, probe: Probe, shortlist: Mapping[str, Floats], count: int) -> Vector:
    """New distances, from 0 to 1, for a shortlist that is in order of distance from the query.

    Likeness flows from the query along the graph of near neighbours (Zhou et al., 2003), so a result gains by
    being close to other good results. Edges are weighted by rank, which means the same under every metric.
    """
    nodes = [
        Probe(
            {name: vectors[at : at + 1] for name, vectors in shortlist.items()}, np.ones(1), [], probe.focus
        )
        for at in range(count)
    ]
    between = scorer.table(
        nodes, {name: [Rows(np.ascontiguousarray(vectors.T))] for name, vectors in shortlist.items()}
    )
    np.fill_diagonal(between, np.inf)
    degree = max(1, min(_NEIGHBORS, count // 10))
    neighbors = np.argsort(between, axis=1, kind="stable")[:, :degree]
    edges = np.zeros((count, count))
    np.put_along_axis(edges, neighbors, np.linspace(1, 0, degree, endpoint=False), axis=1)
    edges = np.sqrt(edges * edges.T) + 0.05 * (edges + edges.T)
    scale = 1 / np.sqrt(edges.sum(axis=1))
    source = 1 / (1 + np.arange(count)) ** 2
    likeness = np.linalg.solve(np.eye(count) - _ALPHA * (edges * scale * scale[:, None]), source)
    return np.asarray(1 - likeness / likeness.max(), np.float32)
