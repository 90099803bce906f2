"""The pixel check: do two pictures differ by no more than resizing and compression explain?

The larger picture is reduced to the size of the smaller, and their difference is taken at four levels of a
Gaussian pyramid: a changed digit shows at the finest, and a faint tint at the coarsest. Each 16×16 tile is
judged by its largest difference, since an average hides a digit. A pair that passes goes on to `spots`.

The constants are in grey levels. They bound the errors of JPEG and WebP copies, at quality 50 to 92, of photos
from the training set and of rendered text; `benchmarks/copies.py` measures the result on other pictures.
"""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from cbir.arrays import Array, Bytes
from cbir.copies.spots import TILE, Tables, around, spot_excess, tile_contrast, tile_maxima

# By level: how compression errors average out, the error of resizing for each level of contrast, and what is lost
# in rounding and so can never stand out.
_DECAY = np.array([1, 0.42, 0.22, 0.13], np.float32)[:, None, None]
_RESIZING = np.array([0.05, 0.027, 0.017, 0.012], np.float32)[:, None, None]
_INVISIBLE = np.array([3, 2, 1.5, 1.2], np.float32)[:, None, None]
_FLOORS = np.array([1.2, 2], np.float32)[:, None, None, None]  # Always allowed, in luminance and in colour.
_MARGINS = np.array([[1.25] * 4, [1.25, 1, 1, 1]], np.float32)[..., None, None]
_UNEVEN_BLUR = 0.038  # The most that `_uneven_blur` finds in a copy.
_OUTLIER = 2.0  # How many times the usual error of the picture's edges one tile may have.
_TRIAL_MARGIN = 1.1  # Over the errors of a trial compression.
_DOUBTFUL, _HOPELESS = 0.8, 8  # Between these excesses, the choice of resizing filter may decide.


class Loss(NamedTuple):
    """How far compression may have moved a picture's pixels."""

    step: float = 0
    """The quantisation step of low frequencies: 0 without loss, about 2 at JPEG quality 92, and 13 at 50."""
    flat: float = 0
    """The error to expect where the picture has no contrast."""

    @classmethod
    def of_jpeg(cls, table: list[int]) -> "Loss":
        """From the 64 steps of a JPEG's luminance table. Steps beyond quality 30 excuse nothing more."""
        step = min(22.0, float(np.reshape(table, (8, 8))[:3, :3].mean()))
        return cls(step, 0.12 * step)

    @property
    def quality(self) -> int:
        """The usual JPEG quality that loses as much."""
        return round(100 - 50 * self.step / 13 if self.step < 13 else 50 * 13 / self.step)


LOSSLESS = Loss()
UNKNOWN_LOSS = Loss(13, 4.5)
"""WebP, HEIF, AVIF and JPEG XL do not state their quality, and smooth away faint texture."""


def same_picture(larger: Image.Image, smaller: Image.Image, loss: Loss, tables: Tables) -> bool:
    """Whether two RGB or RGBA images show the same thing everywhere, at the size of the second.

    `tables` are those of the second, if it is a JPEG whose blocks start at the top left.
    Transparency counts: the two must agree on black and on white.
    """
    if larger.mode == smaller.mode == "RGB":
        return _same_opaque(larger, smaller, loss, tables)
    return all(
        _same_opaque(flattened(larger, color), flattened(smaller, color), loss, tables)
        for color in ("black", "white")
    )


def equal_pixels(one: Image.Image, other: Image.Image) -> bool:
    """Whether two images are equal in every sample. The middle row settles most cases quickly."""
    row = 0, one.height // 2, one.width, one.height // 2 + 1
    return (
        one.size == other.size
        and one.crop(row).tobytes() == other.crop(row).tobytes()
        and one.tobytes() == other.tobytes()
    )


def flattened(image: Image.Image, color: str) -> Image.Image:
    """An RGB or RGBA image as it looks on a background."""
    if image.mode == "RGB":
        return image
    background = Image.new("RGB", image.size, color)
    background.paste(image, mask=image)
    return background


def same_shape(one: Any, other: Any) -> Any:
    """Whether one (width, height) can be another, scaled and rounded. Each may also be a (2, n) array."""
    crossed = abs(one[0] * other[1] - one[1] * other[0])
    return (crossed <= one[0] + one[1]) | (crossed <= other[0] + other[1])


def reductions(image: Image.Image, size: tuple[int, int]) -> Iterator[Image.Image]:
    """An image as different programs would reduce it. Those that do not filter leave aliasing on fine lines."""
    for resampling in Image.Resampling.BICUBIC, Image.Resampling.LANCZOS:
        yield image.resize(size, resampling)
    pixels = np.asarray(image)
    for kernel in cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA:
        yield Image.fromarray(cv2.resize(pixels, size, interpolation=kernel))
    for resampling in Image.Resampling.BILINEAR, Image.Resampling.BOX, Image.Resampling.NEAREST:
        yield image.resize(size, resampling)


def _same_opaque(larger: Image.Image, smaller: Image.Image, loss: Loss, tables: Tables) -> bool:
    pixels, resized = np.asarray(smaller), larger.size != smaller.size

    def excess_over(source: Bytes) -> float:
        excess = _excess(source, pixels, loss, resized=resized)
        return excess if excess > 1 else spot_excess(source, pixels, tables, resized=resized)

    if not resized:
        other = np.asarray(larger)
        return np.array_equal(other, pixels) if loss == LOSSLESS else excess_over(other) <= 1
    ways = map(np.asarray, reductions(larger, smaller.size))
    excess = excess_over(usual := next(ways))
    if not _DOUBTFUL < excess < _HOPELESS:
        return excess <= 1
    # Only the closest is tried. A poor fit leaves errors everywhere, among which a changed digit could hide.
    closest = min(chain([usual], ways), key=lambda reduced: cv2.norm(reduced, pixels, cv2.NORM_L1))
    return (excess if closest is usual else excess_over(closest)) <= 1


