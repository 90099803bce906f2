"""Methods: their text, `DESCRIPTOR[/METRIC][@WEIGHT]` joined by `+`, and the distances that they define."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir import metrics, plugins, spec, threads
from cbir.arrays import Floats, Mask, Vector
from cbir.descriptors import DEFAULT, Descriptor, expand_groups
from cbir.errors import CbirError, UsageError, unknown
from cbir.metrics import Form, Matrix, Metric
from cbir.search.collection import KEYPOINTS, Collection
from cbir.search.query import EncodedQuery, Numbers, Query
from cbir.search.scan import measure

FUSIONS = ("gauss", "raw")
_FOR_COLORS = ("hsv166", "rgb", "hist", "opponent", "gch", DEFAULT, "jcd", "cedd", "fcth", "dominant-color")
_FOR_PLACED_COLORS = ("visualseek", "layout", "pyramid", "lch", "color-regions", "color-layout")


class Gallery(NamedTuple):
    """The N rows to which distances are measured."""

    matrices: Mapping[str, Sequence[Matrix]]
    """For each descriptor, the rows in one or more pieces."""
    population: Mask | None = None
    """The rows over which fusion takes its means and deviations. None means all."""

    @classmethod
    def of(cls, vectors: Mapping[str, Floats]) -> "Gallery":
        """The gallery of each descriptor's (N, D) vectors."""
        return cls({name: [Matrix(np.ascontiguousarray(each.T))] for name, each in vectors.items()})

    def moments(self, table: Floats) -> tuple[Floats, Floats]:
        """The (Q, 1) means and standard deviations of a (Q, N) table, over the population."""
        sample = table if self.population is None or not self.population.any() else table[:, self.population]
        return sample.mean(axis=1, keepdims=True), sample.std(axis=1, keepdims=True)


