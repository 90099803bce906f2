"""Labelling every picture, from a few labelled examples or from the labels' names alone.

Each label gives each picture a score, and the best score wins. The confidence is the estimated probability that
the winner is right: a softmax over the labels and one more alternative, that the picture has none of them.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple, TypeVar

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints, Mask, Vector, both
from cbir.errors import CbirError, UsageError
from cbir.files.presence import Presence
from cbir.paths import shown
from cbir.progress import progress_bar
from cbir.search.collection import Collection
from cbir.search.encoding import QueryEncoder
from cbir.search.method import Gallery, Method, default_descriptor, read_method
from cbir.search.query import Query
from cbir.search.searcher import Searcher
from cbir.text import counted

BY_MEANING = ("dinov2", "siglip2")  # Labels usually name things, which these see better than `blend` does.
_RIVALS = 8  # Scores kept for each picture. Those of further labels add next to nothing to a softmax.
_FOR_SCALE, _FOR_CALIBRATION = 32, 2000  # Examples.
# A collection holds closer look-alikes than the other labels' examples do, so what is fitted on those is too
# sure. These corrections were chosen by log-loss on Caltech-101. The margin is in bandwidths.
_DAMPING, _MARGIN = 0.75, 0.8
# SigLIP learns from thousands of wrong captions for each right one, so even fitting names have logits below 0.
_LOGIT_OF_NONE = -7.0
_log = logging.getLogger("cbir")

T = TypeVar("T")


class Label(NamedTuple):
    """A picture's label, which is None if the confidence is too low. An example has a confidence of 1."""

    path: str
    label: str | None
    confidence: float


class Confusion(NamedTuple):
    """How many examples of `label` were taken for `mistaken_for` when they were left out."""

    label: str
    mistaken_for: str
    examples: int


class Labelling(list[Label]):
    """A `Label` for each picture, in row order. Where there were examples, it also tells how well they did."""

    method = ""
    names: Sequence[str] = ()
    """Every label that a picture could get."""
    examples: frozenset[str] = frozenset()
    """The paths of the examples."""
    tested = 0
    """The number of examples that were each labelled from the others. A label's only example cannot be."""
    confusions: Sequence[Confusion] = ()
    """The commonest first."""

    @property
    def accuracy(self) -> float | None:
        """The leave-one-out accuracy, if any example could be tested."""
        return 1 - sum(each.examples for each in self.confusions) / self.tested if self.tested else None


