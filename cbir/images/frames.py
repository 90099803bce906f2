"""All that a file holds: every frame and page with its transparency, and what its header says."""

import math
from collections.abc import Iterator

from PIL import Image

from cbir.images import color
from cbir.images.decode import MAX_MEGAPIXELS, FileLike, opened
from cbir.images.formats import open_reader
from cbir.images.readers.base import Header as Header


def read_header(source: FileLike) -> Header:
    """What a file says about itself. No pixel is decoded."""
    with opened(source) as file:
        return open_reader(file, math.inf).header()


def is_damaged(source: FileLike, max_megapixels: float = MAX_MEGAPIXELS) -> bool:
    """Whether a file lacks its picture's last few rows. It is decoded, and one that lacks more is an error."""
    with opened(source) as file:
        reader = open_reader(file, max_megapixels)
        reader.read([1])
        return reader.damaged


def read_frames(
    source: FileLike,
    size: int | tuple[int, int],
    max_megapixels: float = MAX_MEGAPIXELS,
    *,
    stored_colors: bool = False,
) -> Iterator[Image.Image]:
    """Each frame or page in turn, starting with the one that is indexed. A HEIC's thumbnail is never used.

    `size` is the longest side (0 keeps every pixel), or an exact width and height. Frames are upright and in
    sRGB, with the mode "RGBA" where the file has transparency and "RGB" elsewhere. In an animation,
    `frame.info["duration"]` is in milliseconds.

    With `stored_colors`, a frame keeps the file's colour values and channels: its mode is "L", "LA", "RGB",
    "RGBA" or "CMYK". `to_srgb` converts it afterwards.
    """
    with opened(source) as file:
        yield from open_reader(file, max_megapixels).frames(size, stored_colors)


def to_srgb(frame: Image.Image) -> Image.Image:
    """A frame that was read with `stored_colors`, as it is read without. It may have been resized or cropped."""
    converted = color.to_srgb(frame, frame.info.get("color_space"))
    if converted is not frame:
        converted.info = {key: value for key, value in frame.info.items() if key != "color_space"}
    return converted