class Scorer(ABC):
    """Distances from queries to the rows of a gallery."""

    costly: bool
    """Whether one distance takes so long that work should be done in small pieces."""

    @abstractmethod
    def table(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> Floats:
        """The float32 (Q, N) distances."""

    def with_fixed_scale(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> "Scorer":
        """A scorer whose distances compare between queries. Any normalisation is taken from this sample."""
        return self


class Term(Scorer):
    """One metric on one descriptor, or on a run of its dimensions."""

    def __init__(self, descriptor: str, metric: Metric, dimensions: slice | None = None) -> None:
        self.descriptor, self.metric, self._dimensions = descriptor, metric, dimensions
        self.costly = metric.costly

    def vectors(self, queries: Sequence[EncodedQuery]) -> Floats | None:
        """The (Q, D) vectors that stand for the queries, or None if some query is more than a vector."""
        for query in queries:
            if (
                self.descriptor in query.focus
                or not self._can_average(query)
                or self._taught(query) is not self.metric
            ):
                return None
        return self.checked(np.array([self._average(query) for query in queries]))

    def checked(self, vectors: Floats) -> Floats:
        """Query vectors, provided that the metric can compare them."""
        if self.metric.form.histogram and not self.metric.suits(Form()) and vectors.min(initial=0) < 0:
            raise UsageError(f"{self.metric.name} compares histograms, but the query has negative numbers")
        return vectors

    def table(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> Floats:
        matrices = gallery.matrices[self.descriptor]
        if self._dimensions:
            matrices = [matrix.dimensions(self._dimensions) for matrix in matrices]
        if (vectors := self.vectors(queries)) is not None:
            return _measure(self.metric, vectors, matrices)
        return np.array([self._distances(query, matrices) for query in queries], np.float32)

    def _distances(self, query: EncodedQuery, matrices: Sequence[Matrix]) -> Vector:
        """One query's (N,) distances."""
        if not self._can_average(query):
            return query.weights @ _measure(self.metric, self._examples(query), matrices)
        vector, metric = self.checked(self._average(query)[None]), self._taught(query)
        if self.descriptor not in query.focus:
            return np.asarray(_measure(metric, vector, matrices)[0])
        focus = query.focus[self.descriptor][self._dimensions or slice(None)]
        blocks = (
            Matrix(matrix.values[:, block] * focus[:, None])
            for matrix in matrices
            for block in threads.slices(len(matrix), (1 << 22) // len(focus))
        )
        return np.concatenate([measure(metric, vector * focus, block)[0] for block in blocks])

    def _can_average(self, query: EncodedQuery) -> bool:
        return len(query.weights) == 1 or not self.metric.form.encoded

    def _average(self, query: EncodedQuery) -> Vector:
        """The weighted sum of a query's examples. A histogram stays one, with the mass of the liked examples."""
        examples = self._examples(query)
        if len(examples) == 1:
            return np.asarray(examples[0])
        vector = query.weights @ self.checked(examples)
        if self.metric.form.histogram:
            vector = vector.clip(0)
            vector *= np.average(examples.sum(axis=1), weights=query.weights.clip(0)) / (vector.sum() or 1)
        return vector.astype(np.float32)

    def _examples(self, query: EncodedQuery) -> Floats:
        return query.vectors[self.descriptor][:, self._dimensions or slice(None)]

    def _taught(self, query: EncodedQuery) -> Metric:
        """The metric, with whatever it learns from the query's feedback."""
        if len(query.weights) == 1:
            return self.metric
        return self.metric.taught(self._examples(query)[query.weights > 0])


def _measure(metric: Metric, vectors: Floats, matrices: Sequence[Matrix]) -> Floats:
    tables = [measure(metric, vectors, matrix) for matrix in matrices]
    return tables[0] if len(tables) == 1 else np.hstack(tables)


class Fused(Scorer):
    """A weighted sum of distances, each first turned into z-scores over the gallery unless `raw`.

    This is the Gaussian normalisation of Rui, Huang, Ortega and Mehrotra, "Relevance feedback: a power tool for
    interactive content-based image retrieval" (1998). As there, feedback changes the terms' weights.
    """

    def __init__(self, scorers: Sequence[tuple[Scorer, float]], *, raw: bool) -> None:
        self._scorers, self._raw = scorers, raw
        self.costly = any(scorer.costly for scorer, _ in scorers)

    def table(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> Floats:
        return self._sum(queries, gallery)[0].astype(np.float32)

    def with_fixed_scale(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> "Fused":
        scorers = [(scorer.with_fixed_scale(queries, gallery), weight) for scorer, weight in self._scorers]
        scaled = [(each, weight / float(each.table(queries, gallery).std() or 1)) for each, weight in scorers]
        return Fused(scaled, raw=True)

    def _sum(self, queries: Sequence[EncodedQuery], gallery: Gallery) -> tuple[Floats, Floats]:
        """The float64 (Q, N) sum, and the (Q, 1) mean of its terms' feedback weights."""
        total: Floats = np.zeros(())
        learned_weights = []
        for scorer, weight in self._scorers:
            if isinstance(scorer, Fused):
                table, learned = scorer._sum(queries, gallery)
            else:
                table = scorer.table(queries, gallery).astype(np.float64)
            mean, deviation = gallery.moments(table)
            deviation[deviation <= 1e-7 * np.abs(mean)] = np.inf  # Equal but for rounding: no information.
            if not isinstance(scorer, Fused):
                each_query = zip(queries, mean[:, 0], deviation[:, 0], strict=True)
                learned = np.array([[_feedback_weight(scorer, *each)] for each in each_query])
            if not self._raw:
                table -= mean
                table /= deviation
            table *= weight * learned
            table += total
            total = table
            learned_weights.append(learned)
        mean_weight = np.mean(learned_weights, axis=0)
        total /= mean_weight
        return total, mean_weight


def _feedback_weight(scorer: Scorer, query: EncodedQuery, mean: float, deviation: float) -> float:
    """How well a term separates the liked examples from the unliked, or from the gallery if there are none.

    The weight is (s + ¼)², where s is the gap between their mean distances, in standard deviations and at least 0.
    """
    liked = query.weights > 0
    if len(liked) == 1:
        return 1.0
    distances = scorer.table([query], Gallery.of(query.vectors))[0].astype(np.float64)
    others = mean if liked.all() else distances[~liked].mean()
    return (max(0.0, float(others - distances[liked].mean()) / deviation) + 0.25) ** 2


class Method(NamedTuple):
    """Terms that compare vectors, and perhaps keypoints, which bring some rows closer and put others first."""

    name: str
    """The canonical text, with every metric spelt out."""
    descriptors: list[str]
    """The descriptors of the terms that compare vectors."""
    scorer: Scorer | None
    """None if the method is `keypoints` alone. Then every row starts at a distance of 1."""
    keypoint_weight: float = 0.0
    """0 if the method has no keypoints."""

    @property
    def costly(self) -> bool:
        return self.scorer is not None and self.scorer.costly

    def table(self, queries: Sequence[EncodedQuery], gallery: Gallery, rows: int) -> Floats:
        """The float32 (Q, N) distances to every row of the collection."""
        table = (
            self.scorer.table(queries, gallery) if self.scorer else np.ones((len(queries), rows), np.float32)
        )
        if self.keypoint_weight:
            for line, query, (deviation,) in zip(table, queries, gallery.moments(table)[1], strict=True):
                if query.votes is not None:
                    _apply_keypoints(line, self.keypoint_weight * query.votes, query.matches, deviation or 1)
        return table


def _apply_keypoints(distances: Vector, votes: Vector, matches: Mapping[int, int], deviation: float) -> None:
    """Lower (N,) distances by their `votes`, and put the verified rows first, those with more `matches` before others.

    Distances that would fall below the original minimum are compressed into the interval between it and a floor.
    The floor is 0 or, if some distances are negative (as z-scores are), one deviation below that minimum.
    """
    if (least := distances.min()) < 0:
        floor = least - deviation
    else:
        floor, least = 0, distances.min(initial=distances.max() or 1, where=distances > 0)
    verified, counts = list(matches), np.array(list(matches.values()))
    # The distance breaks ties between equal counts: it changes a strength by less than one match.
    strengths = counts + 1 - np.arctan(distances[verified] / deviation) / np.pi
    distances -= deviation * votes
    below = np.flatnonzero(distances < least)
    distances[below] = floor + (least - floor) / (1 + (least - distances[below]) / deviation)
    distances[verified] = floor + (distances.min() - floor) / (1 + strengths)


def read_method(
    text: str, collection: Collection, metric: str | None = None, fusion: str = "gauss"
) -> Method:
    """The method that `text` describes. `metric` serves the terms that name none."""
    if fusion not in FUSIONS:
        raise unknown("fusion", fusion, FUSIONS)
    specs, descriptors, scorers = [], [], []
    keypoint_weight: float | None = None
    for descriptor_text, own_metric, weight in _split_terms(
        "+".join(expand_groups([text], collection.descriptors)), collection
    ):
        name, at_weight = collection.stored_name(descriptor_text), f"@{spec.show(weight)}" * (weight != 1)
        chosen = metric and metrics.canonical(metric) if own_metric is None else metrics.canonical(own_metric)
        if name in collection.vector_descriptors:
            chosen = chosen or _default_metric(name, collection)
            specs.append(f"{name}/{chosen}{at_weight}")
            descriptors.append(name)
            scorers.append((_scorer(name, chosen, collection, fusion), weight))
        elif name != KEYPOINTS:
            raise UsageError(f"{name} holds local features of a kind that cbir cannot match")
        elif own_metric is not None or keypoint_weight is not None:
            raise UsageError(f"give {name} once in a method, and without a metric")
        else:
            specs.append(name + at_weight)
            keypoint_weight = weight
    scorer: Scorer | None = None
    keypoint_weight = keypoint_weight or 0.0
    if any(weight for _, weight in scorers):
        scorer = scorers[0][0] if len(scorers) == 1 else Fused(scorers, raw=fusion == "raw")
        keypoint_weight /= scorers[0][1] if len(scorers) == 1 else 1
    elif not keypoint_weight:
        raise UsageError("some term of a method must have a weight above 0")
    return Method("+".join(specs), list(dict.fromkeys(descriptors)), scorer, keypoint_weight)


def default_method(collection: Collection, queries: Sequence[Query] = (), approximate: bool = False) -> str:
    """The method that best suits some queries, given what is stored."""
    if any(query.phrases for query in queries):
        return collection.text_descriptor()
    if any(query.blobs is not None for query in queries):
        return stored_variant("blobworld", collection)
    if any(query.relative for query in queries):
        return "visualseek"
    if not (stored := (approximate and collection.approximate) or collection.vector_descriptors):
        return next(iter(collection.descriptors))
    if queries and all(query.color is not None or query.at is not None for query in queries):
        placed = any("@" in str(query.color) for query in queries)
        return default_descriptor(stored, _FOR_PLACED_COLORS if placed else _FOR_COLORS)
    if queries and isinstance(first := queries[0].subject(), Numbers):
        return default_descriptor(collection.of_length(len(first.vector)) or stored)
    by_picture = not approximate and any(query.color is None and query.at is None for query in queries)
    return default_descriptor(stored) + f"+{KEYPOINTS}" * (by_picture and collection.has_keypoints)


def default_descriptor(stored: Sequence[str], preferred: Sequence[str] = ()) -> str:
    """The first of `preferred` that is stored, or else `blend`, or else the first stored."""
    return next((name for name in (*preferred, DEFAULT) if name in stored), stored[0])


def stored_variant(family: str, collection: Collection) -> str:
    """The stored name of a descriptor: the plain one if the index has it, and else the first that has options."""
    return min((name for name in collection.descriptors if name.partition(":")[0] == family), default=family)


def _split_terms(text: str, collection: Collection) -> Iterator[tuple[str, str | None, float]]:
    """Each term's descriptor, metric and weight. A stored name is taken whole, even if it holds a slash."""
    stored = "|".join(map(re.escape, sorted(collection.descriptors, key=len, reverse=True)))
    term = rf"\+\s*({stored}|[^/@+]*)\s*(?:/([^@+]*))?(?:@([^+]*))?(?=\+|\Z)"
    for match in re.finditer(term, "+" + text):
        yield match[1], match[2], 1.0 if match[3] is None else _weight(match[3])


def _weight(text: str) -> float:
    try:
        if 0 <= (weight := float(text)) <= 1e6:
            return weight
    except ValueError:
        pass
    raise UsageError(
        f"a weight must be a number from 0 to a million, not {text!r}; a term is DESCRIPTOR[/METRIC][@WEIGHT]"
    )


def _default_metric(name: str, collection: Collection) -> str:
    info = collection.descriptors[name]
    if info.is_available:
        return metrics.canonical(Descriptor(name).metric)
    if not plugins.is_known(info.metric, metrics.METRICS):
        raise CbirError(
            f"{name} is compared by the metric {info.metric}, from a plug-in that is not loaded; "
            "load it with --plugin, or choose another metric with -m"
        )
    return metrics.canonical(info.metric)


def _scorer(name: str, metric_text: str, collection: Collection, fusion: str) -> Scorer:
    population = collection.population(name)
    if collection.descriptors[name].is_available:
        form = Descriptor(name).form
    else:  # Imported vectors, or those of a plug-in that is not loaded: only their signs are known.
        form = Form(histogram=not any(matrix.signed for matrix in population))
    metric = metrics.suitable(metric_text, form, name, population)
    if metric.name != "parts":
        return Term(name, metric)
    terms = [
        (
            Term(name, metrics.suitable(part.metric, part.form, name, []), slice(part.start, part.stop)),
            part.weight,
        )
        for part in metric.form.parts
    ]
    return Fused(terms, raw=fusion == "raw")
