"""Colour SIFT: a SIFT vector from each of three colour channels, joined at every keypoint.

`bow` and `vlad` take the option `color`, which chooses the channels:

- `grey`: luma alone. It ignores a change or shift of the light's intensity.
- `opponent`: O1, O2 and O3 of the `opponent` space. It ignores the same.
- `c`: O1/O3, O2/O3 and O3. It ignores a change of intensity.
- `rg`: r and g of the `rg` space, and intensity. It ignores a change of intensity.
- `rgb`: R, G and B. It ignores a change or shift of the light's intensity or colour.

In that order, `bow` has a UKBench N-S of 3.31, 3.56, 3.57, 3.60 and 3.35, and a Corel-1K mAP of 0.414, 0.348, 0.410,
0.436 and 0.398. `vlad` has 3.52, 3.73, 3.78, 3.82 and 3.60, and 0.432, 0.435, 0.501, 0.479 and 0.437.

Van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition", IEEE TPAMI 32(9), 2010.
"""

from typing import Literal

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats
from cbir.descriptors.keypoints import KEYPOINTS
from cbir.descriptors.keypoints.sift import Keypoints, sift
from cbir.images.picture import Picture, shared

Color = Literal["grey", "opponent", "c", "rg", "rgb"]

_SIGMA = 1.5  # The blur of the first level of the pyramid in which `sift` finds keypoints.
_LAYERS = 3  # The levels in each of its octaves.


@shared
def color_sift(picture: Picture, color: Color) -> Keypoints:
    """The keypoints of `sift`, with (N, 384) vectors: a RootSIFT for each channel. For grey, they are (N, 128).

    Each of the three has length 1, or 0 where its channel is flat.
    """
    if color == "grey":
        return sift(picture, KEYPOINTS)
    planes = [stretched(plane) for plane in channels(picture.planes, color)]
    if color == "rgb":  # The light's colour must not move the keypoints either.
        picture = Picture(Image.fromarray(np.dstack(planes)), mask=picture.mask)
    found = sift(picture, KEYPOINTS)
    return found._replace(vectors=np.hstack([root_sift(plane, found) for plane in planes]))


def channels(planes: Bytes, color: Color) -> list[Floats]:
    """The three (H, W) channels of a variant, each up to a gain and an offset, which SIFT ignores."""
    red, green, blue = planes.astype(np.float32)
    if color == "rgb":
        return [red, green, blue]
    o1, o2, o3 = red - green, red + green - 2 * blue, red + green + blue
    if color == "opponent":
        return [o1, o2, o3]
    # r − ⅓ and g − ⅓ are multiples of these, which gives black the chromaticity of grey.
    first, second = (o1, o2) if color == "c" else (3 * red - o3, 3 * green - o3)
    return [first / o3.clip(1), second / o3.clip(1), o3]


def stretched(plane: Array) -> Bytes:
    """The plane over the whole range of bytes, which are all that OpenCV's SIFT reads."""
    low, high = plane.min(), plane.max()
    return np.asarray(np.rint((plane - low) * 255 / (high - low or 1)), np.uint8)


def root_sift(plane: Bytes, found: Keypoints) -> Floats:
    """The (N, 128) RootSIFT vectors of one (H, W) plane at given keypoints, computed as `sift` computes its own."""
    import cv2

    if not len(found.points):
        return np.empty((0, 128), np.float32)
    # OpenCV wants to be told the level of the pyramid that has each keypoint's scale.
    levels = np.rint(_LAYERS * np.log2(found.sizes / _SIGMA)).astype(int).clip(1)
    octaves, layers = np.divmod(levels - 1, _LAYERS)
    frames = np.column_stack([found.points - 0.5, found.sizes, np.degrees(found.angles)])
    keypoints = [
        cv2.KeyPoint(x, y, size, angle, 0, octave)
        for (x, y, size, angle), octave in zip(
            frames.tolist(), (octaves | (layers + 1) << 8).tolist(), strict=True
        )
    ]
    histograms = np.asarray(cv2.SIFT.create(sigma=_SIGMA / 2).compute(plane, keypoints)[1], np.float32)
    return np.asarray(np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1)))
