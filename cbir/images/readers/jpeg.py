"""JPEG, decoded by libjpeg-turbo at down to an eighth of its size.

libjpeg decodes what it can of a damaged file, and complains. simplejpeg passes the first complaint on, so it is
tried first. Pillow drops complaints and decodes more kinds of file, so it reads those that simplejpeg refuses.

A truncated file that was closed with an end marker cannot be detected if it is arithmetic-coded, or if it is
progressive and was cut between two scans.
"""

import io
import struct
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import simplejpeg
from PIL import Image, ImageChops

from cbir.images.pixels import Box, Size
from cbir.images.readers import jpeg_layout as layout
from cbir.images.readers.base import DECODER_ERRORS, Header, Reader, Rendition, not_read, truncated
from cbir.images.readers.scanning import length, start_of_zeros

MOST_MISSING = 0.05
"""The share of its rows that a picture may lack and still be read."""

_START, _END = b"\xff\xd8", b"\xff\xd9"
# The last two are JFIF's and Adobe's segments, which say how the colours are coded.
_FOR_DECODER = layout.FRAMES | layout.TABLES | {layout.SCAN, 0xE0, 0xEE}
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_READ_WHOLE = 32 << 20  # In a longer file, what follows the picture is left unread.
_OWN_ZEROS = 2  # Of the zeros that pad a picture's data, the first may be part of it.
_GAIN_MAPS = (b"hdrgm:", b"urn:iso:std:iso:ts:21496", b"Apple iOS")
_MP_ENTRIES = 0xB002  # The tag of the Multi-Picture Format's index.


