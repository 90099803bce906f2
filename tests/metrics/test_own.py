"""A user's own function as a metric."""

import json
from typing import Literal

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial import distance

import cbir
from cbir.cli import methods
from cbir.metrics import METRICS

VECTORS = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)


@pytest.fixture(autouse=True)
def registry():
    before = set(METRICS)
    yield
    for name in set(METRICS) - before:
        del METRICS[name]


@pytest.fixture
def index(tmp_path):
    cbir.write_index(
        tmp_path / "own.h5", [f"/absent/{row:03}.jpg" for row in range(300)], {"outside": VECTORS}
    )
    with cbir.open_index(tmp_path / "own.h5") as opened:
        yield opened


def assert_ranks_by(index, metric, table):
    rows, distances = index.nearest(VECTORS[:20], k=4, metric=metric)
    assert rows.tolist() == table[:20].argsort()[:, :4].tolist()
    np.testing.assert_allclose(distances, np.sort(table[:20])[:, :4], rtol=1e-6, atol=1e-12)
    assert [hit.distance for hit in index.search(VECTORS[0], k=4, metric=metric)] == distances[0].tolist()


def test_a_function_with_options(index):
    @cbir.metric("lorentzian")
    def lorentzian(query, vectors, scale: float = 1.0, fold: Literal["sum", "max"] = "sum"):
        """Σ ln(1 + scale·|q − t|)."""
        return getattr(np, fold)(np.log1p(scale * np.abs(vectors - query)), axis=1)

    assert lorentzian(np.zeros(2), np.ones((1, 2))) == pytest.approx([2 * np.log(2)])
    assert_ranks_by(
        index, "lorentzian:scale=3,fold=max", np.log1p(3 * distance.cdist(VECTORS, VECTORS, "chebyshev"))
    )
    with pytest.raises(cbir.UsageError, match="scale=wide for lorentzian: it must be a number"):
        index.search(VECTORS[0], metric="lorentzian:scale=wide")
    listed = map(json.loads, CliRunner().invoke(methods.command, ["-f", "jsonl"]).output.splitlines())
    (entry,) = (entry for entry in listed if entry["metric"] == "lorentzian")
    assert entry["summary"] == "Σ ln(1 + scale·|q − t|)."
    assert entry["parameters"] == {"scale": "1", "fold": "sum|max"}


def test_a_function_of_two_single_vectors(index):
    cbir.metric("braycurtis", vectorized=False)(lambda u, v: distance.braycurtis(u, v))
    assert_ranks_by(index, "braycurtis", distance.cdist(VECTORS, VECTORS, "braycurtis"))


def test_a_function_may_be_negative_and_overwrite_its_arguments(index):
    @cbir.metric("product")
    def dot(query, vectors):
        query *= -1
        vectors *= query
        return vectors.sum(axis=1)

    assert_ranks_by(index, "product", -VECTORS.astype(float) @ VECTORS.T)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda query, vectors: np.abs(vectors - query).sum(), "one distance for each vector.*axis=1"),
        (lambda query, vectors: np.abs(vectors - query).sum(axis=0), "one distance for each vector"),
        (lambda query, vectors: 1 - vectors @ query / np.linalg.norm(vectors), "lack axis=1"),
        (lambda query, vectors: np.where(vectors[:, 0] > 2, np.nan, 1), "NaN"),
        (lambda query, vectors: vectors[:, 7], r"failed on shapes \(5,\) and .*IndexError"),
    ],
)
def test_a_faulty_function_is_named(index, function, message):
    cbir.metric("faulty")(function)
    with pytest.raises(cbir.CbirError, match=f"the metric faulty .*{message}"):
        index.search(VECTORS[0], metric="faulty")


def test_a_metric_for_histograms_is_refused_for_signed_vectors(index):
    cbir.metric("root", histogram=True)(lambda query, vectors: -np.sqrt(query * vectors).sum(axis=1))
    with pytest.raises(cbir.UsageError, match="root makes no sense for outside"):
        index.search(VECTORS[0], metric="root")


@pytest.mark.parametrize("name", ["l1", "Mine", "a/b", "a+b", "a:b", "", len])
def test_a_name_that_is_taken_or_cannot_be_typed_is_refused(name):
    before = dict(METRICS)
    with pytest.raises(cbir.UsageError, match=r"already a metric called l1|needs a name"):
        cbir.metric(name)(len)
    assert before == METRICS
