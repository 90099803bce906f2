"""`keypoints` and `cbir match`: accuracy, false hits, size and speed. Name some of `PARTS` to run only those."""

import inspect
import io
import os
import pickle
import random
import statistics
import subprocess
import sys
import time
import zlib
from functools import cache

import numpy as np
from PIL import Image, ImageOps

import cbir
from benchmarks import distractors, furniture, inputs, sightings
from benchmarks.distractors import FOLDER
from benchmarks.harness import (
    BARE_IMPORTS,
    CBIR,
    PEERS,
    command,
    comparisons,
    faster,
    header,
    missed,
    race,
    row,
    under,
    watched,
    within,
)
from benchmarks.inputs import DATA
from cbir.images.decode import load
from cbir.keypoints import features
from cbir.search.keypoint_term import KeypointTerm

SETS = "covers/reference", "ukbench1000", "corel1k"


def indexed(name):
    cbir.build_index(DATA / name, file := FOLDER / f"{name.split('/')[0]}.h5", ["blend", "keypoints", "vlad"])
    return file


@cache
def questions():
    """For each kind of query, its pictures with the path that each should find first (None for no hit at all)."""
    script = DATA.parent / "cases" / "pictures.py"
    cases = inputs.made("cases", lambda folder: subprocess.run([sys.executable, script, folder], check=True))
    kinds = {"covers": {path: DATA / SETS[0] / path.name for path in inputs.photos("covers/photos")}}
    for path in sorted((cases / "edited").glob("*/*.jpg")):
        kinds.setdefault(path.parent.name, {})[path] = DATA / "corel1k" / path.name.removeprefix("of-")
    return kinds | {"captioned": dict.fromkeys(inputs.photos("captioned"))}


@cache
def extracted():
    """The features of every query, which are computed once."""
    file = FOLDER / f"queries-{zlib.crc32(inspect.getsource(features).encode()):x}.pickle"
    known = pickle.loads(file.read_bytes()) if file.exists() else {}
    if new := [path for kind in questions().values() for path in kind if path not in known]:
        known |= {path: features.of_picture(load(path, features.SIZE)) for path in new}
        file.write_bytes(pickle.dumps(known))
    return known


def searcher(files):
    """A function from a query's features to the paths of its verified hits."""
    collection = cbir.open_index(files).collection
    matcher = KeypointTerm(collection).matcher
    return lambda query: [os.fsdecode(collection.path(hit.row)) for hit in matcher.search(query)[1]]


def right(search, step=1):
    """For each kind, whether each query (or every `step`th) gets the right answer."""
    return {
        kind: [
            search(extracted()[path])[:1] == ([str(wanted)] if wanted else [])
            for path, wanted in list(pairs.items())[::step]
        ]
        for kind, pairs in questions().items()
    }


def score(what, results, target, at_most=False):
    share = sum(results) / len(results)
    verdict = f"{'≤' if at_most else '≥'} {target:.1%}" + missed(
        share > target if at_most else share < target
    )
    row(what, f"{sum(results)} of {len(results)}", f"{share:.1%}", verdict)


def scores(where, results):
    for kind, each in results.items():
        if wrong := [path for path, is_right in zip(questions()[kind], each, strict=True) if not is_right]:
            print("wrong:", *(f"{path.parent.name}/{path.name}" for path in wrong), file=sys.stderr)
    covers, unrelated = results.pop("covers"), results.pop("captioned")
    worst = min(results, key=lambda kind: sum(results[kind]))
    score(f"{where}: `covers`, the right scan first and verified", covers, 0.99)
    score(
        f"{where}: `edited`, the original first and verified",
        [each for kind in results.values() for each in kind],
        0.97,
    )
    score(f"{where}: its worst kind, {worst}", results[worst], 0.88)
    score(
        f"{where}: `captioned`, queries with a false hit",
        [not each for each in unrelated],
        0.005,
        at_most=True,
    )


def accuracy():
    header("What", "Count", "Share", "Target")
    scores("2,100 pictures", right(searcher([indexed(name) for name in SETS])))


