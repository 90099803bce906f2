"""Decoded frames, held so that two very large pictures fit in memory together."""

import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints
from cbir.images import color
from cbir.images.decode import MAX_MEGAPIXELS, opened
from cbir.images.formats import open_reader
from cbir.images.frames import Header

_STRIP_PIXELS = 1 << 20
_MOST_PIXELS_IN_MEMORY = 25_000_000

_one_large_decoding = threading.Lock()


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame or page, in the colour values that its file stores."""

    pixels: Bytes
    """(H, W, channels), in `mode`."""
    mode: str
    space: color.ColorSpace
    duration: float | None
    header: Header
    length: float
    """The bytes that the file spends on it."""
    is_damaged: bool
    """Whether the file lacks the picture's last few rows."""
    mapping: mmap.mmap | None
    """The temporary file that holds the pixels of a large frame."""
    orientation: int = 1
    """The EXIF orientation that would turn `pixels` upright."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    def stored_as(self, orientation: int) -> "Frame":
        """The upright frame as a file with this EXIF orientation stores it. No pixel is copied."""
        down = -1 if orientation in (3, 4, 7, 8) else 1
        across = -1 if orientation in (2, 3, 6, 7) else 1
        pixels = self.pixels[::down, ::across]
        return replace(
            self, pixels=pixels.swapaxes(0, 1) if orientation > 4 else pixels, orientation=orientation
        )

    def take(self, rows: Ints, columns: Ints | None = None) -> Bytes:
        """Some rows and columns in RGB. The edges repeat.

        A transparent picture is laid on grey, where both black and white shapes show, and keeps its alpha as a fourth
        channel.
        """
        pixels = self.pixels[rows.clip(0, self.shape[0] - 1)]
        pixels = (
            np.ascontiguousarray(pixels) if columns is None else pixels.take(columns, axis=1, mode="clip")
        )
        self._release()
        if self.mode == "RGB":
            return pixels
        image = Image.frombytes(self.mode, pixels.shape[1::-1], pixels)
        if self.mode.endswith("A"):
            return np.dstack([np.asarray(flattened(image.convert("RGBA"), "gray")), pixels[..., -1]])
        return np.asarray(color.to_srgb(image, self.space if self.mode == "CMYK" else None))

    @cached_property
    def steps(self) -> Floats | None:
        """The 8×8 quantisation steps of a JPEG's luma, turned as the pixels are."""
        if not (tables := self.header.quantization):
            return None
        steps = np.array(tables[min(tables)], np.float32).reshape(8, 8).clip(1)
        return steps.T if (self.header.orientation > 4) != (self.orientation > 4) else steps

    def equals(self, other: "Frame") -> bool:
        """Whether every sample is equal, the colour of transparent pixels included."""
        if self.shape != other.shape or (self.mode == "CMYK") != (other.mode == "CMYK"):
            return False
        return all(np.array_equal(self._samples(rows), other._samples(rows)) for rows in strips(self.shape))

    def _samples(self, rows: slice) -> Bytes:
        """Four channels for every mode, so that grey equals the same grey in RGB."""
        self._release()
        pixels = self.pixels[rows]
        if self.mode == "LA":
            return pixels[..., [0, 0, 0, 1]]
        conversion = {"L": cv2.COLOR_GRAY2RGBA, "RGB": cv2.COLOR_RGB2RGBA}.get(self.mode)
        return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion))

    def _release(self) -> None:
        """Give back the memory of the mapped pixels that have been read so far."""
        if self.mapping and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)


def frames_of(path: str, header: Header) -> Iterator[Frame]:
    """Each frame of a file, upright. A large one waits in a temporary file."""
    images, length = _decoded(path), _picture_length(path) / header.frames
    is_large = header.size[0] * header.size[1] > _MOST_PIXELS_IN_MEMORY
    for _ in range(header.frames):
        with _one_large_decoding if is_large else nullcontext():
            image, is_damaged = next(images)
            pixels, mapping = _mapped(image) if is_large else (np.asarray(image), None)
            space, duration = image.info["color_space"], image.info.get("duration")
            mode = image.mode
            del image
            if header.frames == 1:
                duration = None
                del images  # It holds the decoder's pixels.
        yield Frame(np.atleast_3d(pixels), mode, space, duration, header, length, is_damaged, mapping)


def _decoded(path: str) -> Iterator[tuple[Image.Image, bool]]:
    """Each frame in its stored colours, and whether it is damaged."""
    with opened(path) as file:
        reader = open_reader(file, MAX_MEGAPIXELS)
        yield from ((image, reader.damaged) for image in reader.frames(0, stored_colors=True))


def _picture_length(path: str) -> int:
    """A file's length, less the chunks of a WebP that hold no colours: they can be most of a small one."""
    with opened(path) as file:
        length, is_webp = os.fstat(file.fileno()).st_size, file.read(12).endswith(b"WEBP")
        while is_webp and len(head := file.read(8)) == 8:
            size = int.from_bytes(head[4:], "little")
            length -= size if head[:4] in (b"EXIF", b"XMP ", b"ICCP", b"ALPH") else 0
            file.seek(size + size % 2, os.SEEK_CUR)
        return length


def _mapped(image: Image.Image) -> tuple[Bytes, mmap.mmap]:
    """An image's pixels in a file that has no name. They take no memory until they are read."""
    with tempfile.TemporaryFile() as file:
        for rows in strips((image.height, image.width)):
            file.write(image.crop((0, rows.start, image.width, rows.stop)).tobytes())
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapping, np.uint8).reshape(image.height, image.width, -1), mapping


def strips(shape: tuple[int, int]) -> list[slice]:
    """The rows of a picture of this height and width, about a megapixel at a time."""
    return threads.slices(shape[0], _STRIP_PIXELS // shape[1])


def flattened(image: Image.Image, color: str) -> Image.Image:
    """An RGB or RGBA image as it looks on a background."""
    if image.mode == "RGB":
        return image
    background = Image.new("RGB", image.size, color)
    background.paste(image, mask=image)
    return background


def same_shape(one: Any, other: Any) -> Any:
    """Whether one (width, height) can be another, scaled and rounded. Each may also be a (2, n) array."""
    crossed = abs(one[0] * other[1] - one[1] * other[0])
    return (crossed <= one[0] + one[1]) | (crossed <= other[0] + other[1])
