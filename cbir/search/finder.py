"""The nearest rows of a shelf to probes, by the quickest exact way that the method allows."""

from collections.abc import Sequence

import numpy as np

from cbir import threads
from cbir.arrays import rows_in
from cbir.search.batch import nearest_each
from cbir.search.method import Method
from cbir.search.ordering import NONE, Found, best_each
from cbir.search.probe import Probe
from cbir.search.scoring import Term
from cbir.search.shelf import Shelf, Spans

DISTANCES_AT_ONCE = 1 << 20


class Finder:
    def __init__(self, shelf: Shelf, method: Method) -> None:
        self.shelf, self.scorer = shelf, method.scorer
        self._targets = {name: shelf.matrices(name) for name in method.descriptors}

    def nearest(self, probes: list[Probe], k: int, spans: Spans, limit: float) -> list[Found]:
        """Each probe's k nearest rows, other than its own examples'."""
        if not probes or not len(self.shelf):
            return [NONE] * len(probes)
        asked = k + max(len(probe.known) for probe in probes)
        by_store = self._scanned(probes, asked, spans, limit) or self._tabled(probes, asked, spans, limit)
        found = []
        for probe, each in zip(probes, by_store, strict=True):
            rows, distances = self.shelf.best(each, asked)
            if probe.known:
                others = rows != probe.known[0] if len(probe.known) == 1 else ~np.isin(rows, probe.known)
                rows, distances = rows[others], distances[others]
            found.append((rows[:k], distances[:k]))
        return found

    def _scanned(
        self, probes: list[Probe], k: int, spans: Spans, limit: float
    ) -> list[Sequence[Found]] | None:
        """By pruned scans, which need plain distances and are no help in ranking most of the index."""
        term = self.scorer
        if not isinstance(term, Term) or 4 * k > len(self.shelf):
            return None
        vectors = [vector for probe in probes if (vector := term.vector(probe)) is not None]
        if len(vectors) < len(probes):
            return None
        stores = zip(self._targets[term.descriptor], spans, strict=True)
        return list(
            zip(
                *(nearest_each(term.metric, np.array(vectors), *store, k, limit) for store in stores),
                strict=True,
            )
        )

    def _tabled(self, probes: list[Probe], k: int, spans: Spans, limit: float) -> list[Sequence[Found]]:
        """From every distance."""
        chosen = [rows_in(some) for some in spans]

        def pick(block: slice) -> list[Sequence[Found]]:
            table = self.scorer.table(probes[block], self._targets)
            parts = [
                table if len(rows) == len(self.shelf) else table[:, first + rows]
                for first, rows in zip(self.shelf.firsts, chosen, strict=True)
            ]
            found = (best_each(rows, part, k, limit) for rows, part in zip(chosen, parts, strict=True))
            return list(zip(*found, strict=True))

        blocks = threads.slices(len(probes), DISTANCES_AT_ONCE // len(self.shelf))
        return [found for some in threads.spread(pick, blocks) for found in some]
