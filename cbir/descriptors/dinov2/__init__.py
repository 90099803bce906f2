"""DINOv2-small (Oquab et al. 2023), run by ONNX Runtime.

`runtime` runs the graphs that `cache` finds. They are made once, by `convert`, from a `checkpoint`.
"""

from typing import Annotated

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Floats
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture
from cbir.spelling import between

PATCH = 14
WIDTH = 384


def _whole_patches(side: int) -> int:
    if side % PATCH:
        raise ValueError(f"it must be a multiple of {PATCH}, such as 154 or 224")
    return side


def _embed(pixels: Bytes) -> Floats:
    from cbir.descriptors.dinov2 import runtime

    return runtime.embed(pixels)


def _weights() -> str:
    from cbir.descriptors.dinov2 import runtime

    return runtime.model().identity


@descriptor("dinov2", metric="cosine", size=256, batch=_embed, weights=_weights, dimensions=WIDTH)
def dinov2(picture: Picture, side: Annotated[int, between(56, 518), _whole_patches] = 154) -> Bytes:
    """What the picture shows, by a small neural network; needs the `neural` extra.

    Gives the network's (side, side, 3) input. The reference pipeline crops the centre; this squeezes the
    whole picture, so that a subject near an edge still counts.
    """
    return np.asarray(picture.image.resize((side, side), Image.Resampling.BICUBIC))
