"""JPEG: decoded at down to an eighth of its size, and checked for pixels that the file does not hold.

libjpeg does not report data that ends early. It paints the rest mid-grey, or decodes whatever bytes follow. So a
file that shows a sign of this is decoded again with other bytes after its data: a whole picture does not change.
The markers are those of ITU-T T.81, annex B.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cbir.errors import ImageError
from cbir.images.libraries import Image, pillow
from cbir.images.pixels import Box, Size
from cbir.images.readers.base import Header, Reader, Rendition, truncated
from cbir.images.readers.scanning import NOISE, ZEROS, find, length, read_at, start_of_zeros

_END = b"\xff\xd9"
_START_OF_SCAN = b"\xff\xda"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Restart markers are part of a scan's data.
_VIDEO = re.compile(rb"ftyp(?<=\0\0\0.ftyp)", re.DOTALL)
# Noise with every restart marker in it, so that a decoder that is waiting for one reads on.
_MORE_DATA = b"".join(NOISE + bytes([0xFF, 0xD0 + number]) for number in range(8)) + NOISE + _END
_LARGEST_PLAIN_TRAILER = 4096  # More bytes than this after the picture count as content, such as a depth map.
_MP_ENTRIES = 0xB002  # The tag of the Multi-Picture Format's index.
_CHUNK = 1 << 18

_plugin = pillow.JpegImagePlugin
# The resolution is of no use here, and reading it fails on some broken EXIF.
_plugin.JpegImageFile._read_dpi_from_exif = lambda _: None


class _Scans(NamedTuple):
    end: int
    """Where the last scan's data stops."""
    has_end_marker: bool
    is_complete: bool
    """Whether every coefficient of every component has a scan that gives its last bit."""


