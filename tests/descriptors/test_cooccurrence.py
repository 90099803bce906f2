from itertools import product

import numpy as np
import pytest
from descriptor_kit import BLUE, RED, flat, picture, rgb64, scene, vector

from cbir.descriptors import Descriptor
from cbir.images.quantizers import chroma, quantize
from cbir.images.spaces import SPACES

RGB = scene(13, 18)
IDS = chroma(SPACES["lab"], (8, 8))


def ring(colors, y, x, k):
    """The colors at chessboard distance k from a pixel."""
    rows, columns = np.indices(colors.shape)
    return colors[np.maximum(abs(rows - y), abs(columns - x)) == k]


@pytest.mark.parametrize("rgb", [RGB, RGB[:2], RGB[:, :3]], ids=["whole", "low", "narrow"])
def test_correlogram_follows_huang(rgb):
    colors, expected = rgb64(rgb), np.zeros((4, 64))
    for (row, k), ((y, x), own) in product(enumerate([1, 3, 5, 7]), np.ndenumerate(colors)):
        expected[row, own] += (ring(colors, y, x, k) == own).sum() / (8 * k * (colors == own).sum())
    np.testing.assert_allclose(vector("correlogram", rgb), expected.ravel(), rtol=1e-6)


def test_correlogram_by_hand():
    assert vector("correlogram:distances=1x2", flat(RED, 2, 2))[rgb64(RED) :: 64].tolist() == [3 / 8, 0]


def test_spread_adds_distances_from_each_centroid():
    ids, expected = quantize(picture(RGB), IDS), np.zeros(IDS.size)
    for own in np.unique(ids):
        places = np.argwhere(ids == own) / ids.shape
        expected[own] = np.linalg.norm(places - places.mean(0), axis=1).sum()
    np.testing.assert_allclose(vector("spread", RGB), expected / expected.sum(), atol=1e-7)


def test_neighbors_keeps_the_intersection_of_crostas_full_matrix():
    def matrix(rgb):
        ids, full = quantize(picture(rgb), IDS), np.zeros((IDS.size, IDS.size))
        for (y, x), own in np.ndenumerate(ids):
            np.add.at(full[own], ring(ids, y, x, 1), 1)
        return full / full.sum()

    full, other = matrix(RGB), scene(13, 18, seed=1)
    folded = (2 * full - np.diag(full.diagonal()))[np.triu_indices(IDS.size)]
    np.testing.assert_allclose(vector("neighbors", RGB), folded, rtol=1e-6)
    shared = np.minimum(vector("neighbors", RGB), vector("neighbors", other)).sum()
    assert shared == pytest.approx(np.minimum(full, matrix(other)).sum())


def test_neighbors_by_hand():
    counts = vector("neighbors:norm=none", [[RED, RED], [RED, BLUE]])
    assert counts[counts > 0].tolist() == [3, 3]


def test_crostas_full_set_fits_in_8_kb():
    assert 4 * sum(Descriptor(name).dimensions for name in ("ab", "spread", "neighbors")) <= 8000
