"""MPEG-7's dominant colour: the few colours that sum up a picture."""

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.pooling import coarse_colors
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES
from cbir.metrics import Form
from cbir.metrics.mpeg7 import ALIKE

_MOST_COLORS, _MOST_ROUNDS = 8, 200
_SPLIT_BELOW, _STOP_BELOW = 0.02, 0.01
"""The falls in distortion, from one round of Lloyd's algorithm to the next, that count as converged."""


@descriptor("dominant-color", metric="dominant-color", form=Form(encoded=True, own="dominant-color"))
def dominant_color(picture: Picture) -> Vector:
    """MPEG-7's dominant colour: up to eight colours, found by clustering, each with its share of the picture.

    The colours are clustered in L*u*v*, and centres closer than √255 are merged. Returns (8, 4), flattened, the largest
    share first: the share, L*, u* and v*. Unused rows are 0. The standard also quantises these, and can add variances
    and spatial coherency, so these are not its codes. For speed, this clusters the mean colours of 16×16×16 RGB bins,
    weighted by their pixels.

    Deng, Manjunath, Kenney, Moore and Shin, "An efficient color representation for image retrieval", IEEE TIP
    10(1), 2001.
    """
    _, amounts, means = coarse_colors(picture)
    colors = SPACES["luv"].convert(means).astype(np.float64)
    shares, centres = _merged(*_clusters(colors, amounts / amounts.sum()))
    records = np.zeros((_MOST_COLORS, 4))
    records[: len(shares)] = np.c_[shares, centres][np.argsort(-shares, kind="stable")]
    return records.ravel()


def _clusters(colors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The (K,) shares and (K, 3) centres of weighted (3, N) colours, by Lloyd's algorithm with splitting."""
    terms = (np.vstack([np.ones(len(weights)), colors, colors**2]) * weights).T
    centres, before = (colors @ weights)[None], np.inf
    for _ in range(_MOST_ROUNDS):
        nearest = (colors.T @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        sums = (nearest == np.arange(len(centres))[:, None]) @ terms
        sums = sums[sums[:, 0] > 0]
        shares, centres = sums[:, 0], sums[:, 1:4] / sums[:, :1]
        variances = (sums[:, 4:] / sums[:, :1] - centres**2).clip(0)
        distortions = shares * variances.sum(axis=1)
        distortion, is_full = distortions.sum(), len(centres) == _MOST_COLORS
        if distortion < 1e-6 or (is_full and distortion > (1 - _STOP_BELOW) * before):
            break
        if not is_full and distortion > (1 - _SPLIT_BELOW) * before:
            worst = distortions.argmax()
            members = nearest == np.unique(nearest)[worst]
            gaps = colors[:, members] - centres[worst, :, None]
            # Each step has the sign of its channel's covariance with the widest, so that both halves get colours.
            signs = np.sign(gaps @ (gaps[variances[worst].argmax()] * weights[members]))
            step = 0.1 * np.sqrt(variances[worst]) * signs
            centres = np.vstack([centres, centres[worst] + step])
            centres[worst] -= step
        before = distortion
    return shares, sums[:, 1:4] / sums[:, :1]


def _merged(shares: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """The clusters, with the closest two joined for as long as they are alike. The arguments are overwritten."""
    while True:
        apart = np.linalg.norm(centres[:, None] - centres, axis=2)
        np.fill_diagonal(apart, np.inf)
        if apart.min() >= ALIKE:
            return shares, centres
        pair = kept, gone = list(divmod(int(apart.argmin()), len(shares)))
        centres[kept] = np.average(centres[pair], axis=0, weights=shares[pair])
        shares[kept] += shares[gone]
        shares, centres = np.delete(shares, gone), np.delete(centres, gone, axis=0)
