"""Blobworld's chosen regions and ImageRover's feedback on Corel-1K, and the CPU time of the region descriptors."""

from pathlib import Path

import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.classic import cpu_milliseconds
from benchmarks.harness import header, missed, row
from cbir import threads

MOST_TIMES = {"visualseek": 4, "blobworld": 100}
CLASSES = {"Flowers": 6, "Horses": 7}


def chosen_blobs(path):
    """In place of a user's clicks: the blob that fills most of the middle and is not green, and the largest other."""
    found = cbir.segment(path)
    middle = np.bincount(found.labels_at((100, 100))[25:75, 25:75].ravel(), minlength=11)

    def as_object(blob):
        red, green, _ = bytes.fromhex(blob.color[1:])
        return red > green, middle[blob.number]

    chosen = max(found.blobs, key=as_object)
    return chosen.number, next((blob for blob in found.blobs if blob != chosen), chosen).number


def precision(index, queries, method, wanted):
    hits = index.search_many(queries, method, 20)
    return f"{np.mean([int(Path(hit.path).stem) // 100 == wanted for each in hits for hit in each]):.3f}"


def main():
    folder = inputs.DATA / "corel1k"
    index = cbir.open_index(inputs.indexed(folder, "blobworld", "visualseek", "imagerover", "hsv166"))

    header("P@20", "`hsv166`", "Whole `blobworld`", "The object's blob", "Object and background")
    for name, number in CLASSES.items():
        paths = [folder / f"{100 * number + at}.jpg" for at in range(100)]
        choices = list(zip(paths, map(chosen_blobs, paths), strict=True))
        one = [cbir.Query(path, blobs=first) for path, (first, _) in choices]
        both = [cbir.Query(path, blobs=f"{first} and {second}") for path, (first, second) in choices]
        asked = [(paths, "hsv166"), (paths, "blobworld"), (one, "blobworld"), (both, "blobworld")]
        row(name, *(precision(index, queries, method, number) for queries, method in asked))

    print()
    header("mAP on the unjudged images", "Without feedback", "With one round")
    for method in "imagerover/imagerover", "imagerover/parts", "imagerover/l1":
        results = cbir.evaluate(index, "corel", method, feedback=1)
        row(f"`{method}`", *(f"{result.measures['mAP']:.3f}" for result in results))

    print()
    scores = [result.measures["mAP"] for result in cbir.evaluate(index, "corel", MOST_TIMES)]
    threads.become_worker()
    threads.one_blas_thread()
    times = cpu_milliseconds(["hsv166", *MOST_TIMES], inputs.photos("corel1k")[::20])
    header("Descriptor", "mAP", "CPU ms", "Times `hsv166`", "Target")
    for (name, most), score in zip(MOST_TIMES.items(), scores, strict=True):
        ratio = times[name] / times["hsv166"]
        row(
            f"`{name}`",
            f"{score:.3f}",
            f"{times[name]:.2f}",
            f"{ratio:.1f}",
            f"≤ {most}×" + missed(ratio > most),
        )
