import numpy as np
import pytest
from evaluation_sets import class_qrels, make_index, naive_ranking, trec_scores
from scipy import stats

import cbir
from cbir.errors import CbirError, UsageError
from cbir.evaluation import evaluate
from cbir.evaluation.gates import Bar

CLASSES = {f"{label}/{n:02}.png": label for label in "abc" for n in range(30)}


@pytest.fixture
def index():
    return make_index(CLASSES, noise=1)


def test_the_interval_is_students_over_the_classes_and_twice_as_wide_for_three(index):
    first, second = evaluate(index, "folders", ["gch", "hsv166"])
    means = [[scores.measures["mAP"] for scores in result.per_class.values()] for result in (second, first)]
    assert first.comparison is None
    assert second.comparison[:3] == (first.label, "mAP", pytest.approx(np.subtract(*means).mean()))
    lead, reach = (
        second.comparison.difference,
        np.ptp(stats.ttest_rel(*means).confidence_interval()),
    )
    assert second.comparison[3:] == pytest.approx((lead - reach, lead + reach, 3))


def test_one_group_of_queries_tells_no_methods_apart(index):
    lists = {f"a/{n:02}.png": ["a/20.png", f"a/{n + 10}.png"] for n in range(5)}
    assert evaluate(index, lists, ["gch", "hsv166"])[1].comparison[3:] == (-1, 1, 1)


@pytest.mark.parametrize("form", ["folders", "lists", "grades"])
def test_a_query_may_count_itself(index, form):
    others = class_qrels(CLASSES)
    truth = {
        "lists": {q: list(others[q]) for q in others},
        "grades": {q: dict.fromkeys(others[q], 2) for q in others},
    }
    (result,) = evaluate(index, truth.get(form, form), "gch/l2", include_self=True)
    expected = trec_scores(index, class_qrels(CLASSES, True), {"map", "ndcg_cut.10"}, include_self=True)
    for ours, theirs in ("mAP", "map"), ("nDCG@10", "ndcg_cut_10"):
        assert result.per_query[ours] == pytest.approx([expected[q][theirs] for q in result.query_paths])
    assert (result.protocol.endswith("+self"), result.measures["P@1"]) == (True, 1)


def test_queries_outside_the_gallery_cannot_count_themselves(index):
    with pytest.raises(UsageError, match="no query is in the gallery"):
        evaluate(index, {"a/00.png": ["b/00.png"]}, queries="a", include_self=True)


def test_dot_ranks_by_the_largest_inner_product():
    vectors = np.random.default_rng(0).normal(size=(90, 70)) * np.arange(1, 91)[:, None]
    cbir.write_index("dot.h5", list(CLASSES), {"v": vectors})
    index, products = cbir.open_index("dot.h5"), vectors @ vectors.T
    np.fill_diagonal(products, -np.inf)
    best = np.argsort(-products, axis=1)[:, :10]
    assert [hit.path for hit in index.search(index.paths[0], "v/dot", k=10)] == [
        index.paths[n] for n in best[0]
    ]
    plain, *reranked = evaluate(index, "folders", "v", "dot", rerank=["none", "expand", "diffusion"])
    assert plain.per_query["P@10"] == pytest.approx((best // 30 == np.arange(90)[:, None] // 30).mean(axis=1))
    assert all(0 < result.measures["mAP"] < 1 for result in reranked)


def test_each_method_meets_each_metric_once(index):
    results = evaluate(index, "folders", ["gch", "hsv166/chi2"], ["l1", "l2"])
    expected = [index.searcher(method).name for method in ["gch/l1", "gch/l2", "hsv166/chi2"]]
    assert [result.method for result in results] == expected


def test_feedback_is_scored_on_what_was_not_judged(index):
    plain, helped = evaluate(index, "folders", "gch/l2", feedback=1)
    assert (plain.feedback, helped.feedback, helped.protocol) == (0, 1, "folders-residual")
    assert plain.query_paths == helped.query_paths == index.paths
    for row, query in enumerate(index.paths):
        ranking = naive_ranking(index, row)
        ranks = 1 + np.flatnonzero([CLASSES[path] == CLASSES[query] for path in ranking[20:]])
        assert plain.per_query["mAP"][row] == pytest.approx(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    for query, _, retrieved, _ in helped.worst:
        assert not dict(retrieved).keys() & {query, *naive_ranking(index, index.paths.index(query))[:20]}
    assert helped.comparison.difference > 0.05


def test_each_round_judges_twenty_more(index):
    for result in evaluate(index, "folders", "gch", k=1000, feedback=2):
        relevant = 1000 * result.per_query["P@1000"]
        assert result.per_query["R@1000"] == pytest.approx(1)
        assert relevant.max() < 29
    *_, last = evaluate(index, "folders", "hsv166", feedback=4)
    assert len(last.precision_at) == 89 - 80
    with pytest.raises(CbirError, match="nothing to score"):
        evaluate(index, "folders", "gch", feedback=10**9)


def test_a_score_that_is_not_a_number_misses_its_bar(index):
    (result,) = evaluate(index, "folders", "gch")
    for name in ["mAP", "ANMRR"]:
        result.per_query[name][0] = np.nan
        assert len(list(Bar(name, 0.5).misses([result]))) == 1


@pytest.mark.parametrize("k", [0, [1, -1], 2.5, "10"])
def test_k_is_a_positive_whole_number(index, k):
    with pytest.raises(UsageError, match="each k"):
        evaluate(index, "folders", k=k)


def test_stored_keypoints_are_scored_unless_the_settings_need_vectors(samples, caplog):
    photos = [samples / f"{number}.jpg" for number in (0, 1, 100, 101)]
    cbir.build_index(photos, "both.h5", ["gch", "keypoints"], jobs=1)
    both = cbir.open_index("both.h5")
    assert [result.method.split("/")[0] for result in evaluate(both, "corel")] == ["gch", "keypoints"]
    assert [result.method for result in evaluate(both, "corel", metrics="l2")] == ["gch/l2"]
    assert "passed over: keypoints" in caplog.text
    assert evaluate(both, "corel", "gch+keypoints")[0].measures["R@10"] == 1
