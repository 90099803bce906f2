"""HEIF (phones' HEIC, cameras' HIF) and AVIF, which share the container of ISO/IEC 23008-12."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image

from cbir.images.items import Items, Property
from cbir.images.pixels import Size
from cbir.images.readers.base import Header, PillowReader, Rendition, Wanted, truncated
from cbir.images.readers.scanning import ZEROS, boxes_of, length, read_at

_MOST_TRAILING_BYTES = 1 << 20
_CODECS = frozenset({b"hvcC", b"av1C"})  # The properties of items that are coded as HEVC or AV1.


class _ContainerReader(PillowReader):
    """What the two formats share."""

    def read_header(self) -> None:
        file, size, boxes = self.file, length(self.file), boxes_of(self.file)
        end = max((box.end for box in boxes if box.kind in (b"meta", b"mdat", b"moov")), default=size)
        # The libraries take the file's bytes at once, so long padding or a video after the picture is left out.
        self._content = read_at(file, 0, size if size - end <= _MOST_TRAILING_BYTES else end)
        self._read_items(
            next((self._content[box.start : box.end] for box in boxes if box.kind == b"meta"), b"")
        )
        super().read_header()
        depths = [content[5] for kind, content in self._properties if kind == b"pixi" and len(content) > 5]
        self._bits = max([self._stated_bits, *depths])
        # The decoder's planes, their copy in the picture and their conversion to RGB, and then the image.
        self.bytes_per_pixel = 3 * len(self.mode) * (2 if self._bits > 8 else 1) + 4

    def _read_items(self, meta: bytes) -> None:
        """Find what the libraries do not report: the main picture's properties, and where each coded item ends."""
        self._properties: list[Property] = []
        self._ends: list[int] = []
        with suppress(LookupError, ValueError):  # The decoder will refuse a file with broken tables.
            items = Items(meta)
            properties = dict(items.properties())
            self._properties = properties[items.primary]
            for item, place in items.places():
                if place.is_in_file and any(kind in _CODECS for kind, _ in properties.get(item, ())):
                    self._ends.append(max(map(sum, place.parts), default=0))

    def open(self) -> Image.Image:
        image = self.open_content(self._content)
        self._stated_bits: int = image.info.get("bit_depth", 8)
        for kind, content in self._properties:
            if kind == b"colr" and content.startswith(b"nclx") and len(content) >= 8:
                image.info["cicp"] = struct.unpack_from(">HH", content, 4)
        return image

    def open_content(self, content: bytes) -> Image.Image:
        raise NotImplementedError

    def lacks_data(self) -> bool:
        """Whether a picture or one of its tiles is cut short or filled with zeros.

        libheif reports neither, and leaves such a tile blank. Whole HEVC or AV1 data never ends in a zero.
        """
        content = self._content
        return any(end > len(content) or content.endswith(ZEROS, 0, end) for end in self._ends)

    def load_whole(self) -> tuple[Image.Image, None]:
        if self.lacks_data():
            raise truncated()
        return super().load_whole()

    def header(self) -> Header:
        return super().header()._replace(bits=self._bits)


class AvifReader(_ContainerReader):
    def open_content(self, content: bytes) -> Image.Image:
        from PIL.AvifImagePlugin import AvifImageFile

        try:
            return AvifImageFile(io.BytesIO(content))
        except Exception:
            # libavif gives up at broken EXIF, but passes over an item of an unknown type.
            return AvifImageFile(io.BytesIO(content.replace(b"Exif", b"Skip", 1)))


class HeifReader(_ContainerReader):
    """Decodes the thumbnail item where it covers the target, which is about a hundred times faster.

    pillow-heif takes a thumbnail only if it agrees with the picture in shape, crop, orientation and profile.
    """

    _use_thumbnails = True

    def open_content(self, content: bytes) -> Image.Image:
        from pillow_heif import HeifImageFile

        image: Image.Image = HeifImageFile(io.BytesIO(content))  # type: ignore[no-untyped-call]
        self._longest_thumbnail: int = max(image.info.get("thumbnails", ()), default=0)
        return image

    def rendition(self, target: Size) -> Rendition:
        whole = super().rendition(target)
        if not self._use_thumbnails or max(target) > self._longest_thumbnail or self.lacks_data():
            return whole
        image = self.unloaded()
        if not image.draft(None, target):
            return whole

        def load() -> tuple[Image.Image, None]:
            image.load()
            return image, None

        return Rendition(image.size, image.width * image.height * self.bytes_per_pixel, load)

    def frame_numbers(self) -> list[int]:
        image = self.open()
        return [number for number in range(getattr(image, "n_frames", 1)) if number != image.tell()]

    def frames(self, size: Wanted, stored_colors: bool) -> Iterator[Image.Image]:
        self._use_thumbnails = False
        return super().frames(size, stored_colors)