class Request:
    """What the two ways of labelling share: the method, which rows to label, and how sure a label must be."""

    def __init__(
        self,
        collection: Collection,
        method: str | None,
        metric: str | None,
        min_confidence: float,
        among: Mask | None,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise UsageError("the least confidence must be from 0 to 1")
        self.collection, self.method, self.metric, self._least = collection, method, metric, min_confidence
        self._among = both(among, collection.distinct)
        self.chosen = np.ones(len(collection), bool)

    def choose(self, searcher: Searcher) -> None:
        """Label only the rows that the searcher can measure, and whose files have not been deleted."""
        among = self.collection.searched([info.name for info in searcher.descriptors[:1]], self._among)
        self.chosen &= True if (among := both(among, searcher.searchable)) is None else among
        states = self.collection.presence(np.flatnonzero(self.chosen).tolist())
        if gone := [row for row, state in states.items() if state is Presence.GONE]:
            _log.warning("left out %s; %s", counted(len(gone), "deleted file"), self.collection.update_advice)
            self.chosen[gone] = False

    def answer(self, method: str, names: Sequence[str], winners: Ints, confidences: Vector) -> Labelling:
        """The labelling of the chosen rows, from each row's best label (an index into `names`) and confidence."""
        paths = shown(compress(self.collection.paths(), self.chosen.tolist()))
        rows = zip(
            paths, winners[self.chosen].tolist(), confidences[self.chosen].round(4).tolist(), strict=True
        )
        labelling = Labelling(
            Label(path, names[winner] if confidence >= self._least else None, confidence)
            for path, winner, confidence in rows
        )
        labelling.method, labelling.names = method, names
        return labelling


def label_by_examples(request: Request, examples: Mapping[int, Sequence[str]], progress: bool) -> Labelling:
    """Label the chosen rows from `examples`, which gives the labels of some rows.

    A label's score is the log of the mean of exp(−distance / bandwidth) over its examples: a Parzen window
    classifier (Duda, Hart and Stork, "Pattern Classification", 2001, 4.3), with any method's distance. Unlike a
    class mean, it suits labels that cover several kinds of picture; unlike a vote, labels with few examples.
    """
    collection = request.collection
    method = request.method or default_descriptor(
        collection.vector_descriptors or [*collection.descriptors], BY_MEANING
    )
    parsed = read_method(method, collection, request.metric)
    examples = {collection.same_path(row)[0]: labels for row, labels in examples.items()}
    examples = with_vectors(collection, parsed.descriptors, examples)
    rows_of: dict[str, list[int]] = {}
    for row, labels in sorted(examples.items()):
        for label in dict.fromkeys(labels):
            rows_of.setdefault(label, []).append(row)
    if len(names := sorted(rows_of)) < 2:
        raise CbirError(
            f"labelling needs examples of two labels or more, and these have {len(names)}; "
            "to find more pictures like some examples, use `cbir query --like`"
        )
    known, groups = np.array(sorted(examples)), [rows_of[name] for name in names]
    searcher = _searcher(collection, parsed, known)
    request.choose(searcher)
    # With keypoints alone, most distances are 1, and those of verified pictures are nearly 0.
    scale = (1.0, 0.05) if parsed.scorer is None else _scale(searcher, known)
    leaders, own = _Leaders(len(collection)), np.full(len(collection), -np.inf)
    for rows, scores in zip(groups, _kernel_scores(searcher, groups, *scale, progress), strict=True):
        own[rows] = np.maximum(own[rows], scores[rows])
        scores[rows] = -np.inf  # So that an example's leaders are the labels that it does not have.
        leaders.add(scores)

    sample = _spread(known, _FOR_CALIBRATION)
    slope, threshold = _calibrate(own[sample], leaders.scores[:, sample])
    unknown, confidences = request.chosen.copy(), np.ones(len(collection))
    unknown[known] = False
    logits = slope * (leaders.scores[:, unknown] - threshold)
    confidences[unknown] = _softmax_of_best(_DAMPING * (logits - slope * _MARGIN), _prior_of_none(logits))
    winners, number_of = leaders.labels.copy(), {name: number for number, name in enumerate(names)}
    winners[list(examples)] = [number_of[labels[0]] for labels in examples.values()]

    labelling = request.answer(searcher.name, names, winners, confidences)
    labelling.examples = frozenset(shown(map(collection.path, examples)))
    tested = known[np.isfinite(own[known])]
    wrong = tested[own[tested] <= leaders.scores[0, tested]].tolist()
    mistakes = Counter((examples[row][0], names[leaders.labels[row]]) for row in wrong)
    labelling.tested = len(tested)
    labelling.confusions = [Confusion(*pair, count) for pair, count in mistakes.most_common()]
    return labelling


def with_vectors(
    collection: Collection, descriptors: Sequence[str], examples: Mapping[int, T]
) -> dict[int, T]:
    """The examples whose rows have these descriptors. A notice counts the others."""
    having = collection.having(descriptors)
    kept = {row: value for row, value in examples.items() if having is None or having[row]}
    if count := len(examples) - len(kept):
        _log.warning("left out %s without %s", counted(count, "example"), " or ".join(descriptors))
    return kept


def label_by_names(request: Request, names: Sequence[str]) -> Labelling:
    """Label the chosen rows with the name that describes each best.

    This is the zero-shot classification of Radford et al., "Learning transferable visual models from natural
    language supervision" (2021). The names are used as they are: SigLIP 2 gains nothing from a prompt around them.
    """
    names = list(dict.fromkeys(name.strip() for name in names if name.strip()))
    if not names:
        raise UsageError("give the labels' names, such as cat,dog")
    if request.metric:
        raise UsageError("names are compared with pictures by cosine; a metric goes with examples")
    collection = request.collection
    descriptor = collection.stored_name(request.method) if request.method else collection.text_descriptor()
    searcher = Searcher(collection, read_method(descriptor, collection, "cosine"))
    request.choose(searcher)
    chosen = request.chosen
    (scale, bias), leaders = collection.descriptor(descriptor).logits, _Leaders(len(collection))
    for distances in _distances(searcher, [Query(text=name) for name in names]):
        leaders.add(scale * (1 - distances) + bias - _LOGIT_OF_NONE)
    confidences = np.zeros(len(collection))
    logits = leaders.scores[:, chosen]
    confidences[chosen] = _softmax_of_best(logits, _prior_of_none(logits))
    return request.answer(searcher.name, names, leaders.labels, confidences)


class _Leaders:
    """For each of N pictures, the best label so far and the few best scores, best first."""

    def __init__(self, count: int) -> None:
        self.scores = np.full((_RIVALS, count), -np.inf, np.float32)
        self.labels = np.zeros(count, np.intp)
        self._added = 0

    def add(self, scores: Vector) -> None:
        """Take the next label's (N,) scores into account."""
        scores = scores.astype(np.float32)
        self.labels[scores > self.scores[0]] = self._added
        self._added += 1
        for line in self.scores[: self._added]:
            line[:], scores = np.maximum(line, scores), np.minimum(line, scores)


def _searcher(collection: Collection, method: Method, examples: Ints) -> Searcher:
    """A searcher whose distances from different examples compare, which a fused method's z-scores do not."""
    if method.scorer is None:
        return Searcher(collection, method, None)
    encoder = QueryEncoder(collection, method.descriptors)
    queries = [encoder.encode(Query(row)) for row in _spread(examples, _FOR_SCALE).tolist()]
    gallery = Gallery.of({name: collection.sample(name) for name in method.descriptors})
    return Searcher(
        collection, method._replace(scorer=method.scorer.with_fixed_scale(queries, gallery)), None
    )


def _kernel_scores(
    searcher: Searcher, groups: list[list[int]], typical: float, bandwidth: float, progress: bool
) -> Iterator[Vector]:
    """Each label's (N,) scores, in bandwidths. No example counts for itself."""
    lines = _distances(searcher, [Query(row) for rows in groups for row in rows])
    with progress_bar(sum(map(len, groups)), "example", progress) as advance:
        for rows in groups:
            total: Floats = np.zeros(())
            for line in islice(lines, len(rows)):
                exponents = np.subtract(typical, line, dtype=np.float64) / bandwidth
                total = total + np.exp(exponents.clip(-600, 600))
                advance(1)
            scores = np.log(total / len(rows))
            scores[rows] += np.log(len(rows) / (len(rows) - 1)) if len(rows) > 1 else -np.inf
            yield scores


def _scale(searcher: Searcher, examples: Ints) -> tuple[float, float]:
    """The median distance from an example to a picture, and the kernel's bandwidth.

    That is the distances' standard deviation, taken from percentiles so that outliers do not move it. In few
    dimensions neighbouring examples lie closer together than that, and the kernel narrows to tell them apart.
    """
    samples, nearest = [], []
    for line in _distances(searcher, [Query(row) for row in _spread(examples, _FOR_SCALE).tolist()]):
        samples.append(_spread(line[np.isfinite(line)], 1 << 14))
        nearest.append(line[examples].min())
    low, middle, high = np.percentile(sample := np.concatenate(samples), [16, 50, 84])
    deviation = (high - low) / 2 or sample.std() or 1
    return float(middle), float(np.clip(np.median(nearest), deviation / 8, deviation))


def _distances(searcher: Searcher, queries: Sequence[Query]) -> Iterator[Vector]:
    """Each query's (N,) distances."""
    blocks = threads.slices(len(queries), searcher.block)
    for table in threads.parallel_map(lambda block: searcher.distances(queries[block]), blocks):
        yield from table


def _calibrate(own: Vector, others: Floats) -> tuple[float, float]:
    """The slope and threshold for which `slope × (score − threshold)` is a label's log-odds against having none.

    This is temperature scaling (Guo et al., "On calibration of modern neural networks", 2017), fitted on two
    trials for each of n examples. Left out by itself, it should get its own label, for which it has the score
    `own` (n,). Left out together with its label, it should get none of the `others` (rivals, n). A few examples
    cannot settle two numbers, so both have a Gaussian prior.
    """
    rivals = others[0][np.isfinite(others[0])]
    tested = np.isfinite(own)
    log_steps, steps = np.linspace(-2, 2, 33)[:, None], np.linspace(-3, 4, 57)
    slopes, thresholds = 2.5 * np.exp(log_steps), (rivals.mean() if len(rivals) else 0) + 0.7 + steps
    log_posterior = -2 * log_steps**2 - steps**2 / 2
    for line, slope in zip(log_posterior, slopes[:, 0], strict=True):
        none, right = slope * thresholds[:, None], slope * own[tested]
        wrong = np.logaddexp(np.logaddexp.reduce(slope * others), none)
        line += (right - np.logaddexp(right, wrong[:, tested])).sum(axis=1)
        line += (none - wrong).sum(axis=1) * tested.mean()  # The two kinds of trial weigh the same.
    best_slope, best_threshold = divmod(int(log_posterior.argmax()), len(steps))
    return float(slopes[best_slope, 0]), float(thresholds[best_threshold])


def _prior_of_none(logits: Floats) -> float:
    """The log-odds that a picture has no label, from n pictures' (rivals, n) logits, which assume even odds.

    This is the EM algorithm of Saerens, Latinne and Decaestecker, "Adjusting the outputs of a classifier to new
    a priori probabilities" (2002).
    """
    any_label = np.logaddexp.reduce(_spread(logits.T, 1 << 16), axis=1, dtype=np.float64)
    likelihood_ratios, odds = np.exp(-any_label.clip(-50, 50)), 1.0
    for _ in range(30):
        without = (1 - 1 / (1 + odds * likelihood_ratios)).sum()
        odds = (without + 1) / (len(any_label) - without + 1)
    return float(np.log(odds))


def _softmax_of_best(logits: Floats, none: float) -> Vector:
    """The (n,) probabilities of the best of (rivals, n) logits, beside one more for having no label."""
    return np.asarray(np.exp(logits[0] - np.logaddexp(np.logaddexp.reduce(logits, dtype=np.float64), none)))


def _spread(values: Array, most: int) -> Array:
    """At most `most` evenly spaced values."""
    return values[:: -(-len(values) // most) or 1]
