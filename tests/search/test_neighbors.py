"""The graph of nearest neighbours, against all pairs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir
from cbir.search.method import read_method
from cbir.search.neighbors import neighbor_graph


def graph_of(tmp_path, points, files, rows, k, among=None):
    names = np.array([str(tmp_path / f"{row:05}.jpg") for row in range(len(points))])
    for number, part in enumerate(np.array_split(np.arange(len(points)), files)):
        cbir.write_index(tmp_path / f"{number}.h5", names[part].tolist(), {"points": points[part]})
    collection = cbir.open_index([tmp_path / f"{number}.h5" for number in range(files)]).collection
    return neighbor_graph(collection, read_method("points/l2", collection).scorer, rows, k, among)


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("step", [None, 3])
def test_it_equals_a_sort_of_all_distances(tmp_path, files, step):
    points = np.random.default_rng(0).normal(size=(900, 12)).astype(np.float32)
    rows, among = np.arange(0, 900, 2), step and np.arange(0, 900, step)
    graph = graph_of(tmp_path, points, files, rows, 5, among)
    pool = rows if among is None else among
    table = np.where(rows[:, None] == pool, np.inf, cdist(points[rows], points[pool]))
    assert (graph.rows == pool[table.argsort()[:, :5]]).all()
    assert graph.distances == pytest.approx(np.sort(table)[:, :5], rel=1e-4)


def test_equal_rows_are_not_their_own_neighbours_and_short_lists_are_padded(tmp_path):
    points = np.ones((4, 3), np.float32)
    assert graph_of(tmp_path, points, 1, np.arange(4), 2).rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    (tmp_path / "few").mkdir()
    few = graph_of(tmp_path / "few", points, 2, np.array([0, 3]), 2)
    assert few.rows.tolist() == [[3, -1], [0, -1]] and np.isinf(few.distances[:, 1]).all()
