"""TIFF's tables of tags, of which EXIF, TIFF files and most RAW files are made (TIFF 6.0, BigTIFF, EXIF 3.0)."""

import math
import re
import struct
from collections.abc import Iterator

from cbir.images.tags.blocks import Block, Data, Kind, text

EXIF_TABLE, GPS_TABLE, INTEROP_TABLE, SUB_TABLES = 0x8769, 0x8825, 0xA005, 0x014A
MAKER_NOTE, USER_COMMENT = 0x927C, 0x9286
WINDOWS_TEXTS = range(0x9C9B, 0x9CA0)  # XPTitle, XPComment, XPAuthor, XPKeywords and XPSubject.
EMBEDDED = {
    0x02BC: (Kind.XMP, "XMP"),
    0x83BB: (Kind.IPTC, "IPTC"),
    0x8649: (Kind.PHOTOSHOP, "Photoshop data"),
}
"""The tags whose value is a block of another kind."""

TEXT_TYPES, BYTE_TYPES, RATIONAL_TYPES, TABLE_TYPES = (2, 129), (1, 7), (5, 10), (13, 18)
_CODES = dict(zip([*range(1, 14), 16, 17, 18, 129], "BBHIIbBhiifdIQqQB", strict=True))  # By type.
_SIZES: dict[int, int] = {
    type: struct.calcsize(f"<{code}") * (1 + (type in RATIONAL_TYPES)) for type, code in _CODES.items()
}
_ORDERS = {b"II": "<", b"MM": ">"}
_ASCII = b"ASCII\0\0\0"
_FEWEST_ROWS = 3  # Fewer entries of valid types may be chance.
_MOST_ROWS, _MOST_TABLES = 1024, 10_000

Entry = tuple[int, int, int, bytes]
"""A tag's number, its type, how many values it has, and those values or their offset."""


class Table:
    """One table (IFD). A value is read when it is asked for.

    Args:
        data: What the table lies in.
        at: Where it starts.
        order: The byte order, as `struct` writes it.
        is_big: Whether offsets take eight bytes, as in BigTIFF.
        base: The place in `data` that offsets count from.
    """

    __slots__ = ("at", "base", "data", "end", "entries", "is_big", "order", "rows")

    def __init__(self, data: Data, at: int, order: str, is_big: bool = False, base: int = 0) -> None:
        self.data, self.at, self.order, self.is_big, self.base = data, at, order, is_big, base
        count_code, start, row_code, row_size = (
            ("Q", at + 8, "HHQ8s", 20) if is_big else ("H", at + 2, "HHI4s", 12)
        )
        (count,) = struct.unpack(order + count_code, data[at:start])
        self.end: int = start + count * row_size
        if at < 0 or self.end > len(data) or count > _MOST_ROWS:
            raise ValueError("a table of tags is cut short")
        self.rows: list[Entry] = list(struct.iter_unpack(order + row_code, data[start : self.end]))
        self.entries = {row[0]: row for row in self.rows}

    def span(self, entry: Entry) -> tuple[int, int] | None:
        """Where an entry's value starts and stops, or None if it is within the entry."""
        _, type, count, field = entry
        if (size := count and count * _SIZES[type]) <= len(field):
            return None
        start = self.base + self.offset(field)
        if not 0 <= start <= len(self.data) - size:
            raise ValueError("a tag's value is cut short")
        return start, start + size

    def raw(self, entry: Entry) -> bytes:
        span = self.span(entry)
        return self.data[span[0] : span[1]] if span else entry[3][: entry[2] and entry[2] * _SIZES[entry[1]]]

    def numbers(self, entry: Entry) -> tuple[float, ...]:
        raw, type, count = self.raw(entry), entry[1], entry[2]
        if type not in RATIONAL_TYPES:
            return struct.unpack(f"{self.order}{count}{_CODES[type]}", raw)
        pairs = struct.iter_unpack(self.order + 2 * _CODES[type], raw)
        return tuple([ratio(above, below) for above, below in pairs])

    def integers(self, tag: int) -> list[int]:
        """A tag's whole numbers; none if the table lacks it."""
        return [int(number) for number in self.numbers(self.entries[tag])] if tag in self.entries else []

    def text(self, entry: Entry) -> str:
        """An entry's text, which may hold several strings with NULs between them."""
        raw = self.raw(entry)
        return (
            tag_text(entry[0], raw, self.order)
            if entry[1] not in TEXT_TYPES
            else text(raw.removeprefix(_ASCII))
        )

    def children(self, tag: int) -> Iterator["Table"]:
        """The tables that a tag points to."""
        return (self._table(offset) for offset in self.integers(tag) if offset)

    def chain(self) -> Iterator["Table"]:
        """This table and those that follow it: a TIFF's pages, or EXIF's main table and its thumbnail's."""
        table, seen = self, {self.at}
        yield self
        while offset := self.offset(self.data[table.end : table.end + (8 if self.is_big else 4)]):
            table = self._table(offset)
            if table.at in seen or len(seen) == _MOST_TABLES:
                raise ValueError("the tables of tags do not end")
            seen.add(table.at)
            yield table

    def embedded(self, entry: Entry) -> Block:
        return Block(*EMBEDDED[entry[0]], self.raw(entry))

    def _table(self, offset: int) -> "Table":
        return Table(self.data, self.base + offset, self.order, self.is_big, self.base)

    def offset(self, field: bytes) -> int:
        return int.from_bytes(field, "little" if self.order == "<" else "big")


