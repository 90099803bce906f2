"""Bars and baselines, which turn an evaluation into a check. A score that is not a number passes neither."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cbir.errors import CbirError, UsageError
from cbir.evaluation.measures import lower_is_better, printed_name
from cbir.evaluation.results import Result
from cbir.evaluation.truth.documents import read_json
from cbir.evaluation.truth.rows import read_text

log = logging.getLogger("cbir")

_ROUNDING = 1e-9  # A mean of exactly 0.6 may be summed to just under it.


class Bar(NamedTuple):
    """The worst value that a measure may have."""

    measure: str
    value: float

    @classmethod
    def parse(cls, text: str) -> "Bar":
        """From `P@20=0.6`."""
        name, _, number = text.partition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UsageError(f"{text!r} is not a bar; write a measure and a number, as in 'P@20=0.6'")
        return cls(printed_name(name), value)

    def misses(self, results: Sequence[Result]) -> Iterator[str]:
        """A line for each result that is worse. With feedback, only those that had it are held to it."""
        rounds = max(result.feedback for result in results)
        for result in (result for result in results if result.feedback == rounds):
            score = result.measures[self.measure]
            if not _loss(self.measure, self.value, score) <= _ROUNDING:
                side = "over" if lower_is_better(self.measure) else "under"
                yield f"{result.label}: {self.measure} is {score:.6g}, {side} the bar of {self.value:g}"


class Baseline:
    """The output of an earlier `cbir eval -f jsonl`."""

    def __init__(self, file: str | os.PathLike[str], tolerance: float = 0) -> None:
        if not 0 <= tolerance < math.inf:
            raise UsageError("the tolerance must be a number, 0 or more")
        self.source, self.tolerance = os.fspath(file), tolerance
        self._records: list[dict[str, Any]] = read_json(read_text(file), self.source)
        if not self._records or not all(map(_is_summary, self._records)):
            raise CbirError(
                f"{self.source} is not a baseline; save one with `cbir eval -f jsonl`, a line a method"
            )

    def change(self, result: Result) -> float | None:
        """How far the headline measure has risen, if the baseline has it."""
        before = self._scores(result).get(result.headline)
        return None if before is None else result.measures[result.headline] - before

    def misses(self, results: Sequence[Result]) -> list[str]:
        """A line for each shown measure that is worse by more than the tolerance."""
        protocols = sorted({record["protocol"] for record in self._records})
        if (protocol := results[0].protocol) not in protocols:
            raise CbirError(f"{self.source} is scored as {protocols[0]}, not {protocol}; save it again")
        if not any(map(self._scores, results)):
            methods = ", ".join(dict.fromkeys(record["method"] for record in self._records))
            raise CbirError(f"{self.source} shares no method and measure with this run; it holds {methods}")
        self._note_differences(results)
        return [
            f"{result.label}: {name} went from {before:.6g} to {now:.6g}, past the tolerance"
            for result in results
            for name, before in self._scores(result).items()
            if not _loss(name, before, now := result.measures[name]) <= self.tolerance + _ROUNDING
        ]

    def _record(self, result: Result) -> dict[str, Any]:
        """The last line about the same thing as `result`, or an empty one."""
        same = (
            record
            for record in reversed(self._records)
            if (record["method"], record["protocol"]) == (result.method, result.protocol)
            and record.get("feedback", 0) == result.feedback
        )
        return next(same, {})

    def _scores(self, result: Result) -> dict[str, float]:
        record = self._record(result)
        scores = {name: record[name] for name in result.shown if name in record}
        for name, score in scores.items():
            if not isinstance(score, int | float):
                raise CbirError(
                    f"{self.source}: {name} of {result.method} is not a number; save the baseline again"
                )
        return scores

    def _note_differences(self, results: Sequence[Result]) -> None:
        for result in results:
            if not self._scores(result):
                log.warning(f"{result.label} is not in {self.source}, and is not checked")
            elif (queries := self._record(result).get("queries", result.queries)) != result.queries:
                log.warning(
                    f"{result.label} had {queries} queries in {self.source}, and has {result.queries} now"
                )
        for method in sorted(
            {record["method"] for record in self._records} - {result.method for result in results}
        ):
            log.warning(f"{method} is in {self.source}, but not in this run")


def _is_summary(record: object) -> bool:
    return (
        isinstance(record, dict)
        and all(isinstance(record.get(key), str) for key in ("method", "protocol"))
        and not record.keys() & {"query", "class"}
    )


def _loss(measure: str, before: float, now: float) -> float:
    return now - before if lower_is_better(measure) else before - now