def unseen():
    """Hard edits of other photos, and photos that should match nothing."""
    index, rng = cbir.open_index([indexed(name) for name in SETS]), np.random.default_rng(0)
    found = []
    for path in inputs.photos("ukbench1000")[5::10]:
        image = ImageOps.mirror(inputs.crop(Image.open(path), rng, 0.6)).convert("L")
        image = image.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, expand=True, fillcolor="white")
        image.save(copy := io.BytesIO(), "JPEG", quality=40)
        found.append(any(path.samefile(hit.path) for hit in index.match(copy.getvalue())))
    header("What", "Count", "Share", "Target")
    score("UKBench, cropped, mirrored, turned, grey and at quality 40: found", found, 0.88)
    # UKBench has a stop sign, which those of `training` rightly match.
    others = [path for path in inputs.photos("training")[::6] if path.parent.name != "stop_sign"]
    false = [bool(index.match(path)) for path in others]
    score("`training` but for stop signs, queries with a hit", false, 0.005, at_most=True)


def in_use():
    """The queries of `sightings.py`."""
    (folder := FOLDER / "sightings").mkdir(parents=True, exist_ok=True)
    stage = sightings.Stage(folder, seed=1)
    cbir.build_index(
        [folder, DATA / "camera"], file := FOLDER / "sightings.h5", ["blend", "keypoints", "vlad"]
    )
    index, false = cbir.open_index([file, *map(indexed, SETS)]), []
    header("Query", "Pictures found")
    for kind, count in sightings.KINDS.items():
        found = []
        for image, shown in (kind(stage) for _ in range(count)):
            image.save(copy := io.BytesIO(), "JPEG", quality=80)
            hits, wanted = (
                {os.path.realpath(hit.path) for hit in index.match(copy.getvalue())},
                set(map(os.path.realpath, shown)),
            )
            found += [path in hits for path in wanted]
            false.append(bool(hits - wanted))
        if found:
            row(kind.__name__.replace("_", " "), f"{sum(found)} of {len(found)}")
    print()
    header("What", "Count", "Share", "Target")
    score("Those queries, and others of nothing indexed: a false hit", false, 0.005, at_most=True)


def shared_furniture():
    """Each picture, and a snapshot of it, against an index of others with the same furniture."""

    def make(folder):
        photos, rng = iter(inputs.photos("captioned")[150:]), random.Random(7)
        for kind in furniture.KINDS:
            for number in range(8):
                kind(Image.open(next(photos)).convert("RGB"), rng).save(
                    folder / f"{kind.__name__}-{number}.jpg"
                )

    folder = inputs.made(f"furniture-{len(furniture.KINDS)}", make)
    cbir.build_index(folder, file := FOLDER / f"{folder.name}.h5", "keypoints")
    index, rng, paths = cbir.open_index(file), random.Random(7), sorted(folder.iterdir())
    header("What", "Count", "Share", "Target")
    for name, seen in (
        ("as it is", lambda image: image),
        ("a snapshot", lambda image: furniture.snapshot(image, rng)),
    ):
        hits = {
            path.name: [os.path.basename(hit.path) for hit in index.match(seen(Image.open(path)))]
            for path in paths
        }
        first = sum(found[:1] == [own] for own, found in hits.items())
        row(
            f"Shared furniture, {name}: itself first",
            f"{first} of {len(hits)}",
            f"{first / len(hits):.1%}",
            "",
        )
        false = [bool(set(found) - {own}) for own, found in hits.items()]
        score(f"Shared furniture, {name}: a false hit", false, 0, at_most=True)


def strips():
    """Each of the 16 panels of a comic strip and of a panorama."""
    panels = [ImageOps.fit(Image.open(path), (768, 512)) for path in inputs.photos("captioned")[:32]]
    shapes = {"768×8192": (panels[:16], np.vstack), "12288×512": (panels[16:], np.hstack)}

    def make(folder):
        for name, (some, stack) in shapes.items():
            Image.fromarray(stack(some)).save(folder / f"{name}.jpg", quality=90)

    index = cbir.open_index(inputs.indexed(inputs.made("strips", make), "keypoints"))
    header("Strip", "Panels found")
    for name, (some, _) in shapes.items():
        found = [
            [os.path.basename(hit.path) for hit in index.match(each)] == [f"{name}.jpg"] for each in some
        ]
        row(name, f"{sum(found)} of {len(found)}")


