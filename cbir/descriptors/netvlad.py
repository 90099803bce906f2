"""NetVLAD's pooling, over the patches of DINOv2. `fitting/netvlad.py` makes its centres."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from cbir.arrays import Array, Bytes, Floats
from cbir.descriptors.base import descriptor
from cbir.descriptors.neural import Side, dinov2
from cbir.descriptors.pooling import normalized
from cbir.descriptors.vlad import intra_normalized
from cbir.images.picture import Picture
from cbir.models.dinov2 import DINOV2_TOKENS, WIDTH

CENTRES = 64
AXES = 64
FILE = Path(__file__).with_name("netvlad.npy")


def patches(tokens: Floats) -> Floats:
    """The (N, patches, WIDTH) vectors of N pictures' patches, of length 1, from the network's output."""
    return normalized(tokens.reshape(len(tokens), -1, WIDTH)[:, 1:], "l2")


def pool(vectors: Floats, centres: Floats, sharpness: float) -> Floats:
    """The (K, D) normalised sums Σ softmax(−α|x − c|²)·(x − c) of (N, D) vectors x, for (K, D) centres c and an α."""
    centres = centres.astype(np.float64)
    logits = sharpness * (2 * centres @ vectors.T - np.vecdot(centres, centres)[:, None])
    logits -= np.logaddexp.reduce(logits, axis=0)
    # Each centre's sum is about to be normalised, so its weights may be scaled up to where none underflows.
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return intra_normalized(weights @ vectors - weights.sum(axis=1, keepdims=True) * centres)


def _pooled(tokens: Floats) -> Floats:
    learned = _learned()
    mean, axes = (learned[name].astype(np.float32) for name in ("mean", "axes"))
    centres, sharpness = learned["centres"], float(learned["sharpness"])
    return np.array([pool((each - mean) @ axes, centres, sharpness) for each in patches(tokens)])


@cache
def _learned() -> Array:
    return np.asarray(np.load(FILE))


def _identity(**_: Any) -> str:
    return xxhash.xxh3_64_hexdigest(_learned().tobytes())


@descriptor(
    "netvlad",
    metric="cosine",
    size=256,
    model=DINOV2_TOKENS,
    batch=_pooled,
    weights=_identity,
    dimensions=CENTRES * AXES,
)
def netvlad(picture: Picture, side: Side = 224) -> Bytes:
    """The patches of `dinov2`, pooled by NetVLAD: for the same place or object; needs the `neural` extra.

    The picture is squeezed to `side` × `side` pixels, which gives 256 patches by default. DINOv2's vector x for each is
    shortened to 64 numbers by PCA. Each of 64 centres c sums the residuals x − c, weighted by softmax(−α‖x − c‖²) over
    the centres. The vector is (64 centres, 64 axes), flattened, with each centre's sum scaled to length 1, and then the
    whole. The centres ship with cbir, and were fitted on Caltech-101 by k-means.

    The paper pools VGG-16's last layer, trains the pooling on street views, and then whitens. This is its pooling as it
    stands before training. We chose α so that the nearest centre typically weighs 100 times the next.

    `netvlad/whitened` adds the whitening. That helps to find the same object (UKBench's N-S rises from 3.93 to 3.97),
    but not the same kind of thing (Corel-1K's mAP falls from 0.906 to 0.308).

    Arandjelović, Gronat, Torii, Pajdla and Sivic, "NetVLAD: CNN architecture for weakly supervised place recognition",
    CVPR 2016.
    """
    return dinov2(picture, side)
