"""Looking through a file in bounded memory, since a picture may be followed by a video or by any amount of padding."""

import os
import re
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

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


class IsoBox(NamedTuple):
    """A box of the ISO base media file format, which HEIF, AVIF, CR3 and JPEG XL use."""

    kind: bytes
    start: int
    """Of its content."""
    end: int
    """As the box states it, which is past the end of a truncated file."""


def iso_boxes(file: IO[bytes], start: int, end: int) -> Iterator[IsoBox]:
    """The boxes between two offsets, up to the first bytes that are no box."""
    while start + 8 <= end:
        head = read_at(file, start, 16).ljust(16, b"\0")
        size, kind, long_size = struct.unpack(">I4sQ", head)
        content = start + (16 if size == 1 else 8)
        stop = end if size == 0 else start + (long_size if size == 1 else size)
        if stop < content or not kind.replace(b" ", b"").isalnum():
            return
        yield IsoBox(kind, content, stop)
        start = stop
