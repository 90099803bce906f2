"""The items of a HEIF or AVIF file (ISO/IEC 23008-12): pictures, their tiles and thumbnails, and metadata."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from cbir.images.tags.blocks import PIXELS, Block, Kind, View, label, leftovers
from cbir.images.tags.containers.boxes import as_blocks, boxes, exif_block

_TABLES = frozenset(b"hdlr dinf pitm iinf iloc iref iprp idat grpl".split())
_CODING = frozenset(
    b"hvcC av1C ispe pixi colr irot imir clap pasp auxC clli mdcv amve a1op a1lx lsel rloc".split()
)
_ALPHA = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")


class _Numbers:
    """Reads a table's numbers in turn, after the version and flags that it starts with."""

    def __init__(self, content: View) -> None:
        self._content, self._at = content[:], 0
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, size: int) -> int:
        self._at += size
        if self._at > len(self._content):
            raise ValueError("a HEIF table is cut short")
        return int.from_bytes(self._content[self._at - size : self._at])


class _Place(NamedTuple):
    """The (start, stop) ranges of an item's data, in the file or in its `idat` box."""

    source: View
    ranges: list[tuple[int, int]]

    def parts(self) -> list[View]:
        return [self.source.part(*span) for span in self.ranges]

    def read(self) -> bytes:
        if sum(stop - start for start, stop in self.ranges) > len(self.source):
            raise ValueError("an item is longer than its file")
        return b"".join(part[:] for part in self.parts())


def blocks(data: View) -> Iterator[Block]:
    top = list(boxes(data))
    meta = list(boxes({box.code: box.content for box in reversed(top)}[b"meta"].part(4)))
    tables = {box.code: box.content for box in meta}
    places = dict(_places(tables, data))
    others = set(places)
    for item, code, description in _items(tables[b"iinf"]):
        if item in places and (code == b"Exif" or b"\0application/rdf+xml" in description):
            others.discard(item)
            content = places[item].read()
            yield exif_block(content) if code == b"Exif" else Block(Kind.XMP, "XMP", content)
    for box in top:
        if box.code not in (b"ftyp", b"meta", b"mdat"):
            yield from as_blocks(box)
    yield PIXELS

    properties = list(boxes({box.code: box.content for box in boxes(tables[b"iprp"])}[b"ipco"]))
    for box in meta + properties:
        if box.code not in _TABLES | _CODING:
            yield from as_blocks(box)
    alphas = {n for n, box in enumerate(properties, 1) if box.code == b"auxC" and _is_alpha(box.content)}
    for item in sorted(others - _main_picture(tables, alphas)):
        for part in places[item].parts():
            yield Block(Kind.OTHER, "gain map, depth map or further picture", part)
    used = [span for place in places.values() if place.source is data for span in place.ranges]
    for box in top:
        if box.code == b"mdat":
            inside = [(start - box.start, stop - box.start) for start, stop in used]
            yield from leftovers(f"video or other data in the {label(box.code)} box", box.content, inside)


def _is_alpha(kind: View) -> bool:
    return kind[4:].partition(b"\0")[0] in _ALPHA


def _items(table: View) -> Iterator[tuple[int, bytes, bytes]]:
    """Each item's number, its type, and its name and media type."""
    for box in boxes(table.part(6 if table[:1] == b"\0" else 8)):
        entry = box.content[:]
        layout = ">4xH2x4s" if entry[0] < 3 else ">4xI2x4s"
        item, code = struct.unpack_from(layout, entry)
        yield item, code, entry[struct.calcsize(layout) :]


def _places(tables: dict[bytes, View], data: View) -> Iterator[tuple[int, _Place]]:
    table = _Numbers(tables[b"iloc"])
    offset_size, length_size, base_size, index_size = (int(digit, 16) for digit in f"{table.take(2):04x}")
    id_size = 2 if table.version < 2 else 4
    for _ in range(table.take(id_size)):
        item = table.take(id_size)
        source = tables[b"idat"] if table.version and table.take(2) else data
        _reference, base, count, ranges = table.take(2), table.take(base_size), table.take(2), []
        if count > 1 and not length_size:
            raise ValueError("an item's parts have no length")
        for _ in range(count):
            table.take(index_size if table.version else 0)
            start, length = base + table.take(offset_size), table.take(length_size)
            ranges.append((start, start + length if length else len(source)))
        yield item, _Place(source, ranges)


def _main_picture(tables: dict[bytes, View], alphas: set[int]) -> set[int]:
    """The items that are the primary picture, its thumbnails and transparency, and their tiles."""
    transparent = {item for item, properties in _associations(tables[b"iprp"]) if alphas & properties}
    references = list(_references(tables[b"iref"])) if b"iref" in tables else []
    items = {int.from_bytes(tables[b"pitm"][4:])}
    for _ in range(3):  # The longest path is to a tile of a thumbnail's transparency.
        for code, source, targets in references:
            if code == b"dimg" and source in items:
                items.update(targets)
            elif (code == b"thmb" or source in transparent) and items.intersection(targets):
                items.add(source)
    return items


def _associations(iprp: View) -> Iterator[tuple[int, set[int]]]:
    """Each item's number, and its properties' numbers."""
    for table in (_Numbers(box.content) for box in boxes(iprp) if box.code == b"ipma"):
        size = 2 if table.flags & 1 else 1
        for _ in range(table.take(4)):
            item = table.take(4 if table.version else 2)
            # The top bit only says whether the property is essential.
            yield item, {table.take(size) % (1 << 8 * size - 1) for _ in range(table.take(1))}


def _references(iref: View) -> Iterator[tuple[bytes, int, list[int]]]:
    """Each reference's type, the item that it is from, and those that it is to."""
    code = "H" if iref[:1] == b"\0" else "I"
    for box in boxes(iref.part(4)):
        content = box.content[:]
        source, count = struct.unpack_from(f">{code}H", content)
        yield box.code, source, list(struct.unpack_from(f">{code}H{count}{code}", content)[2:])
