"""Turning blocks into named values, in a form that does not depend on how they were written down."""

import re
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cbir.images.tags import exif, iptc, xmp
from cbir.images.tags.blocks import BROKEN, MOST_BYTES, Block, Data, Kind, View, pieces, text
from cbir.images.tags.exif import Entry, Table
from cbir.images.tags.values import degrees, parse_degrees, parse_time, place

_LONGEST_VALUE = 1024  # Longer ones are held as a digest.
_IPTC_NAMES = {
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
_FRACTION = re.compile(r"(-?\d{1,10}(?=/)|-?\d{1,5})(?:/([1-9]\d{0,9}))?", re.ASCII)


class Field(NamedTuple):
    name: str
    value: Hashable


class Numbers(NamedTuple):
    """Numbers that were written as fractions, which programs round when they write them again."""

    values: tuple[float, ...]


class MakerNote(NamedTuple):
    """Programs move a maker's note either byte for byte, or value for value with new offsets."""

    digest: bytes
    digest_of_values: bytes


def fields_of(block: Block, depth: int = 0) -> Iterator[Field]:
    """Everything that a block holds. If any of it cannot be read, that includes the block's bytes."""
    try:
        for name, value in _parse(block, depth):
            yield from _normalized(name, value)
    except BROKEN:
        yield Field(f"unreadable {block.name}", digest(block.content))


def digest(data: Data) -> bytes:
    import xxhash

    state = xxhash.xxh3_128()
    for piece in pieces(data):
        state.update(piece)
    return state.digest()


def _parse(block: Block, depth: int) -> Iterator[Field]:
    kind, name, content = block
    if depth > 3:  # EXIF can hold Photoshop's resources, which can hold EXIF.
        raise ValueError("blocks within blocks without end")
    if not any(piece.strip(b"\0 \r\n") for piece in pieces(content)):
        return
    if kind is Kind.EXIF:
        tables = exif.first_table(content).chain()
        for number, table in enumerate(tables, 1):
            # In a TIFF file the further tables are pages. In EXIF the second one is the thumbnail's.
            page = f" of page {number}" if number > 1 and name == "TIFF tags" else ""
            yield from (Field(tag + page, value) for tag, value in _exif_fields(table, depth, set()))
    elif kind is Kind.GPS:
        yield from _gps_fields(exif.first_table(content))
    elif kind is Kind.XMP:
        yield from _xmp_fields(content[:])
    elif kind is Kind.IPTC:
        yield from _iptc_fields(content[:])
    elif kind is Kind.PHOTOSHOP:
        for resource in iptc.resources(content[:]):
            yield from fields_of(resource, depth + 1)
    elif kind is Kind.TEXT:
        yield Field(name, text(content[:]))
    else:
        yield Field(name, content[:] if len(content) <= _LONGEST_VALUE else digest(content))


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
                yield Field(name, part if len(part) <= _LONGEST_VALUE else digest(part.encode()))


def _exif_fields(table: Table, depth: int, seen: set[int]) -> Iterator[Field]:
    from PIL.ExifTags import TAGS

    if table.at in seen:
        raise ValueError("a table of tags holds itself")
    seen.add(table.at)
    problem = None
    for entry in table.rows:
        tag, type = entry[:2]
        try:
            if tag == exif.GPS_TABLE:
                for child in table.children(tag):
                    yield from _gps_fields(child)
            elif tag in (exif.EXIF_TABLE, exif.SUB_TABLES) or type in exif.TABLE_TYPES:
                for child in table.children(tag):
                    yield from _exif_fields(child, depth, seen)
            elif tag in exif.EMBEDDED:
                yield from fields_of(table.embedded(entry), depth + 1)
            elif tag == exif.MAKER_NOTE:
                yield from _maker_note(table, entry)
            else:
                yield Field(f"EXIF {TAGS.get(tag, f'tag {tag}')}", _exif_value(table, entry))
        except BROKEN as error:
            problem = error  # The other tags can still vouch for another file's.
    if problem:
        raise problem


def _exif_value(table: Table, entry: Entry) -> Hashable:
    tag, type, count, _ = entry
    span = table.span(entry)
    if span and span[1] - span[0] > MOST_BYTES and isinstance(table.data, View):
        return digest(table.data.part(*span))
    if not count or type in exif.TEXT_TYPES or tag == exif.USER_COMMENT or tag in exif.WINDOWS_TEXTS:
        return table.text(entry)
    if type in exif.BYTE_TYPES and count > 1:
        raw = table.raw(entry)
        return text(raw) if raw.isascii() and text(raw).isprintable() else digest(raw)
    numbers = table.numbers(entry)
    if type in exif.RATIONAL_TYPES or (count == 1 and abs(numbers[0]) < 1 << 16 and type not in (11, 12)):
        return Numbers(numbers)
    return repr(numbers)  # Such as a GeoTIFF's coordinates, in which every digit counts.


def _maker_note(table: Table, entry: Entry) -> Iterator[Field]:
    if (raw := table.raw(entry)).strip(b"\0"):
        values = raw
        with suppress(*BROKEN):
            if note := exif.maker_table(table):
                values = repr(sorted(_maker_values(note))).encode()
        yield Field("camera maker's notes", MakerNote(digest(raw), digest(values)))


def _maker_values(note: Table, depth: int = 0) -> Iterator[tuple[int, int, bytes]]:
    for entry in note.rows:
        if entry[1] in exif.TABLE_TYPES and not depth:
            for child in note.children(entry[0]):
                yield from _maker_values(child, entry[0])
        else:
            yield depth, entry[0], digest(note.raw(entry))


def _gps_fields(table: Table) -> Iterator[Field]:
    from PIL.ExifTags import GPSTAGS

    values = {GPSTAGS.get(row[0], f"GPS tag {row[0]}"): _exif_value(table, row) for row in table.rows}
    return _with_place(values)


def _with_place(gps: dict[str, Hashable]) -> Iterator[Field]:
    """GPS tags, with the four of the position as one. Without a position, zeros are only an empty form."""
    position = None
    with suppress(*BROKEN):
        angles = [
            _angle(gps[name], str(gps.get(f"{name}Ref", ""))) for name in ("GPSLatitude", "GPSLongitude")
        ]
        position = place(*angles)
        if position or not any(angles):
            gps = {name: value for name, value in gps.items() if not name.startswith(("GPSLat", "GPSLong"))}
    if position:
        yield Field("place", position)
    for name, value in gps.items():
        is_zero = isinstance(value, Numbers) and not any(value.values)
        if position or not is_zero:
            yield Field(f"EXIF {name}" if position else f"EXIF {name} without a place", value)


def _angle(value: Hashable, hemisphere: str) -> float:
    return (
        degrees(value.values, hemisphere)
        if isinstance(value, Numbers)
        else parse_degrees(str(value), hemisphere)
    )


def _xmp_fields(packet: bytes) -> Iterator[Field]:
    gps: dict[str, Hashable] = {}
    for name, value in xmp.properties(packet):
        prefix, _, tag = name.partition(":")
        is_list = isinstance(value, xmp.Array) and (
            not value.is_ordered or prefix == "dc" or len(value.items) < 2
        )
        for item in value.items if isinstance(value, xmp.Array) and is_list else [value]:
            if prefix not in ("exif", "exifEX", "tiff") and name != "xmp:Rating":
                yield Field(f"XMP {name}", _frozen(item))
            elif tag.startswith("GPS") and tag not in gps:
                gps[tag] = _as_exif(item)
            else:  # These mirror EXIF's tags, and have their names.
                yield Field(f"EXIF {tag}", _as_exif(item))
    yield from _with_place(gps)


def _as_exif(value: xmp.Value) -> Hashable:
    match = _FRACTION.fullmatch(value) if isinstance(value, str) else None
    return Numbers((int(match[1]) / int(match[2] or 1),)) if match else _frozen(value)


def _frozen(value: xmp.Value) -> str:
    """A text as it is, or a structure as a text that is the same for equal structures."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return repr(sorted((name, _nested(field)) for name, field in value.items()))
    items = [_nested(item) for item in value.items]
    return repr(items if value.is_ordered else sorted(items))


def _nested(value: xmp.Value) -> str:
    return digest(_frozen(value).encode()).hex()


def _iptc_fields(data: bytes) -> Iterator[Field]:
    found = [(_iptc_name(record, number), value) for record, number, value in iptc.datasets(data)]
    last = {name: text(value) for name, value in found}
    merged: set[str] = set()
    for date, time, name in (
        ("DateCreated", "TimeCreated", "EXIF DateTimeOriginal"),
        ("DigitalCreationDate", "DigitalCreationTime", "EXIF DateTimeDigitized"),
    ):
        if parse_time(written := f"{last.get(date)} {last.get(time)}"):
            merged |= {date, time}
            yield Field(name, written)
    for name, value in found:
        if name not in merged or text(value) != last[name]:
            yield Field(f"IPTC {name}", text(value))


def _iptc_name(record: int, number: int) -> str:
    return _IPTC_NAMES[number] if record == 2 and number in _IPTC_NAMES else f"{record}:{number}"


def attribute_fields(path: str | bytes) -> Iterable[Field]:
    """A file's extended attributes, in which file managers keep tags, comments and ratings."""
    if sys.platform == "win32":
        return []
    if sys.platform == "darwin":
        from xattr import getxattr, listxattr
    else:
        from os import getxattr, listxattr
    import errno

    try:
        names = listxattr(path)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOSYS):
            raise
        return []
    blocks = (
        Block(Kind.TEXT if ".xdg." in name else Kind.OTHER, f"attribute {name}", getxattr(path, name))
        for name in names
    )
    return [field for block in blocks for field in fields_of(block)]
