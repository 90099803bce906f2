"""Searching an index.

`searcher` runs a query from start to end: `encoding` turns it into vectors, `filters` choose the rows, `keypoint_term`
verifies pictures, `ranking` finds the nearest by the `method`, `rerank` reorders them, and `rows` looks at their files.
`columns` holds what is known of each row, and `conditions` the filters on that.
"""
