"""The benchmarks' inputs, made once from the public sets and kept in a scratch folder."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import cbir
from cbir import threads
from cbir.descriptors import Descriptor
from cbir.images.decode import load

DATA = Path(os.environ.get("CBIR_DATA") or Path(__file__).parents[2] / "shared" / "data")
SCRATCH = Path(os.environ.get("CBIR_SCRATCH") or Path(tempfile.gettempdir(), "cbir-benchmarks"))
SCRATCH.mkdir(exist_ok=True)
QUERIES = 1000


def photos(*sets):
    if missing := [name for name in sets if not (DATA / name).is_dir()]:
        sys.exit(f"there is no {missing[0]} in {DATA}; docs/performance.md says what CBIR_DATA must hold")
    return [path for name in sets for path in sorted((DATA / name).rglob("*.jpg"))]


def made(name, make):
    """A folder that `make(folder)` fills, unless an earlier run finished it."""
    folder, done = SCRATCH / name, SCRATCH / f"{name}.done"
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        make(folder)
        done.touch()
    return folder


def indexed(folder, *descriptors):
    """An up-to-date index of a folder."""
    learned = "".join(Descriptor(name).weights[-8:] for name in descriptors)
    index = SCRATCH / f"{folder.name}-{len(descriptors)}-{descriptors[0]}{learned}.h5"
    cbir.build_index(folder, index, descriptors)
    return index


def crop(image, random, least=0.3):
    width, height = (max(1, int(side * random.uniform(least, 1))) for side in image.size)
    left, top = random.integers(image.width - width + 1), random.integers(image.height - height + 1)
    return image.crop((left, top, left + width, top + height))


def camera():
    """200 camera JPEGs, each with bytes of its own."""

    def make(folder):
        originals = photos("camera")
        for number in range(200):
            (folder / f"{number}.jpg").write_bytes(
                originals[number % len(originals)].read_bytes() + b"%d" % number
            )

    return made("camera", make)


def small(count, suffix="jpg", size=(384, 256)):
    """Relit crops of Corel photos, five folders deep: of Corel's size, or else of whatever size the crop has."""

    def make(folder):
        random, originals = np.random.default_rng(1), photos("corel1k")
        __import__("pillow_heif").register_heif_opener()
        for number in range(count):
            image = crop(Image.open(originals[number % len(originals)]), random, 0.7)
            image = ImageEnhance.Brightness(image.resize(size or image.size)).enhance(
                random.uniform(0.8, 1.2)
            )
            path = folder.joinpath(*f"{number:06}"[:5], f"{number}.{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path, quality=80)

    return made(f"small-{count}-{suffix}-{'corel' if size else 'any'}", make)


def crop_vectors(descriptor, count=1_000_000):
    """The vectors of `count` random crops of real photos, photo by photo; and those of some other crops."""

    def make(folder):
        sources = photos("corel1k", "ukbench1000", "training")
        each = -(-(count + QUERIES) // len(sources))
        with ProcessPoolExecutor(initializer=threads.one_blas_thread) as pool:
            vectors = np.vstack(
                list(pool.map(partial(_describe_crops, descriptor, each), enumerate(sources), chunksize=8))
            )
        order = np.random.default_rng(2).permutation(len(vectors))
        np.save(folder / "queries.npy", vectors[order[:QUERIES]])
        np.save(folder / "rows.npy", vectors[np.sort(order[QUERIES : QUERIES + count])])

    folder = made(f"crops-{descriptor}{Descriptor(descriptor).weights[-8:]}-{count}", make)
    return np.load(folder / "rows.npy", mmap_mode="r"), np.load(folder / "queries.npy")


def _describe_crops(name, count, source):
    descriptor, random = Descriptor(name), np.random.default_rng(source[0])
    image, size = load(source[1], 0).image, descriptor.family.size
    return descriptor.finish([descriptor.start(load(crop(image, random), size)) for _ in range(count)])


def names(folder, count):
    return [f"{folder}/{number // 1000:04}/{number:07}.jpg" for number in range(count)]


def written(descriptor, vectors, label="rows"):
    """An index of vectors, under names that are no files."""
    index = SCRATCH / f"{label}-{descriptor}-{len(vectors)}.h5"
    cbir.write_index(index, names(SCRATCH / "absent", len(vectors)), {descriptor: vectors})
    return index


def empty_files(name, count):
    """Files for a walk to find. Nothing reads them: their vectors come from `write_index`."""

    def make(folder):
        for number, path in enumerate(names(folder, count)):
            if not number % 1000:
                os.mkdir(os.path.dirname(path))
            os.close(os.open(path, os.O_CREAT))

    return made(f"files-{name}-{count}", make)
