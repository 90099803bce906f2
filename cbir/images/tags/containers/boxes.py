"""The boxes of HEIF, AVIF, JPEG XL and CR3 files, as blocks."""

from collections.abc import Iterator
from typing import NamedTuple

from cbir.images.boxes import iso_boxes
from cbir.images.tags.blocks import TRAILER, Block, Data, Kind, View, label, leftovers

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


class Box(NamedTuple):
    """A box's type, its content, and where that starts. What follows the last whole box has the type b""."""

    code: bytes
    content: View
    start: int


def boxes(data: View) -> Iterator[Box]:
    at = 0
    for kind, start, end in iso_boxes(lambda start, count: data[start : start + count], len(data)):
        if end > len(data):
            break
        yield Box(kind, data.part(start, end), start)
        at = end
    if at < len(data):
        yield Box(b"", data.part(at), at)


def as_blocks(box: Box) -> Iterator[Block]:
    """The blocks of a box that is not part of the picture."""
    if box.code in (b"", b"free", b"skip"):
        yield from leftovers(TRAILER, box.content, [])
    elif box.code == b"uuid" and box.content[:16] == _XMP_UUID:
        yield Block(Kind.XMP, "XMP", box.content.part(16))
    else:
        yield Block(Kind.OTHER, f"{label(box.code)} box", box.content)


def exif_block(content: Data) -> Block:
    """EXIF as a box or an item holds it: after a number that says how many more bytes to skip."""
    head = content[:4]
    skip = 0 if head.startswith((b"II", b"MM", b"Exif")) else 4 + int.from_bytes(head)
    return Block(Kind.EXIF, "EXIF", content[skip:] if skip < len(content) else content)
