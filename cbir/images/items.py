"""The tables in a HEIF or AVIF file's `meta` box, which describe its items (ISO/IEC 23008-12 and 14496-12).

An item is a picture, a tile of one, a thumbnail, or metadata.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from cbir.images.boxes import iso_boxes

Property = tuple[bytes, bytes]
"""The kind and content of a box, such as a picture's colour space."""


class Place(NamedTuple):
    """Where an item's data is."""

    is_in_file: bool
    """Otherwise it is in the `idat` box."""
    parts: list[tuple[int, int]]
    """Each part's start and length. A length of 0 stands for all the rest."""


class Items:
    """Reads each table on request. One that is missing or broken raises LookupError, ValueError or struct.error."""

    def __init__(self, meta: bytes) -> None:
        self._tables = dict(_inside(meta[4:]))

    @property
    def primary(self) -> int:
        """The number of the main picture."""
        return int.from_bytes(self._tables[b"pitm"][4:])

    def kinds(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Each item's number, its type, and its name and media type."""
        table = self._tables[b"iinf"]
        for _, entry in _inside(table[8 if table[0] else 6 :]):
            layout = ">4xH2x4s" if entry[0] < 3 else ">4xI2x4s"
            item, kind = struct.unpack_from(layout, entry)
            yield item, kind, entry[struct.calcsize(layout) :]

    def places(self) -> Iterator[tuple[int, Place]]:
        table = _Numbers(self._tables[b"iloc"])
        offset_size, length_size, base_size, index_size = (int(digit, 16) for digit in f"{table.take(2):04x}")
        id_size = 2 if table.version < 2 else 4
        for _ in range(table.take(id_size)):
            item, is_in_file = table.take(id_size), not (table.version and table.take(2))
            _reference, base, count, parts = table.take(2), table.take(base_size), table.take(2), []
            if count > 1 and not length_size:
                raise ValueError("an item's parts have no length")
            for _ in range(count):
                table.take(index_size if table.version else 0)
                parts.append((base + table.take(offset_size), table.take(length_size)))
            yield item, Place(is_in_file, parts)

    def properties(self) -> Iterator[tuple[int, list[Property]]]:
        boxes = _inside(self._tables[b"iprp"])
        properties = _inside(dict(boxes)[b"ipco"])
        for table in (_Numbers(content) for kind, content in boxes if kind == b"ipma"):
            size = 2 if table.flags & 1 else 1
            for _ in range(table.take(4)):
                item = table.take(4 if table.version else 2)
                # The top bit says whether the property is essential, and the rest counts from 1.
                numbers = [table.take(size) % (1 << 8 * size - 1) for _ in range(table.take(1))]
                yield item, [properties[number - 1] for number in numbers if number]

    def references(self) -> Iterator[tuple[bytes, int, list[int]]]:
        """Each reference's type, the item that it is from, and those that it is to."""
        table = self._tables.get(b"iref", b"")
        code = "H" if table[:1] == b"\0" else "I"
        for kind, content in _inside(table[4:]):
            source, count = struct.unpack_from(f">{code}H", content)
            yield kind, source, list(struct.unpack_from(f">{code}H{count}{code}", content)[2:])


class _Numbers:
    """Reads a table's numbers in turn, after the version and flags that it starts with."""

    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, size: int) -> int:
        self._at += size
        if self._at > len(self._content):
            raise ValueError("a HEIF table is cut short")
        return int.from_bytes(self._content[self._at - size : self._at])


def _inside(data: bytes) -> list[tuple[bytes, bytes]]:
    """The kind and content of each box in `data`."""
    found = iso_boxes(lambda at, count: data[at : at + count], len(data))
    return [(box.kind, data[box.start : box.end]) for box in found]
