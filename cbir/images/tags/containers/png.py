"""A PNG's chunks, with the EXIF, XMP and IPTC that programs put into its texts."""

import struct
import zlib
from collections.abc import Iterator

from cbir.images.tags.blocks import MOST_BYTES, TRAILER, Block, Kind, View, label, leftovers
from cbir.images.tags.containers.jpeg import segment_name

_CODING = frozenset(b"IHDR PLTE IDAT tRNS acTL fcTL fdAT".split())
_PROFILE = b"raw profile type "


def blocks(data: View) -> Iterator[Block]:
    at, size, room = 8, len(data), MOST_BYTES
    while at < size:
        length, code = struct.unpack(">I4s", data[at : at + 8])
        start, at = at + 8, at + 12 + length
        if code in _CODING:
            continue
        if code == b"IEND":
            yield from leftovers(TRAILER, data, [(0, start + 4)])
            return
        content = data.part(start, start + length)
        if code in (b"eXIf", b"exIf"):
            yield Block(Kind.EXIF, "EXIF", content)
        elif code in (b"tEXt", b"zTXt", b"iTXt") and (block := _text(code, content, room)):
            room -= len(block.content)
            yield block
        else:
            yield Block(Kind.OTHER, f"PNG {label(code)} chunk", content)
    if at > size:
        raise ValueError("a PNG chunk is cut short")


def _text(code: bytes, content: View, room: int) -> Block | None:
    """What a text chunk holds. None if it is broken, or inflates to more than `room` bytes."""
    try:
        key, value = content[:].split(b"\0", 1)
        if code == b"zTXt":
            value = _inflated(value[1:], room)
        elif code == b"iTXt":
            _language, _translated_key, rest = value[2:].split(b"\0", 2)
            value = _inflated(rest, room) if value[0] else rest
        if key == b"XML:com.adobe.xmp":
            return Block(Kind.XMP, "XMP", value)
        if key.lower().startswith(_PROFILE):  # ImageMagick's form: a name, a length, and hexadecimal digits.
            digits = value.split(b"\n", 3)[3]
            return _profile(key.lower().removeprefix(_PROFILE), bytes.fromhex(digits.decode()))
    except (ValueError, IndexError, zlib.error):
        return None
    return Block(Kind.TEXT, "comment" if key.lower() == b"comment" else f"PNG {label(key)}", value)


def _inflated(packed: bytes, room: int) -> bytes:
    inflater = zlib.decompressobj()
    content = inflater.decompress(packed, max(room, 1))
    if not inflater.eof:
        raise ValueError("too long or cut short")
    return content


def _profile(name: bytes, content: bytes) -> Block:
    if name == b"exif" or (name == b"app1" and content.startswith(b"Exif\0")):
        return Block(Kind.EXIF, "EXIF", content)
    if name == b"xmp":
        return Block(Kind.XMP, "XMP", content)
    if name in (b"iptc", b"8bim"):
        is_bare = content.startswith(b"\x1c")
        return (
            Block(Kind.IPTC, "IPTC", content) if is_bare else Block(Kind.PHOTOSHOP, "Photoshop data", content)
        )
    if name.startswith(b"app") and name[3:].isdigit():
        return Block(Kind.OTHER, segment_name(int(name[3:]), content), content)
    return Block(Kind.OTHER, f"PNG {label(name)} profile", content)
