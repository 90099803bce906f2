"""Duplicates.

Each tool's groups are read as a clean-up script would read them: the first file stays, and the others go. The
peers' hashes are joined by chains of near pairs, the largest file first: czkawka at its own default, `imagehash`'s
pHash within 8 bits of 64, and PDQ within 31 of 256. Copies are made as in `senders.py`, of pictures that
the rule was not set on. One is found if it is spare beside its original.
"""

import io
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageOps

import cbir
from benchmarks import alike, inputs, senders
from benchmarks.harness import CBIR, command, comparisons, header, race, row, under, watched, within
from cbir.copies.candidates import linked_sets

WORDS = (
    "a about after all an and are as at be been but by can for from had has have in is it not of on or that"
)


def main():
    accuracy()
    print()
    comparisons()
    speed("5,000 black frames with different bytes", black_frames(), 5)
    speed("2,000 pages of one book", book(), 5)
    speed("100,000 small photos, 5% of them copies", library(100_000), 0.5)
    card()
    _, memory, _ = watched(CBIR, "duplicates", "-i", inputs.indexed(huge_pair(), "blend"))
    under("Memory of `duplicates` for two files of 100 megapixels", memory, 1000)
    index = inputs.SCRATCH / "copies-scene.h5"
    index.unlink(missing_ok=True)
    indexing, _, _ = watched(CBIR, "index", one_scene(), "-i", index, "-d", "blend", "-d", "keypoints")
    ours, _, _ = watched(CBIR, "duplicates", "--similar", "-i", index)
    within(
        "`duplicates --similar` of 100 frames of one scene, with `keypoints`", ours, "indexing them", indexing
    )


def accuracy():
    further, given = inputs.made("copies-alike", alike.write_all), cases()
    held_out = inputs.made("copies-held-out", partial(alike.write_all, kinds=alike.HELD_OUT))
    tools = {
        "cbir": cbir_groups,
        "czkawka": czkawka_groups,
        "`imagehash`": phash_groups,
        "`pdqhash`": pdq_groups,
    }
    header("Files", *tools)
    for name, folders in {
        "different pictures that look alike": [given / "different"],
        f"more, of {len(alike.KINDS)} kinds that the check was tuned on": [*further.iterdir()],
        f"more, of {len(alike.HELD_OUT)} held-out kinds": [*held_out.iterdir()],
    }.items():
        spares = [
            sum(len(group) - 1 for folder in folders for group in tool(folder)) for tool in tools.values()
        ]
        row(f"Wrongly spare, of {sum(len(files(folder)) for folder in folders)} {name}", *spares)
    folders = sorted((given / "keeper").iterdir())
    mistakes = [sum(wrongly_spare(folder, tool(folder)) for folder in folders) for tool in tools.values()]
    row(f"Wrongly spare, of {len(files(given / 'keeper'))} camera originals and their exports", *mistakes)
    for name, exports in {"tuned": alike.EXPORTS, "held-out": alike.HELD_OUT_EXPORTS}.items():
        made = inputs.made(f"copies-exports-{name}", partial(alike.write_exports, exports=exports))
        folders = sorted(made.iterdir())
        row(
            f"Wrongly spare, of {6 * len(folders)} originals beside {len(folders)} {name} kinds of export",
            *(sum(misplaced(tool(folder)) for folder in folders) for tool in tools.values()),
        )
    flowers = inputs.made("copies-flowers", copy_flowers)
    with cbir.open_index(inputs.indexed(flowers, "blend")) as index:
        sizes = [len(group.paths) for group in index.duplicates(similar=True)]
    row("`--similar`: the largest group among Corel-1K's 100 flowers", max(sizes, default=0), "", "", "")
    for name, folder in {
        "photos": photo_copies(),
        "phone and camera photos": phone_copies(),
        "documents": document_copies(),
    }.items():
        copies, results = (
            sum("-copy" in path for path in files(folder)),
            [tool(folder) for tool in tools.values()],
        )
        row(f"Found, of {copies} copies of {name}", *(f"{found(groups) / copies:.1%}" for groups in results))
        row("Wrongly spare among them and their originals", *map(misplaced, results))


