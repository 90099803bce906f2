import numpy as np
import pytest
from scipy import sparse

from cbir.graphs import connected_components


@pytest.mark.parametrize("seed", range(30))
def test_components_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(1, 200))
    these, those = rng.integers(0, nodes, (2, rng.integers(0, 2 * nodes)))
    graph = sparse.coo_array((np.ones(len(these)), (these, those)), (nodes, nodes))
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    lowest = np.unique(labels, return_index=True)[1][labels]
    assert connected_components(nodes, these, those).tolist() == lowest.tolist()


def test_a_shuffled_chain_is_one_component():
    chain = np.random.default_rng(0).permutation(100_000)
    assert not connected_components(len(chain), chain[:-1], chain[1:]).any()
