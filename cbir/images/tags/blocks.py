"""The parts that a file is taken apart into, whatever its format."""

import os
import struct
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import IO, NamedTuple

MOST_BYTES = 8 << 20
"""The most bytes of one block or value that are held in memory or parsed."""
BROKEN = (ValueError, LookupError, OverflowError, RecursionError, struct.error)
"""What the parsers raise on damaged metadata."""
TRAILER = "data after the picture"

_PIECE = 1 << 20


class View:
    """A stretch of an open file, which is sliced like `bytes` and read only then."""

    __slots__ = ("_file", "_size", "_start")

    def __init__(self, file: IO[bytes], start: int = 0, size: int | None = None) -> None:
        self._file, self._start = file, start
        self._size = file.seek(0, os.SEEK_END) - start if size is None else size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        if stop - start > MOST_BYTES:
            raise ValueError("too long to be metadata")
        self._file.seek(self._start + start)
        return self._file.read(stop - start) if stop > start else b""

    def part(self, start: int, stop: int | None = None) -> "View":
        """A stretch of this one. Raises ValueError if it does not lie inside."""
        stop = self._size if stop is None else stop
        if not 0 <= start <= stop <= self._size:
            raise ValueError("cut short")
        return View(self._file, self._start + start, stop - start)


Data = bytes | View


class Kind(Enum):
    EXIF = auto()  # A TIFF structure.
    GPS = auto()  # A TIFF structure whose first table is the GPS table.
    XMP = auto()
    IPTC = auto()
    PHOTOSHOP = auto()  # A list of Photoshop's resources.
    TEXT = auto()
    OTHER = auto()  # Anything else, which can only be compared by its bytes.
    PIXELS = auto()  # Marks the start of the pixels. Later blocks are slow to reach, and do not hold tags.


class Block(NamedTuple):
    """A part of a file. `name` says what it is in plain words."""

    kind: Kind
    name: str
    content: Data


PIXELS = Block(Kind.PIXELS, "pixels", b"")


def pieces(data: Data) -> Iterator[bytes]:
    """Data of any length, a megabyte at a time."""
    return (data[at : at + _PIECE] for at in range(0, len(data), _PIECE))


def leftovers(name: str, data: View, used: Iterable[tuple[int, int]]) -> Iterator[Block]:
    """What lies outside the `used` (start, stop) ranges, unless it is only padding."""
    at = 0
    for start, stop in sorted([*used, (len(data), len(data))]):
        if at < (start := min(start, len(data))):
            gap = data.part(at, start)
            if any(piece.strip(b"\0\xff \r\n") for piece in pieces(gap)):
                yield Block(Kind.OTHER, name, gap)
        at = max(at, stop)


def label(code: bytes) -> str:
    """A chunk's or box's name from a file, made safe to print."""
    return repr(code.strip())[2:-1]


def text(raw: bytes) -> str:
    """Text without its padding. Tags seldom state their encoding truly: it is UTF-8, or else Windows' Western."""
    try:
        decoded = raw.decode()
    except UnicodeDecodeError:
        try:
            decoded = raw.decode("cp1252")
        except UnicodeDecodeError:
            decoded = raw.decode("latin-1")
    return decoded.strip("\0 \t\r\n\ufeff")
