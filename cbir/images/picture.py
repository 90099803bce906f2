"""The decoded picture that descriptors are given, and a cache for what several of them derive from it."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Mask

P = ParamSpec("P")
T = TypeVar("T")


class Picture:
    """What a descriptor is given: an upright, 8-bit sRGB picture, reduced to the descriptor's working size.

    The file's format, orientation, colour profile and transparency have all been dealt with. Every descriptor
    of the same working size gets the same object, so copy `image` before changing it.

        @cbir.descriptor("mean", metric="l1")
        def mean(picture: cbir.Picture):
            return picture.planes.mean(axis=(1, 2))

    To try a descriptor on pixels of your own, wrap a PIL image: `mean(cbir.Picture(image))`.

    Attributes:
        image: The pixels, as a PIL image of mode "RGB". `np.asarray(picture.image)` is (H, W, 3) uint8.
            Transparent parts are white, or black where the picture is a white shape.
        planes: The same pixels as a read-only (3, H, W) uint8 array.
        width, height: The size of `image`. The longer side is the working size, or less for a small file:
            pictures are never enlarged, cropped or padded.
        mask: An (H, W) bool array of the pixels that a query with a mask or a point selects, or None for all.
            It is always None when indexing. The other pixels hold the mean colour of the selected ones, so a
            descriptor may ignore it.
        opaque: An (H, W) bool array of the pixels that were at least half opaque, or None for all.
    """

    def __init__(self, image: Image.Image, *, mask: Mask | None = None, opaque: Mask | None = None) -> None:
        self.image = image if image.mode == "RGB" else image.convert("RGB")
        self.width, self.height = image.size
        self.mask = mask
        self.opaque = opaque
        self.memo: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<Picture {self.width}×{self.height}>"

    @cached_property
    def planes(self) -> Bytes:
        """R, G and B as a contiguous, read-only (3, H, W) array."""
        # Each row's red, green, then blue.
        rows = np.frombuffer(self.image.tobytes("raw", "RGB;L"), np.uint8)
        planes = rows.reshape(self.height, 3, self.width).transpose(1, 0, 2).copy()
        planes.flags.writeable = False
        return planes


def shared(function: Callable[Concatenate[Picture, P], T]) -> Callable[Concatenate[Picture, P], T]:
    """Cache `function(picture, ...)` in the picture, so that it runs once however many descriptors call it."""

    @wraps(function)
    def cached(picture: Picture, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, args, tuple(kwargs.items()))
        if key not in picture.memo:
            picture.memo[key] = function(picture, *args, **kwargs)
        result: T = picture.memo[key]
        return result

    return cached
