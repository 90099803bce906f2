"""Distances between descriptor vectors: one definition a metric, serving single, batch and pruned scans."""
