"""Turning blocks into named values, in a form that does not depend on how they were written down."""

from collections.abc import Hashable, Iterable, Iterator

from cbir.images.tags import exif, iptc, xmp
from cbir.images.tags.blocks import BROKEN, Block, Kind, View, pieces, text
from cbir.images.tags.fields.base import LONGEST_VALUE, Field, Start, digest
from cbir.images.tags.fields.properties import property_fields
from cbir.images.tags.fields.tables import Walk
from cbir.images.tags.values import parse_time

_TIMES = {  # The tags that hold a time, and which one.
    "EXIF DateTimeOriginal": "capture time",
    "XMP photoshop:DateCreated": "capture time",
    "EXIF DateTimeDigitized": "digitising time",
    "XMP xmp:CreateDate": "digitising time",
    "EXIF DateTime": "editing time",
    "XMP xmp:ModifyDate": "editing time",
}
_FRACTIONS = {
    "EXIF SubsecTimeOriginal": "capture time",
    "EXIF SubsecTimeDigitized": "digitising time",
    "EXIF SubsecTime": "editing time",
}
_ZONES = {
    "EXIF OffsetTimeOriginal": "capture time",
    "EXIF OffsetTimeDigitized": "digitising time",
    "EXIF OffsetTime": "editing time",
}
_LISTS = {"EXIF XPKeywords": ";", "attribute user.xdg.tags": ","}


def fields_of_all(blocks: Iterable[Block]) -> Iterator[Field]:
    """The fields of a file's blocks."""
    copied: list[tuple[str, xmp.Value]] = []
    prefixes = tuple(f"PNG {prefix}:" for prefix in (*xmp.PREFIXES.values(), "xap", "xapMM"))
    for block in blocks:
        # ImageMagick writes each EXIF tag and XMP property of its source as a PNG text, such as `exif:Model`.
        if block.kind is Kind.TEXT and block.name.startswith(prefixes) and block.name != "PNG exif:MakerNote":
            name = block.name.replace("PNG xap", "xmp").removeprefix("PNG ")  # XMP's name was once XAP.
            copied.append((name, text(block.content[:])))
        else:
            yield from fields_of(block)
    for name, value in property_fields(copied):
        yield from _normalized(name, value)


def fields_of(block: Block, depth: int = 0) -> Iterator[Field]:
    """Everything that a block holds. If any of it cannot be read, that includes the block's bytes."""
    try:
        for name, value in _parse(block, depth):
            yield from _normalized(name, value)
    except BROKEN:
        content = block.content
        if content[:5] == b"Exif\0":  # Only some formats have this mark.
            content = content.part(min(6, len(content))) if isinstance(content, View) else content[6:]
        yield Field(f"unreadable {block.name}", digest(content))


def _parse(block: Block, depth: int) -> Iterator[Field]:
    kind, name, content = block
    if depth > 3:  # EXIF can hold Photoshop's resources, which can hold EXIF.
        raise ValueError("blocks within blocks without end")
    if not any(piece.strip(b"\0 \r\n") for piece in pieces(content)):
        return
    if kind is Kind.EXIF:
        walk, tables = Walk(len(content)), exif.first_table(content).chain()
        for number, table in enumerate(tables, 1):
            # In a TIFF file the further tables are pages. In EXIF the second one is the thumbnail's.
            page = f" of page {number}" if number > 1 and name == "TIFF tags" else ""
            for found in walk.fields(table):
                fields = fields_of(found, depth + 1) if isinstance(found, Block) else [found]
                yield from (Field(tag + page, value) for tag, value in fields)
    elif kind is Kind.GPS:
        yield from Walk(len(content)).gps_fields(exif.first_table(content))
    elif kind is Kind.XMP:
        yield from property_fields(xmp.properties(content[:]))
    elif kind is Kind.IPTC:
        yield from _iptc_fields(content[:])
    elif kind is Kind.PHOTOSHOP:
        for resource in iptc.resources(content[:]):
            yield from fields_of(resource, depth + 1)
    elif kind is Kind.TEXT:
        yield Field(name, text(content[:]))
    else:
        yield Field(name, content[:] if len(content) <= LONGEST_VALUE else digest(content))


def _normalized(name: str, value: Hashable) -> Iterator[Field]:
    if not isinstance(value, str):
        yield Field(name, value)
    elif name in _TIMES and (time := parse_time(value)):
        yield Field(_TIMES[name], time.clock)
        yield from _normalized(f"{_TIMES[name]} (fraction of a second)", time.fraction.rstrip("0"))
        yield from _normalized(f"{_TIMES[name]} (zone)", time.zone)
    elif name in _FRACTIONS:
        yield from _normalized(f"{_FRACTIONS[name]} (fraction of a second)", value.rstrip("0"))
    elif name in _ZONES:
        yield from _normalized(f"{_ZONES[name]} (zone)", value.strip(": "))
    elif name not in _TIMES or value.strip("0: "):
        for part in value.replace("\r\n", "\n").replace("\r", "\n").split(_LISTS.get(name, "\0")):
            if part := part.strip():
                yield Field(name, part if len(part) <= LONGEST_VALUE else digest(part.encode()))


def _iptc_fields(data: bytes) -> Iterator[Field]:
    found = [(name, text(value), is_whole) for name, value, is_whole in iptc.datasets(data)]
    last = {name: value for name, value, _ in found}
    merged: set[str] = set()
    for date, time, name in (
        ("DateCreated", "TimeCreated", "EXIF DateTimeOriginal"),
        ("DigitalCreationDate", "DigitalCreationTime", "EXIF DateTimeDigitized"),
    ):
        if parse_time(written := f"{last.get(date)} {last.get(time)}"):
            merged |= {date, time}
            yield Field(name, written)
    for name, value, is_whole in found:
        if value and (name not in merged or value != last[name]):
            yield Field(f"IPTC {name}", value if is_whole else Start(value))
