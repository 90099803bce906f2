"""Camera RAW, through rawpy and LibRaw: the camera's own preview if it is large enough, or else the sensor's data."""

import io
import math
import operator
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import IO, Any, BinaryIO, cast

import rawpy
from PIL import Image
from PIL.ExifTags import Base as Tag
from threadpoolctl import threadpool_limits

from cbir.errors import ImageError
from cbir.images import color, metadata
from cbir.images.pixels import Box, Size
from cbir.images.readers import tiff
from cbir.images.readers.base import (
    DECODER_ERRORS,
    Header,
    Reader,
    Rendition,
    require_memory,
    truncated,
)
from cbir.images.readers.jpeg import JpegReader
from cbir.images.readers.plain import PpmReader
from cbir.images.readers.scanning import NOISE, ZEROS, boxes_of, length, read_at, start_of_zeros

_ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # From LibRaw's numbers to EXIF's.
_SHAPE_TOLERANCE = 0.03  # A preview leaves out a few more rows and columns at the edges than LibRaw does.
_SRGB_CURVE = (2.4, 12.92)
_PANASONIC_TAGS = 0x118, Tag.StripByteCounts, 2, 3  # The data's offset and length, and the sensor's size.
_MOST_ZEROS = 0.05  # The share of a whole file, at its end, that may be zeros.


