"""`python -m fitting.blend.colors FOLDER` fits the maps by which `blend` searches for colours."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from cbir.arrays import Floats
from cbir.descriptors import Descriptor, blend
from cbir.descriptors.base import WORKING_SIZE
from cbir.images.decode import load
from fitting.blend import files, views

_ROUNDS = 6
_RIDGE = 0.005


def fit(photos: list[Image.Image], seed: int = 0) -> dict[str, Floats]:
    """Ridge regressions from a scene's vector to the square root of each bin of its histograms.

    A weighted sum of those predictions is linear in the vector, so it is one query direction.
    """
    descriptors = [Descriptor(name) for name in ("blend", "hsv166", "lch")]
    scenes = (scene for number in range(_ROUNDS) for scene in views.scenes(photos, seed, number))
    pictures = (load(scene, WORKING_SIZE) for scene in scenes)
    described = [[descriptor(picture) for descriptor in descriptors] for picture in pictures]
    vectors, anywhere, placed = (np.array(each, np.float64) for each in zip(*described, strict=True))
    vectors -= vectors.mean(axis=0)
    inverse = np.linalg.solve(
        vectors.T @ vectors + _RIDGE * len(vectors) * np.eye(blend.DIMENSIONS), vectors.T
    )
    cells = (inverse @ np.sqrt(placed)).reshape(blend.DIMENSIONS, 4, 4, -1)
    cells = (cells + cells[:, :, ::-1]) / 2  # A vector is the same for a mirrored picture.
    return {"hsv166": inverse @ np.sqrt(anywhere), "lch": cells.reshape(blend.DIMENSIONS, -1)}


if __name__ == "__main__":
    files.save(fit(files.photos(Path(sys.argv[1]))), blend.COLOR_QUERY_FILE)
