"""A JPEG XL file's boxes (ISO/IEC 18181-2), any of which may be compressed with Brotli."""

import io
from collections.abc import Iterator

from cbir.images.tags.blocks import MOST_BYTES, Block, Kind, View
from cbir.images.tags.containers.boxes import Box, as_blocks, boxes, exif_block

_CODING = frozenset({b"JXL ", b"ftyp", b"jxlc", b"jxlp", b"jxll", b"jxli"})


def blocks(data: View) -> Iterator[Block]:
    if data[:2] == b"\xff\n":  # A bare codestream.
        return
    room = MOST_BYTES
    for box in boxes(data):
        if box.code == b"brob" and (content := _inflated(box.content.part(4), room)) is not None:
            room -= len(content)
            box = Box(box.content[:4], View(io.BytesIO(content)), box.start)
        if box.code == b"Exif":
            yield exif_block(box.content)
        elif box.code == b"xml ":
            yield Block(Kind.XMP, "XMP", box.content)
        elif box.code not in _CODING:
            yield from as_blocks(box)


def _inflated(packed: View, room: int) -> bytes | None:
    """None if the data is broken or comes to more than `room` bytes, or the `jxl` extra is missing."""
    try:
        import brotli
    except ImportError:
        return None
    inflater = brotli.Decompressor()
    try:
        content: bytes = inflater.process(packed[:], output_buffer_limit=max(room, 1))
    except brotli.error:
        return None
    return content if inflater.is_finished() and len(content) <= room else None
