"""PNG: a large one is reduced as it is decoded, a strip at a time, so that it is never whole in memory."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from cbir.images import pixels
from cbir.images.libraries import Image, pillow
from cbir.images.pixels import Box, Size
from cbir.images.readers.base import Header, Reader, Rendition, truncated
from cbir.images.readers.scanning import NOISE, ZEROS, length, read_at

LARGEST_WHOLE = 16_000_000
"""A PNG of more pixels is decoded in strips, unless it is interlaced or animated."""

_LONGEST_TEXT = 4 << 20
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # By the header's colour type.
_MODE_OF_BYTES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_CHUNK = 1 << 16
# The texts in which diagram editors and image generators keep what the picture was made from.
_SOURCES = frozenset(
    {
        "mxfile",
        "mxGraphModel",
        "application/vnd.excalidraw+json",
        "plantuml",
        "parameters",
        "prompt",
        "workflow",
    }
)


def _read_cicp(stream: Any, _: int, size: int) -> bytes:
    """Pillow's handler for the `cICP` chunk, which names the colour space."""
    content: bytes = stream.fp.read(min(size, 4))
    stream.im_info["cicp"] = tuple(content[:2].ljust(2, b"\0"))
    return content


_plugin = pillow.PngImagePlugin
_plugin.PngStream.chunk_cICP = _read_cicp
# Pillow refuses a file with long texts, such as Photoshop's history. We keep the start of each.
_plugin._safe_zlib_decompress = lambda data: zlib.decompressobj().decompress(data, _LONGEST_TEXT)
_plugin.MAX_TEXT_MEMORY = 256 << 20


