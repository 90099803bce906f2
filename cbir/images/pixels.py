"""From a decoded image in any mode to reduced, upright, 8-bit sRGB.

Reducing comes first, so that the other steps work on few pixels. A large image is converted a strip at a time,
so that no second copy of it is made.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from cbir.arrays import Array, Bytes
from cbir.images.picture import Picture

Size = tuple[int, int]
"""Width and height."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
GreyRange = tuple[float, float]
"""The samples that stand for black and for white, in grey of more than 8 bits."""

STRIP_PIXELS = 1 << 20
_BYTES_OF_COPIES = 24  # For each pixel of a strip or a result, in all the copies that converting it makes.
_REDUCING_GAP = 2.0  # Blocks are averaged down to twice the target or more, and the last step is bilinear.
_BLANK = 1 / 8  # Laid on white, a white shape has less than this share of its alpha's standard deviation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}
"""For each of Pillow's modes with alpha, the one whose colours are multiplied by it."""
_STRAIGHT = {"La": "LA", "RGBa": "RGBA"}


def reduced(full: Size, size: int) -> Size:
    """The width and height of a picture at a working size."""
    width, height = full
    longest = max(full)
    if not size or longest <= size:
        return full
    return max(1, round(width * size / longest)), max(1, round(height * size / longest))


def turned(size: Size, orientation: int) -> Size:
    """The width and height after an EXIF orientation is applied, or undone."""
    return size[::-1] if orientation > 4 else size


def render(image: Image.Image, target: Size, box: Box | None, orientation: int) -> Image.Image:
    """Reduce `box` of a loaded image to `target`, and turn it upright.

    The result has the mode "L", "LA", "RGB", "RGBA" or "CMYK", and may share its pixels with `image`.
    """
    small = _reduce(image, target, box)
    return small.transpose(_UPRIGHT[orientation]) if orientation > 1 else small


def bytes_to_render(full: Size, targets: Iterable[Size]) -> int:
    """An upper estimate of the memory that `render` and `to_picture` take, beside the image itself."""
    pixels = full[0] * full[1]
    needed = _BYTES_OF_COPIES * min(pixels, STRIP_PIXELS)
    for width, height in targets:
        # Before the last step of reducing, each side is up to four times the target's.
        needed += _BYTES_OF_COPIES * width * height + 8 * min(pixels, 16 * width * height)
    return needed


def to_picture(image: Image.Image) -> Picture:
    """An "RGB" or "RGBA" image as a `Picture`: laid on white, or on black if it would look blank on white."""
    if image.mode == "RGB":
        plain = image if type(image) is Image.Image else image.copy()  # A decoder's image keeps its file.
        plain.info = {}
        return Picture(plain)
    opaque = np.asarray(image.getchannel("A")) >= 128
    background = "black" if is_white_shape(image) else "white"
    return Picture(_laid_on(background, image), opaque=None if opaque.all() else opaque)


def is_white_shape(image: Image.Image, leniency: float = 1) -> bool:
    """Whether an "RGBA" image varies much less when it is laid on white than its alpha does."""
    from PIL.ImageStat import Stat

    alpha = Stat(image.getchannel("A")).var[0]
    return alpha > 0 and max(Stat(_laid_on("white", image)).var) < alpha * (_BLANK * leniency) ** 2


def _laid_on(background: str, image: Image.Image) -> Image.Image:
    result = Image.new("RGB", image.size, background)
    result.paste(image, mask=image)
    return result


def _reduce(image: Image.Image, target: Size, box: Box | None) -> Image.Image:
    """`box` of the image at `target`, in the mode "L", "LA", "RGB", "RGBA" or "CMYK"."""
    if image.mode not in ("RGB", "L", "CMYK") or "transparency" in image.info:
        greys = grey_range(image)
        factors = block_size(image.size, target)
        if box is None and factors != (1, 1):
            strips = _strips(image, strip_height(image.width, factors))
            image, box = average_blocks(strips, image.size, factors, greys)
        else:
            image = _eight_bit(image, greys)
    if image.size != target or box not in (None, (0, 0, *target)):
        image = image.resize(target, Image.Resampling.BILINEAR, box, _REDUCING_GAP)
    return image.convert(_STRAIGHT[image.mode]) if image.mode in _STRAIGHT else image


def block_size(full: Size, target: Size) -> Size:
    """The width and height of the blocks that are averaged first on the way to `target`."""
    across, down = (int(side / small / _REDUCING_GAP) or 1 for side, small in zip(full, target, strict=True))
    return across, down


