"""Communities of a graph, by the Louvain method.

Blondel, Guillaume, Lambiotte and Lefebvre, "Fast unfolding of communities in large networks" (2008). There, nodes
move one at a time. Here a small random share of them moves at once, so that sparse products do the work.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from cbir.arrays import Floats, Ints

_BATCHES = 32  # In each sweep over the nodes.
_MOST_SWEEPS = 20  # Nodes that move at once can undo each other's gain for ever.
_SETTLED = 0.001  # The share of nodes that may still be moving.


def communities(graph: csr_array, resolution: float = 1, seed: int = 0) -> Ints:
    """Each node's community, numbered from 0, in a symmetric graph. A higher resolution gives smaller ones."""
    random = np.random.default_rng(seed)
    members: Ints = np.arange(graph.shape[0])
    level, degrees = graph, graph.sum(axis=1, dtype=np.float64)
    penalty = resolution / (degrees.sum() or 1)
    sizes = degrees
    while (merged := _moved(level, sizes, penalty, np.arange(len(sizes)), random)).max() + 1 < len(sizes):
        members, sizes, level = merged[members], np.bincount(merged, sizes), _contracted(level, merged)
    # A node that was merged early may fit another community better by now.
    return _connected(graph, _moved(graph, degrees, penalty, members, random))


def modularity(graph: csr_array, members: Ints, resolution: float = 1) -> float:
    """The share of the weight that lies within communities, less what chance would put there."""
    degrees = graph.sum(axis=1, dtype=np.float64)
    total = degrees.sum() or 1
    chance = np.square(np.bincount(members, degrees) / total).sum()
    return float(inner_degrees(graph, members).sum() / total - resolution * chance)


def inner_degrees(graph: csr_array, members: Ints) -> Floats:
    """The weight of each node's edges within its own community."""
    return np.asarray(_within(graph, members).sum(axis=1, dtype=np.float64))


def strongest(table: csr_array) -> tuple[Ints, Floats]:
    """The column and the value of each row's largest entry; -1 and minus infinity for a row without any."""
    counts = np.diff(table.indptr)
    columns, values = np.full(len(counts), -1), np.full(len(counts), -np.inf)
    if table.nnz:
        starts = table.indptr[:-1][counts > 0]
        values[counts > 0] = np.maximum.reduceat(table.data, starts)
        tied = np.where(table.data == values.repeat(counts), table.indices, table.shape[1])
        columns[counts > 0] = np.minimum.reduceat(tied, starts)
    return columns, values


def _moved(graph: csr_array, sizes: Floats, penalty: float, start: Ints, random: np.random.Generator) -> Ints:
    """Move nodes to the neighbouring community that raises the modularity most, until few move."""
    count, members = len(sizes), start.astype(np.int32)
    totals = np.bincount(members, sizes, count)
    # The column numbers of this matrix are `members` itself, so it follows each move.
    membership = _membership(members, count)
    members = membership.indices
    is_stale = np.ones(count, bool)
    for _ in range(_MOST_SWEEPS):
        waiting, moves = random.permutation(np.flatnonzero(is_stale)), 0
        for nodes in np.array_split(waiting, min(_BATCHES, len(waiting))):
            is_stale[nodes] = False
            ties = graph[nodes] @ membership
            owners = np.arange(len(nodes)).repeat(np.diff(ties.indptr))
            own, size = members[nodes], sizes[nodes]
            is_own = ties.indices == own[owners]
            staying = np.bincount(owners[is_own], ties.data[is_own], len(nodes))
            staying = staying - penalty * size * (totals[own] - size)
            ties.data = np.where(is_own, -np.inf, ties.data - penalty * size[owners] * totals[ties.indices])
            best, gains = strongest(ties)
            going = gains > staying + 1e-6 * size
            np.subtract.at(totals, own[going], size[going])
            np.add.at(totals, best[going], size[going])
            members[nodes[going]] = best[going]
            is_stale[graph[nodes[going]].indices] = True
            moves += int(going.sum())
        if moves <= _SETTLED * count or not is_stale.any():
            break
    return np.unique(members, return_inverse=True)[1]


def _membership(members: Ints, columns: int) -> csr_array:
    places = members.astype(np.int32), np.arange(len(members) + 1, dtype=np.int32)
    return csr_array((np.ones(len(members), np.float32), *places), shape=(len(members), columns))


def _contracted(graph: csr_array, members: Ints) -> csr_array:
    """The graph of the communities, without the edges within them."""
    membership = _membership(members, int(members.max()) + 1)
    between = membership.T.tocsr() @ (graph @ membership)
    return csr_array(between - _within(between, np.arange(between.shape[0])))


def _within(graph: csr_array, members: Ints) -> csr_array:
    members = members.astype(np.int32)
    inner = graph.copy()
    inner.data *= members.repeat(np.diff(graph.indptr)) == members[graph.indices]
    inner.eliminate_zeros()
    return inner


def _connected(graph: csr_array, members: Ints) -> Ints:
    """The communities, with any that has fallen apart split into its pieces."""
    return np.asarray(connected_components(_within(graph, members), connection="strong")[1], np.intp)
