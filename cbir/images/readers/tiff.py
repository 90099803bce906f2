"""TIFF, and telling it from the camera RAW formats that are built on it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from PIL.ExifTags import Base as Tag

from cbir.images import metadata
from cbir.images.libraries import Image, pillow
from cbir.images.readers.base import Header, Reader
from cbir.images.readers.scanning import read_at

_SENSOR_DATA = (32803, 34892)  # The photometric interpretations "colour filter array" and "linear raw".
_PHOTOSHOP_LAYERS = 37724
_LOSSY = ("jpeg", "tiff_jpeg", "webp")
_MOST_DIRECTORIES = 32

_plugin = pillow.TiffImagePlugin
# The kinds of deep grey that Pillow lacks. White-is-zero is undone in `pixels.grey_range`.
for _order in _plugin.II, _plugin.MM:
    for _photometric in 0, 1:
        _plugin.OPEN_INFO[_order, _photometric, (1,), 1, (12,), ()] = ("I;16", "I;12")
_plugin.OPEN_INFO[_plugin.MM, 0, (1,), 1, (16,), ()] = ("I;16B", "I;16B")


class TiffReader(Reader):
    image: Any

    def __init__(self, file: IO[bytes], format: str) -> None:
        super().__init__(file, format)
        tags = self.image.tag_v2
        # Beside the image: a turned copy of it, and a decompressed strip or tile, which may be all of it.
        is_turned = tags.get(Tag.Orientation, 1) != 1
        pieces = len(as_tuple(tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets)))
        self.bytes_per_pixel = 4 + 4 * is_turned + math.ceil(12 / pieces) * self.image.use_load_libtiff

    def open(self) -> Image.Image:
        image: Any = super().open()
        # Otherwise Pillow reads all the EXIF as it loads, and before version 13 fails if that is broken.
        image.is_animated = True
        return image  # type: ignore[no-any-return]

    def read_metadata(self, image: Image.Image) -> None:
        super().read_metadata(image)
        self.orientation = 1  # Pillow turns a TIFF upright as it loads it.

    def header(self) -> Header:
        header, tags = super().header(), self.image.tag_v2
        shown = len(self.image.getbands())
        with suppress(Exception):
            header = header._replace(exif=metadata.named_tags(self.image.getexif()))
        return header._replace(
            bits=max(8, *tags.get(Tag.BitsPerSample, [1])),
            lossless=self.image.info.get("compression") not in _LOSSY,
            has_extras=header.has_extras
            or _PHOTOSHOP_LAYERS in tags
            or tags.get(Tag.SamplesPerPixel, 1) > shown,
        )


def is_camera_raw(file: IO[bytes]) -> bool:
    """Whether a file that starts like a TIFF holds a sensor's data. Its first picture is then a thumbnail."""
    if read_at(file, 8, 4) in (b"CR\2\0", b"IIII", b"MMMM"):  # Canon's CR2 and Phase One's IIQ.
        return True
    if b"+" in read_at(file, 2, 2):  # BigTIFF, which cameras do not write.
        return False
    with suppress(Exception):
        first = next(directories(file))
        is_thumbnail = first.get(Tag.NewSubfileType, 0) & 1 and Tag.SubIFDs in first
        is_from_camera = Tag.Make in first or Tag.DNGVersion in first
        has_sensor_data = first.get(Tag.PhotometricInterpretation) in _SENSOR_DATA
        return bool(has_sensor_data or (is_from_camera and (is_thumbnail or Tag.ImageWidth not in first)))
    return False


def directories(file: IO[bytes]) -> Iterator[Any]:
    """The tags of each picture in a classic TIFF structure, with those of its sub-directories."""
    head = read_at(file, 0, 8)
    # Olympus and Panasonic put another number in the place of 42.
    head = (b"II*\0" if head.startswith(b"II") else b"MM\0*") + head[4:]
    waiting = [_plugin.ImageFileDirectory_v2(head).next]
    for _ in range(_MOST_DIRECTORIES):
        if not waiting:
            return
        tags = _plugin.ImageFileDirectory_v2(head)
        file.seek(waiting.pop())
        tags.load(file)
        yield tags
        waiting += [offset for offset in (tags.next, *as_tuple(tags.get(Tag.SubIFDs, ()))) if offset]


def as_tuple(value: Any) -> tuple[Any, ...]:
    """A tag's values. Pillow gives a single one bare, for some tags."""
    return value if isinstance(value, tuple) else (value,)
