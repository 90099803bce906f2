"""Duplicates.

Pair precision and recall on generated copies. Every fourth photo of a set gets three: resized, recompressed,
relit, or all of these. UKBench's other views of the same object stay in, as look-alikes that are no copies.
`python -m benchmarks.copies` sweeps the thresholds on the training set, which is how the defaults are chosen.
"""

import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cbir
from benchmarks import inputs
from benchmarks.harness import header, row
from benchmarks.quality import NEURAL
from cbir.search import duplicates


def altered(image, random):
    """A copy, and the JPEG quality to save it at."""
    resize, recompress, relight = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)][random.integers(4)]
    if relight:
        gain, gamma = random.uniform(0.88, 1.12) * random.uniform(0.98, 1.02, 3), random.uniform(0.93, 1.07)
        image = Image.fromarray(
            (255 * gain * (np.asarray(image) / 255) ** gamma).clip(0, 255).astype(np.uint8)
        )
    if resize:
        scale, kernel = (
            random.uniform(0.4, 0.9),
            random.choice([Image.LANCZOS, Image.BILINEAR, Image.BICUBIC]),
        )
        image = image.resize((round(image.width * scale), round(image.height * scale)), kernel)
    return image, int(random.integers(35, 75)) if recompress else 90


def with_copies(name):
    def make(folder):
        random = np.random.default_rng(3)
        for number, photo in enumerate(inputs.photos(name)):
            (folder / f"{number}-original.jpg").write_bytes(photo.read_bytes())
            for copy in range(0 if number % 4 else 3):
                image, quality = altered(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"), random)
                image.save(folder / f"{number}-{copy}.jpg", quality=quality)

    return inputs.made(f"copies-{name}", make)


def scores(name, descriptor):
    index = cbir.open_index(inputs.indexed(with_copies(name), descriptor))
    groups = [[Path(path).name.split("-")[0] for path in group.paths] for group in index.duplicates()]
    pairs = [one == other for group in groups for one, other in combinations(group, 2)]
    return f"{np.mean(pairs or 1):.3f}", f"{sum(pairs) / (2 * (len(index) - len(inputs.photos(name)))):.3f}"


def main():
    header("Descriptor", "Threshold", "Corel-1K precision", "Recall", "UKBench-1000 precision", "Recall")
    for method, threshold in duplicates.THRESHOLDS.items():
        if (descriptor := method.split("/")[0]) != "dinov2" or NEURAL:
            row(
                f"`{descriptor}`",
                threshold,
                *scores("corel1k", descriptor),
                *scores("ukbench1000", descriptor),
            )


if __name__ == "__main__":
    header("Method", "Threshold", "Pixel threshold", "Precision", "Recall")
    for method in sys.argv[1:] or list(duplicates.THRESHOLDS):
        for threshold, pixels in product([0.06, 0.1, 0.15, 0.2, 0.3], [0.01, 0.02, 0.05]):
            duplicates.THRESHOLDS[method], duplicates.PIXEL_THRESHOLD = threshold, pixels
            row(method, threshold, pixels, *scores("training", method.split("/")[0]))
