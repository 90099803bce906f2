"""Distances keep float32's precision at any offset and scale, against arithmetic with 200 digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from metric_oracles import GROUND, POINTS

from cbir import metrics
from cbir.descriptors import Descriptor
from cbir.metrics import Form, Matrix
from cbir.search.scan import measure, measure_pairs

BINS = [3, 40, 77, 120, 165]  # The bins of hsv166 that these histograms occupy.


def exact(values):
    return np.vectorize(Decimal)(np.asarray(values, float))


COLORS, LIKENESS = exact(POINTS[BINS]), exact(1 - GROUND[np.ix_(BINS, BINS)] / np.sqrt(5))


def ratios(above, below):
    return sum(a / b for a, b in zip(above, below, strict=True) if b)


def root(number, power=2):
    return (abs(Decimal(number)) ** (Decimal(1) / power)).copy_sign(number) if abs(number) > 1e-190 else 0


def divergence(q, t):
    return sum(a * (2 * a / (a + b)).ln() for a, b in zip(q, t, strict=True) if a)


def moments(histogram):
    shares = histogram / sum(histogram)
    return np.array([root(m, n) for n in (2, 3) for m in shares @ (COLORS - shares @ COLORS) ** n])


DEFINITIONS = {
    "l1": lambda q, t: sum(abs(q - t)),
    "l2": lambda q, t: sum((q - t) ** 2).sqrt(),
    "sqeuclidean": lambda q, t: sum((q - t) ** 2),
    "linf": lambda q, t: max(abs(q - t)),
    "minkowski:p=16": lambda q, t: sum((q - t) ** 16).sqrt().sqrt().sqrt().sqrt(),
    "cosine": lambda q, t: 1 - q @ t / ((q @ q) * (t @ t)).sqrt(),
    "canberra": lambda q, t: ratios(abs(q - t), q + t),
    "relative-l1": lambda q, t: ratios(abs(q - t), 1 + q + t),
    "intersection": lambda q, t: 1 - sum(map(min, q, t)) / max(sum(q), sum(t)),
    "swain": lambda q, t: 1 - sum(map(min, q, t)) / sum(t),
    "chi2": lambda q, t: ratios((q - t) ** 2, q + t) / 2,
    "hellinger": lambda q, t: (sum((np.sqrt(q) - np.sqrt(t)) ** 2) / 2).sqrt(),
    "jensen-shannon": lambda q, t: ((divergence(q, t) + divergence(t, q)) / 2).sqrt(),
    "quadratic": lambda q, t: (q - t) @ LIKENESS @ (q - t),
    "mean-color": lambda q, t: sum(((q / sum(q) - t / sum(t)) @ COLORS) ** 2),
    "color-moments": lambda q, t: sum((moments(q) - moments(t)) ** 2),
}


def close_histograms(random, offset, scale):
    """Three that differ in a small bin, or by a rounding step, beside a large bin. The last is the first again."""
    values = np.tile(random.random(len(BINS)) + np.array([offset, 0, 0, 0, 0]), (4, 1))
    values[1, 1] = 0
    values[2, 2:] *= 1 + 3e-7
    return (values * scale).astype(np.float32)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_close_vectors_at_any_offset_and_scale(name):
    random, form = np.random.default_rng(0), Descriptor("hsv166").form
    for offset, scale in (0, 1), (3e6, 500), (1e5, 1e-12), (1e4, 1e10), (0, 1e-40):
        values = close_histograms(random, offset, scale)
        with localcontext(prec=200):
            expected = [float(DEFINITIONS[name](exact(values[0]), t)) for t in exact(values)]
        vectors = np.zeros((len(values), 166), np.float32)
        vectors[:, BINS] = values
        few, many = Matrix(vectors.T.copy()), Matrix(np.tile(vectors.T, 40))
        metric = metrics.suitable(name, form, "test", [few])
        for found in (
            measure(metric, vectors[:1], few)[0],
            measure(metric, vectors, many)[0, :4],
            measure_pairs(metric, vectors[[0] * 5], many, np.arange(5), np.array([0, 1, 2, 3, 159]))[:4],
        ):
            # Below these, a result is the rounding of a unit vector or a moment, or too small for float32.
            floor = 1e-26 if name in ("cosine", "mean-color", "color-moments") else 2e-45
            np.testing.assert_allclose(found, expected, rtol=2e-7, atol=floor, err_msg=f"{offset=} {scale=}")
            assert found[0] == found[3] == 0


@pytest.mark.parametrize(("name", "power"), [("l2", 1), ("sqeuclidean", 2)])
def test_a_time_stamp_beside_a_small_number(name, power):
    vectors = np.array([[1.7e9, 500], [1.7e9, 0]], np.float32)
    table = measure(metrics.suitable(name, Form(), "test", []), vectors, Matrix(vectors.T.copy()))
    assert table.tolist() == [[0, 500**power], [500**power, 0]]


@pytest.mark.parametrize("name", ["l2", "cosine", "mahalanobis"])
def test_whole_clusters_of_close_vectors(name):
    random = np.random.default_rng(1)
    vectors = (1e5 * random.random((3, 6)).repeat(80, axis=0) + random.integers(3, size=(240, 6))).astype(
        np.float32
    )
    matrix, wide = Matrix(vectors.T.copy()), vectors.astype(float)
    if name == "cosine":
        wide /= np.linalg.norm(wide, axis=1, keepdims=True)
    covariance = np.cov(wide.T)
    shrunk = (
        0.9 * covariance + 0.1 * np.trace(covariance) / 6 * np.eye(6) if name == "mahalanobis" else np.eye(6)
    )
    gaps = wide[:, None] - wide
    squares = np.vecdot(gaps @ np.linalg.inv(shrunk), gaps)
    found = measure(metrics.suitable(name, Form(), "test", [matrix]), vectors, matrix)
    np.testing.assert_allclose(found, squares / 2 if name == "cosine" else np.sqrt(squares), rtol=2e-7)


@pytest.mark.parametrize("name", ["l1", "hellinger", "quadratic"])
def test_many_equal_histograms(name):
    random = np.random.default_rng(2)
    vectors, chosen = np.zeros((4, 166), np.float32), random.integers(4, size=100)
    vectors[:, BINS] = close_histograms(random, 1e5, 1)
    metric = metrics.suitable(name, Descriptor("hsv166").form, "test", [])
    each_once = measure(metric, vectors, Matrix(vectors.T.copy()))
    assert np.count_nonzero(each_once) == 10
    assert np.array_equal(
        measure(metric, vectors[chosen], Matrix(vectors[chosen].T.copy())), each_once[chosen][:, chosen]
    )