def _excess(source: Bytes, copy: Bytes, loss: Loss, *, resized: bool) -> float:
    """The worst difference between two (H, W, 3) RGB arrays, as a multiple of what a copy may have."""
    first, second = _finest_level(source), _finest_level(copy)
    difference = _difference(first, second, resized=resized)
    # A very faint picture is all within any tolerance, so its differences must be small beside its contrast.
    if (faint := cv2.meanStdDev(difference)[1][0, 0] / (0.3 * cv2.meanStdDev(first)[1].max() + 0.05)) > 1:
        return float(faint)
    if resized and (uneven := _uneven_blur(first, difference) / _UNEVEN_BLUR) > 1:
        return uneven
    errors, drift = _tile_errors(difference)
    # The lower contrast of the two, so that a mark that only one of them has does not excuse itself.
    contrast = _luma_and_chroma(np.minimum(tile_contrast(first), tile_contrast(second))).sum(
        axis=0, dtype=np.float32
    )
    resizing = _RESIZING * contrast * resized
    expected = _DECAY * (loss.flat + 0.9 * loss.step * np.minimum(1, contrast / 40)) + resizing
    excess = _worst_ratio(errors, np.array([expected, expected]), drift, contrast, loss)
    if loss == LOSSLESS or not 1 < excess < 4 * _HOPELESS:
        return excess
    # Strong colours bleed, and errors no longer cancel where they are clipped at 0 or 255. A trial shows how far.
    Image.fromarray(source).save(file := io.BytesIO(), "JPEG", quality=loss.quality)
    trial = _finest_level(np.asarray(JpegImageFile(io.BytesIO(file.getvalue()))))
    trial_errors, trial_drift = _tile_errors(_difference(first, trial, resized=False))
    nearby = np.array([[around(level) for level in levels] for levels in trial_errors])
    expected = np.maximum(expected, _TRIAL_MARGIN * nearby + resizing)
    return _worst_ratio(errors, expected, drift - trial_drift, contrast, loss)


def _worst_ratio(errors: Array, expected: Array, drift: Array, contrast: Array, loss: Loss) -> float:
    """The worst of three tests, each as a multiple of what it allows. See `_tile_errors` for the shapes."""
    # A change of exposure or tint too weak to show in one tile. Compression shifts only flat areas as a whole.
    worst = drift.max() / (0.6 + 0.1 * loss.step * np.mean(contrast < 12))
    worst = max(worst, (errors / ((expected + _FLOORS) * _MARGINS)).max())
    if np.count_nonzero(busy := contrast > 16) > 20:
        # A copy is often far better than its format allows. No tile may then stand out from the others.
        (luma, chroma), usual = errors, expected[0] + 0.5
        shares = np.sort((luma / usual)[:, busy])
        usual *= shares[:, shares.shape[1] * 9 // 10, None, None]
        visible = luma - _INVISIBLE - (0.6 * chroma if loss != LOSSLESS else 0) - _DECAY * 0.12 * loss.step
        worst = max(worst, (visible / (usual + 0.05)).max() / _OUTLIER)
    return float(worst)


def _finest_level(pixels: Bytes) -> Array:
    return cv2.pyrDown(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))


def _difference(first: Array, second: Array, *, resized: bool) -> Array:
    """`second - first`, less the slight blur that one resizing filter has beside another.

    Such a blur adds a multiple of the Laplacian. One multiple is fitted to the whole picture's luminance.
    """
    difference = cv2.subtract(second, first, dtype=cv2.CV_32F)
    if not resized:
        return difference
    laplacian = cv2.Laplacian(first, cv2.CV_32F)
    shared, energy = (cv2.sumElems(laplacian * other)[0] for other in (difference, laplacian))
    return cv2.scaleAdd(laplacian, -min(max(shared / (energy + 1), -0.02), 0.05), difference, difference)


def _uneven_blur(first: Array, difference: Array) -> float:
    """The largest multiple of the Laplacian that is left in any 48×48 part with strong edges.

    Resizing blurs every part alike. Another focus, or a part that was blurred on purpose, does not.
    """
    laplacian = cv2.Laplacian(cv2.extractChannel(first, 0), cv2.CV_32F)
    parts = max(1, first.shape[1] // 24), max(1, first.shape[0] // 24)
    shared, energy = (
        cv2.resize(laplacian * other, parts, interpolation=cv2.INTER_AREA)
        for other in (difference[..., 0], laplacian)
    )
    return float(np.abs(shared / (energy + 150)).max())


def _tile_errors(difference: Array) -> tuple[Array, Array]:
    """Each tile's largest difference in luminance and in colour at each level, as (2, levels, rows, columns).

    Also the drift of each of the three channels: the mean size of its difference, once fine errors have cancelled.
    """
    errors = []
    for level in range(len(_DECAY)):
        errors.append(tile_maxima(np.abs(difference), TILE >> level))
        difference = cv2.pyrDown(difference)
    return _luma_and_chroma(np.array(errors)), np.abs(difference).mean(axis=(0, 1))


def _luma_and_chroma(values: Array) -> Array:
    """From (..., 3) values for Y, Cr and Cb, those for Y and the greater of the others: (2, ...)."""
    return np.array([values[..., 0], np.maximum(values[..., 1], values[..., 2])])