class JpegReader(Reader):
    image: Any

    def open(self) -> Image.Image:
        self.file.seek(0)
        image: Image.Image = _plugin.JpegImageFile(self.file)
        return image

    def rendition(self, target: Size) -> Rendition:
        scale = scale_for(self.size, target)
        pixels = self.size[0] * self.size[1]
        # The check for missing data decodes a second image.
        needed = 8 * pixels // scale**2 + 256 * self.size[0]
        if "progressive" in self.image.info:  # All its coefficients are kept, and the check is at full size.
            needed += (2 * self.image.layers + 4) * pixels
        return Rendition(scale, needed, partial(self.load_scaled, scale))

    def load_scaled(self, scale: int) -> tuple[Image.Image, Box | None]:
        """Decode at 1/`scale` of the full size."""
        box = None if scale == 1 else (0, 0, self.size[0] / scale, self.size[1] / scale)
        size = length(self.file)
        tail = read_at(self.file, size - len(ZEROS) - len(_END), len(ZEROS) + len(_END))
        looks_whole = tail.endswith(_END) and not tail.startswith(ZEROS)
        # A progressive picture that was cut short is blurred or discoloured all over, and does not end in grey.
        if looks_whole and ("progressive" not in self.image.info or self._scans().is_complete):
            try:
                image = self._decode(scale, size)
                if not _ends_in_grey(image):
                    return image, box
                del image
            except (ValueError, ImageError):
                pass  # That end marker may belong to something that follows the picture.
        return self._load_checked(scale), box

    def _load_checked(self, scale: int) -> Image.Image:
        """Decode a file that may have been cut short, and refuse it if it was."""
        end, has_end_marker, is_complete = self._scans()
        if not (has_end_marker or is_complete):
            raise truncated()

        def uses_bytes_from(start: int, digest: list[int], at_scale: int = scale) -> bool:
            """Whether the picture changes when noise replaces the bytes from `start` on."""
            return _digest(self._decode(at_scale, start, _MORE_DATA)) != digest

        image = self._decode(scale, end, _END)
        if read_at(self.file, end - len(ZEROS), len(ZEROS)) == ZEROS:
            # The decoder reads a flat area's zeros to the end, but finishes part-way through filling.
            first, last, digest = start_of_zeros(self.file, end) + 32, end - 2 * len(NOISE), _digest(image)
            if uses_bytes_from(first, digest) and not uses_bytes_from(last, digest):
                raise truncated()
        if "progressive" in self.image.info and not (has_end_marker and is_complete):
            # Its last scan holds detail that only the full size shows.
            is_cut = uses_bytes_from(end, _digest(self._decode(1, end, _END)), 1)
        else:
            is_cut = (_ends_in_grey(image) or not has_end_marker) and uses_bytes_from(end, _digest(image))
        if is_cut:
            raise truncated()
        return image

    def _decode(self, scale: int, end: int, ending: bytes = b"") -> Image.Image:
        """Give libjpeg the file up to `end`, and then `ending`.

        It does what Pillow's `draft` and `load` do, without their overhead: a tenth of a small file's time.
        """
        mode, size = self.image.mode, (-(-self.size[0] // scale), -(-self.size[1] // scale))
        image = Image.new(mode, size, None)
        decoder = Image._getdecoder(mode, "jpeg", self.image.tile[0].args, (scale, 0))
        decoder.setimage(image.im, (0, 0, *size))
        self.file.seek(0)
        unused = b""
        try:
            for start in range(0, end, _CHUNK):
                is_last = start + _CHUNK >= end
                unused += self.file.read(end - start) + ending if is_last else self.file.read(_CHUNK)
                used, error = decoder.decode(unused)
                if used < 0:
                    if error < 0:
                        raise ValueError("libjpeg cannot decode its data")
                    return image
                unused = unused[used:]
        finally:
            decoder.cleanup()
        raise truncated()

    def _scans(self) -> _Scans:
        """Follow the markers to the end of the picture's data."""
        file, size = self.file, length(self.file)
        missing = {(layer[0], coefficient) for layer in self.image.layer for coefficient in range(64)}
        data_start = at = 2
        while (at := find(file, _MARKER, at, size)) < size:
            head = read_at(file, at, 18)
            if head.startswith(_END):
                return _Scans(at, True, not missing)
            if not missing:
                break
            at += 2 + int.from_bytes(head[2:4])
            if head.startswith(_START_OF_SCAN) and at <= size:
                components, (first, last, bits) = head[5 : 5 + 2 * head[4] : 2], read_at(file, at - 3, 3)
                if "progressive" not in self.image.info:
                    first, last, bits = 0, 63, 0
                if not bits & 0x0F:
                    missing -= {
                        (component, number) for component in components for number in range(first, last + 1)
                    }
                data_start = at
        end = min(at, size)
        if read_at(file, end - 1, 1) == _END[:1]:  # Half an end marker.
            end -= 1
        video = find(file, _VIDEO, data_start, end)
        return _Scans(video - 4 if video < end else end, False, not missing)

    def _other_pictures(self) -> list[dict[str, Any]]:
        """The entries of the Multi-Picture Format's index, after the first."""
        with suppress(Exception):
            return list(self.image._getmp()[_MP_ENTRIES][1:])
        return []

    def frame_numbers(self) -> Iterable[int]:
        entries = enumerate(self._other_pictures(), 1)
        return [number for number, entry in entries if not _is_preview(entry) and not self._has_gain_map()]

    def _has_gain_map(self) -> bool:
        marks = (b"hdrgm:", b"urn:iso:std:iso:ts:21496", b"Apple iOS")
        return any(mark in content for _, content in self.image.applist for mark in marks)

    def open_frames(self) -> Image.Image:
        self.file.seek(0)
        image: Image.Image = pillow.MpoImagePlugin.MpoImageFile(self.file)
        return image

    def header(self) -> Header:
        size, end = length(self.file), self._scans().end
        others = self._other_pictures()
        shown = sum(entry["Size"] for entry in others if _is_preview(entry) or not self._has_gain_map())
        trailer = start_of_zeros(self.file, size) - end - shown if size - end > _LARGEST_PLAIN_TRAILER else 0
        header = super().header()
        return header._replace(
            quantization=self.image.quantization,
            is_motion=find(self.file, _VIDEO, end, size) < size,
            has_extras=header.has_extras
            or trailer > _LARGEST_PLAIN_TRAILER
            or header.frames - 1 < sum(not _is_preview(entry) for entry in others)
            or any(b"ns.adobe.com/xmp/extension" in content[:40] for _, content in self.image.applist),
        )


def scale_for(full: Size, target: Size) -> int:
    """The largest of libjpeg's divisors that leaves at least `target`."""
    fits = min(full[0] // target[0], full[1] // target[1])
    return 8 if fits >= 8 else 4 if fits >= 4 else 2 if fits >= 2 else 1


def _ends_in_grey(image: Image.Image) -> bool:
    """Whether the last pixel has the colour that libjpeg paints where data is missing."""
    corner = image.im.getpixel((-1, -1))
    return {127, 128}.issuperset(corner if isinstance(corner, tuple) else [corner])


def _digest(image: Image.Image) -> list[int]:
    """A hash of each strip of pixels, which takes less memory than comparing two whole images' bytes."""
    tops = range(0, image.height, 64)
    return [hash(image.crop((0, top, image.width, top + 64)).tobytes()) for top in tops]


def _is_preview(entry: dict[str, Any]) -> bool:
    return "Thumbnail" in entry["Attribute"]["MPType"]
