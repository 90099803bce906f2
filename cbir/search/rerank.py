"""Second looks at a first ranking. Neither stores anything, and neither costs more on a larger index."""

import math
from collections.abc import Callable

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints
from cbir.metrics import Rows
from cbir.search.finder import Finder
from cbir.search.ordering import Found, best, in_order
from cbir.search.probe import ALONE, Probe
from cbir.search.shelf import Spans

Reranking = Callable[[Finder, list[Probe], int, Spans], list[Found]]

_EXPANSION = 8
_SHORTLIST, _COSTLY_SHORTLIST = 700, 40
_NEIGHBORS = 20
_ONE_SIDED = 0.1  # The worth of an edge that only one of its ends chose.
_ALPHA = 0.98
_COPY = 0.2  # A result this much nearer than the eighth is a copy of the query.


def expand(finder: Finder, probes: list[Probe], k: int, spans: Spans) -> list[Found]:
    """Search again with the first results as further examples, whose weights fall with rank."""
    firsts, expanded = finder.nearest(probes, _EXPANSION, spans, math.inf), []
    for probe, (rows, _) in zip(probes, firsts, strict=True):
        weights = np.concatenate(
            [probe.weights, np.linspace(0.5, 0, _EXPANSION, endpoint=False)[: len(rows)]]
        )
        expanded.append(probe._replace(vectors=_joined(finder, probe, rows), weights=weights / weights.sum()))
    seconds = finder.nearest(expanded, k, spans, math.inf)
    return [_copies_first(finder, *each, k) for each in zip(probes, firsts, seconds, strict=True)]


def diffuse(finder: Finder, probes: list[Probe], k: int, spans: Spans) -> list[Found]:
    """Reorder a shortlist, at distances from 0 to 1. The rest follow in their first order, from 2 on."""
    length = _COSTLY_SHORTLIST if finder.scorer.costly else _SHORTLIST

    def reorder(each: tuple[Probe, Found]) -> Found:
        probe, (rows, distances) = each
        if not (count := min(length, len(rows))):
            return rows, distances
        rest = 2 + (distances[count:] - distances[count - 1])
        order, new = best(
            [(np.arange(len(rows)), np.concatenate([_walks(finder, probe, rows[:count]), rest]))], k
        )
        return _copies_first(finder, probe, (rows, distances), (rows[order], new), k)

    firsts = finder.nearest(probes, max(k, length), spans, math.inf)
    return list(threads.spread(reorder, list(zip(probes, firsts, strict=True))))


RERANKINGS: dict[str, Reranking] = {"expand": expand, "diffusion": diffuse}


def _walks(finder: Finder, probe: Probe, rows: Ints) -> Floats:
    """How rarely walks from each row meet the query, on the graph of near neighbours.

    A walk goes on with chance α at each step. An edge weighs 1/rank, which means the same under every metric.
    """
    size = len(probe.weights) + len(rows)
    table = _between(finder, probe, rows, size)
    np.fill_diagonal(table, np.inf)
    neighbors = in_order(np.arange(size), table, min(_NEIGHBORS, size - 1))[0]
    chosen = np.zeros((size, size), np.float32)
    np.put_along_axis(chosen, neighbors, 1 / np.arange(1, neighbors.shape[1] + 1), axis=1)
    edges = np.sqrt(chosen * chosen.T) + _ONE_SIDED * (chosen + chosen.T)
    degrees = edges.sum(axis=1, dtype=np.float64)
    edges *= -_ALPHA
    np.fill_diagonal(edges, degrees)
    visits = np.linalg.solve(edges, np.pad(probe.weights, (0, len(rows))))
    return np.asarray(
        (visits.max() - visits[-len(rows) :]) / (visits.max() - min(0, visits.min())), np.float32
    )


def _copies_first(finder: Finder, probe: Probe, first: Found, second: Found, k: int) -> Found:
    """The second ranking, behind any copies of the query: no company that a result keeps outweighs being one."""
    rows, distances = first[0][:_EXPANSION], first[1][:_EXPANSION]
    if len(probe.weights) > 1 or not len(rows):
        return second
    own, *others = _between(finder, probe, rows, 1)[0]
    copies = np.logical_and.accumulate(np.array(others) - own <= _COPY * (others[-1] - own))
    rest = ~np.isin(second[0], rows[copies])
    return (
        np.concatenate([rows[copies], second[0][rest]])[:k],
        np.concatenate([np.minimum(distances[copies], second[1][0]), second[1][rest]])[:k],
    )


def _between(finder: Finder, probe: Probe, rows: Ints, count: int) -> Floats:
    """Among a probe's examples and then some rows, the distances from the first `count` to all."""
    vectors = _joined(finder, probe, rows)
    nodes = [
        probe._replace(vectors={name: each[at : at + 1] for name, each in vectors.items()}, weights=ALONE)
        for at in range(count)
    ]
    return finder.scorer.table(
        nodes, {name: [Rows(np.ascontiguousarray(each.T))] for name, each in vectors.items()}
    )


def _joined(finder: Finder, probe: Probe, rows: Ints) -> dict[str, Floats]:
    return {name: np.vstack([own, finder.shelf.vectors(name, rows)]) for name, own in probe.vectors.items()}
