"""Fitting the perceptron to a table of evidence, and choosing its threshold by the rate of false hits."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cbir.arrays import Floats, Ints, Mask
from cbir.keypoints.evidence import MEASURES, weigh
from cbir.keypoints.verification import Model
from fitting.verification.trials import Trial

FALSE_HITS = 0.005
"""The share of simulated queries that may get a false hit. Most of them are made to invite one."""

_HIDDEN = 12
_DECAY = 12
_STARTS = 6  # One fit's rare mistakes depend on where it started, so several are averaged.
_FOLDS = 5
_COST_OF_A_FALSE_HIT = 3
_MISLABELLED = 0.01  # Two photos of one class may show one design. This bounds what such a pair can cost.


class Table(NamedTuple):
    """The N candidates of Q queries."""

    evidence: Floats
    """(N, E)."""
    is_true: Mask
    queries: Ints
    rows: Ints
    collections: Ints
    kinds: list[str]
    """Of the Q queries."""

    @classmethod
    def of(cls, collections: Iterable[Iterable[Trial]]) -> "Table":
        lines = []
        kinds: list[str] = []
        for number, trials in enumerate(collections):
            for trial in trials:
                lines += [
                    (evidence.numbers(), is_true, len(kinds), candidate.row, number)
                    for is_true, candidate in trial.candidates
                    if (evidence := weigh(candidate))
                ]
                kinds.append(trial.kind)
        return cls._make([*map(np.array, zip(*lines, strict=True)), kinds])


def fit(table: Table) -> tuple[Model, Mask]:
    """The model, and which candidates it accepts when their collections are held out of the fit."""
    scores = np.empty(len(table.is_true))
    for fold in range(_FOLDS):
        out = table.collections % _FOLDS == fold
        scores[out] = perceptron(table.evidence[~out], table.is_true[~out]).margins(table.evidence[out])
    worst = np.full(len(table.kinds), -np.inf)
    np.maximum.at(worst, table.queries[~table.is_true], scores[~table.is_true])
    cut = np.sort(worst)[-1 - int(FALSE_HITS * len(worst))]
    model = perceptron(table.evidence, table.is_true)
    return model._replace(threshold=model.threshold + cut), scores > cut


def perceptron(evidence: Floats, is_true: Mask) -> Model:
    """The mean of several fits, which is one perceptron with all their hidden units. Its threshold is even odds."""
    weights, biases, outputs, thresholds = zip(
        *(_fit_from(seed, evidence, is_true) for seed in range(_STARTS)), strict=True
    )
    return Model(
        np.hstack(weights), np.hstack(biases), np.hstack(outputs) / _STARTS, float(np.mean(thresholds))
    )


def _fit_from(seed: int, evidence: Floats, is_true: Mask) -> Model:
    """Logistic regression through a hidden layer, with weight decay."""
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0)
    inputs, count = (evidence - mean) / deviation, evidence.shape[1]
    signs, costs = np.where(is_true, 1, -1), np.where(is_true, 1, _COST_OF_A_FALSE_HIT)

    def unpacked(numbers: Floats) -> Model:
        layers = numbers[:-1].reshape(-1, _HIDDEN)
        return Model(layers[:count], layers[count], layers[count + 1], numbers[-1])

    decays = _DECAY * np.append(np.repeat([*[1] * count, 0, 0.1], _HIDDEN), 0)

    def loss_and_gradient(numbers: Floats) -> tuple[float, Floats]:
        weights, biases, outputs, threshold = unpacked(numbers)
        hidden = np.tanh(inputs @ weights + biases)
        right = expit(signs * (hidden @ outputs - threshold))
        likelihoods = _MISLABELLED + (1 - _MISLABELLED) * right
        by_score = -costs * signs * (1 - _MISLABELLED) * right * (1 - right) / likelihoods
        by_sum = np.outer(by_score, outputs) * (1 - hidden**2)
        gradient = np.append([*inputs.T @ by_sum, by_sum.sum(axis=0), by_score @ hidden], -by_score.sum())
        return -costs @ np.log(likelihoods) + decays @ numbers**2, gradient + 2 * decays * numbers

    start = np.random.default_rng(seed).normal(0, 0.3, len(decays))
    best = unpacked(
        minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 120}).x
    )
    weights = best.weights / deviation[:, None]
    return best._replace(weights=weights, biases=best.biases - mean @ weights)


def as_json(model: Model) -> str:
    """With a line for each measure."""

    def line(name: str, numbers: Floats | float) -> str:
        return f'"{name}": {json.dumps(np.round(numbers, 4).tolist())}'

    weights = ",\n    ".join(map(line, MEASURES, model.weights))
    rest = ",\n  ".join(line(name, getattr(model, name)) for name in model._fields[1:])
    return f'{{\n  "weights": {{\n    {weights}\n  }},\n  {rest}\n}}\n'