class RawReader(Reader):
    def read_header(self) -> None:
        with _libraw(self.file) as raw:
            sizes = raw.sizes
            try:
                self._thumbnail = raw.extract_thumb()
            except (rawpy.LibRawError, NotImplementedError):
                self._thumbnail = None
        self._visible = sizes.width, sizes.height
        self._frame = _camera_frame(sizes)
        self.size = _square_pixels(self._frame[2] - self._frame[0], self._frame[3] - self._frame[1], sizes)
        self.orientation = _ORIENTATION_OF_FLIP.get(sizes.flip, 1)
        # Fuji's SuperCCD has its cells in diagonal rows. LibRaw states the size of the square that holds the
        # picture turned by 45°, and only a development shows the picture's own.
        self.is_diagonal = sizes.height == sizes.width - 1
        if self.is_diagonal:
            self.check_size(self.size)
            half = self._develop(is_half=True)[0]
            self.size = 2 * half.width, 2 * half.height

    @cached_property
    def _preview(self) -> Reader | None:
        """The camera's JPEG or bitmap, unless black bars give it another shape than the picture's."""
        if not self._thumbnail:
            return None
        try:
            if self._thumbnail.format == rawpy.ThumbFormat.JPEG:
                preview: Reader = JpegReader(io.BytesIO(self._thumbnail.data), "JPEG", math.inf)
            else:
                Image.fromarray(self._thumbnail.data.squeeze()).save(bitmap := io.BytesIO(), "PPM")
                preview = PpmReader(bitmap, "PPM", math.inf)
        except (*DECODER_ERRORS, ImageError, TypeError):
            return None
        stretch = preview.size[0] * self.size[1] / (preview.size[1] * self.size[0])
        return preview if abs(stretch - 1) <= _SHAPE_TOLERANCE else None

    def rendition(self, target: Size) -> Rendition:
        pixels = self._visible[0] * self._visible[1]
        is_half = 2 * target[0] <= self.size[0] + 1 and 2 * target[1] <= self.size[1] + 1
        # The file, the sensor's data, four channels of 16 bits, and the result twice.
        needed = length(self.file) + 8 * pixels + 24 * pixels // (4 if is_half else 1)
        development = Rendition(("developed", is_half), needed, partial(self._develop, is_half))
        if not (preview := self._preview) or max(preview.size) < max(target):
            return development
        inner = preview.rendition((min(target[0], preview.size[0]), min(target[1], preview.size[1])))

        def load_preview() -> tuple[Image.Image, Box | None]:
            if self.lacks_data():
                raise truncated()
            try:
                loaded = inner.load()
            except (*DECODER_ERRORS, ImageError):
                require_memory(inner.peak_bytes)
                return development.load()
            if preview.damaged:
                return development.load()
            self.space = preview.space
            return loaded

        # `is_half` decides the pixels where the preview turns out to be broken.
        return Rendition(("preview", inner.key, is_half), inner.peak_bytes, load_preview)

    def _develop(self, is_half: bool) -> tuple[Image.Image, Box | None]:
        if self.lacks_data():
            raise truncated()
        # OpenMP's threads would compete with the other workers, and would hang a process forked later.
        with _libraw(self.file) as raw, threadpool_limits(1, "openmp"):
            array = raw.postprocess(half_size=is_half, use_camera_wb=True, user_flip=0, gamma=_SRGB_CURVE)
        self.space = None
        image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
        if self.is_diagonal:
            return image, None
        across, down = image.width / self._visible[0], image.height / self._visible[1]
        left, top, right, bottom = self._frame
        return image, (
            left * across,
            top * down,
            min(right * across, image.width),
            min(bottom * down, image.height),
        )

    def lacks_data(self) -> bool:
        """Whether the sensor's data is cut short. The preview is still whole then, and LibRaw may not notice."""
        size, end = length(self.file), 0
        with suppress(struct.error, TypeError, KeyError, SyntaxError):
            end = max(_data_ends(self.file), default=0)
        if end > size:  # Some cameras overstate a length. In a whole file, what follows changes no sample.
            content = read_at(self.file, 0, size)
            missing = min(end - size, 8 * self._visible[0] * self._visible[1])
            try:
                if _sensor_digest(content) != _sensor_digest(
                    content + NOISE * (missing // len(NOISE) + 1024)
                ):
                    return True
            except (ValueError, ImageError):
                return True
        # Noise keeps even a black frame's data from being zeros, but its last rows may be blank.
        filled = read_at(self.file, size - len(ZEROS), len(ZEROS)) == ZEROS
        return filled and start_of_zeros(self.file, size) < min(end, size) * (1 - _MOST_ZEROS)

    def header(self) -> Header:
        exif = self._preview.exif if self._preview else None
        with suppress(Exception):
            tags = Image.Exif()
            self.file.seek(0)
            tags.load_from_fp(self.file)
            exif = tags
        wide = color.differs_from_srgb(self._preview.space if self._preview else None)
        named = metadata.named_tags(exif)
        return Header(self.format, self.upright_size, self.orientation, named, wide, bits=16, is_raw=True)


@contextmanager
def _libraw(file: IO[bytes]) -> Iterator[Any]:
    """A file opened by LibRaw, whose errors become ours."""
    # Given a file name, LibRaw reads only the parts that it needs. Only ASCII names reach it safely.
    name = getattr(file, "name", None)
    file.seek(0)
    try:
        with rawpy.RawPy() as raw:  # `imread` would warn in every forked worker.
            if isinstance(name, str | bytes) and name.isascii():
                raw.open_file(os.fsdecode(name))
            else:
                raw.open_buffer(cast(BinaryIO, file))
            yield raw
    except rawpy.LibRawUnsufficientMemoryError:
        raise MemoryError from None
    except rawpy.LibRawFileUnsupportedError:
        raise ValueError("LibRaw does not know its camera or compression") from None
    except rawpy.LibRawIOError:
        raise truncated() from None
    except rawpy.LibRawError as error:
        raise ValueError(type(error).__name__) from None


def _sensor_digest(content: bytes) -> int:
    with _libraw(io.BytesIO(content)) as raw:
        return hash(raw.raw_image.tobytes())


def _camera_frame(sizes: Any) -> tuple[int, int, int, int]:
    """The part of the sensor's visible area that the camera shows, as left, top, right and bottom."""
    left, top = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
    right, bottom = left + sizes.crop_width, top + sizes.crop_height
    if 0 <= left < right <= sizes.width and 0 <= top < bottom <= sizes.height:
        return left, top, right, bottom
    return 0, 0, sizes.width, sizes.height


def _square_pixels(width: int, height: int, sizes: Any) -> Size:
    aspect = sizes.pixel_aspect
    return (round(width * aspect), height) if aspect >= 1 else (width, round(height / aspect))


def _data_ends(file: IO[bytes]) -> Iterator[int]:
    """Where each piece of picture data ends, as far as the container states it."""
    head = read_at(file, 0, 108)
    if head.startswith(b"FUJIFILM"):
        yield sum(struct.unpack_from(">II", head, 100))
    elif head[4:8] == b"ftyp":
        yield from (box.end for box in boxes_of(file) if box.kind == b"mdat")
    elif head.startswith(b"IIU"):  # Many Panasonics state no length. They pack 14 samples in 16 bytes.
        tags = next(tiff.directories(file))
        start, stated, width, height = (tiff.as_tuple(tags.get(tag, 0))[0] for tag in _PANASONIC_TAGS)
        yield start + (stated or width * height * 16 // 14)
    elif head[6:14] != b"HEAPCCDR" and head[:2] in (b"II", b"MM"):  # A CRW's directory is at its end.
        for tags in tiff.directories(file):
            for starts, counts in (
                (Tag.StripOffsets, Tag.StripByteCounts),
                (Tag.TileOffsets, Tag.TileByteCounts),
            ):
                yield from map(operator.add, *(tiff.as_tuple(tags.get(tag, ())) for tag in (starts, counts)))
