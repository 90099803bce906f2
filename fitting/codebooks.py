"""Fit the codebooks of `bow` and of `vlad` in colour: `python -m fitting.codebooks TRAINING_FOLDER`.

It is seeded, and takes a few minutes. New codebooks make every stored vector of those descriptors out of date.
"""

import sys
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cbir.arrays import Floats
from cbir.descriptors.bow import Words
from cbir.descriptors.codebooks import AXES, FILE, SOFT_WORDS, Codebook
from cbir.descriptors.color_sift import Color, color_sift
from cbir.descriptors.keypoints import SIZE
from cbir.descriptors.vlad import CENTRES
from cbir.images.decode import load
from cbir.metrics import Matrix
from cbir.metrics.covariance import principal_axes
from cbir.metrics.k_means import k_means

EVERY = 2
"""Every other photo is used."""
KEYPOINTS = 130
"""Of each photo. They are drawn at random, since the first are the largest."""
ROUNDS = 12


def fit(color: Color, vectors: Floats, rng: np.random.Generator) -> dict[str, Any]:
    """The arrays that `codebook` reads for one kind of SIFT, from its (N, D) vectors."""
    principal = principal_axes([Matrix(vectors.T)], AXES)
    mean = principal.mean.astype(np.float16)
    axes = (principal.axes.T / principal.variances**0.25).astype(np.float16)
    reduced = (vectors - mean) @ axes
    arrays: dict[str, Any] = {f"{color}/mean": mean, f"{color}/axes": axes}
    for words in CENTRES, *get_args(Words):
        centres = k_means(reduced, words, ROUNDS, rng)
        step = (
            np.abs(centres).max() / 63
        )  # Rounding to this moves a centre by far less than its cell is wide.
        _, excess = Codebook(mean, axes, centres, 1).nearest(
            reduced[:: len(reduced) // 5000 or 1], SOFT_WORDS
        )
        arrays[f"{color}/{words}/centres"] = np.rint(centres / step).astype(np.int8)
        arrays[f"{color}/{words}/scales"] = np.array([step, excess[:, -1].mean()], np.float32)
    return arrays


def main(folder: Path) -> None:
    rng, photos = np.random.default_rng(0), sorted(folder.rglob("*.jpg"))[::EVERY]
    found: dict[Color, list[Floats]] = {color: [] for color in get_args(Color)}
    for photo in photos:
        picture = load(photo, SIZE)
        for color, samples in found.items():
            samples.append(rng.permutation(color_sift(picture, color).vectors)[:KEYPOINTS].astype(np.float16))
    arrays: dict[str, Any] = {}
    for color, samples in found.items():
        arrays |= fit(color, np.vstack(samples, dtype=np.float32), rng)
        print(f"{color}: {sum(map(len, samples)):,} keypoints of {len(photos):,} photos")
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
