"""The measures. Each maps the hits of a block of queries to one score a query."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.errors import UsageError
from cbir.evaluation.results import RECALL_LEVELS


@dataclass
class Hits:
    """Where each of Q queries found its relevant images."""

    ranks: Floats
    """Q×W, from 1 and rising. Images that were never retrieved, and the padding, are at infinity."""
    relevant: Ints
    """R, from 1 to W."""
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


def f1(hits: Hits, k: int) -> Floats:
    return 2 * hits.within(k) / (k + hits.relevant)


def fallout(hits: Hits, k: int) -> Floats:
    false_alarms = np.minimum(k, hits.candidates) - hits.within(k)
    return np.asarray(false_alarms / np.maximum(hits.candidates - hits.relevant, 1))


def ndcg(hits: Hits, k: int) -> Floats:
    """An image's gain is its grade, as in trec_eval."""
    ranks = hits.ranks[:, :k]
    places = np.arange(1, ranks.shape[1] + 1)
    if hits.grades is None:
        gains = ideal = (places <= hits.relevant[:, None]).astype(float)
    else:
        gains, ideal = hits.grades[:, :k], -np.sort(-hits.grades)[:, :k]
    gained = (gains / np.log2(1 + ranks)).sum(axis=1, where=ranks <= k)
    return np.asarray(gained / (ideal / np.log2(1 + places)).sum(axis=1))


def average_precision(hits: Hits) -> Floats:
    """The trapezoid form averages each precision with the one just before the hit, which is 1 at rank 1."""
    terms = hits.precisions
    if hits.trapezoid:
        earlier = np.arange(terms.shape[1])
        terms = (
            terms + np.divide(earlier, hits.ranks - 1, out=np.ones_like(terms), where=hits.ranks > 1)
        ) / 2
    return np.asarray(terms.sum(axis=1) / hits.relevant)


def r_precision(hits: Hits) -> Floats:
    return np.asarray((hits.ranks <= hits.relevant[:, None]).sum(axis=1) / hits.relevant)


def nmrr(hits: Hits) -> Floats:
    """MPEG-7's normalised modified retrieval rank: 0 is perfect, and 1 found nothing in the top K."""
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
}
CURVE: dict[str, Measure] = {
    f"iP@{level}": partial(interpolated_precision, tenths=tenths)
    for tenths, level in enumerate(RECALL_LEVELS)
}
OVERALL: dict[str, Measure] = {
    "mAP": average_precision,
    "N-S": lambda hits: hits.within(4),
    "MRR": lambda hits: 1 / hits.ranks[:, 0],
    "R-precision": r_precision,
    "first-hit": lambda hits: hits.ranks[:, 0],
    "ANMRR": nmrr,
    **CURVE,
}
MAX_K = 10**9


def printed_name(text: str) -> str:
    """The one spelling of a measure's name, given in any letter case."""
    asked = text.strip().lower()
    cut = re.fullmatch(r".*@([0-9]{1,10})", asked)
    k = int(cut[1]) if cut else 10
    known = {name.lower(): name for name in [*(f"{family}@{k}" for family in AT_K), *OVERALL]}
    if asked not in known:
        nearest = difflib.get_close_matches(asked, known, n=1)
        choices = ", ".join(name for name in known.values() if name not in CURVE)
        advice = f"did you mean {known[nearest[0]]!r}?" if nearest else f"choose from {choices}"
        raise UsageError(f"unknown measure {text!r}; {advice}")
    if not 1 <= k <= MAX_K:
        raise UsageError(f"there is no measure {text.strip()}: k must be from 1 to {MAX_K:,}")
    return known[asked]


def measure(name: str) -> Measure:
    """The measure with this printed name."""
    family, _, k = name.partition("@")
    return OVERALL.get(name) or (lambda hits: AT_K[family](hits, int(k)))


def lower_is_better(name: str) -> bool:
    return name.partition("@")[0] in {"fallout", "first-hit", "ANMRR"}
