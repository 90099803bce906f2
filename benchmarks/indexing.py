"""Indexing, whole process."""

from functools import partial

import cbir
from benchmarks import inputs
from benchmarks.harness import CBIR, PEERS, command, comparisons, faster, race, under, watched, within
from cbir.images.decode import load
from tests.gist_oracle import gist as plain_gist

INDEX = inputs.SCRATCH / "fresh.h5"
forget = partial(INDEX.unlink, missing_ok=True)


def index(folder, descriptor, *options):
    return command(CBIR, "index", folder, "-i", INDEX, "-d", descriptor, *options, before=forget)


def main():
    comparisons()
    sets = [
        ("200 camera JPEGs", inputs.camera(), 3, 3),
        ("10,000 Corel-size JPEGs", inputs.small(10_000), 1, 0.4),
        ("5,000 crops of odd sizes", inputs.small(5000, size=None), None, None),
        ("2,000 PNGs", inputs.small(2000, "png"), None, None),
    ]
    for label, folder, *targets in sets:
        peers = (command(*PEERS, name, folder) for name in ("opencv", "decode"))
        hsv166, blend, opencv, decode = race(
            index(folder, "hsv166"), index(folder, "blend"), *peers, rounds=3
        )
        for name, ours, target in zip(("hsv166", "blend"), (hsv166, blend), targets, strict=True):
            faster(f"{label}, `{name}`", ours, "OpenCV script", opencv, target)
        faster(f"{label}, `hsv166`", hsv166, "decoding only", decode, 0.8 if "camera" in label else None)
    heic = inputs.small(200, "heic")
    ours, decode = race(index(heic, "blend"), command(*PEERS, "decode", heic), rounds=3)
    faster("200 HEICs, `blend`", ours, "decoding only", decode)

    many = inputs.small(10_000)
    for name in "hsv166", "blend":
        two, one = race(index(many, name, "-j2"), index(many, name, "-j1"), rounds=3, warm=False)
        faster(f"10,000 JPEGs, `{name}`, `-j 2`", two, "`-j 1`", one, 1.8)

    def in_python():
        forget()
        cbir.build_index(many, INDEX, "blend")

    ours, shell = race(in_python, index(many, "blend"), rounds=1, warm=False)
    faster("10,000 JPEGs, `blend`, `build_index` in Python", ours, "the command", shell)

    corel = inputs.small(5000)
    names = ["hsv166", "correlogram", "ratio", "ccv", "iccv"]
    times = dict(zip(names, race(*(index(corel, name) for name in names), rounds=3), strict=True))
    for name in names[1:]:
        within(f"5,000 JPEGs, `{name}`", times[name], "`hsv166`", times["hsv166"], 4)
    within("5,000 JPEGs, `iccv`", times["iccv"], "`ccv`", times["ccv"], 1.15)
    gist()

    for label, folder in ("camera JPEGs", inputs.camera()), ("10,000 JPEGs", many):
        forget()
        under(f"Memory of a worker, {label}", watched(CBIR, "index", folder, "-i", INDEX)[2], 300)


def gist():
    photos = inputs.photos("corel1k")[::10]
    ours, plain = race(
        lambda: [cbir.describe(path, "gist") for path in photos],
        lambda: [plain_gist(load(path, 256).planes.transpose(1, 2, 0)) for path in photos],
    )
    faster("100 JPEGs, `gist`, in Python", ours, "full-size FFTs", plain, 3)