class PngReader(Reader):
    image: Any

    def open(self) -> Image.Image:
        depth, color_type = read_at(self.file, 24, 2).ljust(2, b"\0")
        image = super().open()
        # Pillow brings these samples to 8 bits, but not the colour that stands for transparent.
        if key := image.info.get("transparency"):
            if (depth, color_type) == (16, 2):
                image.info["transparency"] = tuple(sample >> 8 for sample in key)
            elif depth in (2, 4) and color_type == 0 and key < 2**depth:
                image.info["transparency"] = key * 255 // (2**depth - 1)
        return image

    def rendition(self, target: Size) -> Rendition:
        width, height = self.size
        if self.image.is_animated:  # Pillow keeps the canvas before and after a frame.
            return Rendition("whole", 12 * width * height, self.load_whole)
        if width * height > LARGEST_WHOLE and not self.image.info.get("interlace"):
            block = pixels.block_size(self.size, target)
            if block != (1, 1):
                needed = (
                    48 * width * pixels.strip_height(width, block)
                    + 4 * width * height // block[0] // block[1]
                )
                return Rendition(block, needed, partial(self._load_in_strips, block))
        return super().rendition(target)

    def load_whole(self) -> tuple[Image.Image, None]:
        self._refuse_zero_filling()
        image: Any = self.unloaded()
        if image.is_animated or image.info.get("interlace") or image.mode == "1" or image.width < 8:
            return self.loaded(image), None
        # Pillow accepts data that ends before the last row. So that row is marked, and must be overwritten.
        last_row = 0, image.height - 1, image.width, image.height
        mark = Image.frombytes(image.mode, (image.width, 1), NOISE * (image.width // 16 + 1))
        image.im = Image.new(image.mode, image.size, None).im
        image.im.paste(mark.im, last_row)
        if self.loaded(image).crop(last_row).tobytes() == mark.tobytes():
            raise truncated()
        return image, None

    def _refuse_zero_filling(self) -> None:
        """Zeros decode to pixels, and Pillow does not check the checksums of the picture data."""
        size = length(self.file)
        if read_at(self.file, size - len(ZEROS), len(ZEROS)) != ZEROS:
            return
        start = last = 8
        while (head := read_at(self.file, start, 8))[4:].isalpha():
            if head[4:] == b"IEND":
                return
            last, start = start, start + 12 + int.from_bytes(head[:4])
        checksum = 0
        for at in range(last + 4, min(start - 4, size), _CHUNK):
            checksum = zlib.crc32(read_at(self.file, at, min(_CHUNK, start - 4 - at)), checksum)
        if read_at(self.file, start - 4, 4) != checksum.to_bytes(4):
            raise truncated()

    def _load_in_strips(self, block: Size) -> tuple[Image.Image, Box]:
        self._refuse_zero_filling()
        image = self._at_picture_data()
        strips = self._strips(image, pixels.strip_height(self.size[0], block))
        result = pixels.average_blocks(strips, self.size, block, pixels.grey_range(image))
        self._read_trailing_metadata(image)
        return result

    def _at_picture_data(self) -> Any:
        """An image whose `load_read` gives the compressed rows, with no memory for its pixels."""
        image: Any = self.open()
        image.im = Image.new(image.mode, (1, 1)).im
        self.file.seek(image.tile[0].offset)
        image.load_prepare()
        return image

    def _read_trailing_metadata(self, image: Any) -> None:
        """EXIF may follow the picture data."""
        while image.load_read(_CHUNK):
            pass
        self.file.seek(image.png.queue.pop()[1] - 12)
        image.load_end()
        self.read_metadata(image)

    def _strips(self, image: Any, height: int) -> Iterator[Image.Image]:
        """The picture, `height` rows at a time.

        A row is stored as its difference from the row above. So each strip goes to Pillow's decoder as a small
        image of its own, under the last row of the strip before.
        """
        width, raw_mode = image.width, image.tile[0].args
        depth, color_type = read_at(self.file, 24, 2)
        self.file.seek(image.tile[0].offset)
        channels = _CHANNELS[color_type]
        row_bytes, pixel_bytes = -(-width * channels * depth // 8), max(1, channels * depth // 8)
        columns = np.arange(1 + row_bytes)  # Each row starts with the number of its filter.
        if depth == 16 and channels > 1:  # Filters work on each byte alone, and only the high bytes are kept.
            columns, pixel_bytes, raw_mode = np.r_[0, columns[1::2]], channels, _MODE_OF_BYTES[channels]
        byte_mode, mode = _MODE_OF_BYTES[pixel_bytes], "LA" if raw_mode == "LA" else image.mode
        inflater, above = zlib.decompressobj(), bytes(len(columns) - 1)
        for top in range(0, image.height, height):
            count = min(height, image.height - top)
            stored = _inflate(image, inflater, count * (1 + row_bytes))
            if len(columns) <= row_bytes:
                stored = np.frombuffer(stored, np.uint8).reshape(count, -1)[:, columns].tobytes()
            size = len(above) // pixel_bytes, 1 + count
            rows = Image.frombytes(
                byte_mode, size, zlib.compress(b"\0" + above + stored, 0), "zip", byte_mode
            )
            if raw_mode == byte_mode:
                above = rows.crop((0, count, width, count + 1)).tobytes()
                strip = rows.crop((0, 1, width, count + 1))
            else:
                data = rows.tobytes()[len(above) :]
                above = data[-len(above) :]
                strip = Image.frombytes(mode, (width, count), data, "raw", raw_mode)
            if mode == "P":
                strip.putpalette(image.im.getpalette())
            strip.info = image.info
            yield strip

    def header(self) -> Header:
        if not self.image.is_animated:
            self._read_trailing_metadata(self._at_picture_data())
        header = super().header()
        return header._replace(
            bits=max(8, read_at(self.file, 24, 1)[0]),
            has_extras=header.has_extras or not _SOURCES.isdisjoint(self.image.info),
        )


def _inflate(image: Any, inflater: "zlib._Decompress", count: int) -> bytes:
    """The next `count` bytes of the picture data."""
    parts = []
    while count:
        try:
            compressed = inflater.unconsumed_tail or (b"" if image.png.queue else image.load_read(_CHUNK))
        except (struct.error, SyntaxError):  # No chunk follows.
            compressed = b""
        parts.append(part := inflater.decompress(compressed, count))
        if not part and (inflater.eof or not compressed):
            raise truncated()
        count -= len(part)
    return b"".join(parts)