def strip_height(width: int, block: Size) -> int:
    """A whole number of blocks' heights that makes a strip of about `STRIP_PIXELS`."""
    return max(1, STRIP_PIXELS // width // block[1]) * block[1]


def average_blocks(
    strips: Iterable[Image.Image], full: Size, block: Size, greys: GreyRange | None
) -> tuple[Image.Image, Box]:
    """One pixel for each block of an image that arrives in strips, and the box that the image covers in it.

    Alpha is premultiplied, so that the colour of transparent pixels counts for nothing.
    """
    result, top = None, 0
    for strip in strips:
        strip = _eight_bit(strip, greys)
        if strip.mode in PREMULTIPLIED:
            strip = strip.convert(PREMULTIPLIED[strip.mode])
        strip = strip.reduce(block)
        result = result or Image.new(strip.mode, (strip.width, -(-full[1] // block[1])))
        result.paste(strip, (0, top))
        top += strip.height
    assert result
    return result, (0, 0, full[0] / block[0], full[1] / block[1])


def _strips(image: Image.Image, height: int) -> Iterator[Image.Image]:
    for top in range(0, image.height, height):
        yield image.crop((0, top, image.width, min(top + height, image.height)))


def _eight_bit(image: Image.Image, greys: GreyRange | None) -> Image.Image:
    """The image in a mode of 8-bit channels that can be averaged."""
    if greys:
        samples = _samples(image, greys)
        grey = Image.fromarray(scaled(samples, greys))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
        return grey
    if image.mode in _STRAIGHT or image.mode in PREMULTIPLIED:
        return image
    if image.has_transparency_data:
        return image.convert("LA" if image.mode in ("1", "L") else "RGBA")
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def grey_range(image: Image.Image) -> GreyRange | None:
    """Black and white in a grey image of more than 8 bits, and None for any other image."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    tags = getattr(image, "tag_v2", {})  # A TIFF's.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PPM", "PNG")):
        return tiff_grey_range(tags)
    # Pillow reads a TIFF's unsigned 32-bit samples as signed.
    unsigned = image.mode == "I" and tags and tags.get(Tag.SampleFormat, 1) in (1, (1,))
    strips = map(np.asarray, _strips(image, strip_height(image.width, (1, 1))))
    greys = _range_of(strip.view(np.uint32) if unsigned else strip for strip in strips)
    return greys[::-1] if is_white_zero(tags) else greys


def is_white_zero(tags: dict[int, object]) -> bool:
    """Whether a TIFF is stored as a negative. Pillow undoes that only up to 8 bits."""
    return tags.get(Tag.PhotometricInterpretation) == 0


def tiff_grey_range(tags: dict[int, object]) -> GreyRange:
    """Black and white in a TIFF of up to 16 bits, by its stated depth or its stated maximum."""
    stated = [bits for bits in range(10, 16) if tags.get(Tag.MaxSampleValue) in (2**bits - 1, (2**bits - 1,))]
    peak = 2 ** (12 if tags.get(Tag.BitsPerSample) == (12,) else stated[0] if stated else 16) - 1
    return (peak, 0) if is_white_zero(tags) else (0, peak)


def to_bytes(samples: Array) -> Bytes:
    """An array of any kind of number, scaled to 0..255."""
    is_16_bit = samples.dtype.kind == "u" and samples.dtype.itemsize == 2
    return scaled(samples, (0, 65535) if is_16_bit else _range_of([samples]))


def _range_of(parts: Iterable[Array]) -> GreyRange:
    """Black and white for floats and wide integers, which do not say what white is.

    White is the usual value (1, 255, 65535, ...) that the brightest sample comes near, or else that sample.
    """
    low, peak, usual = 0.0, 0.0, [1, 255, 2**16 - 1]
    for part in parts:
        if part.dtype.kind in "iu":
            usual = [255, 2**16 - 1, 2**31 - 1, 2**32 - 1]
        part = part.astype(np.float32)
        finite = np.isfinite(part)
        low, peak = float(part.min(initial=low, where=finite)), float(part.max(initial=peak, where=finite))
    near = [white for white in usual if (white == usual[0] or white / 16 < peak) and peak <= white * 1.1]
    white = near[0] if near else peak
    return low if low < -white / 10 else 0, white


def _samples(image: Image.Image, greys: GreyRange) -> Array:
    samples = np.asarray(image)
    return samples.view(np.uint32) if image.mode == "I" and max(greys) > 2**31 else samples


def scaled(samples: Array, greys: GreyRange) -> Bytes:
    """Samples as 0..255."""
    if samples.dtype.kind == "u" and samples.dtype.itemsize == 2:
        return np.asarray(_levels_of_16_bits(greys)[samples])
    black, white = greys
    values = np.nan_to_num(samples.astype(np.float32), copy=False)
    np.clip(values, min(greys), max(greys), out=values)
    values *= 255 / (white - black)
    values += 0.5 - black * 255 / (white - black)
    return values.astype(np.uint8)


@lru_cache(maxsize=8)
def _levels_of_16_bits(greys: GreyRange) -> Bytes:
    black, white = greys
    return np.asarray(np.rint((np.arange(65536) - black) * 255 / (white - black)).clip(0, 255), np.uint8)
