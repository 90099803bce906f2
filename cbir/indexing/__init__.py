"""Building and updating indexes.

`build` runs an update: `discovery` finds the files, `update` works out which of them lack vectors, `workers`
run `extraction` on those, and the results wait in a `checkpoint` until the new index is written.
"""
