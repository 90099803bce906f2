"""Pruned and batched scans return what measuring every row returns, ties included."""

import numpy as np
import pytest
from metric_oracles import ANY_VECTORS, ORACLES, histograms

from cbir import metrics, threads
from cbir.descriptors import Descriptor
from cbir.metrics import Form, Matrix, minkowski
from cbir.metrics.quantization import quantize
from cbir.search import batch, scan

HSV = Descriptor("hsv166").form
BOUNDED = [name for name in [*ORACLES, "mahalanobis", "scaled-l1", "scaled-l2"] if name != "emd"]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Make a few thousand rows take every path that millions take."""
    for name, value in {
        "_WORTH_BOUNDING": 16,
        "_LONGEST_BLOCK": 1100,
        "_SPARE": 3,
        "_WORTH_A_STAGE": 20,
        "_GROUP": 8,
        "ROWS_A_RESULT": 8,
    }.items():
        monkeypatch.setattr(scan, name, value)
    for name, value in {"_ROWS_AT_ONCE": 128, "_QUERIES_AT_ONCE": 200, "_TILED_ROWS_A_RESULT": 8}.items():
        monkeypatch.setattr(batch, name, value)
    monkeypatch.setattr(metrics.Bound, "worth_threads", 1000)
    monkeypatch.setattr("cbir.metrics.matrix._LONG", 1000)
    monkeypatch.setattr(minkowski, "WORTH_OPENCV", 0)
    with threads.one_blas_thread():  # Its own threads only slow products this small.
        yield


def prepared(name, vectors, form):
    rows = Matrix(np.ascontiguousarray(vectors.T, np.float32))
    return metrics.suitable(name, form, "test", [rows]), rows


def naive(distances, k, allowed=None, limit=np.inf):
    rows = np.arange(len(distances)) if allowed is None else np.array(allowed)
    rows = rows[np.argsort(distances[rows], kind="stable")[:k]].tolist()
    return [(float(distances[row]), row) for row in rows if distances[row] <= limit]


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
CASES += [(name, kind) for name in [*ANY_VECTORS, "dot"] for kind in ("noise", "signed", "scaled", "sphere")]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_pruning_changes_nothing(name, kind):
    random = np.random.default_rng(CASES.index((name, kind)))
    vectors = collection(kind, random, 2500)
    check_pruning(*prepared(name, vectors[8:], HSV if vectors.min() >= 0 else Form()), vectors, random)


@pytest.mark.parametrize("name", ["cosine", "l2", "sqeuclidean"])
@pytest.mark.parametrize("kind", ["signed", "scaled", "sphere", "offset"])
def test_a_quantized_copy_changes_nothing(name, kind):
    """With an offset, all the vectors have nearly one direction, so the copy rules out none."""
    random = np.random.default_rng(3)
    vectors = collection(kind, random, 2500) + np.float32(100 * (kind == "offset"))
    metric, rows = prepared(name, vectors[8:], Form())
    rows.quantized = quantize(rows.values.T)
    check_pruning(metric, rows, vectors, random)


def test_histograms_with_more_bins_than_a_byte_can_count():
    random = np.random.default_rng(4)
    vectors = random.dirichlet(np.ones(400), 2500).astype(np.float32)
    check_pruning(*prepared("l1", vectors[8:], Form(histogram=True)), vectors, random)


def check_pruning(metric, rows, vectors, random):
    queries = np.vstack([vectors[:16], np.zeros_like(vectors[:1])])
    for query, distances in zip(queries, scan.measure(metric, queries, rows), strict=True):
        k = int(random.choice([1, 2, 10, 60, 400]))
        assert pairs(scan.nearest(metric, query, rows, k)) == naive(distances, k)
        limit, spans = float(np.sort(distances)[15]), [range(100, 1400), range(2000, 2003)]
        expected = naive(distances, k, [*spans[0], *spans[1]], limit)
        assert pairs(scan.nearest(metric, query, rows, k, mask(spans, rows), limit)) == expected
        for step in 2, 50:  # Rows that are read in passing, and rows that are picked out.
            chosen = range(3, len(rows), step)
            assert pairs(scan.nearest(metric, query, rows, k, mask([chosen], rows))) == naive(
                distances, k, chosen
            )


@pytest.mark.parametrize("name", ["l1", "intersection", "sqeuclidean", "linf"])
def test_ties_fall_as_in_an_independent_scan(name):
    """Sixty-fourths are exact in binary, so the oracle's ties are true ties."""
    vectors = collection("unit", np.random.default_rng(0), 2000)
    vectors = vectors[vectors.any(axis=1)]
    metric, rows = prepared(name, vectors, HSV)
    for query in vectors[:4]:
        distances = np.array([ORACLES[name](query.astype(float), each) for each in vectors.astype(float)])
        assert pairs(scan.nearest(metric, query, rows, 30)) == naive(distances, 30)


def test_emd_loses_no_result_and_solves_few_rows(monkeypatch):
    vectors = collection("unit", np.random.default_rng(1), 600)
    metric, rows = prepared("emd", vectors[1:], HSV)
    expected = naive(scan.measure(metric, vectors[:1], rows)[0], 5)
    solved, solve = [], metric._cost
    monkeypatch.setattr(metric, "_cost", lambda surplus: solved.append(1) or solve(surplus))
    assert pairs(scan.nearest(metric, vectors[0], rows, 5)) == expected
    assert len(solved) < 200


def lines(found):
    """Each query's (distance, row) pairs."""
    return list(map(pairs, found))


def mask(spans, rows):
    return np.isin(np.arange(len(rows)), [row for span in spans for row in span])


def close_pairs(chunks):
    return sorted(pair for chunk in chunks for pair in zip(*(each.tolist() for each in chunk), strict=True))


