"""GIF, BMP and PPM, which need little more than Pillow gives."""

import re
import struct

from cbir.images.readers.base import Header, PillowReader
from cbir.images.readers.scanning import read_at


class BmpReader(PillowReader):
    def header(self) -> Header:
        return super().header()._replace(lossless=True)


class GifReader(PillowReader):
    def read_header(self) -> None:
        # Pillow may allocate the canvas as it opens the file.
        self.check_size(struct.unpack("<HH", read_at(self.file, 6, 4)))
        super().read_header()

    def header(self) -> Header:
        return super().header()._replace(lossless=True)


class PpmReader(PillowReader):
    def header(self) -> Header:
        bits = 32 if self.mode == "F" else 8
        if self.mode not in ("1", "F"):  # Pillow does not report the value of white.
            white = re.sub(rb"#[^\r\n]*", b"", read_at(self.file, 0, 1 << 16)).split(None, 4)[3]
            bits = max(8, int(white).bit_length())
        return super().header()._replace(bits=bits, lossless=True)
