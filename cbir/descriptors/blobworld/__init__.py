"""Blobworld: a picture as a few regions, each of one colour and texture."""

from functools import cache

import numpy as np

from cbir.arrays import Array, Bytes, Floats, Ints, Mask, Vector
from cbir.descriptors.base import descriptor
from cbir.images.picture import Picture, shared
from cbir.images.spaces import SPACES, channels
from cbir.metrics import Form
from cbir.metrics.blobworld import BLOB, COLORS, MOST_BLOBS

_BIN = 20
_LOWEST = np.array([0, -90, -110])
"""Where the bins of L*, a* and b* start. Greys lie in the middle of a bin, and not on its edge."""
_GRID = (5, 10, 11)


@descriptor("blobworld", metric="blobworld", form=Form(encoded=True, own="blobworld"))
def blobworld(picture: Picture) -> Vector:
    """Blobworld's regions: the colour, texture, place and shape of up to ten coherent blobs.

    A picture is divided into blobs in three steps:

    1. Each pixel gets a contrast, an anisotropy (how much the gradients round it share one axis), a polarity (how much
       they point the same way along it) and a smoothed colour. These are measured in the smallest Gaussian window
       beyond which the polarity stops changing.
    2. Mixtures of 2 to 5 Gaussians are fitted to those features and the pixels' positions, and the Bayesian information
       criterion chooses one. Each pixel goes to its likeliest Gaussian, which makes the parts.
    3. Pixels near a border join the part that has most of their colour. The connected pieces of 1% or more are the
       blobs.

    Returns ten records of 228 numbers, the largest blob first; unused ones are 0. A record is the share of the area,
    the centroid's x and y, two numbers for elongation, two for texture, 220 for colour, and one that only queries use.
    `cbir.metrics.blobworld.BLOB` defines them.

    These are our choices: starting each fit from the one before, joining parts that differ only in position, keeping at
    most ten blobs, and taking the pixels of a query's `--mask` as one blob.

    Its use is in asking for a part of a picture, by `query --blobs`. On Corel-1K's flowers and horses, P@20 is 0.542
    and 0.437 for the object's blob, 0.609 and 0.815 for that "and" the background, and 0.708 and 0.866 for the whole
    picture. `hsv166` has 0.724 and 0.920, and chance is 0.1. A rule chose those blobs in place of a user: the one that
    fills most of the middle and is not green, and the largest other.

    Carson, Belongie, Greenspan and Malik, "Blobworld: image segmentation using expectation-maximization and its
    application to image querying", IEEE TPAMI 24(8), 2002.
    """
    labels = segmented(picture) if picture.mask is None else picture.mask.view(np.uint8)
    records = np.zeros(MOST_BLOBS, BLOB)
    for number in range(labels.max()):
        records[number] = blob_record(picture, labels == number + 1)
    return records.view(np.float64)


def segmented(picture: Picture) -> Bytes:
    """The (H, W) number of each pixel's blob: 1 for the largest, and 0 for none."""
    from cbir.descriptors.blobworld.segmentation import blob_labels

    return blob_labels(picture, _color_bins(picture))


def blob_record(picture: Picture, inside: Mask) -> Array:
    """The `BLOB` record of some pixels."""
    from cbir.descriptors.blobworld.texture import pixel_features

    features, record = pixel_features(picture), np.zeros((), BLOB)
    contrast, places = features.contrast[inside], np.array(np.nonzero(inside)[::-1]) + 0.5
    # A pixel is a square, whose own variance is 1/12.
    (xx, xy), (_, yy) = np.cov(places, bias=True) + np.eye(2) / 12
    record["area"] = inside.mean()
    record["centroid"] = places.mean(axis=1) / picture.image.size
    record["elongation"] = np.array([xx - yy, 2 * xy]) / (xx + yy)
    record["texture"] = contrast.mean(), (contrast * features.anisotropy[inside]).mean()
    record["color"] = (
        _similarity_root() @ np.bincount(_color_bins(picture)[inside], minlength=COLORS) / len(contrast)
    )
    return record


@shared
def _color_bins(picture: Picture) -> Ints:
    """The (H, W) numbers of the pixels' bins, among those that sRGB reaches."""
    return np.asarray(_numbering()[_cells(channels(picture, SPACES["lab"]))])


def _cells(lab: Floats) -> Ints:
    """The flat places in the grid of (3, H, W) colours."""
    steps = (lab - _LOWEST[:, None, None]) / _BIN
    return np.asarray(np.ravel_multi_index(tuple(steps.astype(np.intp)), _GRID, mode="clip"))


@cache
def _reached() -> Ints:
    """The (COLORS, 3) places in the grid of the bins that hold one of 52×52×52 sRGB colours."""
    lab = SPACES["lab"].convert(np.indices((52, 52, 52), np.uint8).reshape(3, 1, -1) * np.uint8(5))
    return np.transpose(np.unravel_index(np.unique(_cells(lab)), _GRID))


@cache
def _numbering() -> Ints:
    """For each cell of the grid, the nearest of the reached bins."""
    cells = np.indices(_GRID).reshape(3, -1).T
    return np.asarray((np.vecdot(_reached(), _reached()) - 2 * cells @ _reached().T).argmin(axis=1))


@cache
def _similarity_root() -> Floats:
    """√A, where A is 1 between a bin and itself, and halves for each axis along which two bins are neighbours."""
    steps = np.abs(_reached()[:, None] - _reached())
    values, axes = np.linalg.eigh((1 - steps / 2).clip(0).prod(axis=2))
    return np.asarray(axes * np.sqrt(values) @ axes.T)
