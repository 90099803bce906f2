"""Ten million rows, whole process.

`python -m benchmarks.huge PART...` runs some of the parts. `updates` needs 20 GB of disk and eleven million inodes;
each of its rows is the mean of the histograms of two real crops. `approximate_query` needs 45 GB.
"""

import shutil
import sys

import numpy as np

import cbir
from benchmarks import approximate, inputs
from benchmarks.harness import CBIR, command, comparisons, race, under, watched, within

MILLION = 1_000_000


def updates():
    (small, _), (large, memory) = measured(1), measured(10)
    for step in small:
        within(f"{step}, 10,000,000 rows", large[step], "1,000,000", small[step], 12)
        under("Its memory beyond the mapped files", memory[step], 2000)


def approximate_query():
    index, queries = approximate.prepared(10 * MILLION)
    approximate.one_shot(index, queries[:200], 10 * MILLION, target=4)
    index.unlink()


def measured(millions):
    """The time and memory of merging ten parts, of a query, and of adding ten photos."""
    rows, photos = inputs.crop_vectors("hsv166")[0], inputs.photos("corel1k")
    count, index = millions * MILLION // 10, inputs.SCRATCH / "huge.h5"
    folders = [inputs.empty_files(f"part{number}", count) for number in range(10)]
    parts = [inputs.SCRATCH / f"part{number}.h5" for number in range(10)]
    for number, (folder, part) in enumerate(zip(folders, parts, strict=True)):
        shutil.rmtree(folder / "new", ignore_errors=True)
        chosen = np.arange(count) * (MILLION // count)
        cbir.write_index(
            part, inputs.names(folder, count), {"hsv166": (rows[chosen] + rows[chosen - number - 1]) / 2}
        )
    index.unlink(missing_ok=True)
    times, memory = {}, {}
    times["`merge`"], memory["`merge`"], _ = watched(CBIR, "merge", *parts, "-o", index)
    for part in parts:
        part.unlink()

    query = CBIR, "query", photos[0], "-i", index
    (times["`query`"],), memory["`query`"] = race(command(*query)), watched(*query)[1]

    cbir.build_index(folders, index, metadata=False)  # The first update opens every file, and is not timed.
    for folder, photo in zip(folders, photos, strict=False):
        (folder / "new").mkdir()
        shutil.copy(photo, folder / "new")
    times["Adding 10 photos"], memory["Adding 10 photos"], _ = watched(CBIR, "index", *folders, "-i", index)
    index.unlink()
    return times, memory


def main(parts=(approximate_query, updates)):
    comparisons()
    for part in parts:
        part()


if __name__ == "__main__":
    main([globals()[name] for name in sys.argv[1:]])
