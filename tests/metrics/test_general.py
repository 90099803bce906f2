"""The general metrics, against their definitions."""

import sys

import numpy as np
import pytest
from metric_oracles import ANY_VECTORS, ORACLES, POINTS, histograms, quadratic
from scipy.spatial import distance

from cbir import metrics
from cbir.descriptors import Descriptor
from cbir.errors import CbirError, UnsuitableMetric, UsageError
from cbir.metrics import METRICS, Form, Matrix
from cbir.search.scan import measure

HSV = Descriptor("hsv166").form
FITTED = ["mahalanobis", "pca", "whitened", "tf-idf", "scaled-l1", "scaled-l2"]


def table(name, queries, stored, form=HSV):
    rows = Matrix(np.ascontiguousarray(np.asarray(stored, np.float32).T))
    return measure(metrics.suitable(name, form, "test", [rows]), np.asarray(queries, np.float32), rows)


def test_every_general_metric_has_an_oracle():
    assert {name for name, kind in METRICS.items() if kind.suits(HSV)} <= {*ORACLES, *FITTED, "dot"}


@pytest.mark.parametrize("unit", [True, False])
@pytest.mark.parametrize("name", ORACLES)
def test_histograms(name, unit):
    vectors = histograms(np.random.default_rng(1), 8, unit=unit).astype(float)
    expected = [[ORACLES[name](q, t) for t in vectors] for q in vectors[:3]]
    found = table(name, vectors[:3], vectors)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)
    assert not found.diagonal().any()


@pytest.mark.parametrize("name", ANY_VECTORS)
def test_signed_vectors(name):
    vectors = np.random.default_rng(2).normal(size=(9, 20)).astype(np.float32).astype(float)
    expected = [[ORACLES[name](q, t) for t in vectors] for q in vectors]
    np.testing.assert_allclose(table(name, vectors, vectors, Form()), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", [*ORACLES, *FITTED])
def test_empty_histograms_are_equal_and_finitely_far_from_others(name):
    vectors = np.vstack([np.zeros(166), histograms(np.random.default_rng(3), 2)])
    found = table(name, vectors, vectors)
    assert found[0, 0] == 0
    assert np.isfinite(found).all()
    assert (found[0, 1:] > 0).all()
    assert (found[1:, 0] > 0).all()


def test_dot_is_the_negated_inner_product():
    assert table("dot", [[1, 2]], [[3, -1], [2, 4], [0, 0]], Form()).tolist() == [[-1, -10, 0]]


def test_l1_takes_a_signed_query_on_histograms():
    assert table("l1", [[-1, 2]], [[3, 1]], Form(histogram=True)) == 5


def test_pants_example():
    found = table("l2", [[0.25, 0.25, 0.5]], [[0.1875, 0.375, 0.4375]], Form(histogram=True))
    assert found[0, 0] == pytest.approx(0.153, abs=5e-4)


def test_jensen_shannon_is_scipys():
    q, t = histograms(np.random.default_rng(4), 2).astype(float)
    assert table("jensen-shannon", [q], [t])[0, 0] == pytest.approx(distance.jensenshannon(q, t))


def test_clutter_costs_swain_nothing():
    model, cluttered = [3, 5, 0], [4, 5, 40]
    assert table("swain", [cluttered], [model], Form(histogram=True)) == 0
    assert table("intersection", [cluttered], [model], Form(histogram=True)) == pytest.approx(1 - 8 / 49)


def test_mahalanobis_uses_the_shrunk_covariance_of_the_collection():
    vectors = histograms(np.random.default_rng(5), 60).astype(float)
    covariance = np.cov(vectors.T)
    shrunk = 0.7 * covariance + 0.3 * np.trace(covariance) / 166 * np.eye(166)
    expected = distance.cdist(vectors[:2], vectors, "mahalanobis", VI=np.linalg.inv(shrunk))
    np.testing.assert_allclose(table("mahalanobis:shrink=0.3", vectors[:2], vectors), expected, rtol=1e-6)


def test_scaled_distances_divide_by_the_deviations_of_the_whole_collection():
    vectors = np.random.default_rng(9).normal([0, 1e6, 5], [1e-4, 10, 0], (40, 3)).astype(np.float32)
    pieces = [Matrix(np.ascontiguousarray(piece.T)) for piece in np.split(vectors, [0, 7])]
    queries, wide = vectors[:3] + np.float32([0, 0, 2]), vectors.astype(float)
    scales = np.append(wide.std(axis=0)[:2], 1)  # The third number never varies.
    for name, oracle in ("scaled-l1", "cityblock"), ("scaled-l2", "euclidean"):
        found = measure(metrics.suitable(name, Form(), "test", pieces), queries, pieces[2])
        np.testing.assert_allclose(found, distance.cdist(queries / scales, wide[7:] / scales, oracle), 1e-6)


def test_qbics_bound_holds():
    vectors = histograms(np.random.default_rng(6), 200)
    assert (
        0.377 * table("mean-color", vectors, vectors) <= table("quadratic", vectors, vectors) + 1e-9
    ).all()
    assert quadratic(np.eye(166)[0] - np.eye(166)[1]) == pytest.approx(
        2 * distance.euclidean(*POINTS[:2]) / 5**0.5
    )


@pytest.mark.parametrize("descriptor", ["gch", "rg", "hue", "hist:space=lab,bins=3x5x5"])
def test_quadratic_in_other_spaces(descriptor):
    form = Descriptor(descriptor).form
    ground = distance.cdist(form.colors(), form.colors())
    q, t = histograms(np.random.default_rng(7), 2, len(ground)).astype(float)
    expected = (q - t) @ (1 - ground / (form.color_span or ground.max())) @ (q - t)
    assert table("quadratic", [q], [t], form)[0, 0] == pytest.approx(expected, rel=1e-5)


def test_an_unsuitable_metric_is_refused_naming_the_others():
    with pytest.raises(
        UnsuitableMetric, match=r"chi2 makes no sense for moments; choose from .*cosine, dot, l1"
    ):
        metrics.suitable("chi2", Form(), "moments", [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cosin", "did you mean 'cosine'"),
        ("minkowski:p=0", "from 0.1"),
        ("l1:p=2", "no parameters"),
        ("minkowski:p=nan", "a number"),
    ],
)
def test_wrong_names_and_parameters(text, message):
    with pytest.raises(UsageError, match=message):
        metrics.canonical(text)


def test_spellings():
    assert metrics.canonical(" Minkowski:P=3.0") == "minkowski"
    assert metrics.canonical("minkowski:p=4.0") == "minkowski:p=4"


def test_emd_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    with pytest.raises(
        CbirError, match="the metric emd needs the 'emd' extra; repeat the command that installed"
    ):
        metrics.suitable("emd", HSV, "hsv166", [])


def test_a_large_table_of_l1_is_scipys():
    vectors = np.vstack([np.zeros(166), histograms(np.random.default_rng(8), 600, unit=False) / 7])
    wide = vectors.astype(np.float32).astype(float)
    assert np.array_equal(
        table("l1", vectors, vectors), distance.cdist(wide, wide, "cityblock").astype(np.float32)
    )
