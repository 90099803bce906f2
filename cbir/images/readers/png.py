"""PNG: a large one is reduced as it is decoded, a strip at a time, so that it is never whole in memory.

Pillow refuses a file for one long or broken text, so it is given the picture's chunks and the metadata apart.
"""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from cbir.images import pixels
from cbir.images.pixels import Box, Size
from cbir.images.readers.base import DECODER_ERRORS, Header, Reader, Rendition, truncated
from cbir.images.readers.scanning import length, read_at

LARGEST_WHOLE = 16_000_000
"""A PNG of more pixels is decoded in strips, unless it is interlaced or animated."""

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NO_DATA = b"\0\0\0\0IDAT"  # Pillow stops reading a header here.
_LAYOUT = (b"IHDR", b"PLTE", b"tRNS")
_PICTURE = (*_LAYOUT, b"IDAT", b"acTL", b"fcTL", b"fdAT", b"IEND")
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTING_TEXTS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_LARGEST_PROFILE = 4 << 20
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # By the header's colour type.
_MODE_OF_BYTES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PIECE = 1 << 16


class _Chunk(NamedTuple):
    kind: bytes
    start: int
    """The offset of its content, which follows its length and kind and precedes its checksum."""
    size: int


class PngReader(Reader):
    def read_header(self) -> None:
        self._chunks = list(_chunks(self.file))
        width, height, self._depth, color_type, self._interlace = struct.unpack(
            ">IIBB2xB", read_at(self.file, 16, 13)
        )
        self._layout = self._header_of(chunk for chunk in self._chunks if chunk.kind in _LAYOUT)
        self.size, self.mode, self._channels = (width, height), self._layout.mode, _CHANNELS[color_type]
        self._row_bytes = -(-width * self._channels * self._depth // 8)
        self._is_animated = any(chunk.kind == b"acTL" for chunk in self._chunks)
        self._info = self._metadata()
        self.read_metadata({})

    def read_metadata(self, info: Any) -> None:
        super().read_metadata(self._info | info)

    def _metadata(self) -> dict[Any, Any]:
        """What says how to show the picture, as in a PIL image's `info`."""
        info: dict[Any, Any] = {}
        for chunk in self._chunks:
            with suppress(*DECODER_ERRORS, zlib.error):
                if chunk.kind == b"cICP":
                    info["cicp"] = struct.unpack("BB", read_at(self.file, chunk.start, 2))
                elif chunk.kind == b"iCCP":
                    packed = read_at(self.file, chunk.start, chunk.size).partition(b"\0\0")[2]
                    info["icc_profile"] = zlib.decompressobj().decompress(packed, _LARGEST_PROFILE)
                elif self._may_orient(chunk):
                    info |= self._header_of([self._chunks[0], chunk]).info
        return info

    def _may_orient(self, chunk: _Chunk) -> bool:
        is_text = chunk.kind in _TEXTS
        return chunk.kind == b"eXIf" or (
            is_text and read_at(self.file, chunk.start, 80).startswith(_ORIENTING_TEXTS)
        )

    def _file_of(self, chunks: Iterable[_Chunk], ending: bytes = b"") -> IO[bytes]:
        parts = (read_at(self.file, chunk.start - 8, chunk.size + 12) for chunk in chunks)
        return io.BytesIO(b"".join([_SIGNATURE, *parts, ending]))

    def _header_of(self, chunks: Iterable[_Chunk]) -> Image.Image:
        return self._opened(self._file_of(chunks, _NO_DATA))

    def _picture_file(self) -> IO[bytes]:
        return self._file_of(chunk for chunk in self._chunks if chunk.kind in _PICTURE)

    def _opened(self, content: IO[bytes]) -> Image.Image:
        image = PngImageFile(content)
        # Pillow brings these samples to 8 bits, but not the colour that stands for transparent.
        if key := image.info.get("transparency"):
            if (self._depth, image.mode) == (16, "RGB"):
                image.info["transparency"] = tuple(sample >> 8 for sample in key)
            elif self._depth < 8 and image.mode == "L" and key < 2**self._depth:
                image.info["transparency"] = key * 255 // (2**self._depth - 1)
        return image

    def open(self) -> Image.Image:
        return self._opened(self._picture_file())

    def frame_numbers(self) -> list[int]:
        return list(range(1, getattr(self.open(), "n_frames", 1))) if self._is_animated else []

    def rendition(self, target: Size) -> Rendition:
        width, height = self.size
        block = pixels.block_size(self.size, target)
        if width * height > LARGEST_WHOLE and block != (1, 1) and not (self._interlace or self._is_animated):
            needed = (
                48 * width * pixels.strip_height(width, block) + 4 * width * height // block[0] // block[1]
            )
            return Rendition(block, needed, partial(self._load_in_strips, block))
        # Pillow keeps an animation's canvas before and after a frame.
        needed = 2 * sum(self._chunks[-1][1:]) + (12 if self._is_animated else 4) * width * height
        return Rendition("whole", needed, self._load_whole)

    def _load_whole(self) -> tuple[Image.Image, None]:
        if self._chunks[-1].kind != b"IEND":
            self._check_data()
        with self._picture_file() as content:
            image = self.loaded(self._opened(content))
        # Pillow accepts data that ends before the last row, and leaves the rest blank.
        if not image.crop((0, image.height - 1, *image.size)).tobytes().strip(b"\0"):
            self._check_data()
        return image, None

    def _check_data(self) -> None:
        for _ in self._stored_rows(pixels.strip_height(self.size[0], (1, 1))):
            pass

    def _stored_rows(self, height: int) -> Iterator[bytes]:
        """The picture's data, inflated, `height` rows at a time. Each row starts with the number of its filter."""
        pieces = (
            read_at(self.file, at, min(_PIECE, chunk.start + chunk.size - at))
            for chunk in self._chunks
            if chunk.kind == b"IDAT"
            for at in range(chunk.start, chunk.start + chunk.size, _PIECE)
        )
        inflater = zlib.decompressobj()

        def inflate(most: int) -> bytes:
            """Up to `most` bytes, and fewer only at the end of the data."""
            parts = []
            while most and not inflater.eof:
                compressed = inflater.unconsumed_tail or next(pieces, b"")
                try:
                    parts.append(inflater.decompress(compressed, most))
                except zlib.error as error:
                    raise ValueError(error) from error
                if not (parts[-1] or compressed):
                    break
                most -= len(parts[-1])
            return b"".join(parts)

        for top in range(0, self.size[1], height):
            count = min(height, self.size[1] - top) * (1 + self._row_bytes)
            if len(rows := inflate(count)) < count:
                raise truncated()
            yield rows
        if self._chunks[-1].kind != b"IEND":  # Zeros that fill a cut file inflate too, but never to an end.
            inflate(4 * self.size[1] + _PIECE)  # Interlaced data has up to this much more.
            if not inflater.eof:
                raise truncated()

    def _load_in_strips(self, block: Size) -> tuple[Image.Image, Box]:
        strips = self._strips(pixels.strip_height(self.size[0], block))
        return pixels.average_blocks(strips, self.size, block, pixels.grey_range(self._layout))

    def _strips(self, height: int) -> Iterator[Image.Image]:
        """The picture, `height` rows at a time.

        A row is stored as its difference from the row above. So each strip goes to Pillow's decoder as a small
        image of its own, under the last row of the strip before.
        """
        width, depth, channels = self.size[0], self._depth, self._channels
        columns = np.arange(1 + self._row_bytes)
        if depth == 16 and channels > 1:  # Filters work on each byte alone, and only the high bytes are kept.
            columns, depth = np.r_[0, columns[1::2]], 8
        pixel_bytes = max(1, channels * depth // 8)
        byte_mode = _MODE_OF_BYTES[pixel_bytes]
        packing = (
            "I;16B"
            if depth == 16
            else self.mode
            if depth == 8 or self.mode == "1"
            else f"{self.mode};{depth}"
        )
        above = bytes(len(columns) - 1)
        for stored in self._stored_rows(height):
            count = len(stored) // (1 + self._row_bytes)
            if depth != self._depth:
                stored = np.frombuffer(stored, np.uint8).reshape(count, -1)[:, columns].tobytes()
            size = len(above) // pixel_bytes, 1 + count
            rows = Image.frombytes(
                byte_mode, size, zlib.compress(b"\0" + above + stored, 0), "zip", byte_mode
            )
            above = rows.crop((0, count, *size)).tobytes()
            strip = rows.crop((0, 1, *size))
            if depth != 8 or self.mode == "P":
                strip = Image.frombytes(self.mode, (width, count), strip.tobytes(), "raw", packing)
            if self.mode == "P" and self._layout.palette:
                strip.putpalette(self._layout.palette.palette)
            strip.info = self._layout.info
            yield strip

    def header(self) -> Header:
        return super().header()._replace(bits=max(8, self._depth), lossless=True)


def _chunks(file: IO[bytes]) -> Iterator[_Chunk]:
    at, end = len(_SIGNATURE), length(file)
    while len(head := read_at(file, at, 8)) == 8 and head[4:].isalnum():
        yield _Chunk(head[4:], at + 8, min(int.from_bytes(head[:4]), end - at - 8))
        if head[4:] == b"IEND":
            return
        at += 12 + int.from_bytes(head[:4])