def wrongly_spare(folder, groups):
    """An original is never spare, and neither is an edit."""
    spares = [path for group in groups for path in group[1:]]
    return sum("original" in path or folder.name not in ("resaved", "upscaled") for path in spares)


def found(groups):
    stems = [[Path(path).stem.split("-") for path in group] for group in groups]
    return sum(first == [copy[0], "original"] for first, *copies in stems for copy in copies)


def misplaced(groups):
    """The originals that are spare, and the copies that are spare beside another picture."""
    stems = [[Path(path).stem.split("-") for path in group] for group in groups]
    return sum(spare[0] != first[0] or spare[1] == "original" for first, *spares in stems for spare in spares)


def speed(what, folder, target):
    index = inputs.SCRATCH / f"{folder.name}.h5"
    index.unlink(missing_ok=True)
    indexing, _, _ = watched(CBIR, "index", folder, "-i", index)
    ours, memory, _ = watched(CBIR, "duplicates", "-i", index)
    within(f"`duplicates` of {what}", ours, "indexing them", indexing, target)
    under("Its memory", memory, 1000)


def card():
    folder = inputs.camera()
    index, copy = inputs.indexed(folder, "blend"), inputs.SCRATCH / "copies-card.h5"

    def make(card):
        for number, path in enumerate(sorted(folder.iterdir())):
            (card / path.name).write_bytes(path.read_bytes() if number % 4 else shot(path, number))

    def shot(path, number):
        Image.open(path).rotate(180).transform((4000, 3000), Image.AFFINE, (0.6, 0, number, 0, 0.6, 0)).save(
            file := io.BytesIO(), "JPEG", quality=92
        )
        return file.getvalue()

    card = inputs.made("copies-card", make)
    indexing = command(CBIR, "index", card, "-i", copy, before=partial(copy.unlink, missing_ok=True))
    ours, theirs = race(command(CBIR, "diff", card, "-i", index), indexing, rounds=1)
    within("`diff` of 200 camera JPEGs, a quarter of them new", ours, "indexing them", theirs)


def files(folder):
    return sorted(str(path) for path in folder.rglob("*") if path.is_file())


def cbir_groups(folder):
    index = inputs.SCRATCH / f"copies-{folder.parent.name}-{folder.name}.h5"
    cbir.build_index(folder, index)
    return [group.paths for group in cbir.open_index(index).duplicates()]


def czkawka_groups(folder):
    import czkawka

    finder = czkawka.ImageSimilarity()
    finder.set_directories([folder])
    return [largest_first(map(str, group)) for group in finder.find_similar()]


def phash_groups(folder):
    import imagehash

    return hash_groups(folder, lambda image: imagehash.phash(image).hash.ravel(), 8)


def pdq_groups(folder):
    import pdqhash

    return hash_groups(
        folder, lambda image: pdqhash.compute(np.asarray(ImageOps.contain(image, (512, 512))))[0], 31
    )


def hash_groups(folder, bits_of, most):
    paths = files(folder)
    signs = np.array([bits_of(upright(path)) for path in paths], np.float32) * 2 - 1
    near = np.nonzero(signs.shape[1] - signs @ signs.T <= 2 * most)
    return [largest_first(paths[at] for at in members) for members in linked_sets(len(paths), [near])]


def largest_first(paths):
    return sorted(paths, key=lambda path: (-np.prod(Image.open(path).size), -os.path.getsize(path)))


def upright(path):
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def cases():
    script = inputs.DATA.parent / "cases" / "pictures.py"
    return inputs.made("cases", lambda folder: subprocess.run([sys.executable, script, folder], check=True))


def with_copies(name, originals, each=1):
    return inputs.made(name, lambda folder: senders.write_copies(folder, originals, Random(name), each))


def photo_copies():
    sets = {"corel1k": 25, "ukbench1000": 36, "captioned": 16}
    return with_copies(
        "copies-of-photos", [path for name, step in sets.items() for path in inputs.photos(name)[14::step]]
    )


def phone_copies():
    paths = [
        *sorted((inputs.DATA / "phone").iterdir()),
        *sorted((inputs.DATA / "formats/heic").glob("[ai]*")),
    ]
    return with_copies("copies-of-phone", paths + inputs.photos("camera")[5:7])


