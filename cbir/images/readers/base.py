"""What every reader does: read a header, then decode no more pixels than a working size needs."""

import re
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import IO, Any, NamedTuple

import numpy as np
import PIL.Image

from cbir.errors import ImageError
from cbir.images import color, metadata, pixels
from cbir.images.libraries import Image, pillow
from cbir.images.pixels import Box, Size

Reserve = Callable[[int], AbstractContextManager[object]]
"""Given a number of bytes, a context that is entered before they are allocated and left once they are free."""
Wanted = int | Size
"""A working size (the longest side, or 0 for every pixel), or an exact upright width and height."""

DECODER_ERRORS = (OSError, ValueError, RuntimeError, EOFError, SyntaxError, struct.error)
"""How the libraries refuse a file."""
_THREAD_STACKS = 64 << 20  # What a decoder's threads take, beside the picture.

# While a file is being opened: the most megapixels that it may have.
opening_limit: ContextVar[float | None] = ContextVar("opening_limit", default=None)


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
    """For each sample."""
    lossless: bool = False
    """False where that is not certain."""
    quantization: dict[int, list[int]] | None = None
    """A JPEG's tables."""
    is_raw: bool = False
    is_motion: bool = False
    """Whether it also holds a video."""
    has_extras: bool = False
    """Whether it holds more than its frames show, such as a depth map, a gain map, layers or CMYK inks."""


class Reader:
    """A file whose header has been read. This class reads GIF, BMP and PPM, and the others extend it.

    `size`, `orientation` and `space` describe the pixels as the decoder gives them. A decoder may correct
    them as it loads.
    """

    bytes_per_pixel = 4
    """The most memory that decoding the whole picture takes."""
    damaged = False
    """Whether decoding found that the file lacks the picture's last few rows."""
    stored_colors = False
    """Whether to leave pixels in the file's own colour space."""

    def __init__(self, file: IO[bytes], format: str) -> None:
        self.file, self.format = file, format
        self.image = self.open()
        self.size = self.image.size
        self._is_fresh = True
        self.read_metadata(self.image)

    def open(self) -> Image.Image:
        """The image, with its header read and its pixels not yet decoded."""
        self.file.seek(0)
        plugin = getattr(pillow, f"{self.format.title()}ImagePlugin")
        image: Image.Image = getattr(plugin, f"{self.format.title()}ImageFile")(self.file)
        return image

    def read_metadata(self, image: Image.Image) -> None:
        self.exif = metadata.exif_of(image.info)
        self.orientation = metadata.orientation(self.exif)
        self.space = metadata.color_space(image.info, self.exif)

    def unloaded(self) -> Image.Image:
        """An image that is not decoded yet: the one that is already open, and after that a new one each time."""
        if not self._is_fresh:
            return self.open()
        self._is_fresh = False
        return self.image

    def rendition(self, target: Size) -> Rendition:
        """The cheapest way to decode at least `target`, which is not yet turned upright."""
        return Rendition("whole", self.size[0] * self.size[1] * self.bytes_per_pixel, self.load_whole)

    def load_whole(self) -> tuple[Image.Image, None]:
        return self.loaded(self.unloaded()), None

    def loaded(self, image: Image.Image) -> Image.Image:
        """Decode `image`, and take over its size and metadata, which decoding may correct."""
        image.load()
        self.size = image.size
        self.read_metadata(image)
        return image

    def read(self, sizes: Iterable[Wanted], reserve: Reserve = nullcontext) -> dict[Wanted, PIL.Image.Image]:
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
        results: dict[Wanted, PIL.Image.Image] = {}
        for key, rendition in renditions.items():
            needed = rendition.peak_bytes + pixels.bytes_to_render(self.size, targets[key].values())
            with reserve(needed):
                try:
                    results |= self._render(rendition, targets[key])
                except DECODER_ERRORS as error:
                    # Decoders report a failed allocation as broken data. This raises MemoryError in its place.
                    require_memory(needed + _THREAD_STACKS)
                    raise damaged(self.format, error) from error
                finally:
                    self.image._im = None  # Frees its pixels before the reservation ends.
        return results

    def _render(self, rendition: Rendition, sizes: Iterable[Wanted]) -> dict[Wanted, PIL.Image.Image]:
        image, box = rendition.load()  # This may correct the size, so the targets are worked out again.
        return {size: self._finish(image, size, box) for size in sizes}

    def _finish(self, image: Image.Image, size: Wanted, box: Box | None) -> PIL.Image.Image:
        small = pixels.render(image, self.target(size), box, self.orientation)
        return small if self.stored_colors else color.to_srgb(small, self.space)

    def target(self, size: Wanted) -> Size:
        """The width and height to reduce to, before the picture is turned upright."""
        return (
            pixels.reduced(self.size, size)
            if isinstance(size, int)
            else pixels.turned(size, self.orientation)
        )

    @property
    def upright_size(self) -> Size:
        return pixels.turned(self.size, self.orientation)

    def frame_numbers(self) -> Iterable[int]:
        """The frames or pages that follow the one that is described."""
        return range(1, getattr(self.image, "n_frames", 1))

    def frames(self, size: Wanted, max_megapixels: float) -> Iterator[PIL.Image.Image]:
        """Every frame or page as `read` gives it, starting with the one that is described."""
        later = list(self.frame_numbers())
        first = self.read([size])[size]
        first.info = _timing(self.image)
        yield first
        image = self.open_frames() if later else self.image
        for number in later:
            image.seek(number)
            check_megapixels(image.size, max_megapixels)
            self.loaded(image)
            # The decoder draws the next frame over this one's pixels.
            frame = self._finish(image, size, None).copy()
            frame.info = _timing(image)
            yield frame

    def open_frames(self) -> Image.Image:
        """An image that can seek to each of `frame_numbers`."""
        return self.open()

    def header(self) -> Header:
        return Header(
            self.format,
            self.upright_size,
            self.orientation,
            metadata.named_tags(self.exif),
            color.differs_from_srgb(self.space),
            frames=1 + len(list(self.frame_numbers())),
            bits=self._bits_per_sample(),
            lossless=self.format in ("GIF", "BMP", "PPM", "PNG"),
            has_extras=self.image.mode == "CMYK",
        )

    def _bits_per_sample(self) -> int:
        if self.format == "PPM" and self.image.mode not in ("1", "F"):  # Pillow reads deep colour as 8 bits.
            self.file.seek(0)
            _kind, _width, _height, white, *_ = re.sub(rb"#[^\r\n]*", b"", self.file.read(1 << 16)).split(
                None, 4
            )
            return max(8, int(white).bit_length())
        return 16 if self.image.mode.startswith("I") else 32 if self.image.mode == "F" else 8


