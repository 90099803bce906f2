"""Building and updating indexes.

`build` runs an update: `scope` says which folders it follows, `discovery` finds their files, `update` works out
which of those lack vectors, `workers` or a `cluster` run `extraction` on them, and the results wait in a
`checkpoint` until the new index is written. `merge` and `vectors` write an index from vectors that already exist.
"""
