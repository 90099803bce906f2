import numpy as np
import pytest
from evaluation_sets import make_index, naive_ranking
from scipy import stats

import cbir
from cbir.errors import CbirError, UsageError
from cbir.evaluation import evaluate
from cbir.evaluation.gates import Bar

CLASSES = {f"{label}/{n:02}.png": label for label in "abc" for n in range(30)}


@pytest.fixture
def index():
    return make_index(CLASSES, noise=1)


def test_the_interval_is_scipys_paired_bootstrap(index):
    first, second = evaluate(index, "folders", ["gch", "hsv166"])
    differences = second.per_query["mAP"] - first.per_query["mAP"]
    low, high = stats.bootstrap(
        [differences], np.mean, method="percentile", random_state=1
    ).confidence_interval
    assert first.comparison is None
    assert second.comparison[:3] == (first.label, "mAP", pytest.approx(differences.mean()))
    assert second.comparison[3:] == pytest.approx((low, high), abs=(high - low) / 10)
    assert evaluate(index, "folders", ["gch", "hsv166"])[1].comparison == second.comparison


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
    assert helped.comparison.low > 0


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
