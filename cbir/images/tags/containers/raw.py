"""Where camera RAW files keep their tags. The rest of such a file is never taken apart."""

import struct
from collections.abc import Iterator
from itertools import takewhile

from cbir.images.tags.blocks import PIXELS, Block, Kind, View
from cbir.images.tags.containers import jpeg
from cbir.images.tags.containers.boxes import as_blocks, boxes
from cbir.images.tags.exif import first_table

_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CANON_TABLES = {b"CMT1": Kind.EXIF, b"CMT2": Kind.EXIF, b"CMT4": Kind.GPS}
_PANASONIC_PREVIEW = 0x002E


def blocks(data: View) -> Iterator[Block]:
    yield Block(Kind.OTHER, "camera RAW data", data)
    head = data[:92]
    if head[4:8] == b"ftyp":
        yield from _cr3(data)
    elif head.startswith(b"FUJIFILM"):
        start, length = struct.unpack_from(">2I", head, 84)
        yield from _preview(data.part(start, start + length))
    elif head.startswith(b"\0MRM"):
        yield from _mrw(data.part(8, 8 + int.from_bytes(head[4:8])))
    else:
        yield Block(Kind.EXIF, "EXIF", data)
        if head.startswith(b"IIU\0"):
            table = first_table(data)
            if span := table.span(table.entries[_PANASONIC_PREVIEW]):
                yield from _preview(data.part(*span))


def _preview(data: View) -> Iterator[Block]:
    return takewhile(lambda block: block is not PIXELS, jpeg.blocks(data))


def _cr3(data: View) -> Iterator[Block]:
    for box in boxes(data):
        if box.code == b"uuid":
            yield from as_blocks(box)
        elif box.code == b"moov":
            for canon in (inner.content for inner in boxes(box.content) if inner.content[:16] == _CANON_UUID):
                for table in boxes(canon.part(16)):
                    if table.code in _CANON_TABLES:
                        yield Block(_CANON_TABLES[table.code], "EXIF", table.content)


def _mrw(header: View) -> Iterator[Block]:
    at = 0
    while at < len(header):
        code, length = struct.unpack(">4sI", header[at : at + 8])
        if code == b"\0TTW":
            yield Block(Kind.EXIF, "EXIF", header.part(at + 8, at + 8 + length))
        at += 8 + length