def document_copies():
    """Other pages than those that the rule was set on, and kinds that it was not set on."""

    def make(folder):
        for kind in "book_page", "invoice", "editor", "meme":
            for path in sorted((cases() / "different" / kind).iterdir())[5:7]:
                (folder / f"{kind}-{path.name}").write_bytes(path.read_bytes())
        for kind in alike.signature, alike.score, alike.receipt, alike.heading, alike.spreadsheet:
            kind(0).save(folder / f"{kind.__name__}.png")
            kind(3).save(folder / f"{kind.__name__}.jpg", quality=90)

    return with_copies("copies-of-documents", sorted(inputs.made("documents", make).iterdir()))


def copy_flowers(folder):
    for number in range(600, 700):
        (folder / f"{number}.jpg").write_bytes((inputs.DATA / f"corel1k/{number}.jpg").read_bytes())


def huge_pair():
    """A JPEG of 100 megapixels, and a coarser one of the same size."""

    def make(folder):
        image = Image.open(inputs.photos("camera")[2]).resize((12_240, 8_160), Image.BILINEAR)
        image.save(folder / "0-original.jpg", quality=92)
        Image.open(folder / "0-original.jpg").save(folder / "0-copy.jpg", quality=60)

    Image.MAX_IMAGE_PIXELS = None
    return inputs.made("copies-huge", make)


def one_scene():
    """100 hand-held frames of one scene."""

    def make(folder):
        scene, random = alike.photo(6), np.random.default_rng(0)
        for number in range(100):
            left, top = random.integers(60, size=2)
            scene.crop((left, top, left + 1400, top + 900)).reduce(2).save(
                folder / f"{number}.jpg", quality=90
            )

    return inputs.made("copies-scene", make)


def black_frames():
    def make(folder):
        for number in range(5000):
            Image.new("RGB", (1280, 720)).save(folder / f"{number}.jpg", comment=str(number))

    return inputs.made("copies-black", make)


def book():
    def make(folder):
        random, blank = np.random.default_rng(4), Image.new("L", (1080, 28), 238)
        lines = [blank.copy() for _ in range(400)]
        for line in lines:
            alike.write(line, (0, 0), " ".join(random.choice(WORDS.split(), 32)), 20)
        for number in range(2000):
            page = Image.new("L", (1240, 1754), 238)
            for place, line in enumerate(random.choice(len(lines), 52)):
                page.paste(lines[line], (80, 140 + 28 * place))
            page.convert("RGB").save(folder / f"{number}.jpg", quality=85)

    return inputs.made("copies-book", make)


def library(count):
    """Relit crops of 384×256 pixels. One in twenty is a copy: byte for byte, resized or recompressed."""

    def make(folder):
        sources = inputs.photos("corel1k", "ukbench1000", "training", "captioned")
        jobs = [(path, range(count)[at * 20 :: 20 * len(sources)]) for at, path in enumerate(sources)]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write_crops, folder), jobs, chunksize=16))

    return inputs.made(f"copies-library-{count}", make)


def write_crops(folder, job):
    """From one photo, for each number: 19 crops, and a copy of the last."""
    path, numbers = job
    for number in numbers:
        random, pixels = np.random.default_rng(number), cv2.imread(str(path))
        (place := folder / f"{number // 1000:03}").mkdir(exist_ok=True)
        for at in range(19):
            height, width = (int(side * random.uniform(0.35, 0.9)) for side in pixels.shape[:2])
            top, left = random.integers(pixels.shape[0] - height), random.integers(pixels.shape[1] - width)
            crop = cv2.resize(
                pixels[top : top + height, left : left + width], (384, 256), interpolation=cv2.INTER_CUBIC
            )
            crop = cv2.convertScaleAbs(crop, alpha=random.uniform(0.8, 1.1))
            cv2.imwrite(
                str(original := place / f"{number + at}-original.jpg"), crop, [cv2.IMWRITE_JPEG_QUALITY, 90]
            )
        copy, scale = place / f"{number + at}-copy.jpg", [0, 1, random.uniform(0.4, 0.9)][number // 20 % 3]
        if scale:
            image = Image.open(original).resize((round(384 * scale), round(256 * scale)), Image.LANCZOS)
            image.save(copy, quality=int(random.integers(50, 86)))
        else:
            copy.write_bytes(original.read_bytes())
