"""A decoded picture, and a memo of what descriptors derive from it."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Mask

P = ParamSpec("P")
T = TypeVar("T")


class Picture:
    """An upright sRGB picture at its working size, with any transparency already laid on white.

    `mask` marks the pixels that a query asks about; the others hold the mean colour of those inside, for the
    descriptors that cannot leave pixels out. `opaque` marks the pixels that were not transparent. Each is an
    (H, W) array, or None for every pixel.
    """

    def __init__(self, image: Image.Image, *, mask: Mask | None = None, opaque: Mask | None = None) -> None:
        self.image = image
        self.width, self.height = image.size
        self.mask = mask
        self.opaque = opaque
        self.memo: dict[Any, Any] = {}

    @cached_property
    def planes(self) -> Bytes:
        """R, G and B as a contiguous, read-only (3, H, W) array."""
        lines = np.frombuffer(self.image.tobytes("raw", "RGB;L"), np.uint8).reshape(
            self.height, 3, self.width
        )
        planes = lines.swapaxes(0, 1).copy()
        planes.flags.writeable = False
        return planes


def shared(function: Callable[Concatenate[Picture, P], T]) -> Callable[Concatenate[Picture, P], T]:
    """Compute `function(picture, ...)` once a picture, however many descriptors ask for it."""

    @wraps(function)
    def remembered(picture: Picture, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, args, tuple(kwargs.items()))
        if key not in picture.memo:
            picture.memo[key] = function(picture, *args, **kwargs)
        result: T = picture.memo[key]
        return result

    return remembered
