"""`audit` and `group`: planted faults, groups against classes, and speed.

`python -m benchmarks.analysis PART...` runs some of the parts: faults, groups, speed, million.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import normalized_mutual_info_score

import cbir
from benchmarks import inputs
from benchmarks.approximate import prepared
from benchmarks.harness import CBIR, command, comparisons, faster, header, missed, race, row, under, watched
from benchmarks.planting import EDITS, MAGICK, save_edited

CLEANVISION = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues(verbose=False)"
CLASSES = {
    "corel1k": lambda path: int(path.stem) // 100,
    "ukbench1000": lambda path: int(path.stem[-5:].lstrip("hc")) // 4,
    "captioned": lambda path: 0,
}
STRANGERS = {"corel1k": "ukbench1000", "ukbench1000": "corel1k"}
LEAKS, WRONG_LABELS, OUTLIERS = 120, 40, 20


def planted(name):
    """A set as `train/CLASS` and `test/CLASS`. The name of a planted file starts with its kind."""

    def make(folder):
        random = np.random.default_rng(0)
        photos = random.permutation(inputs.photos(name)).tolist()
        classes = sorted({*map(CLASSES[name], photos)})

        def place(split, label, file):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            return folder / split / str(label) / file

        for number, photo in enumerate(photos):
            label, split = CLASSES[name](photo), "test" if number >= 0.8 * len(photos) else "train"
            if number < LEAKS:
                edit = [*EDITS, *MAGICK][number % (len(EDITS) + len(MAGICK))]
                save_edited(photo, edit, place("test", label, f"leak-{edit}-{photo.name}"), random)
            if LEAKS <= number < LEAKS + WRONG_LABELS and name in STRANGERS:
                wrong = random.choice([each for each in classes if each != label])
                shutil.copy(photo, place(split, wrong, f"mislabel-{label}-{photo.name}"))
            else:
                shutil.copy(photo, place(split, label, photo.name))
        for photo in inputs.photos(STRANGERS[name])[:: 1000 // OUTLIERS + 2] if name in STRANGERS else []:
            shutil.copy(photo, place("train", random.choice(classes), f"outlier-{photo.name}"))

    return inputs.made(f"planted-{name}", make)


def found_by_cleanvision(folder):
    """The test pictures that it puts in a set with a training picture."""
    from cleanvision import Imagelab

    lab = Imagelab(str(folder))
    lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
    sets = lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"]
    crossing = [paths for paths in sets if any(f"{os.sep}train{os.sep}" in path for path in paths)]
    return [path for paths in crossing for path in paths if f"{os.sep}test{os.sep}" in path]


def faults():
    header("Planted in", "Kind", "By", "Found", "Planted, of those listed", "Target")
    for name in CLASSES:
        folder = planted(name)
        index = cbir.open_index(inputs.indexed(folder, "blend", "dinov2"))
        listed = {("leak", "cleanvision"): found_by_cleanvision(folder)}
        for method in "dinov2", "blend":
            audit = index.audit("folders" if name in STRANGERS else None, method)
            for kind in ["leak", "mislabel", "outlier"][: 3 if name in STRANGERS else 1]:
                listed[kind, method] = [each.path for each in audit if each.kind == kind]
        for (kind, method), paths in sorted(listed.items()):
            count = len(list(folder.rglob(f"{kind}-*")))
            found = sum(Path(path).name.startswith(kind) for path in paths)
            target = ""
            if method == "dinov2":
                target = "95%, and half" + missed(found < 0.95 * count or 2 * found < len(paths))
            elif (kind, method) == ("leak", "blend"):
                target = "90%" + missed(found < 0.9 * count)
            row(name, kind, method, f"{found} of {count}", f"{found} of {len(paths)}", target)


def groups():
    header("Groups of Corel-1K by", "Groups", "Normalised mutual information", "Target")
    index = cbir.open_index(inputs.indexed(inputs.DATA / "corel1k", "blend", "dinov2"))
    for method, target in ("dinov2", 0.96), ("blend", 0.8):
        for count in None, 10:
            paths, numbers = zip(*index.group(n=count, method=method), strict=True)
            score = normalized_mutual_info_score([CLASSES["corel1k"](Path(path)) for path in paths], numbers)
            verdict = "" if count else f"≥ {target}" + missed(score < target)
            row(f"`{method}`" + ", `-n 10`" * bool(count), max(numbers), f"{score:.3f}", verdict)


def speed():
    def camera(folder):
        """48 shifted versions of the eight photos, at their own size."""
        for number, photo in enumerate(inputs.photos("camera") * 6):
            shifted = np.roll(Image.open(photo).convert("RGB"), 293 * number, axis=(0, 1))
            Image.fromarray(shifted).save(folder / f"{number}.jpg", quality=92)

    comparisons()
    index = inputs.SCRATCH / "audited.h5"
    for what, folder in (
        ("48 camera JPEGs", inputs.made("audit-camera", camera)),
        ("Corel-1K", inputs.DATA / "corel1k"),
    ):
        steps = (
            command(CBIR, "index", folder, "-i", index, "-d", "blend"),
            command(CBIR, "audit", "-i", index),
        )

        def ours(steps=steps):
            index.unlink(missing_ok=True)
            for step in steps:
                step()

        times = race(ours, command(sys.executable, "-c", CLEANVISION, folder), rounds=2, warm=False)
        faster(f"`index` and `audit` of {what}", times[0], "cleanvision", times[1], 2)


def million():
    """The sizes are a quarter and the whole, so that the growth shows."""
    comparisons()
    for count in 250_000, 1_000_000:
        index = prepared(count)[0]
        for name in "audit", "group":
            seconds, megabytes, _ = watched(CBIR, name, "-i", index, "-f", "jsonl")
            under(f"`{name}` of {count:,} vectors", seconds, 600, "s")
            under("... its memory", megabytes, 4000)


def main(parts=(faults, groups, speed, million)):
    for part in parts:
        part()
        print()


if __name__ == "__main__":
    main([globals()[name] for name in sys.argv[1:]])
