"""Ties score as chance would, and every way of finding ranks finds the same ones."""

from io import StringIO

import numpy as np
import pytest
import pytrec_eval

import cbir
from cbir.evaluation import counting, evaluate, ranking
from cbir.evaluation.measures import CURVE


def written(vectors, paths, file="cbir.h5"):
    cbir.write_index(file, paths, {"v": np.asarray(vectors, np.float32)})
    return cbir.open_index(file)


def by_class(classes):
    return [f"{label:03}/{number:04}.jpg" for number, label in enumerate(classes)]


@pytest.mark.parametrize("settings", [{}, {"rerank": "expand"}, {"rerank": "diffusion"}, {"feedback": 1}])
def test_a_constant_descriptor_scores_as_chance(settings):
    classes = np.repeat(range(4), [80, 10, 5, 5])  # By path, the largest class would come first.
    result = evaluate(written(np.ones((100, 2)), by_class(classes)), "folders", **settings)[-1]
    chance = np.mean([(np.sum(classes == label) - 1) / 99 for label in classes])
    assert result.measures["P@20"] == pytest.approx(chance, abs=0.09 if settings else 0.03)


def test_each_order_of_a_tie_is_as_likely():
    ties, places = (
        ranking.TieBreaker(),
        ranking.Places(np.array([0, 2, 2, 6]), np.array([1, 4, 4, 2]), None, 9),
    )
    orders, counts = np.unique([ties.ranks(places).ranks for _ in range(1200)], axis=0, return_counts=True)
    assert {*map(tuple, orders)} == {
        (1, first, second, last) for first in range(3, 7) for second in range(first + 1, 7) for last in (7, 8)
    }
    assert counts == pytest.approx(100, abs=35)


def test_names_do_not_change_the_figures():
    random = np.random.default_rng(0)
    classes = random.integers(6, size=150)
    vectors = np.column_stack([classes // 2, random.integers(2, size=150)])
    figures = []
    for paths in by_class(classes), [f"{number}.jpg" for number in random.permutation(150)]:
        labels = {path: f"class {label}" for path, label in zip(paths, classes, strict=True)}
        figures.append(evaluate(written(vectors, paths), labels)[0].measures)
    assert figures[0] == pytest.approx(figures[1], rel=1e-12)


def test_trec_eval_agrees_among_ties_and_grades():
    random = np.random.default_rng(1)
    index = written(random.integers(2, size=(60, 2)), [f"im{number}.jpg" for number in range(60)])
    qrels = {
        q: {path: int(random.integers(4)) for path in index.paths if path != q} for q in index.paths[:30]
    }
    run = StringIO()
    (exported,), (plain,) = evaluate(index, qrels, run=run), evaluate(index, qrels)
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"map", "ndcg_cut.10"})
    expected = evaluator.evaluate(pytrec_eval.parse_run(run.getvalue().splitlines()))
    assert exported.measures == plain.measures
    for ours, theirs in ("mAP", "map"), ("nDCG@10", "ndcg_cut_10"):
        assert plain.per_query[ours] == pytest.approx(
            [expected[query][theirs] for query in plain.query_paths]
        )


def clustered(random, classes):
    return random.normal(size=(classes.max() + 1, 12))[classes] + random.normal(size=(len(classes), 12))


SETS = {
    "clustered": clustered,
    "copies and zeros": lambda random, classes: (
        clustered(random, classes)[random.integers(len(classes), size=len(classes))]
        * (classes % 9 > 0)[:, None]
    ),
    "binary": lambda random, classes: np.sign(clustered(random, classes)),
    "far from the origin": lambda random, classes: clustered(random, classes) + 300,
}


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.parametrize("kind", SETS)
def test_counting_gives_the_ranks_that_sorting_does(kind, metric, apart, monkeypatch):
    random = np.random.default_rng(2)
    classes = np.append(random.integers(1, 70, size=270), [0] * 30)
    paths = [
        f"{'query' if apart and n % 4 == 0 else 'rest'}/{path}" for n, path in enumerate(by_class(classes))
    ]
    index = written(SETS[kind](random, classes), paths)
    options = {"metrics": metric, "queries": ["query"] * apart}
    (by_sorting,) = evaluate(index, "folders", **options)

    counted, count = [], ranking._counted_places
    monkeypatch.setattr(
        ranking, "_counted_places", lambda *given: counted.append(count(*given)) or counted[0]
    )
    monkeypatch.setattr(ranking, "_LEAST_TO_COUNT", 0)
    monkeypatch.setattr(counting, "TILE", 64)
    if metric == "l2" and not apart:
        monkeypatch.setattr(ranking, "_MOST_TO_COPY", 0)
    (by_counting,) = evaluate(index, "folders", **options)
    assert kind != "clustered" or len(counted[0]) > 0.8 * by_sorting.queries
    for name in "mAP", "first-hit", "fallout@20", *CURVE:
        assert by_counting.per_query[name].tolist() == by_sorting.per_query[name].tolist()
