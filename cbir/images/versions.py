"""Which files an older decoder misread, so that an update describes those again and no others."""

import math
import os
from typing import IO

from cbir.errors import ImageError
from cbir.images import color, pixels
from cbir.images.decode import open_file, reading
from cbir.images.formats import identify, open_reader
from cbir.images.readers.heif import HeifReader
from cbir.images.readers.scanning import read_at
from cbir.images.readers.tiff import TiffReader

DECODER_VERSION = 3
"""Rises whenever some file gets other pixels, or can be read for the first time. cbir 1.0 had 1, and 2.0 had 2."""


def was_misread(path: str | bytes | os.PathLike[str], version: int) -> bool:
    """Whether the decoder of `version` gave wrong pixels for a file. False if the file cannot be read now.

    The header decides, except that a picture with transparency has to be looked at.
    """
    if version >= DECODER_VERSION:
        return False
    try:
        with reading(""), open_file(path) as file:
            return _was_misread_by_version_2(file) if version == 2 else _was_misread_by_version_1(file)
    except ImageError:
        return False


def _was_misread_by_version_2(file: IO[bytes]) -> bool:
    if identify(file) != "RAW":
        return False
    from cbir.images.readers.raw import RawReader

    # Version 2 squashed a SuperCCD's picture, and developed some files that were cut short as black.
    reader = RawReader(file, "RAW", math.inf)
    return reader.is_diagonal or reader.lacks_data()


def _was_misread_by_version_1(file: IO[bytes]) -> bool:
    if (format := identify(file)) == "RAW":  # Version 1 took the thumbnail of a RAW that is built on TIFF.
        return True
    reader = open_reader(file, math.inf)
    if isinstance(reader.space, color.Encoding):  # Version 1 knew only ICC profiles.
        return True
    if isinstance(reader, HeifReader) and reader.lacks_data():  # It left the missing tiles blank.
        return True
    if isinstance(reader, TiffReader) and reader.mode == "F":
        return pixels.is_white_zero(reader.tags)
    if isinstance(reader, TiffReader) and reader.mode.startswith("I;16"):
        return pixels.tiff_grey_range(reader.tags) != (0, 65535)
    if format in ("JPEG", "JXL") or not (image := reader.open()).has_transparency_data:
        return False
    # In 16-bit colour and in 2- or 4-bit grey, it missed a transparent colour other than black.
    is_rescaled = format == "PNG" and tuple(read_at(file, 24, 2)) in ((16, 2), (2, 0), (4, 0))
    if is_rescaled and image.info["transparency"] not in (0, (0, 0, 0)):
        return True
    # It laid everything on white. A shape may look a little blanker at another size, hence the leniency.
    small = reader.read([128])[128]
    return small.mode == "RGBA" and pixels.is_white_shape(small, leniency=1.5)
