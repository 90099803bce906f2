"""The part of a picture that a query asks about: a box, any shape, or a point."""

import math
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbir.arrays import Mask
from cbir.errors import UsageError
from cbir.images.decode import ImageLike, load, load_sizes, reduced
from cbir.images.frames import read_header
from cbir.images.picture import Picture
from cbir.images.pixels import Size
from cbir.images.quantizers import HSV166, quantize

Place = float | str
"""A number of full-size pixels, or a percentage of the picture's width or height such as "25%"."""
Region = tuple[Place, Place, Place, Place]
"""Left, top, width and height."""
Point = tuple[Place, Place]

_ALWAYS_WHOLE = 2_000_000  # A picture of so few pixels is decoded whole, and cropped exactly.
_OVERSAMPLING = 2  # In a larger one, the selection is decoded at this many times the working size or more.


class Selection:
    """The pixels of a picture that lie within a region and within a mask. Either may be None.

    `full_size` is the picture's upright width and height, and `box` the region's left, top, right and bottom.
    """

    def __init__(self, source: ImageLike, region: Region | None, mask: ImageLike | None) -> None:
        self._source = source
        self._decoded: dict[int, Image.Image] = {}  # By the longest side, or 0 for every pixel.
        if isinstance(source, bytes | str | os.PathLike):
            self.full_size = read_header(source).size
        else:
            pictures, self.full_size, _ = load_sizes(source, [0])
            self._decoded[0] = pictures[0].image
        self.box = (0, 0, *self.full_size) if region is None else _edges(region, self.full_size)
        self._mask = None if mask is None else _read_mask(mask, self.full_size)

    def picture(self, size: int) -> Picture:
        """The selection at a working size."""
        whole = self._whole(size)
        across, down = whole.width / self.full_size[0], whole.height / self.full_size[1]
        left, top, right, bottom = (
            round(edge * scale) for edge, scale in zip(self.box, [across, down] * 2, strict=True)
        )
        left, top = min(left, whole.width - 1), min(top, whole.height - 1)
        box = left, top, max(right, left + 1), max(bottom, top + 1)
        image = whole.crop(box)
        if self._mask is None:
            return load(image, size)
        if whole.size == self.full_size:
            shape = np.asarray(self._mask.resize(whole.size, Image.Resampling.NEAREST).crop(box))
        else:  # Averaging keeps a thin stroke, which taking every nth pixel could miss.
            cover = np.asarray(self._mask.convert("L").resize(whole.size, Image.Resampling.BOX).crop(box))
            shape = cover > cover.max() // 2
        return _masked(image, shape, size)

    def _whole(self, size: int) -> Image.Image:
        """The whole picture, halved as often as leaves the selection enough pixels for `size`."""
        longest = 0
        if size and math.prod(self.full_size) > _ALWAYS_WHOLE:
            halvings = math.floor(math.log2(self._extent() / (_OVERSAMPLING * size)))
            longest = max(self.full_size) >> halvings if halvings > 0 else 0
        if longest not in self._decoded:
            self._decoded[longest] = load(self._source, longest).image
        return self._decoded[longest]

    def _extent(self) -> float:
        """The longer side of what is selected, in full-size pixels."""
        left, top, right, bottom = self.box
        if self._mask is None or not (bounds := self._mask.getbbox()):
            return max(right - left, bottom - top)
        x0, y0, x1, y1 = (edge * self.full_size[0] / self._mask.width for edge in bounds)
        return max(1, min(right, x1) - max(left, x0), min(bottom, y1) - max(top, y0))

    def point(self, at: Point, picture: Picture) -> tuple[int, int]:
        """Where a point of the whole picture lies in a `picture` of this selection."""
        if self._mask is not None:
            raise UsageError("give a mask or a point, not both")
        (x, y), (left, top, right, bottom) = _in_pixels(at, self.full_size), self.box
        # 100% means the last pixel.
        x, y = (
            min(place, side - 1) if isinstance(given, str) and place == side else place
            for place, side, given in zip((x, y), self.full_size, at, strict=True)
        )
        if not (left <= x < right and top <= y < bottom):
            raise UsageError(
                f"the point {x},{y} is outside the picture, or its region, from {left},{top} to {right},{bottom}"
            )
        return (
            int((x - left + 0.5) * picture.width / (right - left)),
            int((y - top + 0.5) * picture.height / (bottom - top)),
        )