def many_copies():
    photo = inputs.photos("corel1k")[200]

    def make(folder):
        for number in range(1200):
            (folder / f"{number}.jpg").write_bytes(photo.read_bytes() + b"%d" % number)

    index = cbir.open_index(inputs.indexed(inputs.made("copies-of-one", make), "keypoints"))
    first, every = race(lambda: index.match(photo, 1), lambda: index.match(photo), rounds=1)
    comparisons()
    faster("The first of 1,200 copies", first, "all of them", every)


def fusion():
    header("Method", "UKBench N-S (target 3.93)", "Corel mAP (target 0.70)")
    sets = [
        (cbir.open_index(indexed(name)), truth)
        for name, truth in (("ukbench1000", "ukbench"), ("corel1k", "corel"))
    ]
    for method in "blend", "vlad", "blend+keypoints":
        results = [cbir.evaluate(index, truth, method)[0] for index, truth in sets]
        row(f"`{method}`", *(f"{result.measures[result.headline]:.3f}" for result in results))


def indexing():
    comparisons()
    file, camera = FOLDER / "fresh.h5", inputs.camera()
    ours = command(
        CBIR, "index", camera, "-i", file, "-d", "blend", "-d", "keypoints", before=lambda: file.unlink(True)
    )
    ours, theirs = race(ours, command(*PEERS, "opencv", camera), rounds=3)
    faster("200 camera JPEGs, `blend` and `keypoints`", ours, "OpenCV script", theirs, 1.7)


def size():
    comparisons()
    (file := FOLDER / "merged.h5").unlink(missing_ok=True)
    cbir.merge_indexes([indexed(name) for name in SETS], file)
    cbir.build_index([], file, drop="vlad")
    under(
        "Index of 2,100 pictures, `blend` and `keypoints`",
        file.stat().st_size / 2100,
        12_000,
        "bytes a picture",
    )


@cache
def library():
    return distractors.library(
        sorted({path for kind in questions().values() for path in kind.values() if path})
    )


def large():
    """The index of 100,000 pictures."""
    if not (file := FOLDER / f"large-{distractors.VIEWS}.h5").exists():
        distractors.write_index(library(), file)
    return file


def scale():
    header("What", "Count", "Share", "Target")
    scores("100,000 pictures", right(searcher(large())))


def speed():
    from benchmarks.keypoint_peer import Peer

    ours, peer = searcher(large()), Peer(library())

    def measured(search):
        """The median time of every fifth query, and how many of their answers are right."""
        times = []

        def timed(query):
            start = time.perf_counter()
            found = search(query)
            times.append(time.perf_counter() - start)
            return found

        answers = [each for kind in right(timed, 5).values() for each in kind]
        return statistics.median(times), f"{sum(answers)} of {len(answers)} right"

    comparisons()
    our_time, our_right = measured(ours)
    under("Warm search of 100,000, after extraction", 1e3 * our_time, 100, "ms")
    for peer.index.nprobe in 1, 2, 4:
        their_time, their_right = measured(peer.search)
        faster(
            f"The same, {our_right}",
            our_time,
            f"FAISS, `nprobe={peer.index.nprobe}`, {their_right}",
            their_time,
            2,
        )


def one_shot():
    comparisons()
    arguments = CBIR, "match", DATA / "covers/photos/palm/001.jpg", "-i", large()
    ours, bare = race(command(*arguments), command(*BARE_IMPORTS))
    within("One-shot `match` on 100,000", ours, "bare imports", bare, 5)
    under("Its memory, beyond the mapped file", watched(*arguments)[1], 500)


PARTS = [
    accuracy,
    unseen,
    in_use,
    shared_furniture,
    strips,
    fusion,
    size,
    many_copies,
    indexing,
    scale,
    speed,
    one_shot,
]


def main(*names):
    for part in PARTS:
        if part.__name__ in names or not names:
            part()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
