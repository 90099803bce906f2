"""Descriptors computed by pretrained networks. Each function gives its network's input; see `cbir.models`."""

from typing import Annotated

import numpy as np
from PIL import Image

from cbir.arrays import Bytes
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture
from cbir.models import dinov2 as dino
from cbir.models import siglip2 as siglip
from cbir.spec import between


def _whole_patches(side: int) -> int:
    if side % dino.PATCH:
        raise ValueError(f"it must be a multiple of {dino.PATCH}, such as 154 or 224")
    return side


Side = Annotated[int, between(56, 518), _whole_patches]
"""The side, in pixels, of the square that DINOv2 is given."""


@descriptor("dinov2", metric="cosine", size=256, model=dino.DINOV2, dimensions=dino.WIDTH)
def dinov2(picture: Picture, side: Side = 154) -> Bytes:
    """What the picture shows, by a small neural network; needs the `neural` extra.

    Gives (side, side, 3) pixels. The reference pipeline crops the centre; this squeezes the whole picture,
    so that a subject near an edge still counts.
    """
    return np.asarray(picture.image.resize((side, side), Image.Resampling.BICUBIC))


@descriptor("siglip2", metric="cosine", size=448, model=siglip.SIGLIP2, dimensions=siglip.WIDTH)
def siglip2(picture: Picture) -> Bytes:
    """What the picture shows, in a form that words can search; needs the `neural` extra.

    Gives (224, 224, 3) pixels: the whole picture, squeezed as in the reference pipeline.
    """
    return np.asarray(picture.image.resize((siglip.SIDE, siglip.SIDE), Image.Resampling.BILINEAR))
