"""Where camera RAW files keep their tags. The rest of such a file is never taken apart."""

import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from cbir.images.tags.blocks import PIXELS, Block, Kind, View
from cbir.images.tags.containers import jpeg
from cbir.images.tags.containers.boxes import as_blocks, boxes
from cbir.images.tags.exif import first_table

_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CANON_TABLES = {b"CMT1": Kind.EXIF, b"CMT2": Kind.EXIF, b"CMT4": Kind.GPS}
_CRW_PROPERTIES, _CRW_CAMERA, _CRW_MODEL, _CRW_TIME = 0x300A, 0x2807, 0x080A, 0x180E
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
    elif head[6:14] == b"HEAPCCDR":
        yield from _crw(data.part(int.from_bytes(head[2:6], "little")))
    elif head.startswith(b"FOVb"):
        yield from _x3f(data)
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


def _crw(heap: View, parents: tuple[int, ...] = (_CRW_PROPERTIES, _CRW_CAMERA)) -> Iterator[Block]:
    """Canon's first format has no EXIF, but heaps within heaps, each ending in the offset of its table."""
    at = int.from_bytes(heap[-4:], "little")
    count = int.from_bytes(heap[at : at + 2], "little")
    records = struct.iter_unpack("<H2I", heap[at + 2 : at + 2 + 10 * count])
    for tag, (size, start) in {tag: place for tag, *place in records}.items():
        if tag in parents[:1]:
            yield from _crw(heap.part(start, start + size), parents[1:])
        elif tag == _CRW_MODEL:
            make, model, *_ = heap[start : start + size].split(b"\0")
            yield from (Block(Kind.TEXT, "Make", make), Block(Kind.TEXT, "Model", model))
        elif tag == _CRW_TIME:  # Seconds on the camera's clock.
            time = datetime(1970, 1, 1) + timedelta(seconds=int.from_bytes(heap[start : start + 4], "little"))
            yield Block(Kind.TEXT, "DateTimeOriginal", time.isoformat().encode())


def _x3f(data: View) -> Iterator[Block]:
    """Sigma's files end in the offset of a table of sections, one of which is a JPEG after a 28-byte header."""
    table = data[int.from_bytes(data[-4:], "little") + 12 : -4]
    for start, size, _ in struct.iter_unpack("<2I4s", table[: len(table) // 12 * 12]):
        if data[start + 28 : start + 31] == b"\xff\xd8\xff":
            yield from _preview(data.part(start + 28, start + size))
            return


def _mrw(header: View) -> Iterator[Block]:
    at = 0
    while at < len(header):
        code, length = struct.unpack(">4sI", header[at : at + 8])
        if code == b"\0TTW":
            yield Block(Kind.EXIF, "EXIF", header.part(at + 8, at + 8 + length))
        at += 8 + length