def _timing(image: Image.Image) -> dict[str | tuple[int, int], Any]:
    """The part of `info` that a frame keeps."""
    return {"duration": image.info["duration"]} if "duration" in image.info else {}


def truncated() -> ImageError:
    return ImageError("", "the file is truncated: its picture data ends early")


def damaged(format: str, error: Exception) -> ImageError:
    """A library's complaint, such as "decoder error -2", with what it means."""
    if isinstance(error, OSError) and error.strerror:  # The system's, and no fault of the file.
        return ImageError("", error.strerror, transient=True)
    return ImageError("", f"a damaged or unusual {format} file ({' '.join(str(error).split())})")


def check_megapixels(size: Size, limit: float) -> None:
    if (megapixels := size[0] * size[1] / 1e6) > limit:
        reason = f"{megapixels:,.6g} megapixels is past the limit of {limit:g}; see --max-megapixels"
        raise ImageError("", reason, transient=True)


def require_memory(nbytes: int) -> None:
    """Raise `MemoryError` unless this much could be allocated. No page is touched, so it takes no time."""
    np.empty(nbytes, np.uint8)


def check_canvas(size: Size, **_: object) -> None:
    """Stands in for Pillow's pixel limit. The GIF and WebP plug-ins allocate canvases as they open a file."""
    if (limit := opening_limit.get()) is not None:
        check_megapixels(size, limit)
        require_memory(8 * size[0] * size[1])


vars(Image)["_decompression_bomb_check"] = check_canvas
