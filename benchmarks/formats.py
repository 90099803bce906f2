"""Phones' and cameras' files, and memory."""

import os
import sys
from functools import partial

from PIL import Image

from benchmarks import inputs
from benchmarks.harness import CBIR, command, comparisons, faster, race, under, watched

INDEX = inputs.SCRATCH / "formats.h5"
COUNT = 200
forget = partial(INDEX.unlink, missing_ok=True)

# A script that does one thing to every file of a folder, on all cores.
PEER = """
import multiprocessing, os, pathlib, sys
import {library}
def read(path):
    {call}
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    pool.map(read, list(map(str, pathlib.Path(sys.argv[1]).iterdir())))
"""


def peer(library, call, folder):
    script = PEER.format(library=library, call=call)
    return command("env", "OMP_NUM_THREADS=1", sys.executable, "-c", script, folder)


def index(folder):
    return command(CBIR, "index", folder, "-i", INDEX, "-d", "blend", before=forget)


def copies(name, *originals):
    """A folder of `COUNT` copies. Each ends in a box of its own, so that none is reused as a duplicate."""

    def make(folder):
        for number in range(COUNT):
            original = inputs.DATA / originals[number % len(originals)]
            ending = b"\0\0\0\x0cfree" + number.to_bytes(4)
            (folder / f"{number}{original.suffix}").write_bytes(original.read_bytes() + ending)

    return inputs.made(name, make)


def main():
    comparisons()
    heic = copies("phone-heics", "formats/heic/iphone_13_pro_max.HEIC", "formats/heic/arrow.heic")
    [ours] = race(index(heic), rounds=3)
    [theirs] = race(peer("pillow_heif", "pillow_heif.read_heif(path)", heic), rounds=1, warm=False)
    faster(f"Indexing {COUNT} 12-megapixel HEICs", ours, "decoding only", theirs, 20)

    raw = copies("raws", "more-formats/nikon_d2h.nef", "more-formats/panasonic_lx7.rw2")
    [ours] = race(index(raw), rounds=3)
    for name, options, target in ("rawpy", "", 10), ("rawpy at half size", "half_size=True", None):
        [theirs] = race(
            peer("rawpy", f"rawpy.imread(path).postprocess({options})", raw), rounds=1, warm=False
        )
        faster(f"Indexing {COUNT} RAW files with previews", ours, name, theirs, target)
    memory()


def memory():
    def png(folder):
        Image.new("RGBA", (19_900, 19_900), (255, 0, 0, 128)).save(folder / "a.png", compress_level=1)

    def padded(folder):
        (folder / "a.jpg").write_bytes(inputs.photos("camera")[0].read_bytes())
        os.truncate(folder / "a.jpg", 1 << 30)

    for label, make in ("a PNG of 396 megapixels", png), ("a JPEG padded to 1 GB", padded):
        forget()
        _, *peaks = watched(CBIR, "index", inputs.made(f"large-{make.__name__}", make), "-i", INDEX)
        under(f"Memory of the largest process, {label}", max(peaks), 300)
