"""What every reader does: read a header, then decode no more pixels than a working size needs."""

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from cbir.errors import ImageError
from cbir.images import color, metadata, pixels
from cbir.images.pillow_settings import allow_pixels
from cbir.images.pixels import Box, Size

Reserve = Callable[[int], AbstractContextManager[object]]
"""Given a number of bytes, a context that is entered before they are allocated and left once they are free."""
Wanted = int | Size
"""A working size (the longest side, or 0 for every pixel), or an exact upright width and height."""

DECODER_ERRORS = (OSError, ValueError, RuntimeError, EOFError, SyntaxError, struct.error)
"""How the libraries refuse a file."""
_THREAD_STACKS = 64 << 20  # What a decoder's threads take, beside the picture.


class Rendition(NamedTuple):
    """One way to decode a file: whole, at a fraction of its size, or by a preview that it holds."""

    key: Hashable
    """Renditions with equal keys give the same pixels, and are decoded once."""
    peak_bytes: int
    """An upper estimate of the memory that `load` takes."""
    load: Callable[[], tuple[Image.Image, Box | None]]
    """Decode. The box is the part of the image that the picture covers, or None for all of it."""


class Header(NamedTuple):
    """What a file says about itself, known without decoding a pixel."""

    format: str
    size: Size
    """The upright width and height."""
    orientation: int
    """The EXIF orientation that is applied to the decoder's pixels. TIFF's and HEIF's decoders apply their own."""
    exif: dict[str, Any]
    """The tags of the main and the Exif table, by name."""
    wide_color: bool
    """Whether it is HDR, or in another space than sRGB."""
    frames: int = 1
    bits: int = 8
    """The bits of each sample."""
    lossless: bool = False
    """False where that is not certain."""
    quantization: dict[int, list[int]] | None = None
    """A JPEG's tables."""
    subsampling: int = -1
    """A JPEG's chroma subsampling, as Pillow takes it: 0 for 4:4:4, 1 for 4:2:2, 2 for 4:2:0, and -1 for any other."""
    is_raw: bool = False


