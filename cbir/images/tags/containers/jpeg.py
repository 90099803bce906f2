"""A JPEG's segments (ITU-T T.81), the further pictures that its MPF index lists (CIPA DC-007), and its trailer."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from cbir.images.tags.blocks import BROKEN, PIXELS, TRAILER, Block, Kind, View, leftovers
from cbir.images.tags.exif import first_table

_END, _SCAN, _APP0, _APP1, _APP2, _APP13, _COMMENT = 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xED, 0xFE
_CODING = frozenset([*range(0xC0, 0xD0), *range(0xDA, 0xE0)])  # Frames, scans and their tables.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Not a stuffed byte, a restart or a fill byte.
_SIGNATURE = re.compile(rb"[A-Za-z][\w:./-]{0,40}|")
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_MP_ENTRIES, _LARGE_THUMBNAIL = 0xB002, 0x01
_WINDOW = 4096


def blocks(data: View) -> Iterator[Block]:
    photoshop: list[bytes] = []  # These two kinds are split over as many segments as they need.
    extended: list[bytes] = []
    indexed: list[tuple[int, int, int]] = []
    end = len(data)
    for marker, start, stop in _segments(data):
        if marker == _SCAN:
            if photoshop:
                yield Block(Kind.PHOTOSHOP, "Photoshop data", b"".join(photoshop))
                photoshop = []
            if extended:
                yield from _extended_xmp(extended)
                extended = []
            yield PIXELS
        elif marker == _END:
            end = stop
        elif marker is None:
            yield from leftovers("data between segments", data.part(start, stop), [])
        else:
            content = data[start:stop]
            if marker == _APP1 and content.startswith(b"Exif\0"):
                yield Block(Kind.EXIF, "EXIF", content)
            elif marker == _APP1 and content.startswith(_XMP):
                yield Block(Kind.XMP, "XMP", content[len(_XMP) :])
            elif marker == _APP1 and content.startswith(_EXTENDED_XMP):
                extended.append(content[len(_EXTENDED_XMP) :])
            elif marker == _APP13 and content.startswith(_PHOTOSHOP):
                photoshop.append(content[len(_PHOTOSHOP) :])
            elif marker == _APP2 and content.startswith(b"MPF\0"):
                indexed += _indexed_pictures(content[4:], start + 4)
            elif marker == _COMMENT:
                yield Block(Kind.TEXT, "comment", content)
            else:
                yield Block(Kind.OTHER, segment_name(marker - _APP0, content), content)
    if photoshop or extended:
        raise ValueError("metadata after the last scan")
    yield from _trailer(data, end, indexed)


def _segments(data: View) -> Iterator[tuple[int | None, int, int]]:
    """The marker, start and stop of each scan's header, of the end, and of each segment that does not code pixels.

    Bytes that belong to no segment have the marker None.
    """
    at, size = 2, len(data)
    window, window_start = b"", 0
    while at < size:
        if at + 4 > window_start + len(window):
            window, window_start = data[at : at + _WINDOW] + b"\0\0\0", at
            window = window[:_WINDOW]
        lead, marker, length = struct.unpack_from(">BBH", window, at - window_start)
        if lead != 0xFF or marker == 0xFF or not marker:
            start, at = at, _next_marker(data, at + 1)
            yield None, start, at
        elif marker == _END:
            yield marker, at, at + 2
            return
        else:
            start, at = at + 4, at + 2 + length
            if length < 2 or at > size or not (marker in _CODING or marker >= _APP0):
                raise ValueError("not a JPEG segment")
            if marker == _SCAN:
                yield marker, start, at
                at = _next_marker(data, at)
            elif marker >= _APP0:
                yield marker, start, at


def _next_marker(data: View, at: int) -> int:
    step = 1 << 16
    for start in range(at, len(data), step):
        if match := _MARKER.search(data[start : start + step + 1]):
            return start + match.start()
    return len(data)


def segment_name(number: int, content: bytes) -> str:
    signature = match[0].decode() + " " if (match := _SIGNATURE.match(content)) and match[0] else ""
    return f"APP{number} {signature}segment"


def _extended_xmp(parts: list[bytes]) -> Iterator[Block]:
    """Each part starts with its packet's identifier (32 bytes) and length (4), and its own offset (4)."""
    packets: dict[bytes, list[bytes]] = {}
    for part in sorted(parts):
        packets.setdefault(part[:32], []).append(part[40:])
    return (Block(Kind.XMP, "XMP", b"".join(packet)) for packet in packets.values())


def _indexed_pictures(index: bytes, base: int) -> list[tuple[int, int, int]]:
    """The start, stop and class of each picture but the first. Without an index they are simply trailing data."""
    with suppress(*BROKEN):
        table = first_table(index)
        entries = struct.iter_unpack(table.order + "3I4x", table.raw(table.entries[_MP_ENTRIES]))
        return [(base + at, base + at + size, flags >> 16 & 0xFF) for flags, size, at in entries if at]
    return []


def _trailer(data: View, end: int, indexed: list[tuple[int, int, int]]) -> Iterator[Block]:
    used = [(0, end)]
    for start, stop, kind in indexed:
        # Editors leave a stale index behind, so it is believed only where it frames a JPEG.
        is_picture = data[start : start + 2] == b"\xff\xd8" and b"\xff\xd9" in data[stop - 64 : stop]
        if is_picture and end <= start < stop <= len(data):
            used.append((start, stop))
            name = "thumbnail" if kind == _LARGE_THUMBNAIL else "gain map, depth map or further picture"
            yield Block(Kind.OTHER, name, data.part(start, stop))
    yield from leftovers(TRAILER, data, used)
