"""Connected components of a graph, for regions of one colour and for groups of copies."""

import numpy as np

from cbir.arrays import Ints


def connected_components(nodes: int, these: Ints, those: Ints) -> Ints:
    """For each of `nodes` nodes, the lowest node of its component. Edge i joins `these[i]` and `those[i]`.

    Union-find on arrays: each round joins every root to its lowest neighbouring root, and then compresses the paths.
    SciPy has this too, but importing `scipy.sparse` takes longer than a whole query.
    """
    roots = np.arange(nodes)
    while len(these):
        np.minimum.at(roots, np.maximum(these, those), np.minimum(these, those))
        while ((higher := roots.take(roots)) != roots).any():
            roots = higher
        these, those = roots.take(these), roots.take(those)
        apart = np.flatnonzero(these != those)
        these, those = these.take(apart), those.take(apart)
    return roots