class Reader:
    """A file whose header has been read. A subclass sets `size` and `mode`, and offers renditions.

    `size`, `orientation` and `space` describe the pixels as the decoder gives them. A decoder may correct
    them as it loads.
    """

    size: Size
    mode = "RGB"
    exif: Image.Exif | None = None
    orientation = 1
    space: color.ColorSpace = None
    damaged = False
    """Whether decoding found that the file lacks the picture's last few rows, or has corrupt data."""
    duration: float | None = None
    """The duration of the last frame that was decoded, in milliseconds."""

    def __init__(self, file: IO[bytes], format: str, max_megapixels: float) -> None:
        self.file, self.format, self.max_megapixels = file, format, max_megapixels
        self.read_header()
        self.check_size(self.size)

    def read_header(self) -> None:
        raise NotImplementedError

    def rendition(self, target: Size) -> Rendition:
        """The cheapest way to decode at least `target`, which is not yet turned upright."""
        raise NotImplementedError

    def frame_numbers(self) -> list[int]:
        """The frames or pages that follow the one that is described."""
        return []

    def open(self) -> Image.Image:
        """A Pillow image that is not decoded yet, and can seek to each of `frame_numbers`."""
        raise NotImplementedError

    def check_size(self, size: Size) -> None:
        if (megapixels := size[0] * size[1] / 1e6) > self.max_megapixels:
            reason = f"{megapixels:,.6g} megapixels is past the limit of {self.max_megapixels:g}"
            raise ImageError("", f"{reason}; see --max-megapixels", transient=True)
        allow_pixels(size[0] * size[1])

    def read_metadata(self, info: metadata.Info) -> None:
        self.exif = metadata.exif_of(info)
        self.orientation = metadata.orientation(self.exif)
        self.space = metadata.color_space(info, self.exif)
        self.duration = info.get("duration")

    def loaded(self, image: Image.Image) -> Image.Image:
        """Decode `image`, and take over its size and metadata, which decoding may correct."""
        image.load()
        self.size = image.size
        self.read_metadata(image.info)
        return image

    def read(
        self, sizes: Iterable[Wanted], reserve: Reserve = nullcontext, *, stored_colors: bool = False
    ) -> dict[Wanted, Image.Image]:
        """The picture at each size, upright and in sRGB, as "RGB" or "RGBA".

        Each size chooses its own rendition, so that no result depends on which other sizes are asked for.
        """
        renditions: dict[Hashable, Rendition] = {}
        targets: dict[Hashable, dict[Wanted, Size]] = {}
        for size in sizes:
            target = self.target(size)
            rendition = self.rendition(target)
            renditions[rendition.key] = rendition
            targets.setdefault(rendition.key, {})[size] = target
        results: dict[Wanted, Image.Image] = {}
        for key, rendition in renditions.items():
            needed = rendition.peak_bytes + pixels.bytes_to_render(self.size, targets[key].values())
            with reserve(needed):
                try:
                    results |= self._render(*rendition.load(), targets[key], stored_colors)
                except DECODER_ERRORS as error:
                    # Decoders report a failed allocation as broken data. This raises MemoryError in its place.
                    require_memory(needed + _THREAD_STACKS)
                    raise undecodable(self.format, error) from error
        return results

    def _render(
        self, image: Image.Image, box: Box | None, sizes: Iterable[Wanted], stored_colors: bool
    ) -> dict[Wanted, Image.Image]:
        # Loading may have corrected the size, so the targets are worked out again.
        images = {size: pixels.render(image, self.target(size), box, self.orientation) for size in sizes}
        if stored_colors:
            return images
        return {size: color.to_srgb(small, self.space) for size, small in images.items()}

    def target(self, size: Wanted) -> Size:
        """The width and height to reduce to, before the picture is turned upright."""
        if isinstance(size, int):
            return pixels.reduced(self.size, size)
        return pixels.turned(size, self.orientation)

    @property
    def upright_size(self) -> Size:
        return pixels.turned(self.size, self.orientation)

    def frames(self, size: Wanted, stored_colors: bool) -> Iterator[Image.Image]:
        """Every frame or page as `read` gives it, starting with the one that is described."""

        def labelled(frame: Image.Image) -> Image.Image:
            frame.info = {"color_space": self.space} if stored_colors else {}
            if self.duration is not None:
                frame.info["duration"] = self.duration
            return frame

        later = self.frame_numbers()
        yield labelled(self.read([size], stored_colors=stored_colors)[size])
        if later:
            image = self.open()
            for number in later:
                image.seek(number)
                self.check_size(image.size)
                # A copy, since the decoder draws the next frame over this one's pixels.
                yield labelled(self._render(self.loaded(image), None, [size], stored_colors)[size].copy())

    def header(self) -> Header:
        return Header(
            self.format,
            self.upright_size,
            self.orientation,
            metadata.named_tags(self.exif),
            color.differs_from_srgb(self.space),
            frames=1 + len(self.frame_numbers()),
        )


class PillowReader(Reader):
    """A format that Pillow decodes whole."""

    bytes_per_pixel = 4
    """The most memory that decoding takes."""

    def read_header(self) -> None:
        image = self.open()
        self._unloaded: Image.Image | None = image
        self.size, self.mode = image.size, image.mode
        self.read_metadata(image.info)

    def open(self) -> Image.Image:
        # `Image.open` would apply the process's pixel limit, and try whichever plug-ins are registered.
        self.file.seek(0)
        name = self.format.title()
        image: Image.Image = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(self.file)
        return image

    def unloaded(self) -> Image.Image:
        """An image that is not decoded yet. The reader does not keep it, so its pixels are freed after use."""
        image, self._unloaded = self._unloaded or self.open(), None
        return image

    def rendition(self, target: Size) -> Rendition:
        return Rendition("whole", self.size[0] * self.size[1] * self.bytes_per_pixel, self.load_whole)

    def load_whole(self) -> tuple[Image.Image, None]:
        return self.loaded(self.unloaded()), None

    def frame_numbers(self) -> list[int]:
        return list(range(1, getattr(self.open(), "n_frames", 1)))


def truncated() -> ImageError:
    return ImageError("", "the file is truncated: its picture data ends early")


def not_read(format: str, kind: str) -> ImageError:
    return ImageError("", f"a {format} of a kind that is not read ({kind})")


def undecodable(format: str, error: Exception) -> ImageError:
    """A library's complaint, such as "decoder error -2", with what it means."""
    if isinstance(error, OSError) and error.strerror:  # An error of the system, not of the file.
        return ImageError("", error.strerror, transient=True)
    return ImageError("", f"a damaged or unusual {format} file ({' '.join(str(error).split())})")


def require_memory(nbytes: int) -> None:
    """Raise `MemoryError` unless this much could be allocated. No page is touched, so it takes no time."""
    np.empty(nbytes, np.uint8)
