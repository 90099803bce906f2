"""Fit the axes and centres of `netvlad`: `python -m fitting.netvlad TRAINING_FOLDER`.

It is seeded, needs the `neural` extra, and takes a minute or two. New centres make every stored `netvlad` out of date.
"""

import sys
from pathlib import Path

import numpy as np

from cbir.arrays import Array, Floats
from cbir.descriptors import FAMILIES
from cbir.descriptors.netvlad import AXES, CENTRES, FILE, netvlad, patches
from cbir.images.decode import load
from cbir.metrics import Matrix
from cbir.metrics.covariance import principal_axes
from cbir.metrics.k_means import k_means
from cbir.models import runtime
from cbir.models.dinov2 import DINOV2_TOKENS
from fitting.vocabulary import as_record

EVERY = 3
"""One photo in this many is used."""
PATCHES = 100
"""Of each photo."""
NEAREST_OVER_SECOND = 100
"""The paper's rule for α: the typical ratio of a vector's largest weight to its second largest."""


def fit(vectors: Floats, rng: np.random.Generator) -> Array:
    """The record that `netvlad` reads, from (N, WIDTH) patches."""
    principal = principal_axes([Matrix(vectors.T)], AXES)
    mean, axes = principal.mean.astype(np.float16), principal.axes.T.astype(np.float16)
    reduced = (vectors - mean) @ axes
    centres = k_means(reduced, CENTRES, 30, rng)
    squares = np.sort(np.vecdot(centres, centres) - 2 * reduced @ centres.T)
    sharpness = np.float32(np.log(NEAREST_OVER_SECOND) / (squares[:, 1] - squares[:, 0]).mean())
    return as_record(
        {"mean": mean, "axes": axes, "centres": centres.astype(np.float16), "sharpness": sharpness}
    )


def main(folder: Path) -> None:
    rng, network = np.random.default_rng(0), runtime.load(DINOV2_TOKENS)
    photos = sorted(folder.rglob("*.jpg"))[::EVERY]
    inputs = (netvlad(load(photo, FAMILIES["netvlad"].size))[None] for photo in photos)
    found = [rng.permutation(patches(network.embed_pictures(each))[0])[:PATCHES].copy() for each in inputs]
    np.save(FILE, fit(np.vstack(found), rng))
    print(f"{CENTRES} centres from {sum(map(len, found)):,} patches of {len(photos):,} photos")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
