"""`--fail-under` and `--baseline`, which make an evaluation a pass-or-fail check. A score of NaN fails both."""

import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from cbir.errors import CbirError, UsageError
from cbir.evaluation.measures import lower_is_better, printed_name
from cbir.evaluation.results import Result
from cbir.evaluation.truth.documents import read_json
from cbir.tables import read_text

log = logging.getLogger("cbir")

_ROUNDING = 1e-9  # A mean of exactly 0.6 may be summed to just under it.
_SETTINGS = {"fusion": "gauss", "rerank": None, "feedback": 0, "approximate": False}
"""Settings that must match for two rows to be compared, with the defaults that a baseline leaves out."""
_CONDITIONS = {"size": "working size", "truth": "ground truth or gallery"}
"""What must not have changed since the baseline. A baseline that cbir 1.0 saved records neither."""


class Gates:
    """The bars and the baseline of one run, which are read before any work is done."""

    def __init__(self, bars: Sequence[str], baseline: str | None, tolerance: float | None) -> None:
        if tolerance is not None and baseline is None:
            raise UsageError("--tolerance needs --baseline; for a fixed bar, use --fail-under")
        self._bars = list(map(Bar.parse, bars))
        self.measures = [bar.measure for bar in self._bars]
        self.baseline = None if baseline is None else Baseline(baseline, tolerance or 0)

    def misses(self, results: Sequence[Result]) -> list[str]:
        """A line for each check that fails."""
        missed = [miss for bar in self._bars for miss in bar.misses(results)]
        return missed + (self.baseline.misses(results) if self.baseline else [])


class Bar(NamedTuple):
    """The worst value that a measure may have."""

    measure: str
    value: float
    method: str = ""
    """The method that the bar applies to, or "" for all methods."""

    @classmethod
    def parse(cls, text: str) -> "Bar":
        """From `P@20=0.6` or `blend:P@20=0.6`. A method may itself hold colons and equals signs."""
        start, _, number = text.rpartition("=")
        method, _, name = start.rpartition(":")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not (name and math.isfinite(value)):
            raise UsageError(f"{text!r} is not a bar; write a measure and a number, as in 'P@20=0.6'")
        return cls(printed_name(name), value, method.strip())

    def misses(self, results: Sequence[Result]) -> Iterator[str]:
        """A line for each result that misses the bar. With feedback, only results that had it are checked."""
        rounds = max(result.feedback for result in results)
        held = [result for result in results if result.feedback == rounds and self._is_for(result)]
        if not held:
            methods = ", ".join(dict.fromkeys(result.method for result in results))
            yield f"{self.method} has a bar, but is not scored; this run has {methods}"
        for result in held:
            score = result.measures[self.measure]
            if not _loss(self.measure, self.value, score) <= _ROUNDING:
                side = "over" if lower_is_better(self.measure) else "under"
                yield f"{result.label}: {self.measure} is {score:.6g}, {side} the bar of {self.value:g}"

    def _is_for(self, result: Result) -> bool:
        """Whether the bar names no method, or this one, with or without its metrics."""
        bare = re.sub(r"/[^/+@]*(?=[+@]|$)", "", result.method)
        return self.method in ("", bare, result.method, result.label)


class Baseline:
    """The output of an earlier `cbir eval -f jsonl`.

    Rows are compared if their method, protocol and `_SETTINGS` agree. `tolerance` is the absolute drop that passes.
    A row or measure that the baseline lacks gets a notice, and is not checked.
    """

    def __init__(self, file: str | os.PathLike[str], tolerance: float = 0) -> None:
        if not 0 <= tolerance < math.inf:
            raise UsageError("the tolerance must be a number, 0 or more")
        self.source, self.tolerance = os.fspath(file), tolerance
        self._records: list[dict[str, Any]] = read_json(read_text(file), self.source)
        if not self._records or not all(map(_is_summary, self._records)):
            raise CbirError(f"{self.source} is not a baseline; save one with `cbir eval -f jsonl`")

    def change(self, result: Result) -> float | None:
        """How far the headline measure has risen, if the baseline has it."""
        before = self._scores(result).get(result.headline)
        return None if before is None else result.measures[result.headline] - before

    def misses(self, results: Sequence[Result]) -> list[str]:
        """A line for each shown measure that is worse by more than the tolerance, and each method that is gone."""
        protocols = sorted({record["protocol"] for record in self._records})
        if not any(result.protocol in protocols for result in results):
            raise CbirError(
                f"{self.source} is scored as {protocols[0]}, not {results[0].protocol}; save it again"
            )
        for result, key in product(results, _CONDITIONS):
            if (before := self._record(result).get(key, now := getattr(result, key))) != now:
                raise CbirError(
                    f"{self.source} scores {result.label} with another {_CONDITIONS[key]} ({before}, and now {now}), "
                    "so the figures do not compare; save it again"
                )
        gone = [record for record in self._records if not any(_is_about(record, each) for each in results)]
        for record in gone:  # One file may hold the baselines of several ground truths.
            if record["protocol"] not in (result.protocol for result in results):
                log.warning(
                    f"{_label(record)} is in {self.source} as {record['protocol']}, which is not checked"
                )
        lost = [_label(record) for record in gone if any(record["protocol"] == r.protocol for r in results)]
        if not lost and not any(map(self._scores, results)):
            raise CbirError(f"{self.source} shares no measure with this run; save it again")
        self._note_differences(results)
        return [f"{label} is in {self.source}, but is no longer scored" for label in dict.fromkeys(lost)] + [
            f"{result.label}: {name} went from {before:.6g} to {now:.6g}, worse by {loss:.2g}"
            for result in results
            for name, before in self._scores(result).items()
            if not (loss := _loss(name, before, now := result.measures[name])) <= self.tolerance + _ROUNDING
        ]

    def _record(self, result: Result) -> dict[str, Any]:
        """The baseline's last line for this method and settings, preferring one whose `_CONDITIONS` agree; or {}."""
        same = [record for record in reversed(self._records) if _is_about(record, result)]
        return max(same, key=lambda record: _conditions_agree(record, result), default={})

    def _scores(self, result: Result) -> dict[str, float]:
        record = self._record(result)
        scores = {
            name: record[name]
            for name in result.shown
            if name in record and _conditions_agree(record, result)
        }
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
                continue
            if new := [name for name in result.shown if name not in self._scores(result)]:
                log.warning(
                    f"{result.label} has no {', '.join(new)} in {self.source}, so that is not checked"
                )
            if (queries := self._record(result).get("queries", result.queries)) != result.queries:
                log.warning(
                    f"{result.label} had {queries} queries in {self.source}, and has {result.queries} now"
                )


def _is_about(record: dict[str, Any], result: Result) -> bool:
    defaults = {"method": "", "protocol": "", **_SETTINGS}
    return all(record.get(key, default) == getattr(result, key) for key, default in defaults.items())


def _conditions_agree(record: dict[str, Any], result: Result) -> bool:
    return all(record[key] == getattr(result, key) for key in _CONDITIONS if key in record)


def _label(record: dict[str, Any]) -> str:
    return " ".join([record["method"], *(f"--{key} {record[key]}" for key in _SETTINGS if record.get(key))])


def _is_summary(record: object) -> bool:
    return (
        isinstance(record, dict)
        and all(isinstance(record.get(key), str) for key in ("method", "protocol"))
        and not record.keys() & {"query", "class"}
    )


def _loss(measure: str, before: float, now: float) -> float:
    return now - before if lower_is_better(measure) else before - now
