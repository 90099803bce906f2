"""Fit the vocabulary of `keypoints` and `vlad`: `python -m fitting.vocabulary TRAINING_FOLDER`.

It is seeded, and takes a few minutes. A new vocabulary makes every stored `keypoints` and `vlad` out of date.
"""

import sys
from pathlib import Path

import numpy as np

from cbir.arrays import Array, Floats
from cbir.descriptors.keypoints.sift import MIRROR, sift
from cbir.descriptors.keypoints.vocabulary import AXES, BITS, BRANCHES, FILE, LEAVES, WORDS, Vocabulary
from cbir.images.decode import load
from cbir.metrics.k_means import assign, k_means

KEYPOINTS = 700
SAMPLE = 200_000


def fit(vectors: Floats, rng: np.random.Generator) -> Array:
    """The record that `Vocabulary` reads, from (N, 128) RootSIFT vectors."""
    sample = vectors[rng.permutation(len(vectors))[:SAMPLE]]
    mean, axes, mirror = principal_axes(sample)
    branches = k_means((sample - mean) @ axes, BRANCHES, 25, rng, mirror)

    reduced = (vectors - mean) @ axes
    nearest = assign(reduced, np.vstack([branches, branches * mirror]))
    reduced[nearest >= BRANCHES] *= mirror
    leaves = [k_means(reduced[nearest % BRANCHES == branch], LEAVES, 10, rng) for branch in range(BRANCHES)]
    offsets = np.array(leaves) - branches[:, None]
    step = np.abs(offsets).max() / 127

    # Orthogonal projections say more than independent ones: each run of AXES planes is a rotation.
    planes = np.hstack([np.linalg.qr(rng.normal(size=(AXES, AXES)))[0] for _ in range(2)])[:, :BITS]
    numbers = {"mean": mean, "axes": axes, "mirror": mirror, "branches": branches, "planes": planes}
    learned = {
        name: np.float32(values) for name, values in {**numbers, "step": step, "residual_size": 1}.items()
    }
    record = as_record({**learned, "offsets": np.rint(offsets / step).astype(np.int8)})
    record["residual_size"] = residual_size(Vocabulary(record), reduced[:: -(-len(reduced) // SAMPLE)])
    return record


def principal_axes(vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean and half-whitened axes of the vectors and their mirror images, and each axis's sign in a mirror."""
    both = np.vstack([vectors, vectors[:, MIRROR]]).astype(np.float64)
    variances, axes = (each[..., ::-1][..., :AXES] for each in np.linalg.eigh(np.cov(both.T)))
    mirror = np.sign((axes * axes[MIRROR]).sum(axis=0))
    mean, scaled = both.mean(axis=0), axes / variances**0.25
    return mean.astype(np.float32), scaled.astype(np.float32), mirror.astype(np.float32)


def residual_size(vocabulary: Vocabulary, reduced: Floats) -> float:
    """The factor by which decoded residuals best fit the real ones, in the least squares."""
    words, mirrored, _ = vocabulary.nearest_words(reduced)
    words, mirrored = words[:, 0], mirrored[:, 0]
    centres = vocabulary.handed(vocabulary.leaves.reshape(WORDS, AXES)[words], mirrored)
    decoded = vocabulary.decode(vocabulary.encode(reduced, words, mirrored)) - centres
    return float(((reduced - centres) * decoded).mean() / (decoded**2).mean())


def as_record(arrays: dict[str, Array | np.generic]) -> Array:
    return np.array(tuple(arrays.values()), [(name, each.dtype, each.shape) for name, each in arrays.items()])


if __name__ == "__main__":
    photos = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    found = np.vstack([sift(load(photo, 400), KEYPOINTS).vectors for photo in photos])
    np.save(FILE, fit(found, np.random.default_rng(0)))
    print(f"{WORDS:,} words from {len(found):,} keypoints of {len(photos):,} photos")
