"""HEIF (phones' HEIC, cameras' HIF) and AVIF, which share the container of ISO/IEC 23008-12."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any

import PIL.Image

from cbir.images.libraries import Image, pillow, private_copy
from cbir.images.pixels import Size
from cbir.images.readers.base import DECODER_ERRORS, Header, Reader, Rendition, truncated
from cbir.images.readers.scanning import NOISE, ZEROS, IsoBox, iso_boxes, length, read_at

_MOST_TRAILING_BYTES = 1 << 20
_GAIN_MAP = b"tmap"
_ALPHA = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")


class _ContainerReader(Reader):
    """What the two formats share."""

    image: Any

    def __init__(self, file: IO[bytes], format: str) -> None:
        size = length(file)
        self._boxes = list(iso_boxes(file, 0, size))
        ends = [box.end for box in self._boxes if box.kind in (b"meta", b"mdat", b"moov")]
        self._end = min(max(ends, default=size), size)
        # The libraries take the file's bytes at once, so long padding or a video after the picture is left out.
        self._content = read_at(file, 0, size if size - self._end <= _MOST_TRAILING_BYTES else self._end)
        self._ends_in_zeros = self._content.endswith(ZEROS, 0, self._end)
        self._properties = _primary_properties(self._content)
        super().__init__(file, format)
        depths = [content[5] for kind, content in self._properties if kind == b"pixi" and len(content) > 5]
        self._bits = max([self.image.info.get("bit_depth", 8), *depths])
        # The decoder's planes, their copy in the picture and their conversion to RGB, and then the image.
        self.bytes_per_pixel = 3 * len(self.image.mode) * (2 if self._bits > 8 else 1) + 4

    def open(self) -> Image.Image:
        image = self.open_content(self._content)
        for kind, content in self._properties:
            if kind == b"colr" and content.startswith(b"nclx") and len(content) >= 8:
                image.info["cicp"] = struct.unpack_from(">HH", content, 4)
        return image

    def open_content(self, content: bytes) -> Image.Image:
        raise NotImplementedError

    def load_whole(self) -> tuple[Image.Image, None]:
        if self._ends_in_zeros:  # If the picture depends on them, they have taken the place of its data.
            content = self._content[: self._end]
            at = len(content.rstrip(b"\0")) + 32  # A whole file may itself end in a few zeros.
            if self._digest(content[:at] + NOISE + content[at + len(NOISE) :]) != self._digest(content):
                raise truncated()
        return super().load_whole()

    def _digest(self, content: bytes) -> int | None:
        with suppress(*DECODER_ERRORS):
            return hash(self.open_content(content).tobytes())
        return None

    def header(self) -> Header:
        meta = b"".join(self._content[box.start : box.end] for box in self._boxes if box.kind == b"meta")
        return (
            super()
            .header()
            ._replace(
                bits=self._bits,
                is_motion=any(box.kind == b"mpvd" or self._is_samsung_video(box) for box in self._boxes),
                has_extras=_GAIN_MAP in meta or meta.count(b"auxC") > sum(map(meta.count, _ALPHA)),
            )
        )

    def _is_samsung_video(self, box: IsoBox) -> bool:
        return box.kind == b"sefd" and b"MotionPhoto_Data" in read_at(self.file, box.start, 1 << 16)


class AvifReader(_ContainerReader):
    def open_content(self, content: bytes) -> Image.Image:
        opener = pillow.AvifImagePlugin.AvifImageFile
        try:
            image: Image.Image = opener(io.BytesIO(content))
        except Exception:
            # libavif gives up at broken EXIF, but passes over an item of an unknown type.
            image = opener(io.BytesIO(content.replace(b"Exif", b"Skip", 1)))
        return image


class HeifReader(_ContainerReader):
    """Decodes the thumbnail item where it covers the target, which is about a hundred times faster.

    pillow-heif takes a thumbnail only if it agrees with the picture in shape, crop, orientation and profile.
    """

    _use_thumbnails = True

    def open_content(self, content: bytes) -> Image.Image:
        image: Image.Image = _heif_plugin().HeifImageFile(io.BytesIO(content))
        return image

    def rendition(self, target: Size) -> Rendition:
        whole = super().rendition(target)
        longest = max(self.image.info["thumbnails"], default=0)
        if not (self._use_thumbnails and max(target) <= longest and self._looks_whole()):
            return whole
        image = self.unloaded()
        if not image.draft(None, target):
            return whole

        def load() -> tuple[Image.Image, None]:
            image.load()
            return image, None

        return Rendition(image.size, image.width * image.height * self.bytes_per_pixel, load)

    def _looks_whole(self) -> bool:
        """Whether the picture's data is all there. If in doubt, the picture itself is decoded."""
        data = [box for box in self._boxes if box.kind == b"mdat"]
        fits = all(box.has_size and box.end <= self._end for box in data)
        return bool(data) and fits and not self._ends_in_zeros

    def frame_numbers(self) -> Iterable[int]:
        return [number for number in range(self.image.n_frames) if number != self.image.tell()]

    def frames(self, size: int | Size, max_megapixels: float) -> Iterator[PIL.Image.Image]:
        self._use_thumbnails = False
        return super().frames(size, max_megapixels)


@cache
def _heif_plugin() -> Any:
    heif = private_copy("pillow_heif")
    heif.options.DEPTH_IMAGES = heif.options.AUX_IMAGES = False
    heif.as_plugin.ImageFile = pillow.ImageFile  # Where it looks up whether truncated files may load.
    return heif.as_plugin


def _primary_properties(content: bytes) -> list[tuple[bytes, bytes]]:
    """The kind and content of each property of the primary item, such as its colour space."""
    file = io.BytesIO(content)

    def inside(parent: IsoBox, skip: int = 0) -> list[IsoBox]:
        return list(iso_boxes(file, parent.start + skip, min(parent.end, len(content))))

    def first(kind: bytes, boxes: Iterable[IsoBox]) -> IsoBox:
        return next(box for box in boxes if box.kind == kind)

    def number(size: int) -> int:
        return int.from_bytes(file.read(size))

    with suppress(StopIteration, IndexError):  # The decoder will say what is wrong with the file.
        meta = inside(first(b"meta", iso_boxes(file, 0, len(content))), skip=4)
        primary_box, groups = first(b"pitm", meta), inside(first(b"iprp", meta))
        primary = int.from_bytes(content[primary_box.start + 4 : primary_box.end])
        properties, associations = inside(first(b"ipco", groups)), first(b"ipma", groups)
        file.seek(associations.start)
        id_size, index_size = 4 if number(1) else 2, 2 if number(3) & 1 else 1
        number(4)  # How many items follow.
        while file.tell() < min(associations.end, len(content)):
            item = number(id_size)
            # The top bit says whether the property is essential, and the rest counts from 1.
            indices = [number(index_size) % (1 << 8 * index_size - 1) for _ in range(number(1))]
            if item == primary:
                chosen = [properties[index - 1] for index in indices if index]
                return [(box.kind, content[box.start : box.end]) for box in chosen]
    return []
