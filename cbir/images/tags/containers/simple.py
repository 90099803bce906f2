"""The formats with little structure: WebP, GIF, BMP and PNM."""

import re
import struct
from collections.abc import Iterator

from cbir.images.tags.blocks import PIXELS, TRAILER, Block, Kind, View, label, leftovers, pieces

_WEBP_CODING = frozenset({b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF"})
_WEBP_TAGS = {b"EXIF": (Kind.EXIF, "EXIF"), b"XMP ": (Kind.XMP, "XMP"), b"XMP\0": (Kind.XMP, "XMP")}
_GIF_TAGS = {b"MGK8BIM0000": (Kind.PHOTOSHOP, "Photoshop data"), b"MGKIPTC0000": (Kind.IPTC, "IPTC")}
_GIF_XMP_END = bytes([1, *range(255, -1, -1), 0])
_PNM_NUMBER = re.compile(rb"(?:\s|#[^\r\n]*+)*+([-+.\deE]+)")
_PNM_COMMENT = re.compile(rb"#([^\r\n]*)")


def webp_blocks(data: View) -> Iterator[Block]:
    at, end = 12, 8 + int.from_bytes(data[4:8], "little")
    while at < end:
        code, length = struct.unpack("<4sI", data[at : at + 8])
        content = data.part(at + 8, at + 8 + length)
        if code not in _WEBP_CODING:
            yield Block(*_WEBP_TAGS.get(code, (Kind.OTHER, f"WebP {label(code)} chunk")), content)
        at += 8 + length + length % 2
    yield from leftovers(TRAILER, data, [(0, at)])


def gif_blocks(data: View) -> Iterator[Block]:
    at = 13 + _palette_size(data[10:11])
    while (head := data[at : at + 2])[:1] not in (b";", b""):
        if head.startswith(b","):
            yield PIXELS
            at = _end_of_run(data, at + 11 + _palette_size(data[at + 9 : at + 10]))
        elif head.startswith(b"!"):
            start, at = at + 2, _end_of_run(data, at + 2)
            if head != b"!\xf9":  # A frame's delay and transparency.
                yield _gif_extension(head[1], data[start:at])
        else:
            raise ValueError("not a GIF block")
    yield from leftovers(TRAILER, data, [(0, at + 1)])


def _palette_size(flags: bytes) -> int:
    return 6 << (flags[0] & 7) if flags[0] & 0x80 else 0


def _end_of_run(data: View, at: int) -> int:
    """Where a run of sub-blocks ends. Each starts with its length, and the last is empty."""
    while length := data[at : at + 1][0]:
        at += 1 + length
    return at + 1


def _gif_extension(code: int, run: bytes) -> Block:
    # XMP is not cut into sub-blocks. It ends in a special trailer that lets GIF decoders skip it.
    if run.startswith(b"\x0bXMP DataXMP"):
        return Block(Kind.XMP, "XMP", run[12:].removesuffix(_GIF_XMP_END))
    parts, at = [], 0
    while length := run[at]:
        parts.append(run[at + 1 : at + 1 + length])
        at += 1 + length
    if code == 0xFE:
        return Block(Kind.TEXT, "comment", b"".join(parts))
    if code == 0xFF:
        kind, name = _GIF_TAGS.get(parts[0], (Kind.OTHER, f"GIF {label(parts[0])} extension"))
        return Block(kind, name, b"".join(parts[1:]))
    return Block(Kind.OTHER, f"GIF extension {code}", run)


def bmp_blocks(data: View) -> Iterator[Block]:
    yield PIXELS
    head = data[:138]
    start, header_size = struct.unpack_from("<2I", head, 10)
    if header_size == 12:
        width, height, bits, compression, size, colors = *struct.unpack_from("<2H2xH", head, 18), 0, 0, 0
    else:
        width, height, bits, compression, size, colors = struct.unpack_from("<2i2xH2I8xI", head, 18)
    if compression in (0, 3, 6):  # Plain rows, which are padded to four bytes.
        size = (width * bits + 31) // 32 * 4 * abs(height)
    palette_size = 4 * (colors or (1 << bits if bits <= 8 else 4))  # Or the four channels' masks.
    used = [(0, 14 + header_size + palette_size), (start, start + size)]
    if header_size == 124 and head[70:74] == b"DEBM":  # An embedded colour profile.
        offset, length = struct.unpack_from("<2I", head, 126)
        used.append((14 + offset, 14 + offset + length))
    yield from leftovers(TRAILER, data, used)


def pnm_blocks(data: View) -> Iterator[Block]:
    yield PIXELS
    head = data[: 1 << 16]
    kind, at, numbers = head[1:2], 2, []
    for _ in range(2 if kind in b"14" else 3):
        if not (match := _PNM_NUMBER.match(head, at)):
            raise ValueError("not a PNM header")
        numbers.append(match[1])
        at = match.end()
    lines = [line.strip() for line in _PNM_COMMENT.findall(head, 0, at)]
    yield Block(Kind.TEXT, "comment", b"\n".join(lines))
    width, height = int(numbers[0]), int(numbers[1])
    if kind in b"123":  # The pixels are written out as numbers.
        if any(piece.translate(None, b"0123456789 \t\r\n") for piece in pieces(data.part(at))):
            yield Block(Kind.OTHER, "text among the pixels", data.part(at))
        return
    if kind == b"4":
        row = (width + 7) // 8
    else:
        row = width * (4 if kind == b"f" else (3 if kind == b"6" else 1) * (1 + (int(numbers[2]) > 255)))
    yield from leftovers(TRAILER, data, [(0, at + 1 + row * height)])
