"""From a file, a PIL image or an array to a `Picture`. Indexing and queries both come this way."""

import io
import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array
from cbir.errors import CbirError, ImageError, UsageError
from cbir.images import formats, pixels
from cbir.images.filler import has_filler
from cbir.images.picture import Picture

ImageLike = str | os.PathLike[str] | bytes | Image.Image | Array
"""A path, the bytes of an image file, a PIL image, or a grey, RGB or RGBA array (floats run from 0 to 1)."""

MAX_MEGAPIXELS = 400.0


class Decoded(NamedTuple):
    pictures: dict[int, Picture]
    """By working size."""
    full_size: tuple[int, int]
    """The upright width and height before reduction."""


def load(source: ImageLike, size: int, max_megapixels: float = MAX_MEGAPIXELS) -> Picture:
    """The picture in `source`, reduced to a longest side of `size` (0 keeps every pixel)."""
    return load_sizes(source, [size], max_megapixels).pictures[size]


def load_sizes(source: ImageLike, sizes: Iterable[int], max_megapixels: float = MAX_MEGAPIXELS) -> Decoded:
    """The picture in `source` at each working size."""
    if isinstance(source, bytes):
        with reading("the image"):
            return decode(io.BytesIO(source), sizes, max_megapixels)
    if isinstance(source, str | os.PathLike):
        with reading(os.fspath(source)), open_file(source) as file:
            return decode(file, sizes, max_megapixels)
    image = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    with reading("the image"):
        image.load()
        pictures = {size: pixels.to_picture(image, reduced(image.size, size)) for size in sizes}
    return Decoded(pictures, _upright(image, image.size))


def decode(file: IO[bytes], sizes: Iterable[int], max_megapixels: float) -> Decoded:
    """The picture in an open file at each working size.

    A JPEG is decoded at the smallest scale that covers the size. Sizes share a decoding only where they would
    choose the same scale, so no vector depends on which other descriptors are computed beside it.
    """
    image = _open(file, max_megapixels)
    full = image.size
    scalable = image.format in ("JPEG", "MPO")
    pictures: dict[int, Picture] = {}
    decoded_at = None
    for size in sorted(set(sizes)):
        target = reduced(full, size)
        fits = min(full[0] // target[0], full[1] // target[1]) if scalable else 1
        scale = min(8, 1 << int(math.log2(fits)))
        if scale != decoded_at:
            image = image if decoded_at is None else _open(file, max_megapixels)
            draft = image.draft(None, target) if scale > 1 else None
            image.load()
            if has_filler(file, image):
                raise ValueError("the file is truncated: its picture data ends early")
            decoded_at = scale
        if not scalable:  # Some decoders turn the picture upright as they load it.
            full = image.size
            target = reduced(full, size)
        pictures[size] = pixels.to_picture(image, target, draft[1] if draft else None)
    return Decoded(pictures, _upright(image, full))


def open_file(path: str | bytes | os.PathLike[str]) -> IO[bytes]:
    """Open a regular file for reading. A FIFO or device is refused, and never waited for."""
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0)))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ValueError("not a regular file")
    return file


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the many ways in which decoders fail into `ImageError`."""
    try:
        with formats.strict_pillow:
            yield
    except ImageError as error:
        raise ImageError(name, error.reason, passing=error.passing) from None
    except CbirError:
        raise
    except MemoryError:
        raise ImageError(name, "not enough memory to decode it", passing=True) from None
    except Exception as error:
        # The system's errors carry an errno, and a decoder's complaints about the bytes do not.
        system = error.strerror if isinstance(error, OSError) else None
        reason = system or " ".join(str(error).split()) or type(error).__name__
        raise ImageError(name, reason, passing=bool(system) or isinstance(error, ImportError)) from error


def _open(file: IO[bytes], max_megapixels: float) -> Image.Image:
    image = formats.open_image(file)
    if (megapixels := image.width * image.height / 1e6) > max_megapixels:
        reason = f"{megapixels:,.6g} megapixels is past the limit of {max_megapixels:g}; see --max-megapixels"
        raise ImageError("", reason, passing=True)
    return image


def _upright(image: Image.Image, size: tuple[int, int]) -> tuple[int, int]:
    return size[::-1] if pixels.orientation(image) > 4 else size


def reduced(full: tuple[int, int], size: int) -> tuple[int, int]:
    """The width and height of a picture at a working size."""
    if not size or max(full) <= size:
        return full
    width, height = (max(1, round(side * size / max(full))) for side in full)
    return width, height


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (
        array.size and array.dtype.kind in "buif" and (array.ndim == 2 or array.shape[2:] in [(3,), (4,)])
    ):
        raise UsageError(
            f"an image array must be H×W, H×W×3 or H×W×4 numbers, not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array if array.dtype == np.uint8 else pixels.to_bytes(array))
