"""The metrics that SciPy has a like of: top 10 of 100,000 rows, warm, beside SciPy's cdist on float64.

Queries come from photos that are not in the index.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import cbir
from benchmarks import inputs
from benchmarks.harness import comparisons, duration, faster, per_query, row
from cbir.descriptors import Descriptor

KIN = {
    "cityblock": "l1 intersection swain wavelet parts",
    "euclidean": "l2 hellinger cell-l2",
    "sqeuclidean": "sqeuclidean mean-color color-moments",
    "canberra": "canberra chi2 relative-l1",
    "mahalanobis": "mahalanobis quadratic set-quadratic",
    "chebyshev": "linf",
    "minkowski": "minkowski",
    "cosine": "cosine",
    "hamming": "hamming",
    "jensenshannon": "jensen-shannon",
}
OWNERS = {
    "wavelet": "wavelet",
    "parts": "iccv",
    "cell-l2": "lch",
}


def main():
    comparisons()
    kin_of = {metric: kin for kin, metrics in KIN.items() for metric in metrics.split()}
    indexes = {}
    for metric in [*kin_of, "emd"]:
        descriptor = OWNERS.get(metric, "hsv166")
        if descriptor == "hsv166":  # The search benchmark has these already.
            rows, queries = inputs.crop_vectors(descriptor)
            rows = rows[::10]
        else:
            rows, queries = inputs.crop_vectors(descriptor, 100_000)
        if descriptor not in indexes:
            indexes[descriptor] = cbir.open_index(inputs.written(descriptor, rows))
        ours = per_query(partial(indexes[descriptor].search, metric=metric), queries[::50])
        what = f"`{descriptor}/{metric}`"
        if metric == "emd":
            row(what, duration(ours), "", "", "")
            continue
        kin, wide = kin_of[metric], np.array(rows, np.float64)
        options = {
            "minkowski": {"p": 3},
            "mahalanobis": {"VI": np.eye(Descriptor(descriptor).dimensions)},
        }.get(kin, {})
        theirs = per_query(
            partial(cdist, XB=wide, metric=kin, **options), queries[: 3 if options else 10, None]
        )
        faster(what, ours, kin, theirs, 1)
