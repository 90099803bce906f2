"""From a file, a PIL image or an array to a `Picture`. Indexing and queries both come this way."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array
from cbir.errors import CbirError, ImageError, UsageError
from cbir.images import color, metadata, pixels
from cbir.images.formats import open_reader
from cbir.images.picture import Picture
from cbir.images.pixels import reduced as reduced
from cbir.images.readers.base import Reserve

FileLike = str | os.PathLike[str] | bytes
"""A path, or the bytes of an image file."""
ImageLike = FileLike | Image.Image | Array
"""A path, the bytes of an image file, a PIL image, or a grey, RGB or RGBA array (floats run from 0 to 1)."""

MAX_MEGAPIXELS = 400.0


class Decoded(NamedTuple):
    pictures: dict[int, Picture]
    """By working size."""
    full_size: tuple[int, int]
    """The upright width and height before reduction."""
    damaged: bool = False
    """Whether the file lacks the picture's last few rows, or has corrupt data."""


def load(source: ImageLike, size: int, max_megapixels: float = MAX_MEGAPIXELS) -> Picture:
    """The picture in `source`, reduced to a longest side of `size` (0 keeps every pixel)."""
    return load_sizes(source, [size], max_megapixels).pictures[size]


def load_sizes(source: ImageLike, sizes: Iterable[int], max_megapixels: float = MAX_MEGAPIXELS) -> Decoded:
    """The picture in `source` at each working size."""
    if isinstance(source, bytes | str | os.PathLike):
        with opened(source) as file:
            return decode(file, sizes, max_megapixels)
    image = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    with reading("the image"):
        image.load()
        exif = metadata.exif_of(image.info)
        orientation, space = metadata.orientation(exif), metadata.color_space(image.info, exif)
        # A copy, so that the picture shares no pixels with the caller's image.
        images = {
            size: color.to_srgb(pixels.render(image, reduced(image.size, size), None, orientation), space)
            for size in sizes
        }
        pictures = {size: pixels.to_picture(small.copy()) for size, small in images.items()}
    return Decoded(pictures, pixels.turned(image.size, orientation))


def decode(
    file: IO[bytes], sizes: Iterable[int], max_megapixels: float, reserve: Reserve = nullcontext
) -> Decoded:
    """The picture in an open file at each working size. Call it inside `reading`.

    `reserve(nbytes)` is entered around each decoding, with an upper estimate of its memory made from the
    header. Sizes that need the same decoding share it.
    """
    reader = open_reader(file, max_megapixels)
    images = reader.read(sizes := sorted(set(sizes)), reserve)
    pictures = {size: pixels.to_picture(images[size]) for size in sizes}
    return Decoded(pictures, reader.upright_size, reader.damaged)


@contextmanager
def opened(source: FileLike) -> Iterator[IO[bytes]]:
    """`source` as an open file. Whatever goes wrong inside becomes an `ImageError` that names it."""
    if isinstance(source, bytes):
        with reading("the image"):
            yield io.BytesIO(source)
    else:
        with reading(os.fspath(source)), open_file(source) as file:
            yield file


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
        yield
    except ImageError as error:
        raise ImageError(name, error.reason, transient=error.transient) from None
    except CbirError:
        raise
    except MemoryError:
        raise ImageError(name, "not enough memory to decode it", transient=True) from None
    except Image.DecompressionBombError as error:
        reason = f"it has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows ({error})"
        raise ImageError(name, reason, transient=True) from None
    except Exception as error:
        # The system's errors carry an errno, and a decoder's complaints about the bytes do not.
        system = error.strerror if isinstance(error, OSError) else None
        reason = system or " ".join(str(error).split()) or type(error).__name__
        raise ImageError(name, reason, transient=bool(system) or isinstance(error, ImportError)) from error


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
