"""All that a file holds: every frame and page with its transparency, and what its header says."""

import math
from collections.abc import Iterator

from PIL import Image

from cbir.images.decode import MAX_MEGAPIXELS, FileLike, opened
from cbir.images.formats import open_reader
from cbir.images.readers.base import Header as Header


def read_header(source: FileLike) -> Header:
    """What a file says about itself. No pixel is decoded."""
    with opened(source) as file:
        return open_reader(file, math.inf).header()


def read_frames(
    source: FileLike, size: int | tuple[int, int], max_megapixels: float = MAX_MEGAPIXELS
) -> Iterator[Image.Image]:
    """Each frame or page in turn, starting with the one that is indexed. A HEIC's thumbnail is never used.

    `size` is the longest side (0 keeps every pixel), or an exact width and height. Frames are upright and in
    sRGB, with the mode "RGBA" where the file has transparency and "RGB" elsewhere. In an animation,
    `frame.info["duration"]` is in milliseconds.
    """
    with opened(source) as file:
        yield from open_reader(file, max_megapixels).frames(size, max_megapixels)
