"""Copies of photos: `duplicates` within an index, and `diff` between some files and an index.

One rule decides both: a file is spare only if another file, which stays, shows everything that it shows.
When in doubt, it is not spare. From the cheapest test to the dearest:

    candidates   near vectors and near sketches choose the few pairs that are worth reading in full
    pixels       do two pictures differ by no more than resizing and compression explain?
    spots        does one small spot, such as a digit, differ more than the rest?
    detail       which of two such copies has more real detail?
    captions     what someone wrote into a file's metadata, which its keeper must have too
    files        what the disk and the metadata say, and so which of two files may replace the other
    groups       the keepers of an index, each with its spare files
    similar      edits and bursts, which are shown on request and are never spare
    diff         the same rule, for files outside the index
    unread       videos and other files that `diff` can compare only by their bytes
"""
