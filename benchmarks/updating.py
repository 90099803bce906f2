"""Updating a large index, whole process."""

import os
import shutil
import time

import cbir
from benchmarks import inputs
from benchmarks.harness import CBIR, command, comparisons, race, within
from cbir.store.gather import Supply
from cbir.store.publishing import publishing
from cbir.store.reader import read_index
from cbir.store.writer import Draft


def followed(rows):
    """An index of `hsv166` vectors that follows a folder, which has an empty file for each row."""
    folder, index = inputs.empty_files("a", len(rows)), inputs.SCRATCH / f"followed-{len(rows)}.h5"
    for old in folder.glob("*/*-new*.jpg"):
        old.unlink()
    cbir.write_index(index, inputs.names(folder, len(rows)), {"hsv166": rows})
    cbir.build_index(folder, index)
    return folder, index


def with_keypoints(index):
    """The same files, with the keypoints of the `keypoints` suite's 100,000 pictures."""
    from benchmarks.keypoints import large

    files, features, target = read_index(index), read_index(large()), index.with_suffix(".keypoints.h5")
    keypoints = Supply.of(features.descriptors["keypoints"], [features])
    with publishing(target) as publisher:
        publisher.write(Draft(files.catalogue, [keypoints], files.columns), Draft(), files.coverage)
    return target


def adding_ten(what, folder, index):
    places = sorted(folder.iterdir())
    photos = iter(inputs.photos("corel1k"))

    def clear():
        os.sync()
        # A virtual machine may fill just-freed memory faster, which would favour the next in turn.
        time.sleep(3)

    def add_ten():
        clear()
        for place, photo in zip(places[:: len(places) // 10], photos, strict=False):
            shutil.copyfile(photo, place / f"{place.name}500-new{photo.name}")

    adding, walk = race(
        command(CBIR, "index", "-i", index, before=add_ten),
        command(CBIR, "index", "-i", index, before=clear),
        rounds=3,
    )
    within(f"Adding 10 photos to {what}", adding, "a run with no change", walk, None)


def main():
    comparisons()
    rows = inputs.crop_vectors("hsv166")[0]
    folder, index = followed(rows[::10])
    again, find, start_up = race(
        command(CBIR, "index", folder, "-i", index),
        command("find", folder, "-type", "f", "-printf", "%s %T@\\n"),
        command(CBIR, "index", "-i", inputs.indexed(inputs.DATA / "camera", "hsv166")),
        rounds=9,
    )
    within("100,000 unchanged files, less start-up", again - start_up, "`find`", find, 3)
    adding_ten("100,000 with `keypoints`", folder, with_keypoints(index))
    adding_ten("1,000,000 with `hsv166`", *followed(rows))
