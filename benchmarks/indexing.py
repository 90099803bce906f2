"""Indexing, as whole processes, beside the OpenCV histogram script that people write for themselves."""

from functools import partial

from benchmarks import inputs
from benchmarks.harness import CBIR, PEERS, command, comparisons, faster, race, under, watched

INDEX = inputs.SCRATCH / "fresh.h5"
forget = partial(INDEX.unlink, missing_ok=True)


def index(folder, descriptor, *options):
    return command(CBIR, "index", folder, "-i", INDEX, "-d", descriptor, *options, before=forget)


def beside_opencv(label, folder, blend_target=None, hsv166_target=None):
    blend, hsv166, opencv = race(
        index(folder, "blend"), index(folder, "hsv166"), command(*PEERS, "opencv", folder), rounds=3
    )
    faster(f"{label}, `blend`", blend, "OpenCV script", opencv, blend_target)
    faster(f"{label}, `hsv166`", hsv166, "OpenCV script", opencv, hsv166_target)


def main():
    comparisons()
    camera, small = inputs.camera(), inputs.small(10_000)
    beside_opencv("200 camera JPEGs", camera, 3, 3)
    beside_opencv("10,000 JPEGs of 384×256", small, 0.6, 1)
    beside_opencv("5,000 smaller JPEGs of odd sizes", inputs.small(5000, size=None), 0.6, 1)
    beside_opencv("2,000 PNGs of 384×256", inputs.small(2000, "png"))

    two, one = race(index(small, "blend", "-j2"), index(small, "blend", "-j1"), rounds=3, warm=False)
    faster("10,000 JPEGs, `blend`, `-j 2`", two, "`-j 1`", one, 1.8)
    for label, folder in ("camera JPEGs", camera), ("small JPEGs", small):
        forget()
        under(f"Memory of a worker, {label}", watched(CBIR, "index", folder, "-i", INDEX)[2], 300)
