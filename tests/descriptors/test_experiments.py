"""Which descriptor survives which change, on generated objects, through the public API.

An object is 4×4 tiles of three colours on a grey ground. Experiment A looks for it after each of six changes.
Experiment B stores twins, which have the same tiles in another order.
"""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir

OBJECTS = 24
SWAIN, RGB, RG, MOMENTS, LAYOUT, RATIO = METHODS = (
    "rgb:norm=none/swain", "rgb", "rg", "moments/l2", "layout", "ratio:edges=uniform"
)  # fmt: skip
HIGH, MIDDLING, LOW = (0.9, 1), (0.3, 0.92), (0, 0.5)
EXPECTED = {
    "same": dict.fromkeys(METHODS, (1, 1)),
    "occluded": {SWAIN: HIGH, RGB: HIGH, RG: HIGH, MOMENTS: MIDDLING, LAYOUT: MIDDLING, RATIO: MIDDLING},
    "cluttered": {SWAIN: HIGH, RGB: HIGH, RG: HIGH, MOMENTS: LOW, LAYOUT: HIGH, RATIO: LOW},
    "dimmed": {SWAIN: LOW, RGB: LOW, RG: HIGH, MOMENTS: LOW, LAYOUT: LOW, RATIO: HIGH},
    "tinted": {SWAIN: LOW, RGB: LOW, RG: LOW, MOMENTS: MIDDLING, LAYOUT: MIDDLING, RATIO: HIGH},
    "shuffled": {SWAIN: HIGH, RGB: HIGH, RG: HIGH, MOMENTS: HIGH, LAYOUT: MIDDLING, RATIO: HIGH},
}


def colors(rng, *shape):
    return rng.uniform(0.1, 0.75, (*shape, 3))


def new_object(rng):
    while True:
        palette, choices = colors(rng, 3), rng.permutation([0, 0, 1, 1, 2, 2, *rng.integers(3, size=10)])
        if np.linalg.norm(palette - np.roll(palette, 1, 0), axis=1).min() >= 0.15:
            return palette[choices]


def shuffled(tiles, rng):
    while ((other := rng.permutation(tiles)) != tiles).any(1).sum() < 6:
        pass
    return other


def photograph(tiles, rng, change="same"):
    ground = colors(rng, 12, 12) if change == "cluttered" else np.full((12, 12, 3), 0.5)
    tiles = shuffled(tiles, rng) if change == "shuffled" else tiles
    ground[2:10, 2:10] = tiles.reshape(4, 4, 3).repeat(2, 0).repeat(2, 1)
    light = ground.repeat(8, 0).repeat(8, 1)
    if change == "occluded":
        start = rng.integers(16, 62)
        light.swapaxes(0, rng.integers(2))[start : start + 19, 16:80] = colors(rng)
    light *= {"dimmed": 0.6, "tinted": (1.25, 1, 0.7)}.get(change, 1)
    return np.rint(255 * rng.normal(light, 0.02).clip(0.01, 1)).astype(np.uint8)


def store(objects, folder, rng):
    """Index a photograph of each object, and for Swain's method the same cropped to the object."""
    shots = [photograph(tiles, rng) for tiles in objects]
    for name, part, methods in [("cropped", slice(16, 80), [SWAIN]), ("whole", slice(None), METHODS[1:])]:
        (folder / name).mkdir()
        for number, shot in enumerate(shots):
            Image.fromarray(shot[part, part]).save(folder / name / f"{number}.png", compress_level=0)
        descriptors = [method.partition("/")[0] for method in methods]
        cbir.build_index(folder / name, folder / f"{name}.h5", descriptors=descriptors, jobs=1)


def accuracy(objects, folder, rng, change):
    """For each method, the share of new photographs whose own object comes first, and not by a tie."""
    queries = [
        (number, photograph(tiles, rng, change)) for number, tiles in enumerate(objects) for _ in range(2)
    ]
    shares = {}
    for method in METHODS:
        with cbir.open_index(folder / ("cropped.h5" if method == SWAIN else "whole.h5")) as index:
            found = [(number, *index.search(shot, method=method, k=2)) for number, shot in queries]
        shares[method] = np.mean(
            [Path(a.path).stem == str(own) and a.distance < b.distance for own, a, b in found]
        )
    return shares


def outside(shares, expected):
    return {
        method: share
        for method, share in shares.items()
        if not expected[method][0] <= share <= expected[method][1]
    }


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("objects")
    objects = [new_object(rng) for _ in range(OBJECTS)]
    store(objects, folder, rng)
    return objects, folder


@pytest.mark.parametrize("change", EXPECTED)
def test_experiment_a(collection, change):
    assert not outside(accuracy(*collection, np.random.default_rng(1), change), EXPECTED[change])


def test_experiment_b(tmp_path):
    rng = np.random.default_rng(2)
    objects = [new_object(rng) for _ in range(OBJECTS // 2)]
    objects += [shuffled(tiles, rng) for tiles in objects]
    store(objects, tmp_path, rng)
    chance = (0.3, 0.7)
    expected = {SWAIN: chance, RGB: chance, RG: chance, MOMENTS: chance, LAYOUT: HIGH, RATIO: HIGH}
    assert not outside(accuracy(objects, tmp_path, rng, "same"), expected)
