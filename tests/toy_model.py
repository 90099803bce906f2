"""A toy model of pictures and texts: it knows three colours and two sides, and has a modality gap."""

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.descriptors import FAMILIES

WORDS = ["red", "green", "blue", "left", "right"]


def toy(picture):
    """The colour of a patch on black, and the side that it is on."""
    pixels = np.asarray(picture.image) / 255
    sides = np.array([half.sum() for half in np.array_split(pixels, 2, axis=1)])
    vector = np.array([*pixels.max(axis=(0, 1)), *(0.8 * sides / (sides.sum() or 1)), 1, 0])
    return vector / np.linalg.norm(vector)


def toy_texts(texts):
    vectors = np.array([[0.1 * (word in text) for word in WORDS] + [0, 1] for text in texts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def toy_index(tmp_path):
    """An index of red-left.png, blue-right.png and the other four, which lie beside it."""
    cbir.descriptor("toy", metric="cosine", texts=toy_texts)(toy)
    for color, rgb in zip(WORDS, ["#f00", "#0f0", "#00f"], strict=False):
        for side, left in ("left", 0), ("right", 16):
            image = Image.new("RGB", (32, 32))
            image.paste(rgb, (left, 0, left + 16, 32))
            image.save(tmp_path / f"{color}-{side}.png")
    cbir.build_index(tmp_path, tmp_path / "toy.h5", ["hsv166", "toy"], jobs=1)
    yield tmp_path / "toy.h5"
    del FAMILIES["toy"]
