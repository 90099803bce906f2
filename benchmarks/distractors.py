"""An index of 100,000 pictures' keypoints, made without running SIFT 100,000 times.

SIFT runs on `VIEWS` views of each photo in `training/` (the photo, then turned crops), which no query shows.
A distractor is then a collage of four quarters of random views: their keypoints and their thumbnails, unchanged.
So the inverted file has the size and the uneven words of a real one, but not its variety: each keypoint
recurs in about 33 / `VIEWS` pictures.
"""

import os
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks import inputs
from cbir.descriptors import Descriptor
from cbir.descriptors.keypoints import KEYPOINTS, keypoints
from cbir.descriptors.keypoints.sift import sift
from cbir.descriptors.keypoints.vocabulary import WORDS, identity, vocabulary
from cbir.files.catalogue import RECORD, Catalogue
from cbir.images.decode import load, load_sizes
from cbir.store.contents import Coverage
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.gather import Supply
from cbir.store.inverted import InvertedFile
from cbir.store.publishing import publishing
from cbir.store.writer import Draft

PICTURES = 100_000
VIEWS = 1
SIZE = 400, 300
FOLDER = inputs.SCRATCH / f"keypoints-{identity()[-8:]}"
FOLDER.mkdir(exist_ok=True)


def described(name, pictures):
    """The records and thumbnails of some pictures, and the reduced SIFT vectors of their keypoints, computed once."""
    file = FOLDER / f"{name}.npz"
    if not file.exists():
        pairs = [(keypoints(each), vocabulary().reduce(sift(each, KEYPOINTS).vectors)) for each in pictures]
        found, vectors = zip(*pairs, strict=True)
        records, thumbnails = zip(*found, strict=True)
        np.savez(
            draft := file.with_suffix(".part.npz"),
            records=np.concatenate(records),
            thumbnails=np.array(thumbnails),
            vectors=np.vstack(vectors).astype("f2"),
            counts=list(map(len, vectors)),
        )
        draft.rename(file)
    with np.load(file) as saved:
        cuts = saved["counts"].cumsum()[:-1]
        found = list(zip(np.split(saved["records"], cuts), saved["thumbnails"], strict=True))
        return found, np.split(saved["vectors"], cuts)


def view(photo, number, rng):
    image = Image.open(photo).convert("RGB")
    if number:
        image = image.rotate(rng.uniform(-25, 25), Image.Resampling.BICUBIC, fillcolor=image.getpixel((0, 0)))
        image = ImageEnhance.Brightness(inputs.crop(image, rng, 0.75)).enhance(rng.uniform(0.7, 1.3))
        image = image.resize((image.width, round(image.height * rng.uniform(0.75, 1.3))))
    return load(ImageOps.fit(image, SIZE), 0)


def views():
    photos, records, vectors = inputs.photos("training"), [], []
    for number in range(VIEWS):
        for part in range(12):
            rng = np.random.default_rng([number, part])
            some = described(
                f"views-{number}-{part}", (view(photo, number, rng) for photo in photos[part::12])
            )
            records += some[0]
            vectors += some[1]
    return records, vectors


class Library(NamedTuple):
    """Some real pictures, and then collages. A picture's keypoints are a selection of those in `records`."""

    paths: list
    sizes: list
    records: np.ndarray
    vectors: np.ndarray
    members: list
    """For each picture, the places of its keypoints."""
    thumbnails: np.ndarray


def library(targets):
    """`targets`, the pictures that queries should find, among enough collages to make `PICTURES`."""
    records, vectors = described(f"targets-{len(targets)}", (load(path, 400) for path in targets))
    sizes = [load_sizes(path, [8]).full_size for path in targets]
    records, vectors = (real + more for real, more in zip((records, vectors), views(), strict=True))
    seen = np.array([thumbnail for _, thumbnail in records])
    records = np.concatenate([features for features, _ in records])
    members = np.split(np.arange(len(records), dtype=np.int32), np.cumsum(list(map(len, vectors)))[:-1])

    quarter = (records["frame"][:, :2] >= 128) @ (1, 2)
    quarters = [[each[quarter[each] == number] for number in range(4)] for each in members]
    chosen = np.random.default_rng(0).integers(len(targets), len(members), (PICTURES - len(targets), 4))
    collages = [
        np.concatenate([quarters[view][at] for at, view in enumerate(four)]) for four in chosen.tolist()
    ]
    thumbnails = seen[chosen[:, 0]]
    thumbnails["strong"] = 255
    for number in 1, 2, 3:
        part = slice(None), *(slice(16 * half, 16 * half + 16) for half in divmod(number, 2))
        thumbnails["luma"][part] = seen["luma"][part][chosen[:, number]]
    return Library(
        [*map(str, targets), *(f"{FOLDER}/collages/{number:06}.jpg" for number in range(len(chosen)))],
        sizes + [SIZE] * len(chosen),
        records,
        np.vstack(vectors).astype(np.float32),
        members[: len(targets)] + [each[:KEYPOINTS] for each in collages],
        np.concatenate([seen[: len(targets)], thumbnails]),
    )


def write_index(pictures, file):
    """Store a library's keypoints as `cbir index` would."""
    parts = []
    for start in range(0, PICTURES, 10_000):
        some = slice(start, start + 10_000)
        members = pictures.members[some]
        records, counts = pictures.records.take(np.concatenate(members)), np.array(list(map(len, members)))
        parts.append(InvertedFile.of(records, counts, WORDS, pictures.thumbnails[some]))
    paths = [os.fsencode(path) for path in pictures.paths]
    order = np.array(sorted(range(PICTURES), key=paths.__getitem__))
    files = np.zeros(PICTURES, RECORD)
    files["width"], files["height"] = np.array(pictures.sizes)[order].T
    catalogue = Catalogue.of([os.fsencode(os.sep)], sorted(paths), files)
    supply = Supply(DescriptorInfo.of(Descriptor("keypoints")), parts, order)
    with publishing(file) as publisher:
        publisher.write(Draft(catalogue, [supply]), Draft(), Coverage())
