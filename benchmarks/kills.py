"""Kill `cbir index` with SIGKILL at random moments, and check that nothing is lost. Linux only.

    python benchmarks/kills.py [--kills 200] [--seed 0]

Each round updates an index after photos were added, changed, renamed and deleted. Publishing is brief, so every
third kill is timed from the moment when it begins.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

from cbir.indexing.build import build_index
from cbir.indexing.checkpoint import Checkpoint
from cbir.store.reader import read_index

DESCRIPTORS = ["hsv166", "hist:space=rgb,bins=16x16x16"]
INDEX, CHECKPOINT = Path("cbir.h5"), Path("cbir.h5.checkpoint")
FORK = multiprocessing.get_context("fork")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, moments = random.Random(arguments.seed), Counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = prepare()
        spans = {anchor: timed_run(anchor) for anchor in (False, True)}
        while moments.total() < arguments.kills:
            from_publishing = moments.total() % 3 == 2
            process, lifeline = start(from_publishing)
            time.sleep(chance.uniform(0, spans[from_publishing]))
            process.kill()
            process.join()
            require(lifeline.poll(10), "a worker outlived its parent")
            if process.exitcode:  # Otherwise the run was over before the kill, which does not count.
                moments[check_and_resume(work)] += 1
    print(f"{moments.total()} kills, nothing lost:", ", ".join(f"{n} {when}" for when, n in moments.items()))


def prepare():
    """Make `old.h5`, change the photos, and make `clean.h5`. Gives how many photos an update must decode."""

    def put(name, seed):
        coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
        Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC).save(f"photos/{name}.jpg")

    os.mkdir("photos")
    for number in range(100):
        put(number, number)
    build_index("photos", "old.h5", DESCRIPTORS)
    for number in range(10):
        os.remove(f"photos/{number}.jpg")
        os.rename(f"photos/{number + 10}.jpg", f"photos/renamed-{number}.jpg")
    for number in range(90, 290):
        put(number, 1000 + number)
    build_index("photos", "clean.h5", DESCRIPTORS)
    return 200


def start(until_publishing):
    """Begin an update of the old index. Also gives a pipe that closes when the last of its processes ends."""
    shutil.copyfile("old.h5", INDEX)
    lifeline, theirs = FORK.Pipe(duplex=False)
    process = FORK.Process(target=build_index, args=("photos", INDEX), kwargs={"jobs": 2})
    process.start()
    theirs.close()
    while until_publishing and process.is_alive() and not has_draft():
        time.sleep(0.0002)
    return process, lifeline


def has_draft():
    return any(CHECKPOINT.glob("next-index*"))


def timed_run(from_publishing):
    process, _ = start(from_publishing)
    started = time.perf_counter()
    process.join()
    return time.perf_counter() - started


def check_and_resume(work):
    """Check what a kill left and what the next run makes of it. Gives the stage at which the kill came."""
    store, publishing = read_index(INDEX), has_draft()
    published = contents(INDEX) == contents("clean.h5")
    require(published or INDEX.read_bytes() == Path("old.h5").read_bytes(), "the index is not whole")
    done = work if published else min(map(len, Checkpoint(CHECKPOINT, store.descriptors.values()).records))
    require(done == work or not publishing, "work was not checkpointed")
    require(build_index("photos", INDEX, jobs=2).described == work - done, "photos were decoded again")
    require(contents(INDEX) == contents("clean.h5"), "the result differs from a clean build")
    require(not CHECKPOINT.exists(), "the checkpoint was left behind")
    if published or publishing:
        return "after publishing" if published else "while publishing"
    return "while describing" if done else "before the first checkpoint"


def contents(path):
    store = read_index(path)
    store.verify()
    matrices = [store.matrix(name).values.tobytes() for name in store.descriptors]
    records = store.catalogue.records.copy()
    records["volume"] = 0  # Only which rows share a number matters.
    return list(store.catalogue), records.tobytes(), matrices


def require(condition, failure):
    if not condition:
        raise SystemExit(f"FAILED: {failure}")


if __name__ == "__main__":
    main()
