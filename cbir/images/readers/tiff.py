"""TIFF, and telling it from the camera RAW formats that are built on it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from cbir.images import metadata, pixels
from cbir.images.readers.base import Header, PillowReader, not_read
from cbir.images.readers.scanning import length, read_at

_SENSOR_DATA = (32803, 34892)  # The photometric interpretations "colour filter array" and "linear raw".
_FLOAT = 3  # A sample format.
# The compressions none, fax, LZW, Deflate, PackBits, LZMA and Zstandard.
_LOSSLESS = (1, 2, 3, 4, 5, 8, 32773, 32946, 34925, 50000)
_BIG_TIFF = (b"II+\0", b"MM\0+")
_MOST_DIRECTORIES = 32


class TiffReader(PillowReader):
    _is_for_opencv = False

    def read_header(self) -> None:
        self.tags = tags = next(directories(self.file))
        channels, bits = tags.get(Tag.SamplesPerPixel, 1), tags.get(Tag.BitsPerSample, (1,))[0]
        try:
            super().read_header()
        except SyntaxError as error:
            if "unknown pixel mode" not in str(error):
                raise
            kind = "floats" if _FLOAT in tags.get(Tag.SampleFormat, ()) else "integers"
            if (channels, kind) != (1, "integers") or bits not in (12, 16) or tags.next:
                plural = "s" * (channels != 1)
                raise not_read("TIFF", f"{channels} channel{plural} of {bits}-bit {kind}") from error
            # Pillow lacks some byte orders of deep grey, and some negatives.
            self._is_for_opencv, self.mode = True, "I;16"
            self.size = pixels.turned(
                (tags[Tag.ImageWidth], tags[Tag.ImageLength]), tags.get(Tag.Orientation, 1)
            )
        # Beside the image: a turned copy of it, and a decompressed strip or tile, which may be all of it.
        is_turned, is_compressed = tags.get(Tag.Orientation, 1) != 1, tags.get(Tag.Compression, 1) != 1
        pieces = len(as_tuple(tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets)))
        self.bytes_per_pixel = (
            4 + 4 * is_turned + math.ceil(12 / pieces) * is_compressed + 4 * self._is_for_opencv
        )

    def read_metadata(self, info: metadata.Info) -> None:
        super().read_metadata(info)
        self.orientation = 1  # The decoders turn a TIFF upright as they load it.

    def load_whole(self) -> tuple[Image.Image, None]:
        if not self._is_for_opencv:
            return super().load_whole()
        import cv2

        content = np.frombuffer(read_at(self.file, 0, length(self.file)), np.uint8)
        if (samples := cv2.imdecode(content, cv2.IMREAD_UNCHANGED)) is None:
            raise ValueError("OpenCV cannot decode its data")
        # OpenCV widens 12 bits to 16.
        samples = np.right_shift(samples, 16 - self.tags[Tag.BitsPerSample][0])
        return Image.fromarray(pixels.scaled(samples, pixels.tiff_grey_range(self.tags))), None

    def frame_numbers(self) -> list[int]:
        return [] if self._is_for_opencv else super().frame_numbers()

    def header(self) -> Header:
        header, tags = super().header(), self.tags
        with suppress(Exception):
            header = header._replace(exif=metadata.named_tags(self.open().getexif()))
        return header._replace(
            bits=max(8, *tags.get(Tag.BitsPerSample, [1])),
            lossless=tags.get(Tag.Compression, 1) in _LOSSLESS,
        )


def is_camera_raw(file: IO[bytes]) -> bool:
    """Whether a file that starts like a TIFF holds a sensor's data. Its first picture is then a thumbnail."""
    if read_at(file, 8, 4) in (b"CR\2\0", b"IIII", b"MMMM"):  # Canon's CR2 and Phase One's IIQ.
        return True
    with suppress(Exception):
        first = next(directories(file))
        is_thumbnail = first.get(Tag.NewSubfileType, 0) & 1 and Tag.SubIFDs in first
        is_from_camera = Tag.Make in first or Tag.DNGVersion in first
        has_sensor_data = first.get(Tag.PhotometricInterpretation) in _SENSOR_DATA
        return bool(has_sensor_data or (is_from_camera and (is_thumbnail or Tag.ImageWidth not in first)))
    return False


def directories(file: IO[bytes]) -> Iterator[Any]:
    """The tags of each picture in a TIFF structure, with those of its sub-directories."""
    head = read_at(file, 0, 16)
    if not head.startswith(_BIG_TIFF):  # Olympus and Panasonic put another number in the place of 42.
        head = (b"II*\0" if head.startswith(b"II") else b"MM\0*") + head[4:8]
    waiting = [ImageFileDirectory_v2(head).next]
    for _ in range(_MOST_DIRECTORIES):
        if not waiting:
            return
        tags = ImageFileDirectory_v2(head)
        file.seek(waiting.pop())
        tags.load(file)
        yield tags
        waiting += [offset for offset in (tags.next, *as_tuple(tags.get(Tag.SubIFDs, ()))) if offset]


def as_tuple(value: Any) -> tuple[Any, ...]:
    """A tag's values. Pillow gives a single one bare, for some tags."""
    return value if isinstance(value, tuple) else (value,)
