"""Taking a file of each format apart. Every byte is the main picture's, padding, or in one of the blocks."""

from collections.abc import Callable, Iterator
from typing import IO

from cbir.images.tags.blocks import Block, View
from cbir.images.tags.containers import heif, jpeg, jxl, png, raw, simple, tiff

_WALKERS: dict[str, Callable[[View], Iterator[Block]]] = {
    "JPEG": jpeg.blocks,
    "PNG": png.blocks,
    "WEBP": simple.webp_blocks,
    "GIF": simple.gif_blocks,
    "BMP": simple.bmp_blocks,
    "PPM": simple.pnm_blocks,
    "HEIF": heif.blocks,
    "AVIF": heif.blocks,
    "JXL": jxl.blocks,
    "TIFF": tiff.blocks,
    "RAW": raw.blocks,
}


def take_apart(file: IO[bytes]) -> tuple[str, Iterator[Block]]:
    """A file's format and its blocks. Raises one of `BROKEN` on reaching something that cannot be followed."""
    import cbir.images.formats  # It loads the decoders.

    format = cbir.images.formats.identify(file)
    return format, _WALKERS[format](View(file))