def first_table(data: Data) -> Table:
    """The first table of a TIFF structure, which may follow the `Exif` mark that JPEG gives it."""
    head = data[:22]
    base = 6 if head.startswith(b"Exif\0") else 0
    order = _ORDERS[head[base : base + 2]]
    version, offset = struct.unpack_from(order + "HI", head, base + 2)
    if version == 43:
        (offset,) = struct.unpack_from(order + "Q", head, base + 8)
    return Table(data, base + offset, order, version == 43, base)


def ratio(above: float, below: int) -> float:
    """A fraction's value. 0/0, which cameras write for "nothing", is 0, and n/0 is infinite."""
    return above / below if below else math.inf if above else 0.0


def tag_text(tag: int, raw: bytes, order: str) -> str:
    """The text in a tag of plain bytes."""
    if tag in WINDOWS_TEXTS:
        return _utf16(raw, "<")
    if tag == USER_COMMENT and raw.startswith(b"UNICODE"):
        # Programs disagree on the byte order. In any script, the high bytes vary less than the low ones.
        variety = len(set(raw[8::2])) - len(set(raw[9::2]))
        return _utf16(raw[8:], "<" if variety > 0 else ">" if variety < 0 else order)
    return text(raw.removeprefix(_ASCII))


def maker_table(exif: Table) -> Table | None:
    """The table in a camera maker's note, if it has one. Makers put a header of their own before it."""
    if not (span := exif.span(exif.entries[MAKER_NOTE])):
        return None
    start, stop = span
    head = exif.data[start : start + 32]
    for skip in range(0, min(stop - start, len(head)) - 6, 2):
        for order in "<>":
            count, _, type = struct.unpack_from(order + "3H", head, skip)
            if (
                _FEWEST_ROWS <= count <= _MOST_ROWS
                and type in _SIZES
                and start + skip + 2 + 12 * count <= stop
            ):
                table = Table(exif.data, start + skip, order)
                # A table that is read two bytes early has valid types too, but absurd counts.
                if all(not n or (type in _SIZES and n < 1 << 16) for _, type, n, _ in table.rows):
                    table.base = _base(table, _usual_bases(head[:skip], start, exif.base), stop)
                    return table
    return None


def _usual_bases(header: bytes, start: int, exif_base: int) -> tuple[int, ...]:
    """Where a maker's offsets may count from. A header that states a byte order has offsets of its own."""
    if match := re.search(rb"II\*\0|MM\0\*", header):
        return (start + match.start(),)
    return (start,) if b"II" in header or b"MM" in header else (exif_base, start)


def _base(note: Table, usual: tuple[int, ...], stop: int) -> int:
    """The place from which offsets put a note's values between its table and its end.

    Editors move a note and leave its offsets, which then count from wherever makes the first value follow the table.
    """
    sized = [(note.offset(field), count * _SIZES[type]) for _, type, count, field in note.rows if count]
    spans = [(offset, offset + size) for offset, size in sized if size > 4]
    first, last = min(spans, default=(0, 0))[0], max((end for _, end in spans), default=0)
    fitting = [base for base in usual if note.end <= base + first <= note.end + 8]
    fitting += [base for base in usual if note.end <= base + first and base + last <= stop]
    if not fitting and last - first <= stop - note.end:
        return note.end + 4 - first
    return fitting[0] if fitting else usual[0]


def _utf16(raw: bytes, order: str) -> str:
    encoding = "utf-16-le" if order == "<" else "utf-16-be"
    return raw[: len(raw) & ~1].decode(encoding, "replace").strip("\0 \t\r\n\ufeff")
