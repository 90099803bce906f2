"""JPEG XL, through pillow-jxl-plugin and libjxl.

The library has no call that reads only the header, so its first fields (ISO/IEC 18181-1) are read here.
"""

import io
from functools import partial

import numpy as np
from PIL import Image

from cbir.errors import ImageError, missing_extra
from cbir.images import color, metadata, pixels
from cbir.images.pixels import Box, Size
from cbir.images.readers.base import Header, Reader, Rendition, require_memory
from cbir.images.readers.jpeg import JpegReader, scale_for
from cbir.images.readers.scanning import boxes_of, length, read_at, start_of_zeros

_RATIOS = [(1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)]  # Of width to height.


class JxlReader(Reader):
    def read_header(self) -> None:
        file, size = self.file, length(self.file)
        boxes = [] if read_at(file, 0, 2) == b"\xff\n" else boxes_of(file)
        start = next(
            (box.start + 4 * (box.kind == b"jxlp") for box in boxes if box.kind in (b"jxlc", b"jxlp")), 0
        )
        self._fields = _Fields(read_at(file, start + 2, 2048))
        self._boxes = {box.kind: box for box in boxes}
        self._end = min(size, boxes[-1].end if boxes else start_of_zeros(file, size) + (1 << 16))
        # A JPEG that was packed without loss is unpacked, and so gives the very pixels that it gave before.
        self._holds_jpeg = b"jbrd" in self._boxes
        self.size, self.orientation = self._fields.size, self._fields.orientation

    def rendition(self, target: Size) -> Rendition:
        scale = scale_for(self.size, target) if self._holds_jpeg else 1
        needed = 2 * self._end + self.size[0] * self.size[1] * 32  # libjxl works in floats.
        return Rendition(scale, needed, partial(self._load, target, needed))

    def _load(self, target: Size, needed: int) -> tuple[Image.Image, Box | None]:
        try:
            import pillow_jxl
        except ModuleNotFoundError:
            raise ImageError("", str(missing_extra("JPEG XL", "jxl")), transient=True) from None
        require_memory(needed)  # The library ends the process if an allocation fails.
        try:
            is_jpeg, found, data, profile, _ = pillow_jxl.Decoder(num_threads=0)(
                read_at(self.file, 0, self._end)
            )
        except RuntimeError as error:  # Its message only says how to build libjxl for debugging.
            raise ValueError("libjxl cannot decode its data") from error
        if is_jpeg:
            jpeg = JpegReader(io.BytesIO(data), "JPEG", self.max_megapixels)
            self.space = jpeg.space
            return jpeg.rendition(target).load()
        mode = "F" if found.mode == "F;16" else found.mode
        if mode == "LA":  # The library leaves these samples as deep as they were: 8 or 16 bits, or floats.
            dtype = {2: "u1", 4: "u2", 8: "f4"}[len(data) // (found.width * found.height)]
            data = pixels.to_bytes(np.frombuffer(data, dtype)).tobytes()
        mode = pixels.PREMULTIPLIED.get(mode, mode) if self._fields.is_premultiplied else mode
        image = Image.frombytes(mode, (found.width, found.height), data)
        self.size, self.orientation = image.size, 1  # libjxl has turned it upright.
        self.space = color.declared_space({"icc_profile": profile})
        return image, None

    def header(self) -> Header:
        box = self._boxes.get(b"Exif")
        exif = metadata.exif_of(
            {"exif": read_at(self.file, box.start + 4, box.end - box.start - 4)} if box else {}
        )
        fields = self._fields
        return Header(
            self.format,
            pixels.turned(fields.size, fields.orientation),
            fields.orientation,
            metadata.named_tags(exif),
            wide_color=fields.bits > 8,  # The colour space is known only after decoding.
            bits=max(8, fields.bits),
        )


class _Fields:
    """The size header and the image metadata, as far as the first extra channel. Fields are packed as bits."""

    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")
        self.size = self._size()
        self.orientation, self.bits, self.is_premultiplied = 1, 8, False
        if self._read(1):  # All is as by default.
            return
        if self._read(1):
            self.orientation = 1 + self._read(3)
            self._skip_display_fields()
        self.bits = self._depth()
        self._read(1)  # Whether 16-bit buffers are enough to decode it.
        extra_channels = self._choice((0, 0), (1, 0), (2, 4), (1, 12))
        if extra_channels and not self._read(1):  # The first is not plain 8-bit alpha.
            is_alpha = self._choice((0, 0), (1, 0), (2, 4), (18, 6)) == 0
            self._depth()
            self._choice((0, 0), (3, 0), (4, 0), (1, 3))  # Its subsampling.
            self._read(8 * self._choice((0, 0), (0, 4), (16, 5), (48, 10)))  # Its name.
            self.is_premultiplied = is_alpha and bool(self._read(1))

    def _skip_display_fields(self) -> None:
        if self._read(1):  # The size to show it at.
            self._size()
        if self._read(1):  # A preview's size.
            in_eights = self._read(1)
            side = (
                ((16, 0), (32, 0), (1, 5), (33, 9)) if in_eights else ((1, 6), (65, 8), (321, 10), (1345, 12))
            )
            self._choice(*side)
            if not self._read(3):
                self._choice(*side)
        if self._read(1):  # An animation, of which the library gives one frame.
            self._choice((100, 0), (1000, 0), (1, 10), (1, 30))
            self._choice((1, 0), (1001, 0), (1, 8), (1, 10))
            self._choice((0, 0), (0, 3), (0, 16), (0, 32))
            self._read(1)

    def _size(self) -> Size:
        in_eights = self._read(1)

        def side() -> int:
            return 8 * (1 + self._read(5)) if in_eights else self._choice((1, 9), (1, 13), (1, 18), (1, 30))

        height, ratio = side(), self._read(3)
        return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height

    def _depth(self) -> int:
        if not self._read(1):
            return self._choice((8, 0), (10, 0), (12, 0), (1, 6))
        bits = self._choice((32, 0), (16, 0), (24, 0), (1, 6))
        self._read(4)  # The bits of the float's exponent.
        return bits

    def _choice(self, *options: tuple[int, int]) -> int:
        """Two bits choose among four pairs of an offset and the number of bits to add to it."""
        offset, count = options[self._read(2)]
        return offset + self._read(count)

    def _read(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value
