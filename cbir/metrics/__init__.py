"""Distances between vectors: one definition a metric, serving single, batch and pruned scans.

Importing a metric's module registers it.
"""

from collections.abc import Sequence

from cbir import spelling
from cbir.errors import UnsuitableMetric, unknown
from cbir.metrics import (  # noqa: F401
    by_region,
    cellwise,
    color_regions,
    colors,
    emd,
    inner,
    minkowski,
    overlap,
    parts,
    quadratic,
    wavelet,
)
from cbir.metrics.base import METRICS, Metric
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows

__all__ = ["METRICS", "Form", "Metric", "Rows", "canonical", "suitable"]


def canonical(text: str) -> str:
    """The one spelling of a metric such as `minkowski:p=3`."""
    kind, options = _read(text)
    return spelling.spell(kind.name, options, kind.__init__)


def suitable(text: str, form: Form, descriptor: str, collection: Sequence[Rows]) -> Metric:
    """The metric, ready to compare a descriptor's vectors, provided that it makes sense for them."""
    kind, options = _read(text)
    if not kind.suits(form):
        others = ", ".join(sorted(name for name, other in METRICS.items() if other.suits(form)))
        raise UnsuitableMetric(
            f"the metric {kind.name} makes no sense for {descriptor}; choose from {others}"
        )
    metric = kind(form, **options)
    metric.fit(collection)
    return metric


def _read(text: str) -> tuple[type[Metric], spelling.Options]:
    name, options = spelling.split(text)
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name], spelling.read_options(name, options, METRICS[name].__init__)
