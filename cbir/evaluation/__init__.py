"""Measuring how good the answers are.

`runner.evaluate` reads the ground truth (`truth/`) into queries and a gallery (`task`), finds the ranks of each
query's relevant images (`ranking`), and scores them (`measures`).
"""

from cbir.evaluation.results import Result
from cbir.evaluation.runner import evaluate
from cbir.evaluation.truth import RowLabels, read_labels

__all__ = ["Result", "RowLabels", "evaluate", "read_labels"]
