"""The fields in EXIF's and TIFF's tables, with the GPS table's position and the camera maker's note."""

from collections.abc import Hashable, Iterator
from contextlib import suppress

from cbir.images.tags import exif
from cbir.images.tags.blocks import BROKEN, MOST_BYTES, Block, View
from cbir.images.tags.exif import Entry, Table
from cbir.images.tags.fields.base import LONGEST_VALUE, Field, MakerNote, Numbers, as_numbers, digest
from cbir.images.tags.values import degrees, parse_degrees, place

NO_PLACE = " without a place"
"""Ends the name of a GPS tag whose table has no position."""

# Offsets within a maker's note, mostly of a preview: Casio's and Pentax's, Nikon's, Sigma's, Canon's, Minolta's
# and Olympus's.
_MAKERS_OFFSETS = frozenset({0x0004, 0x0011, 0x001A, 0x0083, 0x0088, 0x0101, 0x0E10})


class Walk:
    """One pass through a TIFF structure. It raises if tables form a loop, or refer to far more data than it holds."""

    def __init__(self, size: int) -> None:
        self._seen: set[int] = set()
        self._room = 4 * size + MOST_BYTES

    def fields(self, table: Table) -> Iterator[Field | Block]:
        """The fields and embedded blocks of a table and those below it. A damaged tag raises at the end."""
        from PIL.ExifTags import TAGS

        if table.at in self._seen:
            raise ValueError("a table of tags holds itself")
        self._seen.add(table.at)
        problem = None
        for entry in table.rows:
            tag, type = entry[:2]
            try:
                self._count(table, entry)
                if tag == exif.GPS_TABLE:
                    for child in table.children(tag):
                        yield from self.gps_fields(child)
                elif tag in (exif.EXIF_TABLE, exif.SUB_TABLES) or type in exif.TABLE_TYPES:
                    for child in table.children(tag):
                        yield from self.fields(child)
                elif tag in exif.EMBEDDED:
                    yield table.embedded(entry)
                elif tag == exif.MAKER_NOTE:
                    yield from _maker_note(table, entry)
                else:
                    yield Field(f"EXIF {TAGS.get(tag, f'tag {tag}')}", _value(table, entry))
            except BROKEN as error:
                problem = error  # Go on, since the readable tags can still be compared with another file's.
        if problem:
            raise problem

    def gps_fields(self, table: Table) -> Iterator[Field]:
        from PIL.ExifTags import GPSTAGS

        for entry in table.rows:
            self._count(table, entry)
        return with_place(
            {GPSTAGS.get(row[0], f"GPS tag {row[0]}"): _value(table, row) for row in table.rows}
        )

    def _count(self, table: Table, entry: Entry) -> None:
        start, stop = table.span(entry) or (0, 0)
        self._room -= 12 + stop - start
        if self._room < 0:
            raise ValueError("the tags hold more than the file")


def _value(table: Table, entry: Entry) -> Hashable:
    tag, type, count, _ = entry
    span = table.span(entry)
    if span and span[1] - span[0] > MOST_BYTES and isinstance(table.data, View):
        return digest(table.data.part(*span))
    if not count or type in exif.TEXT_TYPES or tag == exif.USER_COMMENT or tag in exif.WINDOWS_TEXTS:
        return table.text(entry)
    if type in exif.RATIONAL_TYPES:
        return Numbers(table.numbers(entry))
    if count > LONGEST_VALUE and type in exif.BYTE_TYPES:
        return digest(table.raw(entry))
    return ", ".join(map(repr, table.numbers(entry)))  # Exact, as a GeoTIFF's coordinates must be.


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
        elif entry[0] not in _MAKERS_OFFSETS or entry[1:3] != (4, 1):
            raw = note.raw(entry)
            yield depth, entry[0], digest(raw.rstrip(b"\0") if entry[1] in exif.TEXT_TYPES else raw)


def with_place(gps: dict[str, Hashable]) -> Iterator[Field]:
    """GPS tags, with the four of the position as one. Without a position, tags that hold only zeros are dropped."""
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
        is_zero = (numbers := as_numbers(value)) and not any(numbers.values)
        if position or not is_zero:
            yield Field(f"EXIF {name}" if position else f"EXIF {name}{NO_PLACE}", value)


def _angle(value: Hashable, hemisphere: str) -> float:
    if numbers := as_numbers(value):
        return degrees(numbers.values, hemisphere)
    return parse_degrees(str(value), hemisphere) if value else 0