TILED = [(name, kind) for name in ("cosine", "l2", "l1") for kind in ("unit", "signed", "scaled", "sphere")]
TILED += [("sqeuclidean", "noise"), ("intersection", "full"), ("swain", "full"), ("chi2", "counts")]


@pytest.mark.parametrize(("name", "kind"), TILED)
def test_a_batch_gives_what_measuring_every_row_gives(name, kind):
    vectors = collection(kind, np.random.default_rng(2), 1500)
    metric, rows = prepared(name, vectors[20:], HSV if vectors.min() >= 0 else Form())
    queries = np.vstack([vectors[:40], np.zeros_like(vectors[:1])])
    table = scan.measure(metric, queries, rows)
    for k, spans, limit in [
        (7, [range(len(rows))], np.inf),
        (5, [range(len(rows))], float(np.sort(table[0])[2])),
        (40, [range(3, 20), range(0), range(900, 1400)], np.inf),
        (30, [range(5, 30)], np.inf),
        (4, [range(start, start + 2) for start in range(0, 1400, 3)], np.inf),
    ]:
        allowed = [row for span in spans for row in span]
        found = batch.nearest_rows(metric, queries, rows, k, mask(spans, rows), limit)
        assert lines(found) == [naive(distances, k, allowed, limit) for distances in table]


@pytest.mark.parametrize(("name", "kind"), TILED)
def test_pairs_within_a_distance_are_those_of_the_whole_table(name, kind):
    vectors = collection(kind, np.random.default_rng(3), 500)
    metric, rows = prepared(name, vectors, HSV if vectors.min() >= 0 else Form())
    table = scan.measure(metric, vectors, rows)
    for limit in 0, float(np.sort(table.ravel())[3000]):
        expected = [
            (one, other, float(table[one, other])) for one, other in np.argwhere(table <= limit).tolist()
        ]
        assert close_pairs(batch.pairs_within(metric, rows, limit)) == [p for p in expected if p[0] < p[1]]
        outside = batch.pairs_within(metric, rows, limit, vectors[:50])
        assert close_pairs(outside) == [pair for pair in expected if pair[0] < 50]


@pytest.mark.parametrize("kind", ["unit", "scaled", "sphere"])
@pytest.mark.parametrize("name", ["cosine", "l2", "sqeuclidean"])
def test_scores_below_the_floor_are_nearer(name, kind):
    vectors = collection(kind, np.random.default_rng(4), 300)
    metric, rows = prepared(name, vectors, Form())
    table, bound = scan.measure(metric, vectors, rows), metric.table_bound(vectors, rows)
    scores, levels = bound.scores(slice(0, 300)), np.sort(table)[:, [0, 3, 40, 200]].T
    for each in scores, scores.T:
        nearer, further = each < bound.floors(levels)[..., None], each > bound.cutoffs(levels)[..., None]
        assert nearer.mean() > 0.05
        assert not (nearer & (table >= levels[..., None])).any()
        assert not (further & (table <= levels[..., None])).any()


def awkward(random, count, way, *, signed):
    """Clusters at an offset or a scale where float32 cancels, underflows or nearly overflows."""
    vectors = histograms(random, count, unit=bool(random.integers(2))).astype(float)
    vectors *= random.choice([-1, 1], 166) if signed else 1
    match way:
        case 0:
            vectors[:, random.integers(166, size=2)] += 10.0 ** random.integers(2, 15)
        case 1:
            vectors *= 10.0 ** random.integers(-44, 13)
        case 2:
            vectors[random.integers(count, size=30)] *= 10.0 ** random.integers(-44, -37, (30, 1))
        case 3:
            vectors *= 10.0 ** random.integers(-13, 13, (count, 1))
        case 4:
            vectors *= 10.0 ** random.integers(-44, 13, 166)
    return vectors.astype(np.float32)


@pytest.mark.parametrize("name", BOUNDED)
def test_pruning_changes_nothing_at_any_offset_or_scale(name):
    for seed in range(10):
        random, signed = np.random.default_rng([seed, BOUNDED.index(name)]), name in ANY_VECTORS and seed % 2
        vectors = awkward(random, 300, seed % 5, signed=signed)
        metric, rows = prepared(name, vectors[8:], Form() if signed else HSV)
        expected = [naive(distances, 3) for distances in scan.measure(metric, vectors[:16], rows)]
        assert lines(batch.nearest_rows(metric, vectors[:16], rows, 3)) == expected
        for number in 0, 15:
            assert lines(batch.nearest_rows(metric, vectors[number][None], rows, 3)) == [expected[number]]


def test_equal_rows_come_in_row_order():
    metric, rows = prepared("cosine", np.full((3000, 12), 0.3), Form())
    found = batch.nearest_rows(metric, np.eye(12, dtype=np.float32).repeat(2, axis=0), rows, 5)
    assert [rows.tolist() for rows, _ in found] == [[0, 1, 2, 3, 4]] * 24


def test_nothing_to_search_or_to_ask():
    metric, rows = prepared("cosine", np.ones((3, 2)), Form())
    assert batch.nearest_rows(metric, np.ones((0, 2), np.float32), rows, 2) == []
    assert (
        lines(batch.nearest_rows(metric, np.ones((20, 2), np.float32), rows, 2, mask([], rows))) == [[]] * 20
    )
    assert not list(batch.pairs_within(metric, rows[:1], 1))
    assert not list(batch.pairs_within(metric, rows[:0], 1, np.ones((20, 2), np.float32)))


def test_negative_distances_sort_first():
    distances = np.array([0.5, -2, 0, -0.0, -1], np.float32)
    assert pairs(scan.best([(np.arange(5), distances)], 4)) == [(-2, 1), (-1, 4), (0, 2), (0, 3)]
