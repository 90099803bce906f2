"""Building and updating indexes.

`build` turns a request into a `target`, and then runs four steps, each once:

    listing      lists the disk
    plan         decides what each row of the next index is, and where its vectors come from
    describing   computes those that are lacking, by `extraction` in `workers` or on a `cluster`, into a `checkpoint`
    writing      puts it all together as the next index

`importing` makes the same kind of plan for vectors that were computed elsewhere, and `merge` joins indexes.
"""
