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

DECODER_VERSION = 2
"""Rises whenever some file gets other pixels than before, or can be read for the first time. cbir 1.0.0 had 1."""


def was_misread(path: str | bytes | os.PathLike[str], version: int) -> bool:
    """Whether the decoder of `version` gave wrong pixels for a file. False if the file cannot be read now.

    The header decides, except that a picture with transparency has to be looked at.
    """
    if version >= DECODER_VERSION:
        return False
    try:
        with reading(""), open_file(path) as file:
            return _was_misread_by_version_1(file)
    except ImageError:
        return False


def _was_misread_by_version_1(file: IO[bytes]) -> bool:
    if (format := identify(file)) == "RAW":  # It took the thumbnail of a RAW that is built on TIFF.
        return True
    reader = open_reader(file, math.inf)
    if isinstance(reader.space, color.Encoding):  # It knew only ICC profiles.
        return True
    if isinstance(reader, HeifReader) and reader.lacks_data():  # It left the missing tiles blank.
        return True
    image = reader.image
    if format == "TIFF" and (image.mode == "F" or image.mode.startswith("I;16")):
        tags = vars(image)["tag_v2"]
        return pixels.is_white_zero(tags) or (image.mode != "F" and pixels.tiff_grey_bits(tags) < 16)
    if not image.has_transparency_data:
        return False
    # In 16-bit colour and in 2- or 4-bit grey, it missed a transparent colour other than black.
    is_rescaled = format == "PNG" and tuple(read_at(file, 24, 2)) in ((16, 2), (2, 0), (4, 0))
    if is_rescaled and image.info["transparency"] not in (0, (0, 0, 0)):
        return True
    # It laid everything on white. A shape may look a little blanker at another size, hence the leniency.
    small = reader.read([128])[128]
    return small.mode == "RGBA" and pixels.is_white_shape(small, leniency=1.5)
