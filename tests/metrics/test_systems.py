"""The metrics of VisualSEEk, Blobworld and ImageRover, against their definitions written as loops."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from cbir import metrics
from cbir.descriptors import Descriptor
from cbir.errors import UsageError
from cbir.metrics import Matrix
from cbir.metrics.blobworld import BLOB, MOST_BLOBS
from cbir.metrics.visualseek import Kind, encode
from cbir.search.blobs import read_choice


def prepared(text, vectors):
    rows = Matrix(np.ascontiguousarray(np.transpose(vectors), np.float32))
    name = text.partition(":")[0]
    return metrics.suitable(text, Descriptor(name).form, name, [rows]), rows


def regions(random, count):
    return (random.random((count, 8)) * [0.5, 0.6, 0.6, 0.6, 1, 1, 0.4, 0.4]).astype(np.float32).astype(float)


def cost(box, region, position):
    area, color, centroid, extent = map(np.linalg.norm, np.split(box - region, [1, 4, 6]))
    return color + position * centroid + 0.25 * area + 0.25 * extent


def side(one, other, axis, which):
    gap = other[4 + axis] - one[4 + axis]
    return 0 if abs(gap) <= which(one[6 + axis], other[6 + axis]) / 2 else np.sign(gap)


def arranged(boxes, stored):
    def is_allowed(taken):
        pairs = combinations([(box, at) for box, at in zip(boxes, taken, strict=True) if at is not None], 2)
        return all(
            i != j
            and all(side(a, b, axis, max) in (0, side(stored[i], stored[j], axis, min)) for axis in (0, 1))
            for (a, i), (b, j) in pairs
        )

    return min(
        np.mean(
            [1.5 if at is None else cost(box, stored[at], 0) for box, at in zip(boxes, taken, strict=True)]
        )
        for taken in filter(is_allowed, product([None, *range(len(stored))], repeat=len(boxes)))
    )


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_visualseek(count):
    random = np.random.default_rng(count)
    boxes, pictures = regions(random, count), [regions(random, size) for size in [1, 2, 3, 4, 5, 6] * 2]
    metric, rows = prepared("visualseek", [encode(Kind.PICTURE, each) for each in pictures])
    nearest = np.array([[min(cost(box, one, 0.5) for one in each) for box in boxes] for each in pictures])
    expected = {
        Kind.BOXES: nearest.mean(axis=1),
        Kind.PICTURE: np.average(nearest, axis=1, weights=boxes[:, 0]),
        Kind.ARRANGEMENT: [arranged(boxes, each) for each in pictures],
    }
    for kind, distances in expected.items():
        got = metric.distances(encode(kind, boxes), rows)
        np.testing.assert_allclose(got, distances, 1e-5)
        assert [metric.distances(encode(kind, boxes), rows[at : at + 1])[0] for at in range(12)] == list(got)


def blobs(random, count):
    values = np.zeros((MOST_BLOBS, BLOB.itemsize // 8))
    values[:count, :-1] = random.random((count, values.shape[1] - 1)).astype(np.float32) / 16
    return values.ravel().view(BLOB)


def score(blob, others):
    weights = {"color": 2, "texture": 3, "centroid": 5, "area": 7, "elongation": 7}
    return max(
        np.exp(
            -sum(weight * np.square(blob[name] - other[name]).sum() for name, weight in weights.items()) / 2
        )
        for other in others[others["area"] > 0]
    )


def test_blobworld():
    random = np.random.default_rng(0)
    query, pictures = blobs(random, 3), [blobs(random, count) for count in (1, 4, 10)]
    text = "blobworld:color=2,texture=3,position=5,shape=7"
    metric, rows = prepared(text, [each.view(float) for each in pictures])
    a, b, c = scores = np.array([[score(blob, each) for each in pictures] for blob in query[:3]])
    whole = np.average(scores, axis=0, weights=query["area"][:3])
    np.testing.assert_allclose(metric.distances(query.view(float), rows), 1 - whole)
    query["clauses"][:3] = 0b11, 0b01, 0b10
    np.testing.assert_allclose(metric.distances(query.view(float), rows), 1 - np.minimum(a, np.maximum(b, c)))


@pytest.mark.parametrize(
    "text",
    ["2", "1 and 2", "1 OR 2", "1 or 2 and 3", "(1or 2)and(3 or 4)", " 1 and\n(2 or (3 and 4)) or 2 and 4"],
)
def test_a_choice_of_blobs_means_what_python_means_by_it(text):
    clauses = read_choice(text)
    for truths in product([False, True], repeat=4):
        code = text.lower().translate(
            {ord("\n"): " "} | {ord(str(at)): f" {truth} " for at, truth in enumerate(truths, 1)}
        )
        assert any(all(truths[number - 1] for number in clause) for clause in clauses) == eval(code)


@pytest.mark.parametrize(
    "text",
    ["", "1,2", "1 2", "1 and", "not 1", "(1", "()", "1(2)", "1.5", "-1", "an", True, "(" * 99, "1 or " * 99],
)
def test_a_wrong_choice_of_blobs_is_refused(text):
    with pytest.raises(UsageError, match="by their numbers"):
        read_choice(text)


def test_a_choice_with_too_many_alternatives_is_refused():
    with pytest.raises(UsageError, match="alternatives"):
        read_choice(" and ".join(f"({n} or {n + 1})" for n in range(1, 10, 2)))


def test_imagerover_chooses_each_parts_order_and_weight():
    random = np.random.default_rng(0)
    vectors = random.random((40, 12, 64)).astype(np.float32).astype(float)
    liked = vectors[:4].copy()
    liked[:, 0] = liked[0, 0] + np.eye(4, 64)  # One large difference: near by L1.
    liked[:, 1] = liked[0, 1] + 0.1 * random.choice(
        [-1, 1], (4, 64)
    )  # Many small ones: near by a high order.
    metric, rows = prepared("imagerover:orders=1x2x9", vectors.reshape(40, -1))
    taught, query = metric.taught(liked.reshape(4, -1)), liked.mean(axis=0)
    assert taught.choices[:2].tolist() == [0, 2]

    plain, weighted, weights = [], [], []
    for part in range(12):
        means = {p: pdist(vectors[:, part], "minkowski", p=p).mean() for p in (1, 2, 9)}
        eta, order = min(
            (pdist(liked[:, part], "minkowski", p=p).mean() / mean, p) for p, mean in means.items()
        )
        for found, p in (plain, 1), (weighted, order):
            found.append(cdist(query[None, part], vectors[:, part], "minkowski", p=p)[0] / means[p])
        weights.append(1 / (eta + 0.1))
    np.testing.assert_allclose(taught.distances(query.ravel(), rows), np.average(weighted, 0, weights))
    np.testing.assert_allclose(metric.distances(query.ravel(), rows), np.mean(plain, 0))
    assert metric.taught(liked[:1].reshape(1, -1)) is metric


@pytest.mark.parametrize(
    "text",
    ["visualseek:color=0,position=0,area=0,extent=0", "blobworld:color=0,position=0,texture=0,shape=0"],
)
def test_some_weight_is_needed(text):
    with pytest.raises(UsageError, match="above 0"):
        prepared(text, [[0]])
