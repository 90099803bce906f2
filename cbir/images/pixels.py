"""From a decoded image in any mode to reduced, upright, 8-bit sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes
from cbir.images.picture import Picture

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_ORIENTATION, _SAMPLE_FORMAT = 0x0112, 0x0153
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A file that says no more than this of itself has no EXIF, and looking for it is slow.
_JFIF = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi"}


def to_picture(
    image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None = None
) -> Picture:
    """Reduce `box` of a loaded image to `size`. The costly steps come after, on few pixels."""
    turn, profile = _UPRIGHT.get(orientation(image)), image.info.get("icc_profile")
    image = _resizable(image).resize(size, Image.Resampling.BILINEAR, box, reducing_gap=2.0)
    if turn is not None:
        image = image.transpose(turn)
    if image.mode not in ("LA", "RGBA"):
        return Picture(_srgb(image, profile))
    alpha = image.getchannel("A")
    white = Image.new("RGB", image.size, "white")
    white.paste(_srgb(image.convert(image.mode[:-1]), profile), mask=alpha)
    opaque = np.asarray(alpha) >= 128
    return Picture(white, opaque=None if opaque.all() else opaque)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation still to be applied to a loaded image: 1 where it is absent or broken."""
    try:
        tagged = image.getexif().get(_ORIENTATION, 1) if image.info.keys() - _JFIF else 1
        return int(tagged) if tagged in _UPRIGHT else 1
    except Exception:
        return 1


def to_bytes(values: Array) -> Bytes:
    """Scale samples to 0..255.

    Floats and wide integers do not say what white is. It is the usual value (1, 255, 65535, ...) that the
    brightest sample comes near, or else the brightest sample itself.
    """
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return np.asarray(np.rint(np.arange(65536) / 257).astype(np.uint8)[values])
    usual = (255, 2**16 - 1, 2**31 - 1, 2**32 - 1) if values.dtype.kind in "iu" else (1, 255, 2**16 - 1)
    values = values.astype(np.float32)
    finite = np.isfinite(values)
    low, peak = float(values.min(initial=0, where=finite)), float(values.max(initial=0, where=finite))
    near = [white for white in usual if (white == usual[0] or white / 16 < peak) and peak <= white * 1.1]
    white = near[0] if near else peak
    black = low if low < -white / 10 else 0
    np.clip(np.nan_to_num(values, copy=False), black, white, out=values)
    values *= 255 / (white - black)
    values += 0.5 - black * 255 / (white - black)
    return values.astype(np.uint8)


def _resizable(image: Image.Image) -> Image.Image:
    """The image in a mode of 8-bit channels that can be averaged."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _from_deep_grey(image)
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "La", "LA") else "RGBA"
        return image if image.mode == mode else image.convert(mode)
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _from_deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode == "I" and image.format in ("PPM", "PNG"):
        values = values.astype(np.uint16)
    elif image.mode == "I" and image.format == "TIFF" and image.getexif().get(_SAMPLE_FORMAT, 1) in (1, (1,)):
        values = values.view(np.uint32)  # Pillow reads unsigned 32-bit samples as signed.
    grey = Image.fromarray(to_bytes(values))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _transform(profile, image.mode) if profile and isinstance(profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """The conversion to sRGB, or None for a profile that is sRGB already, broken, or for other channels."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    probe = Image.frombytes(mode, (64, 1), bytes(index * 73 % 251 for index in range(64 * len(mode))))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
