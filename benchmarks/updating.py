"""Updating a large index, whole process."""

import os
import shutil
import time

import cbir
from benchmarks import inputs
from benchmarks.harness import CBIR, command, comparisons, race, within


def followed(name, rows):
    """An index that follows a folder with a file for each row, and a function that adds ten photos there."""
    folder, index = inputs.empty_files(name, len(rows)), inputs.SCRATCH / f"followed-{name}-{len(rows)}.h5"
    for old in folder.glob("*/*-new*.jpg"):
        old.unlink()
    cbir.write_index(index, inputs.names(folder, len(rows)), {"hsv166": rows})
    cbir.build_index(folder, index)
    photos = iter(inputs.photos("corel1k"))

    def add_ten():
        for place in sorted(folder.iterdir())[:: len(rows) // 10_000]:
            photo = next(photos)
            shutil.copyfile(photo, place / f"{place.name}500-new{photo.name}")

    return folder, index, add_ten


def main():
    comparisons()
    rows = inputs.crop_vectors("hsv166")[0]
    folder, index, _ = followed("a", rows[::10])
    again, find, start_up = race(
        command(CBIR, "index", folder, "-i", index),
        command("find", folder, "-type", "f", "-printf", "%s %T@\\n"),
        command(CBIR, "index", "-i", inputs.indexed(inputs.DATA / "camera", "hsv166")),
        rounds=9,
    )
    within("100,000 unchanged files, less start-up", again - start_up, "`find`", find, 3)

    folder, index, add_ten = followed("a", rows)
    copy = inputs.SCRATCH / "copy"

    def clear():
        copy.unlink(missing_ok=True)
        os.sync()
        time.sleep(
            3
        )  # A virtual machine may fill just-freed memory faster, which would favour the next in turn.

    adding, walk, copying, synced = race(
        command(CBIR, "index", "-i", index, before=lambda: (clear(), add_ten())),
        command(CBIR, "index", "-i", index, before=clear),
        command("cp", index, copy, before=clear),
        command("sh", "-c", 'cp "$0" "$1" && sync "$1"', index, copy, before=clear),
        rounds=3,
    )
    clear()
    within("Adding 10 photos to 1,000,000, less a run with no change", adding - walk, "`cp`", copying, 2)
    within("The same", adding - walk, "`cp` and `sync`", synced, 2)
    (find,) = race(command("find", folder, "-type", "f", "-printf", "%s %T@\\n"), rounds=3)
    within("That run with no change", walk, "`find`", find)
