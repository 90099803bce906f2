"""What all metrics share. A metric is a distance between vectors: smaller is closer.

In the definitions, q is the query's vector and t a stored one. A metric that makes no sense for a descriptor is
refused, and the error names those that do.

A search returns what measuring every stored vector would return. A distance is computed in float64 and rounded to
float32, the precision of the vectors; the metrics that belong to one descriptor, and `cell-l2`, add up in a fixed order
instead. So one query, a batch and `eval` agree, and equal distances tie. Tied images are listed by path. An image is at
0 from itself, except by `dot`.

Fast formulas such as q·q + t·t − 2 q·t lose their digits when two vectors are close or share a large offset. Such pairs
are measured again by the definition, so `l2` puts [1.7e9, 500] at 500 from [1.7e9, 0].

A metric that learns from the collection makes one pass over it for each open index, and its distances change as
pictures are added.
"""

from collections.abc import Sequence

from cbir import plugins, spec
from cbir.errors import UnsuitableMetric, unknown
from cbir.metrics.base import METRICS, Bound, Form, Metric, Part, TableBound, metric
from cbir.metrics.matrix import LARGEST, Matrix

__all__ = [
    "LARGEST",
    "METRICS",
    "Bound",
    "Form",
    "Matrix",
    "Metric",
    "Part",
    "TableBound",
    "canonical",
    "metric",
    "suitable",
]

# A metric's module is imported, and so registers it, on first use.
METRICS.declare(
    __name__,
    {
        "blobworld": ["blobworld"],
        "colors": ["hamming", "mean-color", "color-moments", "emd"],
        "imagerover": ["imagerover"],
        "inner": ["dot", "sqeuclidean", "l2", "cosine"],
        "mapped_cosine": ["tf-idf"],
        "minkowski": ["minkowski", "linf", "canberra", "relative-l1"],
        "mpeg7": ["dominant-color", "color-layout", "edge-histogram", "contour-shape"],
        "overlap": ["l1", "intersection", "swain", "chi2", "hellinger", "jensen-shannon"],
        "photobook": ["modal-shape", "wold"],
        "principal": ["pca", "whitened"],
        "quadratic": ["quadratic", "set-quadratic", "mahalanobis"],
        "regions": ["cell-l2", "by-region", "color-regions", "parts"],
        "scaled": ["scaled-l1", "scaled-l2"],
        "sketch": ["sketch"],
        "tanimoto": ["tanimoto"],
        "visualseek": ["visualseek"],
        "wavelet": ["wavelet"],
    },
)


def canonical(text: str) -> str:
    """The canonical spec of a metric such as `minkowski:p=3`."""
    kind, options = _read(text)
    return spec.canonical(kind.name, options, kind.__init__)


def suitable(text: str, form: Form, descriptor: str, collection: Sequence[Matrix]) -> Metric:
    """The metric, ready to compare a descriptor's vectors, provided that it makes sense for them."""
    kind, options = _read(text)
    if not kind.suits(form):
        others = ", ".join(sorted(name for name, other in METRICS.items() if other.suits(form)))
        raise UnsuitableMetric(
            f"the metric {kind.name} makes no sense for {descriptor}; choose from {others}"
        )
    chosen = kind(form, **options)
    chosen.fit(collection)
    return chosen


def _read(text: str) -> tuple[type[Metric], spec.Options]:
    name, options = spec.split(text)
    if not plugins.is_known(name, METRICS):
        raise unknown("metric", name, METRICS)
    return METRICS[name], spec.read_options(name, options, METRICS[name].__init__)