def colored_like(picture: Picture, x: int, y: int) -> Picture:
    """The pixels whose colour is in the same HSV bin as the one at a point, or in a neighbouring bin."""
    return _masked(picture.image, np.isin(quantize(picture, HSV166), HSV166.around(picture, x, y)), 0)


def parse_places(text: str, names: str) -> tuple[Place, ...]:
    """A region or a point as it is typed, such as "10%,10%,50%,300" for the `names` "X,Y,W,H"."""
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != len(names.split(",")):
        raise UsageError(f"give {names} in pixels or percentages, not {text!r}")
    places = tuple(part if part.endswith("%") else round(_number(part)) for part in parts)
    _in_pixels(places, (100, 100))
    return places


def _number(place: Place) -> float:
    try:
        if math.isfinite(number := float(place.removesuffix("%") if isinstance(place, str) else place)):
            return number
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{place!r} is neither a number of pixels nor a percentage such as '25%'")


def _in_pixels(places: Sequence[Place], size: Size) -> list[int]:
    """Places in the order x, y, x, y, in whole pixels."""
    units = [
        size[at % 2] / 100 if isinstance(place, str) and "%" in place else 1
        for at, place in enumerate(places)
    ]
    return [round(_number(place) * unit) for place, unit in zip(places, units, strict=True)]


def _edges(region: Region, size: Size) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of a region, which may overhang by the pixel that rounding adds."""
    if isinstance(region, str) or len(region) != 4:
        raise UsageError(f"a region is four values, (x, y, width, height), not {region!r}")
    x, y, width, height = _in_pixels(region, size)
    given = ",".join(map(str, region))
    if width < 1 or height < 1:
        raise UsageError(f"the region {given} is empty; give X,Y,WIDTH,HEIGHT in pixels or percentages")
    if not (0 <= x < size[0] and 0 <= y < size[1] and x + width <= size[0] + 1 and y + height <= size[1] + 1):
        raise UsageError(f"the region {given} goes outside the {size[0]}×{size[1]} picture")
    return x, y, min(x + width, size[0]), min(y + height, size[1])


def _read_mask(source: ImageLike, size: Size) -> Image.Image:
    """A mask as a 1-bit image: where it is opaque if it is cut out by transparency, or else where it is bright."""
    picture = load(source, 0)
    if abs(picture.width * size[1] - picture.height * size[0]) > max(size) + 0.01 * picture.width * size[1]:
        raise UsageError(
            f"the mask is {picture.width}×{picture.height}, unlike the {size[0]}×{size[1]} picture"
        )
    if picture.opaque is not None and picture.opaque.mean() < 0.99:
        return Image.fromarray(picture.opaque)
    grey = np.asarray(picture.image.convert("L"))
    return Image.fromarray(grey > grey.max() // 2)  # A mask of 0 and 1 serves as well as one of 0 and 255.


def _masked(image: Image.Image, mask: Mask, size: int) -> Picture:
    shape = Image.fromarray(mask).convert("L")
    if not (bounds := shape.getbbox()):
        raise UsageError("the mask selects no pixel; paint the wanted part white, on black")
    image = image.crop(bounds)
    # With the shape as alpha, no colour from outside it bleeds in as the picture is reduced.
    image.putalpha(shape.crop(bounds))
    pixels = np.array(image.resize(reduced(image.size, size), Image.Resampling.BILINEAR, reducing_gap=2.0))
    inside = pixels[..., 3] >= (int(pixels[..., 3].max()) + 1) // 2
    pixels[~inside] = pixels[inside].mean(axis=0).round()
    return Picture(Image.fromarray(pixels[..., :3]), mask=None if inside.all() else inside)
