"""Whether one result is really better than another on the same queries."""

import numpy as np

from cbir.evaluation.results import Comparison, Result
from cbir.threads import slices

RESAMPLES = 2000
_BLOCK = 1 << 20  # Draws held at once.


def compared(result: Result, other: Result) -> Result:
    """`result` with its lead over `other`. The bootstrap is seeded, so that a run can be repeated."""
    differences = result.per_query[result.headline] - other.per_query[result.headline]
    random, queries = np.random.default_rng(0), len(differences)
    means = [
        differences.take(random.integers(queries, size=(block.stop - block.start, queries))).mean(axis=1)
        for block in slices(RESAMPLES, _BLOCK // queries)
    ]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975]).tolist()
    return result._replace(
        comparison=Comparison(other.label, result.headline, float(differences.mean()), low, high)
    )
