"""IPTC's datasets (IIM 4.2), and the list of Photoshop's resources that usually carries them."""

import struct
from collections.abc import Iterator

from cbir.images.tags.blocks import Block, Kind

_RESOURCES = {0x0404: (Kind.IPTC, "IPTC"), 0x0422: (Kind.EXIF, "EXIF"), 0x0424: (Kind.XMP, "XMP")}


def datasets(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each dataset's record, number and value."""
    at = 0
    while data[at : at + 1] == b"\x1c":
        record, number, size = struct.unpack_from(">BBH", data, at + 1)
        at += 5
        if size & 0x8000:  # The rest says how many bytes hold the size.
            digits = size & 0x7FFF
            size, at = int.from_bytes(data[at : at + digits]), at + digits
        if at + size > len(data):
            raise ValueError("an IPTC dataset is cut short")
        yield record, number, data[at : at + size]
        at += size
    if data[at:].strip(b"\0"):
        raise ValueError("not an IPTC dataset")


def resources(data: bytes) -> Iterator[Block]:
    """Photoshop's resources, such as IPTC, clipping paths and print settings."""
    at = 0
    while data[at : at + 4] == b"8BIM":
        number, name_size = struct.unpack_from(">HB", data, at + 4)
        name = data[at + 7 : at + 7 + name_size]
        at += 6 + (name_size + 2 & ~1)
        (size,) = struct.unpack_from(">I", data, at)
        if len(content := data[at + 4 : at + 4 + size]) < size:
            raise ValueError("a Photoshop resource is cut short")
        if number in _RESOURCES:
            yield Block(*_RESOURCES[number], content)
        else:
            yield Block(Kind.OTHER, f"Photoshop resource {number}", name + content)
        at += 4 + size + size % 2
    if data[at:].strip(b"\0"):
        raise ValueError("not a Photoshop resource")
