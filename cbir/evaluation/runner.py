"""Evaluating methods against ground truth."""

import logging
from collections.abc import Iterable, Sequence
from itertools import product
from numbers import Integral
from typing import TextIO

import numpy as np

from cbir.errors import CbirError, UnsuitableMetric, UsageError
from cbir.evaluation.comparison import compared
from cbir.evaluation.feedback import after_feedback, without_examples
from cbir.evaluation.measures import AT_K, CURVE, MAX_K, OVERALL, printed_name
from cbir.evaluation.results import RESIDUAL, Result
from cbir.evaluation.scoring import ranked, score
from cbir.evaluation.trec import exported
from cbir.evaluation.truth.cases import Case, Truth
from cbir.evaluation.truth.load import TruthLike, load_truth
from cbir.search.index import Index
from cbir.search.searcher import Searcher

log = logging.getLogger("cbir")


def evaluate(
    index: Index,
    truth: TruthLike,
    methods: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    k: int | Iterable[int] = (1, 10, 20),
    *,
    measures: str | Iterable[str] = (),
    fusion: str = "gauss",
    rerank: str | None = None,
    feedback: int = 0,
    run: TextIO | None = None,
) -> list[Result]:
    """Score each method with each metric, and compare each result with the first.

    `truth` is a protocol's name, a ground-truth file or Oxford folder, or a mapping of each query to its
    relevant images. Without `methods`, every stored descriptor is scored. Every measure is computed at each
    `k`; `measures` names those to show besides precision, recall and the headline.

    With rounds of `feedback` a method gives two results, both on the images that were not judged: one
    without the feedback, and one with it that is compared with the former. `run` receives the rankings of
    a single method in TREC form.
    """
    cuts = list(dict.fromkeys(k if isinstance(k, Iterable) else [k]))
    if not all(isinstance(cut, Integral) and 1 <= cut <= MAX_K for cut in cuts):
        raise UsageError(f"each k must be a whole number from 1 to {MAX_K:,}")
    if feedback < 0:
        raise UsageError("the rounds of feedback must be 0 or more")
    asked = [printed_name(name) for name in _several(measures)]
    searchers = _searchers(index, _several(methods), _several(metrics), fusion, rerank)
    if run and len(searchers) > 1:
        raise UsageError(f"a TREC run holds one method; choose one, such as -d {searchers[0].name}")

    whole = load_truth(index, truth)
    whole = whole._replace(headline="mAP") if feedback else whole
    if "N-S" in asked and whole.headline != "N-S":
        raise UsageError("N-S is measured only with -g ukbench, and without feedback")
    scorable = _scorable(whole, index.paths)
    shown = tuple(
        dict.fromkeys([*(f"{of}@{cut}" for of in "PR" for cut in cuts), "mAP", whole.headline, *asked])
    )
    rest = [*(f"{of}@{cut}" for of in AT_K for cut in cuts), *(name for name in OVERALL if name != "N-S")]
    names = list(dict.fromkeys([*shown, *rest]))

    def result(searcher: Searcher, truth: Truth, rounds: int = 0) -> Result:
        rankings = ranked(searcher, truth)
        if run and rounds == feedback:
            rankings = exported(rankings, truth, index.paths, searcher.name, run)
        scores = score(truth, rankings, names, index.paths)
        return Result(
            method=searcher.name,
            protocol=truth.protocol + RESIDUAL if feedback else truth.protocol,
            headline=truth.headline,
            shown=shown,
            per_query=scores.per_query,
            query_paths=_query_paths(truth.cases, index.paths),
            query_classes=[case.label for case in truth.cases if case.label],
            precision_recall=np.array([scores.per_query[name].mean() for name in CURVE]),
            precision_at=scores.precision_at,
            leaders=scores.leaders,
            unscored=len(whole.cases) - len(truth.cases),
            fusion=fusion,
            rerank=rerank,
            feedback=rounds,
        )

    if not feedback:
        first, *others = (result(searcher, scorable) for searcher in searchers)
        return [first, *(compared(other, first) for other in others)]
    results = []
    for searcher in searchers:
        residual = _residual(searcher, scorable, feedback)
        plain = result(searcher, without_examples(residual))
        results += [plain, compared(result(searcher, residual, feedback), plain)]
    return results


def _several(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _searchers(
    index: Index, methods: list[str], metrics: list[str], fusion: str, rerank: str | None
) -> list[Searcher]:
    """One for each distinct pairing. A metric passes over unnamed descriptors that it does not suit."""
    searchers: dict[str, Searcher] = {}
    refusals = []
    for method, metric in product(methods or index.descriptors, metrics or (None,)):
        try:
            searcher = index.searcher(method, metric, fusion=fusion, rerank=rerank)
        except UnsuitableMetric as error:
            if methods:
                raise
            refusals.append(error)
        else:
            searchers.setdefault(searcher.name, searcher)
    if not searchers:
        raise refusals[0]
    for refusal in refusals:
        log.warning(f"passed over: {refusal}")
    return list(searchers.values())


def _scorable(truth: Truth, paths: Sequence[str]) -> Truth:
    """The queries that have a relevant image: for the others, recall and average precision are 0/0."""
    empty = _query_paths([case for case in truth.cases if not case.wanted], paths)
    if len(empty) == len(truth.cases):
        raise CbirError(
            f"read as {truth.protocol}, the ground truth has no query with a relevant image besides itself"
        )
    if empty:
        log.warning(
            f"nothing is relevant to {len(empty):,} of {len(truth.cases):,} queries, which are not scored: "
            + ", ".join(empty[:3] + ["..."] * (len(empty) > 3))
        )
    return truth._replace(cases=[case for case in truth.cases if case.wanted])


def _residual(searcher: Searcher, truth: Truth, rounds: int) -> Truth:
    residual = after_feedback(searcher, truth, rounds)
    if not residual.cases:
        raise CbirError(
            f"feedback on {searcher.name} judges every relevant image, and leaves nothing to score"
        )
    if done := len(truth.cases) - len(residual.cases):
        log.warning(
            f"{searcher.name}: feedback judges every relevant image of {done:,} of {len(truth.cases):,} "
            "queries, which are not scored"
        )
    return residual


def _query_paths(cases: Iterable[Case], paths: Sequence[str]) -> list[str]:
    images = (case.query.image for case in cases)
    return [paths[image] if isinstance(image, int) else str(image) for image in images]
