"""Distances between descriptor vectors: one definition a metric, serving single, batch and pruned scans."""

from cbir.metrics import by_region, cellwise, color_regions, wavelet  # noqa: F401
