"""WebP."""

import io
from collections.abc import Iterator

from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

from cbir.images.readers.base import Header, PillowReader, require_memory, truncated
from cbir.images.readers.scanning import NOISE, ZEROS, read_at

# By the first chunk: where the width is, its bits, the bits from it to the height, and what to add to both.
_SIZE_FIELDS = {b"VP8X": (24, 24, 24, 1), b"VP8L": (21, 14, 14, 1), b"VP8 ": (26, 14, 16, 0)}


class WebpReader(PillowReader):
    bytes_per_pixel = 20  # Four each for three canvases in libwebp, the frame's bytes, and the image.

    def read_header(self) -> None:
        stated_length = 8 + int.from_bytes(read_at(self.file, 4, 4), "little")
        self._content = read_at(self.file, 0, stated_length)
        self.check_size(size := _canvas_size(self._content))
        require_memory(8 * size[0] * size[1])  # libwebp reports a failed allocation as a broken file.
        super().read_header()

    def open(self) -> Image.Image:
        return WebPImageFile(io.BytesIO(self._content))

    def load_whole(self) -> tuple[Image.Image, None]:
        content = self._content
        # Final zeros either encode a flat area, or pad a truncated file. The decoder reads the former to the end,
        # but stops part-way through the latter. Changing some bytes shows which, except in lossless data.
        if content.endswith(ZEROS) and b"VP8L" not in content:
            whole = _digest(content)

            def matters(at: int) -> bool:
                return _digest(content[:at] + NOISE + content[at + len(NOISE) :]) != whole

            if matters(len(content.rstrip(b"\0")) + 32) and not matters(len(content) - 2 * len(NOISE)):
                raise truncated()
        return super().load_whole()

    def header(self) -> Header:
        return super().header()._replace(lossless=b"VP8 " not in _chunk_names(self._content, 12))


def _canvas_size(content: bytes) -> tuple[int, int]:
    """The size in the first chunk. libwebp would allocate its canvases before reporting it."""
    at, bits, stride, offset = _SIZE_FIELDS.get(content[12:16], (0, 0, 0, 0))
    fields = int.from_bytes(content[at : at + 6], "little")
    return fields % (1 << bits) + offset, (fields >> stride) % (1 << bits) + offset


def _digest(content: bytes) -> int | None:
    try:
        return hash(WebPImageFile(io.BytesIO(content)).tobytes())
    except (OSError, EOFError):
        return None


def _chunk_names(content: bytes, at: int) -> Iterator[bytes]:
    while name := content[at : at + 4]:
        yield name
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        # A frame's own chunks follow its 16-byte header.
        at += 8 + (16 if name == b"ANMF" else size + size % 2)
