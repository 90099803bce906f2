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
INDEXED_SETS = "corel1k", "ukbench1000", "training"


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
    """`count` rows, photo by photo, and 1,000 queries from other photos: those of `captioned`, and a crop of each.

    Describing a million crops takes 20 minutes, so each row is a random weighted mean of the vectors of two real
    crops of one photo. For a histogram, that is the histogram of a collage of the two. Codes cannot be averaged, so
    their rows repeat the real crops.
    """
    describer = Descriptor(descriptor)

    def make(folder):
        sources = photos(*INDEXED_SETS)
        crops = _described(descriptor, sources, max(2, count // 25 // len(sources)))
        random, rows = np.random.default_rng(2), np.empty((count, crops.shape[2]), np.float32)
        for photo, block in zip(crops, np.array_split(rows, len(sources)), strict=True):
            first = random.integers(len(photo), size=len(block))
            second = (first + random.integers(1, len(photo), len(first))) % len(photo)
            share = 0 if describer.form.encoded else random.random((len(first), 1), np.float32)
            block[:] = (1 - share) * photo[first] + share * photo[second]
        if np.allclose(np.linalg.norm(crops, axis=2), 1, atol=1e-4):
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        np.save(folder / "rows.npy", rows)
        queries = _described(descriptor, photos("captioned"), 1, whole=True)
        np.save(folder / "queries.npy", np.vstack(queries.swapaxes(0, 1)))

    folder = made(f"mixed-crops-{descriptor}{describer.weights[-8:]}-{count}", make)
    return np.load(folder / "rows.npy", mmap_mode="r"), np.load(folder / "queries.npy")


def embeddings(count=1_000_000, dimensions=768):
    """Unit vectors shaped like SigLIP's, and 100 queries shaped like its texts: no row is much nearer than the rest.

    They are synthetic. Pictures share one direction and texts another, and both vary along the same 64 random axes,
    of falling weight, and by noise in every dimension.
    """
    random = np.random.default_rng(3)
    axes = (
        random.standard_normal((64, dimensions), np.float32)
        / np.arange(4, 68, dtype=np.float32)[:, None] ** 0.5
    )

    def fill(vectors, shared):
        for block in np.array_split(vectors, -(-len(vectors) // 1000)):
            varying = random.standard_normal((len(block), 64), np.float32) @ axes
            varying += shared + 4 * random.random(block.shape, np.float32) - 2
            block[:] = varying / np.linalg.norm(varying, axis=1, keepdims=True)
        return vectors

    pictures, texts = 2 * random.standard_normal((2, dimensions), np.float32)
    queries = fill(np.empty((100, dimensions), np.float32), texts)

    def make(folder):
        fill(
            np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (count, dimensions)), pictures
        ).flush()

    return np.load(made(f"embeddings-{count}-{dimensions}", make) / "rows.npy", mmap_mode="r"), queries


def related_queries(descriptor):
    """The vectors of 200 further crops of the photos behind `crop_vectors`' rows."""
    return _described(descriptor, photos(*INDEXED_SETS)[::25][:200], 1, seed=1)[:, 0]


def _described(descriptor, paths, crops, whole=False, seed=0):
    """The (photos, crops, D) vectors of random crops of each photo, after that of the `whole` photo if wanted."""
    with ProcessPoolExecutor(initializer=threads.one_blas_thread) as pool:
        describe = partial(_describe_crops, descriptor, crops, whole, seed)
        return np.array(list(pool.map(describe, enumerate(paths), chunksize=8)))


def _describe_crops(name, count, whole, seed, source):
    descriptor, random = Descriptor(name), np.random.default_rng([seed, source[0]])
    image, size = load(source[1], 0).image, descriptor.family.size
    views = [image] * whole + [crop(image, random) for _ in range(count)]
    return descriptor.finish([descriptor.start(load(view, size)) for view in views])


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
