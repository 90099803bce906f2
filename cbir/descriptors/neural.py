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

    The vector is the class token of Meta's DINOv2-small: 384 numbers of unit length. The weights, 88 MB, are downloaded
    on first use.

    The network sees the whole picture, squeezed to `side` × `side` pixels. The reference pipeline crops the centre
    instead, and so loses a subject near an edge. `side` is a multiple of 14, from 56 to 518, and the time grows with
    its square. Above 256, raise `--size` too, or the network sees an enlarged thumbnail.

    Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", 2024.
    """
    return np.asarray(picture.image.resize((side, side), Image.Resampling.BICUBIC))


@descriptor("siglip2", metric="cosine", size=448, model=siglip.SIGLIP2, dimensions=siglip.WIDTH)
def siglip2(picture: Picture) -> Bytes:
    """What the picture shows, in a form that words can search; needs the `neural` extra.

    The vector is the pooled output of Google's SigLIP 2 base: 768 numbers of unit length. The weights, 1.5 GB, are
    downloaded on first use. The network sees the whole picture, squeezed to 224×224 as in the reference pipeline.

    A second network gives vectors in the same space for texts in many languages. It reads 63 tokens, which is about 50
    English words. Case and spacing make no difference.

    Tschannen et al., "SigLIP 2: Multilingual Vision-Language Encoders", 2025.
    """
    return np.asarray(picture.image.resize((siglip.SIDE, siglip.SIDE), Image.Resampling.BILINEAR))
