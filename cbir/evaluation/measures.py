"""The measures. Each maps the ranks of a block of queries' relevant images to one score for each query.

Where no paper is named, the definition is that of Manning, Raghavan and Schütze, Introduction to Information
Retrieval, 2008, chapter 8, and of trec_eval.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.errors import UsageError, unknown
from cbir.evaluation.ranking import Ranks
from cbir.evaluation.results import RECALL_LEVELS
from cbir.threads import slices

MAX_K = 10**9
_CURVE_DEPTH = 100
_BLOCK = 1 << 16  # Ranks in a block: few enough that a measure's temporaries stay in the cache.


@dataclass
class Hits:
    """Where each of Q queries found its relevant images."""

    ranks: Floats
    """Q×W, from 1 and rising. Images that were never retrieved, and the padding, are at infinity."""
    relevant: Ints
    """R, each query's number of relevant images: from 1 to W."""
    candidates: Ints
    """N, the length of the ranking."""
    most_relevant: int
    """The largest R of the whole evaluation."""
    trapezoid: bool = False
    grades: Floats | None = None
    """Q×W, beside `ranks`, where some images are more relevant than others."""

    @cached_property
    def precisions(self) -> Floats:
        """The precision at each hit, i/rᵢ."""
        return np.arange(1, self.ranks.shape[1] + 1) / self.ranks

    @cached_property
    def interpolated(self) -> Floats:
        """The best precision at each hit or any later one."""
        return np.maximum.accumulate(self.precisions[:, ::-1], axis=1)[:, ::-1]

    def within(self, k: int) -> Floats:
        """How many hits the top k hold."""
        return np.asarray((self.ranks[:, :k] <= k).sum(axis=1, dtype=float))


Measure = Callable[[Hits], Floats]


def precision(hits: Hits, k: int) -> Floats:
    return hits.within(k) / k


def recall(hits: Hits, k: int) -> Floats:
    return hits.within(k) / hits.relevant


def hit(hits: Hits, k: int) -> Floats:
    """1 if the top k hold a relevant image: the Recall@K of metric learning (Oh Song et al. 2016)."""
    return np.asarray(hits.ranks[:, 0] <= k, float)


def revisited_precision(hits: Hits, k: int) -> Floats:
    """Precision at k, or at the last relevant image if that comes sooner (Radenović et al. 2018)."""
    return np.asarray(
        hits.within(k) / np.minimum(k, hits.ranks[np.arange(len(hits.ranks)), hits.relevant - 1])
    )


def f1(hits: Hits, k: int) -> Floats:
    return 2 * hits.within(k) / (k + hits.relevant)


def fallout(hits: Hits, k: int) -> Floats:
    false_alarms = np.minimum(k, hits.candidates) - hits.within(k)
    return np.asarray(false_alarms / np.maximum(hits.candidates - hits.relevant, 1))


def ndcg(hits: Hits, k: int) -> Floats:
    """Normalised discounted cumulative gain (Järvelin and Kekäläinen 2002). An image's gain is its grade."""
    ranks = hits.ranks[:, :k]
    places = np.arange(1, ranks.shape[1] + 1)
    if hits.grades is None:
        gains = ideal = (places <= hits.relevant[:, None]).astype(float)
    else:
        gains, ideal = hits.grades[:, :k], -np.sort(-hits.grades)[:, :k]
    gained = (gains / np.log2(1 + ranks)).sum(axis=1, where=ranks <= k)
    return np.asarray(gained / (ideal / np.log2(1 + places)).sum(axis=1))


def average_precision(hits: Hits) -> Floats:
    """The trapezoid form, of Oxford and Holidays, averages each precision with the one just before the hit."""
    terms = hits.precisions
    if hits.trapezoid:
        earlier = np.arange(terms.shape[1])
        terms = (
            terms + np.divide(earlier, hits.ranks - 1, out=np.ones_like(terms), where=hits.ranks > 1)
        ) / 2
    return np.asarray(terms.sum(axis=1) / hits.relevant)


def average_precision_at(hits: Hits, k: int) -> Floats:
    """Over the top k, and divided by min(R, k), as in Google Landmarks v2 (Weyand et al. 2020).

    trec_eval's `map_cut` divides by R instead.
    """
    return np.asarray(
        hits.precisions[:, :k].sum(axis=1, where=hits.ranks[:, :k] <= k) / np.minimum(hits.relevant, k)
    )


def average_precision_at_r(hits: Hits) -> Floats:
    """MAP@R: over the top R, and divided by R (Musgrave, Belongie and Lim 2020)."""
    return np.asarray(hits.precisions.sum(axis=1, where=hits.ranks <= hits.relevant[:, None]) / hits.relevant)


def r_precision(hits: Hits) -> Floats:
    return np.asarray((hits.ranks <= hits.relevant[:, None]).sum(axis=1) / hits.relevant)


