"""Looking through a file in bounded memory, since a picture may be followed by a video or by any amount of padding."""

import os
import re
from functools import partial
from typing import IO

from cbir.images.boxes import IsoBox, iso_boxes

ZEROS = bytes(256)
"""Compressed data that ends in this many zeros may have been cut short and filled."""
NOISE = bytes(range(101, 229, 2))
"""Bytes to put in the place of others, to see whether a decoder takes them for picture data."""

_CHUNK = 1 << 18


def length(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def read_at(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(max(start, 0))
    return file.read(count + min(start, 0))


def find(file: IO[bytes], pattern: re.Pattern[bytes], start: int, end: int) -> int:
    """Where a pattern of at most 32 bytes first starts between `start` and `end`, or else `end`."""
    for at in range(start, end, _CHUNK):
        if match := pattern.search(read_at(file, at, _CHUNK + 32)):
            return min(at + match.start(), end)
    return end


def start_of_zeros(file: IO[bytes], end: int) -> int:
    """Where the run of zeros that ends at `end` begins."""
    while end > 0:
        chunk = read_at(file, end - _CHUNK, _CHUNK)
        if chunk != bytes(len(chunk)):
            return end - len(chunk) + len(chunk.rstrip(b"\0"))
        end -= _CHUNK
    return 0


def boxes_of(file: IO[bytes]) -> list[IsoBox]:
    """The outermost boxes of a HEIF, AVIF, JPEG XL or CR3 file."""
    return list(iso_boxes(partial(read_at, file), length(file)))
