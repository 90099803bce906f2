import numpy as np
import pytest
from evaluation_sets import class_qrels, make_index, naive_ranking, trec_scores

from cbir.errors import UsageError
from cbir.evaluation import evaluate, measures
from cbir.evaluation.measures import Hits, measure, printed_name

TREC_NAMES = {
    "mAP": "map",
    "MRR": "recip_rank",
    "R-precision": "Rprec",
    **{f"P@{k}": f"P_{k}" for k in (1, 5, 100)},
    **{f"R@{k}": f"recall_{k}" for k in (1, 5, 100)},
    **{f"hit@{k}": f"success_{k}" for k in (1, 5, 100)},
    **{f"nDCG@{k}": f"ndcg_cut_{k}" for k in (1, 5, 100)},
}
TREC_MEASURES = {
    "map",
    "recip_rank",
    "Rprec",
    "P.1,5,100",
    "recall.1,5,100",
    "ndcg_cut.1,5,100",
    "success.1,5,100",
}
UNEVEN = {
    f"{label}/{n}.png": label for label, size in zip("abcd", (2, 7, 11, 24), strict=True) for n in range(size)
}


def one_query(ranks, relevant, candidates=100, **rules):
    padded = np.array([[*ranks, *[np.inf] * (relevant - len(ranks))]], float)
    return Hits(padded, np.array([relevant]), np.array([candidates]), relevant, **rules)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mAP", 0.5),
        ("ANMRR", 0.3939),
        ("N-S", 2),
        ("F1@5", 0.5),
        ("fallout@5", 3 / 97),
        ("first-hit", 1),
        ("iP@0.3", 1),
        ("iP@0.4", 0.5),
        ("iP@0.7", 0),
    ],
)
def test_hits_at_1_and_4_and_one_never_retrieved(name, expected):
    assert measure(name)(one_query([1, 4], 3)) == pytest.approx([expected], abs=5e-5)


def test_trapezoid_average_precision():
    assert measure("mAP")(one_query([1, 4], 3, trapezoid=True)) == pytest.approx([0.4722], abs=5e-5)
    assert measure("mAP")(one_query([2], 1, trapezoid=True)) == pytest.approx([0.25])


def test_the_ends_of_each_scale():
    assert measure("ANMRR")(one_query([1, 2, 3], 3)) == [0]
    assert measure("ANMRR")(one_query([50, 60, 70], 3)) == [1]
    assert measure("fallout@500")(one_query([1], 1)) == [1]
    assert measure("fallout@5")(one_query([1, 2], 2, candidates=2)) == [0]


def assert_as_trec_eval(result, expected):
    assert sorted(result.query_paths) == sorted(expected)
    for ours, theirs in TREC_NAMES.items():
        assert result.per_query[ours] == pytest.approx(
            [expected[query][theirs] for query in result.query_paths]
        )


@pytest.mark.parametrize("block", [1, 50, 1 << 16])
def test_classes_score_as_in_trec_eval_whatever_the_block(block, monkeypatch):
    monkeypatch.setattr(measures, "_BLOCK", block)
    index = make_index(UNEVEN)
    (result,) = evaluate(index, "folders", "gch/l2", k=(1, 5, 100))
    assert_as_trec_eval(result, trec_scores(index, class_qrels(UNEVEN), TREC_MEASURES))
    assert 0.4 < result.measures["mAP"] < 0.95


def test_cut_average_precisions_are_trec_evals_with_their_own_divisors():
    index, depths = make_index(UNEVEN), [1, 5, 6, 10, 23, 100]
    (result,) = evaluate(index, "folders", "gch/l2", k=depths)
    qrels = class_qrels(UNEVEN)
    expected = trec_scores(index, qrels, {f"map_cut.{','.join(map(str, depths))}"})
    for at, query in enumerate(result.query_paths):
        relevant = len(qrels[query])
        assert result.per_query["MAP@R"][at] == pytest.approx(expected[query][f"map_cut_{relevant}"])
        for k in depths:
            scaled = expected[query][f"map_cut_{k}"] * relevant / min(relevant, k)
            assert result.per_query[f"mAP@{k}"][at] == pytest.approx(scaled)


def test_grades_score_as_in_trec_eval():
    index, random = make_index(UNEVEN), np.random.default_rng(1)
    qrels = {
        query: {path: int(random.integers(top + 1)) for path in index.paths if path != query}
        for query, top in zip(index.paths, [1, 3] * 6, strict=False)
    }
    (result,) = evaluate(index, qrels, "gch/l2", k=(1, 5, 100))
    assert_as_trec_eval(result, trec_scores(index, qrels, TREC_MEASURES))


def test_curves_worst_queries_and_anmrr_follow_their_definitions():
    index = make_index(UNEVEN)
    (result,) = evaluate(index, "folders", "gch/l2")
    curves, precisions, tops = [], [], {}
    for at, query in enumerate(result.query_paths):
        ranking = naive_ranking(index, index.paths.index(query))
        hits = np.array([UNEVEN[path] == UNEVEN[query] for path in ranking])
        found, relevant = np.cumsum(hits), hits.sum()
        precisions.append(found / np.arange(1, len(hits) + 1))
        curves.append([precisions[-1][10 * found >= tenths * relevant].max() for tenths in range(11)])
        tops[query] = list(zip(ranking, hits, strict=True))[:7]
        limit = min(4 * relevant, 2 * 23)
        mean_rank = np.mean([rank if rank <= limit else 1.25 * limit for rank in np.flatnonzero(hits) + 1])
        nmrr = (mean_rank - (1 + relevant) / 2) / (1.25 * limit - (1 + relevant) / 2)
        assert result.per_query["ANMRR"][at] == pytest.approx(nmrr)
    assert [failure.score for failure in result.worst] == sorted(result.per_query["mAP"])[:5]
    assert all(failure.retrieved == tops[failure.query] for failure in result.worst)
    assert result.precision_recall == pytest.approx(np.mean(curves, axis=0))
    assert result.precision_at == pytest.approx(np.mean(precisions, axis=0))
    assert {name: scores.queries for name, scores in result.per_class.items()} == {
        "a": 2,
        "b": 7,
        "c": 11,
        "d": 24,
    }
    assert result.per_class["b"].measures["mAP"] == pytest.approx(result.per_query["mAP"][2:9].mean())


def test_names_in_any_case():
    assert [printed_name(name) for name in ["map", " p@20", "NDCG@5"]] == ["mAP", "P@20", "nDCG@5"]
    assert [printed_name(name) for name in ["map@r", "MAP@100"]] == ["MAP@R", "mAP@100"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("mAPP", "mean 'mAP'"),
        ("ndgc@7", "mean 'nDCG@7'"),
        ("P@0", "from 1"),
        ("zz", "MRR"),
        ("Recall@8", "R@8.*hit@8"),
    ],
)
def test_a_wrong_name_gets_advice(name, advice):
    with pytest.raises(UsageError, match=advice):
        printed_name(name)
