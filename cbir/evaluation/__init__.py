"""Measuring how good the answers are."""

from cbir.evaluation.results import Result
from cbir.evaluation.runner import evaluate

__all__ = ["Result", "evaluate"]
