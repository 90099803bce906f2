"""Copies of photos: `duplicates` within an index, and `diff` between some files and an index.

One rule decides both: a file is spare only if everything in it, and beside it, is in a keeper that is sure to stay.
When in doubt, it is not spare. Read `proof` first, and then `groups` or `diff`.

    candidates, sameness          which pairs are worth reading, and whether two files are one picture
    pixels, remake, rule          the decoded frames, a copy made again from its source, and how near it must come
    sample, resampling, compression   the steps of a remake
    files, indexed                files as they are on the disk now, and the rows that name them
    companions                    the files that share a picture's name
    disposable, mounts            keepers that cannot be relied on: in a trash, or the file itself seen twice
    protection, catalogues        the files that must stay
    preference, keepers           which of several copies is kept
    groups, folders               `duplicates`
    similar, bursts, likeness     look-alikes, which are shown on request and are never spare
    diff, videos                  the same rule, for files outside the index
    moving, importing, transfer   `--move-to` and `--copy-to`
"""
