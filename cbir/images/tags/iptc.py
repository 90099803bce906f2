"""IPTC's datasets (IIM 4.2), and the list of Photoshop's resources that usually carries them."""

import struct
from collections.abc import Iterator

from cbir.images.tags.blocks import Block, Kind

_RESOURCES = {0x0404: (Kind.IPTC, "IPTC"), 0x0422: (Kind.EXIF, "EXIF"), 0x0424: (Kind.XMP, "XMP")}
_NAMES = {
    5: "ObjectName",
    25: "Keywords",
    55: "DateCreated",
    60: "TimeCreated",
    62: "DigitalCreationDate",
    63: "DigitalCreationTime",
    65: "OriginatingProgram",
    70: "ProgramVersion",
    80: "By-line",
    90: "City",
    95: "Province-State",
    101: "Country",
    105: "Headline",
    110: "Credit",
    115: "Source",
    116: "CopyrightNotice",
    120: "Caption-Abstract",
}


def datasets(data: bytes) -> Iterator[tuple[str, bytes, bool]]:
    """Each dataset's name, its value, and whether that is whole: ImageMagick cuts a TIFF's IPTC short."""
    at = 0
    while data[at : at + 1] == b"\x1c" and at + 5 <= len(data):
        record, number, size = struct.unpack_from(">BBH", data, at + 1)
        at += 5
        if size & 0x8000:  # The rest says how many bytes hold the size.
            digits = size & 0x7FFF
            size, at = int.from_bytes(data[at : at + digits]), at + digits
        name = _NAMES[number] if record == 2 and number in _NAMES else f"{record}:{number}"
        yield name, data[at : at + size], at + size <= len(data)
        at += size
    if data[at:].strip(b"\0") and data[at] != 0x1C:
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
