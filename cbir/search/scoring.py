"""Distances from probes to every row: by one term of a method, or by several fused."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Mask, Vector
from cbir.errors import UsageError
from cbir.metrics import Form, Metric, Rows
from cbir.search.probe import Probe, moved
from cbir.search.scan import measure

Targets = Mapping[str, Sequence[Rows]]
"""For each descriptor, the rows to measure, in one or more pieces."""


class Scorer(ABC):
    costly: bool

    @abstractmethod
    def table(self, probes: Sequence[Probe], targets: Targets) -> Floats:
        """The float32 (Q, N) distances."""


class Term(Scorer):
    """One metric, on all or a run of the dimensions of one descriptor."""

    def __init__(self, descriptor: str, metric: Metric, dimensions: slice | None = None) -> None:
        self.descriptor, self.metric, self._dimensions = descriptor, metric, dimensions
        self.costly = metric.costly

    def vector(self, probe: Probe) -> Vector | None:
        """The one vector that stands for a probe, if plain distances from it are the probe's."""
        if self.descriptor in probe.focus or (self.metric.form.encoded and len(probe.weights) > 1):
            return None
        return self._moved(probe)

    def table(self, probes: Sequence[Probe], targets: Targets) -> Floats:
        pieces = targets[self.descriptor]
        if self._dimensions:
            pieces = [Rows(rows.values[self._dimensions]) for rows in pieces]
        vectors = [vector for probe in probes if (vector := self.vector(probe)) is not None]
        if len(vectors) == len(probes):
            return self._measure(np.array(vectors), pieces)
        return np.array([self._line(probe, pieces) for probe in probes], np.float32)

    def _line(self, probe: Probe, pieces: Sequence[Rows]) -> Vector:
        if self.descriptor in probe.focus:
            focus = probe.focus[self.descriptor][self._dimensions or slice(None)]
            blocks = (
                rows[block] for rows in pieces for block in threads.slices(len(rows), (1 << 22) // len(focus))
            )
            return np.concatenate([self._focused(probe, focus, rows) for rows in blocks])
        if (vector := self.vector(probe)) is not None:
            return np.asarray(self._measure(vector[None], pieces)[0])
        return probe.weights @ self._measure(self._examples(probe), pieces)  # Codes cannot be averaged.

    def _focused(self, probe: Probe, focus: Mask, rows: Rows) -> Vector:
        return np.asarray(
            measure(self.metric, (self._moved(probe) * focus)[None], Rows(rows.values * focus[:, None]))[0]
        )

    def _moved(self, probe: Probe) -> Vector:
        return moved(self._examples(probe), probe.weights, histogram=self.metric.form.histogram)

    def _examples(self, probe: Probe) -> Floats:
        examples = probe.vectors[self.descriptor][:, self._dimensions or slice(None)]
        if self.metric.form.histogram and not self.metric.suits(Form()) and examples.min() < 0:
            raise UsageError(f"{self.metric.name} compares histograms, but the query has negative numbers")
        return examples

    def _measure(self, vectors: Floats, pieces: Sequence[Rows]) -> Floats:
        tables = [measure(self.metric, vectors, rows) for rows in pieces]
        return tables[0] if len(tables) == 1 else np.hstack(tables)


class Fused(Scorer):
    """A weighted sum of distances, each first Gauss-normalised over the rows for this query, unless `raw`."""

    def __init__(self, scorers: Sequence[tuple[Scorer, float]], *, raw: bool) -> None:
        self._scorers, self._raw = scorers, raw
        self.costly = any(scorer.costly for scorer, _ in scorers)

    def table(self, probes: Sequence[Probe], targets: Targets) -> Floats:
        return self._weighed(probes, targets)[0].astype(np.float32)

    def _weighed(self, probes: Sequence[Probe], targets: Targets) -> tuple[Floats, Floats]:
        """The sum, and the mean trust in its terms, which is the trust in it as a term of another."""
        total: Floats = np.zeros(())
        trusts = []
        for scorer, weight in self._scorers:
            if isinstance(scorer, Fused):
                table, trust = scorer._weighed(probes, targets)
            else:
                table = scorer.table(probes, targets).astype(np.float64)
            mean, spread = table.mean(axis=1, keepdims=True), table.std(axis=1, keepdims=True)
            spread[spread <= 1e-7 * np.abs(mean)] = np.inf  # Equal but for rounding: this term says nothing.
            if not isinstance(scorer, Fused):
                trust = np.array(
                    [[_trust(scorer, *each)] for each in zip(probes, mean[:, 0], spread[:, 0], strict=True)]
                )
            if not self._raw:
                table -= mean
                table /= spread
            table *= weight * trust
            table += total
            total = table
            trusts.append(trust)
        overall = np.mean(trusts, axis=0)
        total /= overall
        return total, overall


def _trust(scorer: Scorer, probe: Probe, mean: float, spread: float) -> float:
    """How well a term tells the liked examples from the unliked, or from the collection if there are none."""
    liked = probe.weights > 0
    if len(liked) == 1:
        return 1.0
    examples = {name: [Rows(np.ascontiguousarray(vectors.T))] for name, vectors in probe.vectors.items()}
    distances = scorer.table([probe], examples)[0].astype(np.float64)
    others = mean if liked.all() else distances[~liked].mean()
    return (max(0.0, float(others - distances[liked].mean()) / spread) + 0.25) ** 2
