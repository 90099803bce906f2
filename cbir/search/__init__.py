"""Searching an index.

A query goes through these files: `index` is the Python interface; `query` turns what the user asks into vectors;
`method` says how vectors are compared; and `searcher` finds the nearest rows of the `collection`, by
the exact `scan` of one query or of a `batch`.
"""
