"""Metrics that learn from the collection, with scikit-learn as the oracle."""

import numpy as np
import pytest
from metric_oracles import histograms
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

import cbir
from cbir import metrics
from cbir.metrics import Form, Matrix
from cbir.search.scan import measure


def table(name, queries, stored, shards=1):
    matrix = Matrix(np.ascontiguousarray(np.transpose(stored), np.float32))
    parts = [matrix[rows] for rows in np.array_split(np.arange(len(matrix)), shards)]
    return measure(metrics.suitable(name, Form(histogram=True), "test", parts), np.float32(queries), matrix)


def correlated(count, dimensions):
    random = np.random.default_rng(count)
    mixed = random.normal(size=(count, dimensions)) @ random.normal(size=(dimensions, dimensions))
    return (mixed + 50).astype(np.float32).astype(float)


@pytest.mark.parametrize("shards", [1, 3])
def test_tf_idf(shards):
    stored = histograms(np.random.default_rng(0), 90).astype(float)
    used = stored[:, stored.any(axis=0)]
    idf = TfidfTransformer(smooth_idf=False).fit(used).idf_ - 1  # scikit-learn adds 1 to the logarithm.
    expected = cdist(used[:9] * idf, used * idf, "cosine")
    np.testing.assert_allclose(table("tf-idf", stored[:9], stored, shards), expected, atol=1e-6)


def test_a_word_in_every_picture_counts_for_nothing():
    stored = [[9, 1, 0], [1, 1, 0], [9, 0, 1]]
    assert table("tf-idf", stored[:1], stored).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize(("name", "kind"), [("pca", "euclidean"), ("whitened", "cosine")])
def test_principal_axes(name, kind, shape, shards):
    vectors = correlated(*shape)
    queries, stored = vectors[:8], vectors[4:]
    pca = PCA(12, whiten=name == "whitened", svd_solver="full").fit(stored)
    found = table(f"{name}:axes=12", queries, stored, shards)
    np.testing.assert_allclose(found, cdist(pca.transform(queries), pca.transform(stored), kind), 1e-6, 1e-6)
    assert not found[4:].diagonal().any()


def test_whitening_a_small_collection_keeps_neighbours_near():
    vectors = correlated(20, 100).repeat(2, axis=0) + np.random.default_rng(0).normal(size=(40, 100))
    assert table("whitened", vectors, vectors)[::2, 1::2].diagonal().max() < 0.1
    assert table("whitened:axes=100", vectors, vectors)[::2, 1::2].diagonal().min() > 0.9


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("name", ["tf-idf", "pca", "whitened"])
def test_a_collection_of_equal_rows_is_still_far_from_another_query(name, count):
    found = table(name, [[1, 2, 0], [0, 1, 5]], [[1, 2, 0]] * count)
    assert not found[0].any()
    assert (found[1] > 0.5).all()


@pytest.mark.parametrize("name", ["pca:axes=5", "pca:axes=20", "whitened"])
def test_a_search_gives_the_nearest_of_all(name, tmp_path):
    vectors = correlated(40_000, 24)
    cbir.write_index(tmp_path / "i.h5", [f"/{row:05}.jpg" for row in range(len(vectors))], {"own": vectors})
    with cbir.open_index(tmp_path / "i.h5") as index:
        found = [hit.distance for hit in index.search(vectors[7], metric=name)]
    np.testing.assert_allclose(found, np.sort(table(name, vectors[7:8], vectors)[0])[:10], rtol=1e-6)
