"""Part of a picture: a box, any shape, or a point."""

import numpy as np
from PIL import Image

from cbir.arrays import Mask
from cbir.errors import UsageError
from cbir.images.decode import ImageLike, load, reduced
from cbir.images.picture import Picture
from cbir.images.quantizers import HSV166, labels


class Selection:
    """What lies within an x, y, width, height box and within a mask. Places are in full-size pixels."""

    def __init__(
        self, source: ImageLike, region: tuple[int, int, int, int] | None, mask: ImageLike | None
    ) -> None:
        whole = load(source, 0).image
        self._box = (0, 0, *whole.size) if region is None else _edges(region, whole.size)
        self._image = whole if region is None else whole.crop(self._box)
        left, top, right, bottom = self._box
        self._mask = None if mask is None else _read_mask(mask, whole.size)[top:bottom, left:right]

    def picture(self, size: int) -> Picture:
        """The selection at a working size."""
        return load(self._image, size) if self._mask is None else _masked(self._image, self._mask, size)

    def point(self, at: tuple[int, int], picture: Picture) -> tuple[int, int]:
        """Where a pixel lies in a `picture` of this selection."""
        (x, y), (left, top, right, bottom) = at, self._box
        if self._mask is not None:
            raise UsageError("give a mask or a point, not both")
        if not (left <= x < right and top <= y < bottom):
            raise UsageError(
                f"the point {x},{y} is outside the picture, or its region, from {left},{top} to {right},{bottom}"
            )
        return int((x - left + 0.5) * picture.width / (right - left)), int(
            (y - top + 0.5) * picture.height / (bottom - top)
        )


def colored_like(picture: Picture, x: int, y: int) -> Picture:
    """The pixels whose colour is in the same HSV bucket as the one at a point, or in a neighbouring one."""
    return _masked(picture.image, np.isin(labels(picture, HSV166), HSV166.around(picture, x, y)), 0)


def _edges(region: tuple[int, int, int, int], size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of a region, which may overhang by the pixel that rounding adds."""
    x, y, width, height = map(round, region)
    if width < 1 or height < 1:
        raise UsageError(f"the region {x},{y},{width},{height} is empty; give X,Y,WIDTH,HEIGHT in pixels")
    if not (0 <= x < size[0] and 0 <= y < size[1] and x + width <= size[0] + 1 and y + height <= size[1] + 1):
        raise UsageError(f"the region {x},{y},{width},{height} goes outside the {size[0]}×{size[1]} picture")
    return x, y, min(x + width, size[0]), min(y + height, size[1])


def _read_mask(source: ImageLike, size: tuple[int, int]) -> Mask:
    """Where a mask is opaque if it is cut out by transparency, or else bright, scaled to a picture's size."""
    picture = load(source, 0)
    if abs(picture.width * size[1] - picture.height * size[0]) > max(size) + 0.01 * picture.width * size[1]:
        raise UsageError(
            f"the mask is {picture.width}×{picture.height}, unlike the {size[0]}×{size[1]} picture"
        )
    grey = np.asarray(picture.image.convert("L"))
    # A mask of 0 and 1 serves as well as one of 0 and 255.
    chosen = grey > grey.max() // 2
    if picture.opaque is not None and picture.opaque.mean() < 0.99:
        chosen = picture.opaque
    return np.asarray(Image.fromarray(chosen).resize(size, Image.Resampling.NEAREST))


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