def nmrr(hits: Hits) -> Floats:
    """MPEG-7's normalised modified retrieval rank (Manjunath et al. 2001): 0 is perfect, and 1 the worst.

    It is (mean rank − (1 + R)/2) / (1.25K − (1 + R)/2), where K = min(4R, 2 max R) and ranks past K count 1.25K.
    """
    limit = np.minimum(4 * hits.relevant, 2 * hits.most_relevant)
    found = hits.ranks <= limit[:, None]
    total = hits.ranks.sum(axis=1, where=found) + 1.25 * limit * (hits.relevant - found.sum(axis=1))
    best = (1 + hits.relevant) / 2
    return np.asarray((total / hits.relevant - best) / (1.25 * limit - best))


def interpolated_precision(hits: Hits, tenths: int) -> Floats:
    """The best precision at a recall of `tenths`/10 or more."""
    needed = np.maximum(-(-tenths * hits.relevant // 10), 1)
    return np.asarray(hits.interpolated[np.arange(len(needed)), needed - 1])


AT_K: dict[str, Callable[[Hits, int], Floats]] = {
    "P": precision,
    "R": recall,
    "F1": f1,
    "fallout": fallout,
    "nDCG": ndcg,
    "hit": hit,
    "mAP": average_precision_at,
    "mP": revisited_precision,
}
CURVE: dict[str, Measure] = {
    f"iP@{level}": partial(interpolated_precision, tenths=tenths)
    for tenths, level in enumerate(RECALL_LEVELS)
}
OVERALL: dict[str, Measure] = {
    "mAP": average_precision,
    "MAP@R": average_precision_at_r,
    "N-S": lambda hits: hits.within(4),
    "MRR": lambda hits: 1 / hits.ranks[:, 0],
    "R-precision": r_precision,
    "first-hit": lambda hits: hits.ranks[:, 0],
    "ANMRR": nmrr,
    **CURVE,
}


def printed_name(text: str) -> str:
    """The one spelling of a measure's name, given in any letter case."""
    asked = text.strip().lower()
    cut = re.fullmatch(r".*@([0-9]{1,10})", asked)
    k = int(cut[1]) if cut else 10
    known = {name.lower(): name for name in [*(f"{family}@{k}" for family in AT_K), *OVERALL]}
    if asked.startswith("recall@"):
        raise UsageError(
            f"{text.strip()} has two meanings: write R@{k} for the share of relevant images found, "
            f"or hit@{k} for what metric-learning papers report"
        )
    if asked not in known:
        choices = ", ".join(name for name in known.values() if name not in CURVE)
        raise unknown("measure", text, known.values(), f"choose from {choices}")
    if not 1 <= k <= MAX_K:
        raise UsageError(f"there is no measure {text.strip()}: k must be from 1 to {MAX_K:,}")
    return known[asked]


def measure(name: str) -> Measure:
    """The measure with this printed name."""
    family, _, k = name.partition("@")
    return OVERALL.get(name) or (lambda hits: AT_K[family](hits, int(k)))


def lower_is_better(name: str) -> bool:
    return name.partition("@")[0] in {"fallout", "first-hit", "ANMRR"}


def score(
    ranked: Iterable[Ranks], relevant: Ints, names: Sequence[str], *, trapezoid: bool
) -> tuple[dict[str, Floats], Floats]:
    """The (Q,) scores by each named measure, and the mean precision at k = 1, 2 and so on.

    `relevant` is R, at least 1, for each of the Q queries. Only one block's ranks are held at a time.
    """
    per_query: dict[str, Floats] = {name: np.empty(len(relevant)) for name in names}
    hits_at, longest, most, stream = np.zeros(_CURVE_DEPTH + 1), 0, int(relevant.max()), iter(ranked)
    for block in slices(len(relevant), _BLOCK // most):
        queries = list(islice(stream, block.stop - block.start))
        filled = np.arange(relevant[block].max()) < relevant[block, None]
        ranks, grades = np.full(filled.shape, np.inf), None
        ranks[filled] = flat = np.concatenate([query.ranks for query in queries])
        if any(query.grades is not None for query in queries):
            grades = np.zeros(filled.shape)
            grades[filled] = np.concatenate(
                [np.ones(len(q.ranks)) if q.grades is None else q.grades for q in queries]
            )
        candidates = np.array([query.candidates for query in queries])
        hits = Hits(ranks, relevant[block], candidates, most, trapezoid, grades)
        for name, scores in per_query.items():
            scores[block] = measure(name)(hits)
        hits_at += np.bincount(flat[flat <= _CURVE_DEPTH], minlength=_CURVE_DEPTH + 1)
        longest = max(longest, int(candidates.max()))
    next(stream, None)  # Lets the stream finish, and so release its threads.
    return per_query, (np.cumsum(hits_at[1:]) / np.arange(1, _CURVE_DEPTH + 1) / len(relevant))[:longest]
