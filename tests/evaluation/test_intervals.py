"""How often the 95% interval calls two equal models different, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from cbir.evaluation.intervals import margin, query_groups
from cbir.evaluation.truth.cases import from_grades, from_labels
from cbir.search.query import Query

TRIALS = 400


def classes(*sizes):
    return np.eye(len(sizes), dtype=bool).repeat(sizes, axis=0)


def tags(count=200, kinds=20):
    random = np.random.default_rng(0)
    return np.eye(kinds, dtype=bool)[random.integers(kinds, size=(count, 2))].any(axis=1)


def labelled(members):
    labels = {row: list(map(str, np.flatnonzero(its))) for row, its in enumerate(members)}
    return members, from_labels("labels", labels, labels)


def listed(members, share=1):
    """Lists of a random `share` of the images that have a class in common with the query."""
    relevant = (members @ members.T) & (np.random.default_rng(0).random((len(members),) * 2) < share)
    judged = {Query(row): dict.fromkeys(np.flatnonzero(its).tolist(), 1) for row, its in enumerate(relevant)}
    return members, from_grades("lists", judged, list(map(str, range(len(members)))))


SETS = {
    "10 classes of 30": labelled(classes(*[30] * 10)),
    "75 classes of 4": labelled(classes(*[4] * 75)),
    "2 classes": labelled(classes(50, 50)),
    "3 classes": labelled(classes(30, 30, 30)),
    "3 unequal classes": labelled(classes(80, 20, 5)),
    "a long tail": labelled(classes(*(120 // rank for rank in range(1, 31)))),
    "tags": labelled(tags()),
    "incomplete lists": listed(classes(*[30] * 10), 0.2),
    "places along a road": listed(sum(np.eye(200, k=step) for step in range(-4, 5)) > 0),
}


def new_models(members, count, dimensions=32):
    """Each query's average precision by `count` equally good models: random projections of one embedding."""
    random = np.random.default_rng(1)
    embedding = members @ random.normal(size=(members.shape[1], 128)) / np.sqrt(members.sum(axis=1))[:, None]
    embedding += 1.2 * random.normal(size=embedding.shape)
    is_relevant, scores = members @ members.T, []
    for _ in range(count):
        vectors = embedding @ random.normal(size=(128, dimensions))
        distances = (vectors**2).sum(axis=1) - 2 * vectors @ vectors.T
        hits = np.take_along_axis(is_relevant, distances.argsort(axis=1), axis=1)[:, 1:]
        scores.append(
            (hits * hits.cumsum(axis=1) / np.arange(1, len(members))).sum(axis=1) / hits.sum(axis=1)
        )
    return np.array(scores)


def called_different(differences, truth):
    """The share of trials in which the interval leaves out 0: by groups, and by single queries."""
    groups = query_groups(truth)
    by_group = np.mean([abs(each.mean()) > margin(each, groups) for each in differences])
    return by_group, np.mean(stats.ttest_1samp(differences, 0, axis=1).pvalue < 0.05)


@pytest.mark.parametrize("name", SETS)
def test_equal_models_are_seldom_called_different(name):
    members, truth = SETS[name]
    by_group, by_query = called_different(np.diff(new_models(members, TRIALS + 1), axis=0), truth)
    assert by_group <= 0.075 < 0.15 < by_query


@pytest.mark.parametrize("name", ["10 classes of 30", "75 classes of 4", "tags", "incomplete lists"])
def test_a_better_model_is_told_apart(name):
    members, truth = SETS[name]
    assert called_different(new_models(members, 20, 64) - new_models(members, 20), truth)[0] >= 0.75


def test_queries_that_share_nothing_are_independent():
    truth = from_grades("lists", {Query(text=str(n)): {n: 1} for n in range(50)}, list(map(str, range(50))))
    assert len(query_groups(truth)) == 50
