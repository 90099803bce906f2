"""Telling when a decoder has made up pixels for a file that was cut short and then padded or closed.

Decoders do not report this. Each kind leaves a sign that is cheap to see, and that a whole file can show too,
so a file with the sign is decoded again with a few bytes altered.
"""

import io
import os
from typing import IO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from cbir.images.formats import open_image

_END_OF_JPEG = b"\xff\xd9"
_ZEROS = bytes(256)
_NOISE = bytes(range(101, 229, 2))
_COMPRESSED = ("JPEG", "MPO", "PNG", "WEBP", "AVIF", "HEIF")  # In the others, zeros are simply black.


def has_filler(file: IO[bytes], image: Image.Image) -> bool:
    """Whether `image`, just loaded from `file`, holds pixels that the file's picture data did not give."""
    if isinstance(image, JpegImageFile) and _ends_in_grey(image) and _wants_more(_content(file), image):
        return True
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(_ZEROS) - len(_END_OF_JPEG)))
    padded = file.read().removesuffix(_END_OF_JPEG).endswith(_ZEROS)
    return padded and image.format in _COMPRESSED and _reads_padding(_content(file), image)


def _ends_in_grey(image: Image.Image) -> bool:
    """libjpeg paints mid-grey where its data has run out."""
    corner = image.getpixel((-1, -1))
    return set(corner if isinstance(corner, tuple) else [corner]) <= {127, 128}


def _wants_more(data: bytes, image: Image.Image) -> bool:
    end = data.rfind(_END_OF_JPEG)
    return end > 0 and _differs(data[:end] + _NOISE + data[end:], image)


def _reads_padding(data: bytes, image: Image.Image) -> bool:
    """Whether the closing zeros are taken for picture data.

    JPEG and lossy WebP may code a flat area as zeros, but then the decoder needs them to the last.
    """
    if image.format == "WEBP" and b"VP8L" in data:  # Lossless: even other bytes may give the same flat area.
        return False
    end = len(data.removesuffix(_END_OF_JPEG))
    start = len(data[:end].rstrip(b"\0")) + 32  # A whole file may itself end in a few zeros.

    other = _NOISE + _END_OF_JPEG  # Noise alone may not show on white or black.

    def matters(at: int) -> bool:
        return _differs(data[:at] + other + data[at + len(other) :], image)

    return matters(start) and (image.format in ("PNG", "AVIF", "HEIF") or not matters(end - 2 * len(_NOISE)))


def _differs(data: bytes, image: Image.Image) -> bool:
    try:
        other = open_image(io.BytesIO(data))
        if isinstance(image, JpegImageFile) and image.decoderconfig:
            other.draft(None, (other.width // image.decoderconfig[0], other.height // image.decoderconfig[0]))
        return other.tobytes() != image.tobytes()
    except (OSError, ValueError, RuntimeError, SyntaxError, EOFError):
        return True


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
