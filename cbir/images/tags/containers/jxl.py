"""A JPEG XL file's boxes (ISO/IEC 18181-2), any of which may be compressed with Brotli."""

import io
from collections.abc import Iterator

from cbir.images.tags.blocks import MOST_BYTES, PIXELS, Block, Kind, View
from cbir.images.tags.containers import jpeg
from cbir.images.tags.containers.boxes import Box, as_blocks, boxes, exif_block

_CODING = frozenset({b"JXL ", b"ftyp", b"jxlc", b"jxlp", b"jxll", b"jxli"})
_LONGEST_TABLES, _LONGEST_HEADER = 4096, 64


def blocks(data: View) -> Iterator[Block]:
    if data[:2] == b"\xff\n":  # A bare codestream.
        yield PIXELS
        yield from _extra_channels(data[:_LONGEST_HEADER], data)
        return
    room, recompressed, header = MOST_BYTES, [], b""
    for box in boxes(data):
        if box.code == b"brob" and (content := _inflated(box.content[4:], room)) is not None:
            room -= len(content)
            box = Box(box.content[:4], View(io.BytesIO(content)), box.start)
        if box.code == b"Exif":
            yield exif_block(box.content)
        elif box.code == b"xml ":
            yield Block(Kind.XMP, "XMP", box.content)
        elif box.code == b"jbrd":
            recompressed.append(box)
        elif box.code in (b"jxlc", b"jxlp") and len(header) < _LONGEST_HEADER:
            # A `jxlp` box starts with the number of its part.
            header += box.content[: _LONGEST_HEADER + 4][4 if box.code == b"jxlp" else 0 :]
        elif box.code not in _CODING:
            yield from as_blocks(box)
    yield PIXELS
    yield from _extra_channels(header, data)
    for box in recompressed:
        yield from _rest_of_jpeg(box)


def _extra_channels(header: bytes, data: View) -> Iterator[Block]:
    """The whole file, if its codestream has a channel that decoders drop, such as depth (ISO/IEC 18181-1)."""
    bits = int.from_bytes(header[2:], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def skip(*widths: int) -> None:
        """A number whose first two bits choose its width."""
        take(widths[take(2)])

    def skip_size() -> None:
        is_small = take(1)
        take(5) if is_small else skip(9, 13, 18, 30)
        if not take(3):  # No usual ratio gives the width.
            take(5) if is_small else skip(9, 13, 18, 30)

    skip_size()
    if take(1):  # Everything has its default.
        return
    if take(1):
        take(3)  # The orientation.
        if take(1):
            skip_size()
        if take(1):
            yield Block(Kind.OTHER, "preview or extra channels", data)
            return
        if take(1):  # An animation's speed, repeats and time codes.
            for widths in (0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32):
                skip(*widths)
            take(1)
    is_float = take(1)
    skip(0, 0, 0, 6)  # The depth.
    take(5 if is_float else 1)
    count = take(2)
    # A single extra channel is only alpha if it has the default settings, or the type 0.
    if count > 1 or (count == 1 and not take(1) and take(2)):
        yield Block(Kind.OTHER, "extra channels", data)


def _rest_of_jpeg(box: Box) -> Iterator[Block]:
    """The comments, other segments and trailer of a JPEG that was recompressed without loss.

    They follow its coding tables, in a Brotli stream that ends with the box: first each segment, without the 0xFF
    of its marker, and then the trailer. The stream's start is found by trying, which spares parsing the tables.
    """
    packed = box.content[:]
    tries = (_inflated(packed[start:], MOST_BYTES) for start in range(min(len(packed), _LONGEST_TABLES)))
    if (rest := next((content for content in tries if content is not None), None)) is None:
        yield from as_blocks(box)
        return
    parts, at = [b"\xff\xd8"], 0
    while at < len(rest) and rest[at] >= 0xE0:
        start, at = at, at + 1 + max(int.from_bytes(rest[at + 1 : at + 3]), 2)
        parts += b"\xff", rest[start:at]
    parts += b"\xff\xda\0\2\xff\xd9", rest[at:]  # An empty scan, and the end.
    yield from jpeg.blocks(View(io.BytesIO(b"".join(parts))))


def _inflated(packed: bytes, room: int) -> bytes | None:
    """None if the data is broken or comes to more than `room` bytes, or the `jxl` extra is missing."""
    try:
        import brotli
    except ImportError:
        return None
    inflater = brotli.Decompressor()
    try:
        content: bytes = inflater.process(packed, output_buffer_limit=max(room, 1))
    except brotli.error:
        return None
    return content if inflater.is_finished() and len(content) <= room else None
