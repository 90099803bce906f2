"""Relevance feedback, with the ground truth standing in for the user."""

import numpy as np

from cbir.arrays import Ints
from cbir.evaluation.scoring import ranked
from cbir.evaluation.truth.cases import Case, Truth
from cbir.search.query import several
from cbir.search.searcher import Searcher

JUDGED_A_ROUND = 20


def after_feedback(searcher: Searcher, truth: Truth, rounds: int) -> Truth:
    """The queries with their judged images as examples, to be scored on the images not yet judged.

    A query that has had all its relevant images judged is dropped.
    """
    for _ in range(rounds):
        judged = map(_judge, truth.cases, ranked(searcher, truth))
        truth = truth._replace(cases=[case for case in judged if case.wanted])
        if not truth.cases:
            break
    return truth


def without_examples(truth: Truth) -> Truth:
    """The same residual sets, searched by the bare queries."""
    cases = [case._replace(query=case.query._replace(like=(), unlike=())) for case in truth.cases]
    return truth._replace(cases=cases)


def _judge(case: Case, ranking: Ints) -> Case:
    top = ranking[:JUDGED_A_ROUND]
    good = np.isin(top, case.relevant, kind="table")
    query = case.query._replace(
        like=(*several(case.query.like), *top[good].tolist()),
        unlike=(*several(case.query.unlike), *top[~good].tolist()),
    )
    return case._replace(
        query=query, wanted=case.wanted - int(good.sum()), ignored=(*case.ignored, *top.tolist())
    )
