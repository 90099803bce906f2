"""Updating a large index, whole process."""

import os
import shutil
import time

import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import CBIR, command, comparisons, race, within
from cbir.store.gather import gather
from cbir.store.reader import IndexFile
from cbir.store.writer import Contents, writing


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

    files, features, target = IndexFile(index), IndexFile(large()), index.with_suffix(".keypoints.h5")
    keypoints = gather([features.inverted_files["keypoints"]], np.arange(len(files.catalogue)))
    with writing(target) as writer:
        writer.write(
            Contents(
                files.catalogue, {features.descriptors["keypoints"]: keypoints}, files.scope, files.skipped
            )
        )
    return target


def adding_ten(what, folder, index, target):
    copy, places = inputs.SCRATCH / "copy", sorted(folder.iterdir())
    photos = iter(inputs.photos("corel1k"))

    def clear():
        copy.unlink(missing_ok=True)
        os.sync()
        # A virtual machine may fill just-freed memory faster, which would favour the next in turn.
        time.sleep(3)

    def add_ten():
        clear()
        for place, photo in zip(places[:: len(places) // 10], photos, strict=False):
            shutil.copyfile(photo, place / f"{place.name}500-new{photo.name}")

    adding, walk, copying, synced = race(
        command(CBIR, "index", "-i", index, before=add_ten),
        command(CBIR, "index", "-i", index, before=clear),
        command("cp", index, copy, before=clear),
        command("sh", "-c", 'cp "$0" "$1" && sync "$1"', index, copy, before=clear),
        rounds=3,
    )
    clear()
    within(f"Adding 10 photos to {what}, less a run with no change", adding - walk, "`cp`", copying, target)
    within("The same", adding - walk, "`cp` and `sync`", synced, target)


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
    adding_ten("100,000 with `keypoints`", folder, with_keypoints(index), 3)
    adding_ten("1,000,000 with `hsv166`", *followed(rows), 2)
