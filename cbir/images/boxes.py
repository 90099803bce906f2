"""The boxes that HEIF, AVIF, JPEG XL and CR3 files are made of (ISO/IEC 14496-12)."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple


class IsoBox(NamedTuple):
    kind: bytes
    start: int
    """The offset of its content."""
    end: int
    """As the box states it, which is past the end of a truncated file."""


def iso_boxes(read: Callable[[int, int], bytes], length: int) -> Iterator[IsoBox]:
    """The boxes in `length` bytes, up to the first bytes that are no box. `read` takes an offset and a count."""
    at = 0
    while at + 8 <= length:
        size, kind, long_size = struct.unpack(">I4sQ", read(at, 16).ljust(16, b"\0"))
        start = at + (16 if size == 1 else 8)
        end = length if size == 0 else at + (long_size if size == 1 else size)
        if end < start or not kind.replace(b" ", b"").isalnum():
            return
        yield IsoBox(kind, start, end)
        at = end
