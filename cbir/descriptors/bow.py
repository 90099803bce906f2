"""The bag of visual words: a histogram of a picture's SIFT keypoints over a vocabulary."""

from typing import Any, Literal

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors import codebooks
from cbir.descriptors.base import descriptor
from cbir.descriptors.color_sift import Color, color_sift
from cbir.descriptors.keypoints import SIZE
from cbir.descriptors.pooling import count, normalized
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.metrics import Form

Words = Literal[256, 1024, 4096]

_LEVELS = {1: 0.25, 2: 0.25, 4: 0.5}
"""The weight of each level of the pyramid, by its cells along a side."""


def _metric(pyramid: bool, **_: Any) -> str:
    return "intersection" if pyramid else "tf-idf"


@descriptor(
    "bow", metric=_metric, form=Form(histogram=True), size=SIZE, weights=lambda **_: codebooks.identity()
)
def bow(
    picture: Picture, words: Words = 1024, color: Color = "grey", soft: bool = True, pyramid: bool = False
) -> Vector:
    """A bag of visual words: the share of the picture's SIFT keypoints that is nearest to each word.

    The keypoints are the 480 of `keypoints`, as RootSIFT vectors shortened to 32 numbers by PCA. The vocabulary of
    `words` visual words ships with cbir, and was fitted on Caltech-101. `cbir methods color-sift` explains `color`.

    Returns a share for each word, or zeros for a picture without keypoints. If `soft`, a keypoint is shared among its
    three nearest words, in proportion to exp(−d²/2σ²); otherwise only the nearest counts. We chose σ so that the third
    typically weighs 1/e of the first.

    With `pyramid` there are 21 such histograms: for the whole picture, and row by row for a 2×2 and a 4×4 grid. Those
    levels sum to ¼, ¼ and ½, and the default metric is `intersection`. Add `words=256` to keep the vector short.

    UKBench's N-S and Corel-1K's mAP are 3.31 and 0.414 by default, 3.12 and 0.397 with `soft=false`, 3.40 and 0.430
    with `words=4096`, and 3.48 and 0.410 with `words=256,pyramid=true`.

    Sivic and Zisserman, "Video Google", ICCV 2003. Philbin et al., "Lost in quantization", CVPR 2008. Lazebnik, Schmid
    and Ponce, "Beyond bags of features", CVPR 2006, whose points lie on a dense grid where these are SIFT's keypoints.
    """
    if pyramid and words > 1024:
        raise UsageError(f"a pyramid of {words} words is too long to store; use words=1024 or words=256")
    found, book = color_sift(picture, color), codebooks.codebook(color, words)
    nearest, excess = book.nearest(book.reduce(found.vectors), codebooks.SOFT_WORDS if soft else 1)
    shares = normalized(np.exp(-excess / book.spread), "l1") / max(1, len(nearest))
    places = found.points / picture.image.size
    levels = _LEVELS if pyramid else {1: 1.0}
    return np.concatenate([_by_cell(nearest, shares * levels[side], places, side, words) for side in levels])


def _by_cell(nearest: Ints, shares: Floats, places: Floats, side: int, words: int) -> Vector:
    """The histograms of a side × side grid, end to end, from N keypoints' words, shares and (N, 2) places."""
    cells = (places * side).astype(int).clip(0, side - 1) @ (1, side)
    return count(cells[:, None] * words + nearest, side * side * words, None, shares)
