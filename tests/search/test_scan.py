"""Pruned and batched scans return what measuring every row returns, ties included."""

import numpy as np
import pytest
from metric_oracles import ANY_VECTORS, ORACLES, histograms

from cbir import metrics
from cbir.descriptors import Descriptor
from cbir.images.decode import load
from cbir.metrics import Form, Rows
from cbir.search import batch, ordering, scan

HSV = Descriptor("hsv166").form
BOUNDED = [name for name in [*ORACLES, "mahalanobis"] if name != "emd"]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Make a few thousand rows take every path that millions take."""
    for name, value in {
        "WORTH_BOUNDING": 16,
        "_SPAN": 1100,
        "_SHORTEST_SPAN": 256,
        "_FEW": 3,
        "_GROUP": 8,
        "ROWS_A_RESULT": 8,
    }.items():
        monkeypatch.setattr(scan, name, value)
    monkeypatch.setattr(batch, "WORTH_BOUNDING", 16)
    monkeypatch.setattr(batch, "_ROWS_AT_ONCE", 128)


def prepared(name, vectors, form):
    rows = Rows(np.ascontiguousarray(vectors.T, np.float32))
    return metrics.suitable(name, form, "test", [rows]), rows


def naive(distances, k, allowed=None, limit=np.inf):
    rows = range(len(distances)) if allowed is None else allowed
    return sorted((float(distances[row]), row) for row in rows if distances[row] <= limit)[:k]


def pairs(found):
    return list(zip(found[1].tolist(), found[0].tolist(), strict=True))


def collection(kind, random, count):
    if kind in ("unit", "full", "counts"):  # Only "full" has no empty row, and so one mass for all.
        vectors = histograms(random, count, unit=kind != "counts")
    elif kind == "noise":
        vectors = random.random((count, 166))
    else:
        vectors = random.normal(size=(count // 20, 40))[random.integers(count // 20, size=count)]
        vectors = (vectors + random.normal(0, 0.1, (count, 40))) * 0.9 ** np.arange(40)
        vectors *= 10.0 ** (random.integers(-4, 5, (count, 1)) if kind == "scaled" else 0)
    vectors[random.integers(count, size=count // 4)] = vectors[random.integers(count // 50, size=count // 4)]
    if kind == "sphere":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    elif kind != "full":
        vectors[random.integers(count, size=3)] = 0
    return vectors.astype(np.float32)


CASES = [(name, kind) for name in BOUNDED for kind in ("full", "counts")]
CASES += [(name, kind) for name in ANY_VECTORS for kind in ("noise", "signed", "scaled", "sphere")]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_pruning_changes_nothing(name, kind):
    random = np.random.default_rng(CASES.index((name, kind)))
    vectors = collection(kind, random, 2500)
    metric, rows = prepared(name, vectors[8:], HSV if vectors.min() >= 0 else Form())
    queries = np.vstack([vectors[:16], np.zeros_like(vectors[:1])])
    for query, distances in zip(queries, scan.measure(metric, queries, rows), strict=True):
        k = int(random.choice([1, 2, 10, 60, 400]))
        assert pairs(scan.nearest(metric, query, rows, [range(len(rows))], k)) == naive(distances, k)
        limit, spans = float(np.sort(distances)[15]), [range(100, 1400), range(2000, 2003)]
        expected = naive(distances, k, [*spans[0], *spans[1]], limit)
        assert pairs(scan.nearest(metric, query, rows, spans, k, limit)) == expected


@pytest.mark.parametrize("name", ["l1", "intersection", "sqeuclidean", "linf"])
def test_ties_fall_as_in_an_independent_scan(name):
    """Sixty-fourths are exact in binary, so the oracle's ties are true ties."""
    vectors = collection("unit", np.random.default_rng(0), 2000)
    vectors = vectors[vectors.any(axis=1)]
    metric, rows = prepared(name, vectors, HSV)
    for query in vectors[:4]:
        distances = [ORACLES[name](query.astype(float), vector.astype(float)) for vector in vectors]
        assert pairs(scan.nearest(metric, query, rows, [range(len(rows))], 30)) == naive(distances, 30)


def test_emd_loses_no_result_and_solves_few_rows(monkeypatch):
    vectors = collection("unit", np.random.default_rng(1), 600)
    metric, rows = prepared("emd", vectors[1:], HSV)
    expected = naive(scan.measure(metric, vectors[:1], rows)[0], 5)
    solved, solve = [], metric._cost
    monkeypatch.setattr(metric, "_cost", lambda surplus: solved.append(1) or solve(surplus))
    assert pairs(scan.nearest(metric, vectors[0], rows, [range(len(rows))], 5)) == expected
    assert len(solved) < 200


@pytest.mark.parametrize("kind", ["unit", "signed", "scaled"])
@pytest.mark.parametrize("name", ["cosine", "l2", "sqeuclidean", "l1"])
def test_a_batch_gives_what_each_query_gives(name, kind):
    vectors = collection(kind, np.random.default_rng(2), 2000)
    metric, rows = prepared(name, vectors[20:], HSV if kind == "unit" else Form())
    queries = np.vstack([vectors[:40], np.zeros_like(vectors[:1])])
    table = scan.measure(metric, queries, rows)
    for k, spans in (7, [range(len(rows))]), (30, [range(3, 20), range(900, 1500)]), (30, [range(5, 30)]):
        found = batch.nearest_each(metric, queries, rows, spans, k)
        allowed = [row for span in spans for row in span]
        assert [pairs(each) for each in found] == [naive(distances, k, allowed) for distances in table]


def test_equal_rows_come_in_row_order():
    metric, rows = prepared("cosine", np.full((3000, 12), 0.3), Form())
    for found in batch.nearest_each(
        metric, np.eye(12, dtype=np.float32).repeat(2, axis=0), rows, [range(3000)], 5
    ):
        assert found[0].tolist() == [0, 1, 2, 3, 4]


def test_negative_distances_sort_first():
    distances = np.array([0.5, -2, 0, -0.0, -1], np.float32)
    assert pairs(ordering.best([(np.arange(5), distances)], 4)) == [(-2, 1), (-1, 4), (0, 2), (0, 3)]


def test_pruning_color_regions_changes_nothing(samples):
    descriptor, random = Descriptor("color-regions"), np.random.default_rng(0)
    photos = [np.asarray(load(path, 64).image) for path in sorted(samples.iterdir())]
    crops = [photo[random.integers(20) :, random.integers(30) :] for photo in photos * 5]
    vectors = np.array([descriptor(load(crop, 0)) for crop in crops])
    metric, rows = prepared("color-regions", vectors[10:], descriptor.form)
    for query, distances in zip(vectors[:20], scan.measure(metric, vectors[:20], rows), strict=True):
        assert pairs(scan.nearest(metric, query, rows, [range(len(rows))], 4)) == naive(distances, 4)