class JpegReader(Reader):
    def read_header(self) -> None:
        self._segments = list(layout.header_segments(self.file))
        self._data_start = self.file.tell()
        self._frame = next((each for each in self._segments if each[1] in layout.FRAMES), b"")
        if len(self._frame) < 10:
            raise ValueError("it has no frame header, or is JPEG-LS")
        process, bits, height, width, channels = struct.unpack_from(">xB2xBHHB", self._frame)
        if bits != 8 or channels not in _MODES or process & 4:
            raise not_read("JPEG", "hierarchical" if process & 4 else f"{channels} × {bits} bits a pixel")
        if not (width and height):
            raise ValueError("it states no size")
        self.size, self.mode = (width, height), _MODES[channels]
        self._is_progressive, self._is_lossless = process & 3 == 2, process & 3 == 3
        self._is_arithmetic = bool(process & 8)
        if self._is_lossless and self._frame[10::3] != b"RGB" and channels > 1:
            # libjpeg would take the channels for RGB, but some programs store YCbCr.
            raise not_read("JPEG", "lossless, in colours that it does not name")
        self._tables = _START + b"".join(each for each in self._segments if each[1] in _FOR_DECODER)
        if not (self._is_progressive or self._is_lossless):
            # Many phones write zeros in these fixed fields, and the complaint about that would hide any other.
            self._tables = self._tables[:-3] + bytes([0, 63, 0])
        self.read_metadata(layout.info_of(self._segments))

    @property
    def _has_restarts(self) -> bool:
        return any(segment[1] == layout.RESTARTS for segment in self._segments)

    @cached_property
    def _scans(self) -> layout.Scans:
        first = self._data_start - len(self._segments[-1])
        return layout.follow_scans(
            self.file, first, self._frame[10::3], self._is_progressive, self._has_restarts
        )

    def _length(self) -> int:
        size = length(self.file)
        if size <= _READ_WHOLE:
            return size
        return self._scans.end + len(_END) if self._scans.is_closed else self._end_without_padding()

    def _end_without_padding(self) -> int:
        return min(self._scans.end, start_of_zeros(self.file, self._scans.end) + _OWN_ZEROS)

    def rendition(self, target: Size) -> Rendition:
        scale = 1 if self._is_lossless else scale_for(self.size, target)
        pixels = self.size[0] * self.size[1]
        needed = 2 * self._length() + 8 * pixels // scale**2 + 256 * self.size[0]
        if self._is_progressive:  # All its coefficients are kept.
            needed += 2 * len(self.mode) * pixels
        return Rendition(scale, needed, partial(self._load, scale))

    def _load(self, scale: int) -> tuple[Image.Image, Box | None]:
        """Decode at 1/`scale` of the full size."""
        box = None if scale == 1 else (0, 0, self.size[0] / scale, self.size[1] / scale)
        try:
            return self._decode_strictly(self._stream(self._length(), b""), scale), box
        except ValueError as error:
            complaint = str(error)
        # An arithmetic decoder cannot notice that its data has run out.
        if not self._scans.is_closed and (self._is_arithmetic or not self._scans.are_all_there):
            raise truncated()
        # The file may lack only its end marker, or have zeros before it.
        for end in sorted({self._end_without_padding(), min(self._scans.end, self._length())}, reverse=True):
            if end < self._scans.end or not self._scans.is_closed:
                try:
                    return self._decode_strictly(self._stream(end), scale), box
                except ValueError as error:
                    complaint = str(error)
        self._assess(complaint)
        return self._decode_leniently(self._end_without_padding(), scale), box

    def _assess(self, complaint: str) -> None:
        """Refuse a picture that lacks much, and mark one that lacks a little as damaged."""
        is_corrupt = complaint.startswith("Corrupt JPEG data") and "extraneous bytes" not in complaint
        if self._is_lossless:  # Pillow's decoder can crash on it.
            raise truncated() if is_corrupt else not_read("JPEG", f"lossless; {complaint}")
        if complaint.endswith("extraneous bytes before marker 0xd9") and not self._has_restarts:
            return  # Those bytes follow the last row.
        if not self._scans.are_all_there:
            raise truncated()
        if self._is_progressive and self._scans.is_closed and not is_corrupt:
            return
        # A row is missing if it looks the same without the last scan's data. In a progressive picture that
        # scan holds detail which only the full size shows.
        scale = 1 if self._is_progressive else 8
        ends = self._end_without_padding(), self._scans.start
        added = ImageChops.difference(*(self._decode_leniently(end, scale) for end in ends))
        *_, rows_held = added.getbbox() or (0,)
        if rows_held < (1 - MOST_MISSING) * added.height:
            raise truncated()
        lacks_last_block = not np.any(added.getpixel((added.width - 1, added.height - 1)) or 0)
        self.damaged = is_corrupt or lacks_last_block or self._is_progressive

    def _stream(self, end: int, ending: bytes = _END) -> bytearray:
        """What libjpeg is given: the tables, the file's picture data up to `end`, and `ending`."""
        stream = bytearray(len(self._tables) + max(0, end - self._data_start) + len(ending))
        stop = len(stream) - len(ending)
        stream[: len(self._tables)], stream[stop:] = self._tables, ending
        self.file.seek(self._data_start)
        self.file.readinto(memoryview(stream)[len(self._tables) : stop])  # type: ignore[attr-defined]
        return stream

    def _decode_strictly(self, stream: bytearray, scale: int) -> Image.Image:
        width, height = -(-self.size[0] // scale), -(-self.size[1] // scale)
        colors = "GRAY" if self.mode == "L" else self.mode
        array = simplejpeg.decode_jpeg(stream, colors, min_height=height, min_width=width)
        if self.mode == "CMYK":  # The inks are stored inverted.
            np.invert(array, out=array)
        return Image.frombytes(self.mode, (width, height), array)

    def _decode_leniently(self, end: int, scale: int) -> Image.Image:
        from PIL.JpegImagePlugin import JpegImageFile

        image = JpegImageFile(io.BytesIO(self._stream(end)))
        image.draft(None, (max(1, self.size[0] // scale), max(1, self.size[1] // scale)))
        image.load()
        return image

    def open(self) -> Image.Image:
        from PIL.MpoImagePlugin import MpoImageFile

        self.file.seek(0)
        return MpoImageFile(self.file)

    def frame_numbers(self) -> list[int]:
        """The other pictures of the Multi-Picture Format, unless they are previews or a gain map."""
        has_index = any(segment.startswith(b"MPF\0", 4) for segment in self._segments)
        if has_index and not any(mark in segment for segment in self._segments for mark in _GAIN_MAPS):
            with suppress(*DECODER_ERRORS, AssertionError):
                kinds = [
                    entry["Attribute"]["MPType"] for entry in getattr(self.open(), "mpinfo", {})[_MP_ENTRIES]
                ]
                return [number for number, kind in enumerate(kinds) if number and "Thumbnail" not in kind]
        return []

    def header(self) -> Header:
        from PIL.JpegImagePlugin import JpegImageFile, get_sampling

        tables = JpegImageFile(io.BytesIO(self._tables))
        return (
            super()
            .header()
            ._replace(quantization=tables.quantization or None, subsampling=get_sampling(tables))
        )


def scale_for(full: Size, target: Size) -> int:
    """The largest of libjpeg's divisors that leaves at least `target`."""
    fits = min(full[0] // target[0], full[1] // target[1])
    return 8 if fits >= 8 else 4 if fits >= 4 else 2 if fits >= 2 else 1
