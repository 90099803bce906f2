"""TIFF, and telling it from the camera RAW formats that are built on it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from PIL.ExifTags import Base as Tag

from cbir.errors import ImageError
from cbir.images import metadata
from cbir.images.libraries import Image, pillow
from cbir.images.readers.base import Header, Reader
from cbir.images.readers.scanning import read_at

_SENSOR_DATA = (32803, 34892)  # The photometric interpretations "colour filter array" and "linear raw".
_PHOTOSHOP_LAYERS = 37724
_FLOAT = 3  # A sample format.
_LOSSY = ("jpeg", "tiff_jpeg", "webp")
_BIG_TIFF = (b"II+\0", b"MM\0+")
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
        try:
            image: Any = super().open()
        except SyntaxError as error:
            if "unknown pixel mode" in str(error):
                raise ImageError("", f"a TIFF of a kind that is not read ({_samples(self.file)})") from error
            raise
        # Pillow parses all the EXIF as it loads a lone page, and before version 13 fails if that is broken.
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


def _samples(file: IO[bytes]) -> str:
    """What a pixel is made of, such as "3 channels of 32-bit floats"."""
    tags = next(directories(file))
    count, bits = tags.get(Tag.SamplesPerPixel, 1), tags.get(Tag.BitsPerSample, (1,))[0]
    numbers = "floats" if _FLOAT in tags.get(Tag.SampleFormat, ()) else "integers"
    return f"{count} {'channel' if count == 1 else 'channels'} of {bits}-bit {numbers}"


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
