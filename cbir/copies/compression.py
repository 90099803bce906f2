"""Compressing pixels as a file was compressed, and what a JPEG's blocks tell about where they came from.

JPEG rounds each of the 64 frequencies of an 8×8 block to a multiple of a step from its quantisation table. Here `steps`
is that 8×8 table, and each picture is an array of luma whose sides are multiples of 8.
"""

import io
from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Floats, Mask
from cbir.copies.pixels import Frame

_COSINES = cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS).T
_DCT = np.kron(_COSINES, _COSINES)
_DECODING_ERROR = 1  # How far rounding the pixels to grey levels moves a frequency.
_WEBP_QUALITIES = range(10, 101, 6)


def compressor(frame: Frame, sample: Bytes, share: float) -> Callable[[Bytes], Bytes]:
    """A function that gives pixels as they are after being saved as `frame` was. Alpha is left as it is.

    WebP stands in for every lossy format that does not state its quality. It takes the quality at which `sample` needs
    its `share` of the frame's bytes.
    """
    header = frame.header
    if header.lossless:
        return lambda pixels: pixels
    if header.quantization:
        tables = [table for _, table in sorted(header.quantization.items())]
        encode = partial(_encoded, format="JPEG", qtables=tables, subsampling=header.subsampling)
    else:
        webp = partial(_encoded, format="WEBP", method=1)
        at = bisect_left(
            _WEBP_QUALITIES[:-1], share * frame.length, key=lambda quality: len(webp(sample, quality=quality))
        )
        encode = partial(webp, quality=_WEBP_QUALITIES[at])

    def compressed(pixels: Bytes) -> Bytes:
        colors = np.asarray(Image.open(io.BytesIO(encode(pixels)), formats=["JPEG", "WEBP"]))
        return colors if pixels.shape[2] == 3 else np.dstack([colors, pixels[..., 3]])

    return compressed


def _encoded(pixels: Bytes, format: str, **options: object) -> bytes:
    Image.fromarray(pixels[..., :3]).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def beyond_rounding(difference: Floats, steps: Floats | None) -> Floats:
    """The part of a difference that JPEG's rounding cannot cause: what is over half a step in each frequency."""
    if steps is None:
        return difference
    blocks = (_excess(difference, steps) @ _DCT).reshape(len(difference) // 8, -1, 8, 8)
    return blocks.swapaxes(1, 2).reshape(difference.shape)


def spread_beyond_rounding(difference: Floats, steps: Floats | None) -> float:
    """The standard deviation of `beyond_rounding`. The transform keeps sums of squares, so it need not be undone."""
    if steps is None:
        return float(difference.std())
    excess = _excess(difference, steps)
    variance = np.vdot(excess, excess) / excess.size - (excess[:, 0].mean() / 8) ** 2
    return float(np.sqrt(max(0, variance)))


def _excess(difference: Floats, steps: Floats) -> Floats:
    frequencies, half = _frequencies(difference), steps.ravel() / 2
    frequencies -= np.minimum(np.maximum(frequencies, -half), half)
    return frequencies


def block_excess(copy: Floats, made: Floats, compressed: Floats, steps: Floats) -> Floats:
    """For each block of a JPEG `copy`, its largest difference from `made` in any frequency, less what rounding allows.

    One pale stroke hardly shows in the pixels of a rough copy, but it moves a frequency to another step. Clipping at
    black and white moves frequencies too: off the steps in `copy`, and in `compressed`, which is `made` saved alike.
    """
    ours, wanted, trial = (_frequencies(each - 128) for each in (copy, made, compressed))
    step = steps.ravel()
    excess, clipping = ((abs(each - wanted) - step / 2).max(axis=1, initial=0) for each in (ours, trial))
    off_step = abs(ours - step * np.round(ours / step)).max(axis=1)
    excess -= clipping + np.maximum(off_step - _DECODING_ERROR, 0)
    return np.asarray(np.minimum(excess, abs(ours - trial).max(axis=1)).reshape(len(copy) // 8, -1))


def ghost(picture: Floats, steps: Floats, counted: Mask) -> float:
    """How closely a picture's frequencies gather at the multiples of a JPEG's steps: about 0 by chance, and 1 at most.

    They gather there if it was made from that JPEG (Farid, "Exposing digital forgeries from JPEG
    ghosts", 2009). Only the 8×8 `counted` frequencies take part, and none that rounds to 0: most are small anyway.
    """
    multiples = _frequencies(picture) / steps.ravel()
    weights = (abs(multiples) > 0.5) * (counted * steps).ravel()
    chance = 2 * np.linalg.norm(weights) / 2**0.5  # Two standard deviations of the sum.
    return float(((weights * np.cos(2 * np.pi * multiples)).sum() - chance) / max(weights.sum(), 1))


def faint_detail(picture: Floats, steps: Floats, counted: Mask) -> float:
    """The number of a picture's frequencies of 0.2 to 0.5 steps, divided by the number of 0.5 to 1.5 steps.

    Small values are the commonest, so a picture that has not been through these steps has 0.4 or more. What was saved
    from a JPEG with them, however often, has hardly any. It is 1 where there is too little to tell.
    """
    multiples = abs(_frequencies(picture) / steps.ravel())[:, counted.ravel()]
    erased, smallest, _ = np.histogram(multiples, [0.2, 0.5, 1.5, np.inf])[0]
    return float(erased / smallest) if smallest > 20 else 1


def _frequencies(picture: Floats) -> Floats:
    """(N, 64), a row for each block."""
    return picture.reshape(len(picture) // 8, 8, -1, 8).swapaxes(1, 2).reshape(-1, 64) @ _DCT.T
