"""Exact scans, pruning, fusion, re-ranking, feedback, and the other ways to ask."""
