"""Blobworld's features, mixtures and blobs, on drawn pictures."""

import numpy as np
import pytest
from descriptor_kit import BLUE, GREEN, RED, WHITE, flat, grey, picture, scene, stripes, vector

from cbir.descriptors.blobworld import _cells, _color_bins, _reached, segmented
from cbir.descriptors.blobworld.mixture import fit
from cbir.descriptors.blobworld.texture import pixel_features
from cbir.images.spaces import SPACES
from cbir.metrics.blobworld import BLOB, COLORS

MIDDLE = np.s_[..., 20:-20, 20:-20]


def records(rgb, **masks):
    every = vector("blobworld", rgb, **masks).astype(float).view(BLOB)
    return every[every["area"] > 0]


def overlaps(labels, truth):
    """For each true region, its intersection over union with the best blob."""
    return [
        max((one & (labels == blob)).sum() / (one | (labels == blob)).sum() for blob in range(1, 11))
        for one in (truth == region for region in np.unique(truth))
    ]


def test_a_flat_colour_has_no_texture():
    color, _, _, contrast = pixel_features(picture(flat(RED)))
    assert not contrast.any()
    np.testing.assert_allclose(color[:, 0, 0], [53.24, 80.09, 67.20], atol=0.01)


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_stripes_are_anisotropic_and_their_colour_is_smoothed(degrees):
    color, anisotropy, polarity, contrast = (
        each[MIDDLE] for each in pixel_features(picture(stripes(5, degrees, 64)))
    )
    assert anisotropy.mean() > 0.9
    assert polarity.mean() < 0.1 < contrast.mean()
    assert color[0].std() < 3  # Unsmoothed, it is 28.


def test_noise_is_isotropic_and_an_edge_has_polarity():
    noisy = pixel_features(picture(grey(np.random.default_rng(0).integers(0, 256, (64, 64)))))
    assert noisy.anisotropy[MIDDLE].mean() < 0.75
    edge = pixel_features(picture(np.hstack([flat(0, 40, 20), flat(255, 40, 20)])))
    assert edge.polarity[20, 19] == pytest.approx(1, abs=1e-3)


def test_the_mixture_is_scikit_learns(monkeypatch):
    peer = pytest.importorskip("sklearn.mixture")
    monkeypatch.setattr("cbir.descriptors.blobworld.mixture._CONVERGED", -1)
    random = np.random.default_rng(0)
    points = np.vstack([random.normal(size=(100 * n, 4)) @ random.random((4, 4)) + 2 * n for n in (1, 2, 3)])
    ours, _, bic = fit(points.T, np.eye(3).repeat([100, 200, 300], axis=1), 1e-3)
    theirs = peer.GaussianMixture(
        3, reg_covar=1e-3, tol=1e-10, means_init=[[2] * 4, [4] * 4, [6] * 4], random_state=0
    ).fit(points)
    for one, other in zip(ours, (theirs.weights_, theirs.means_, theirs.covariances_), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)
    assert bic == pytest.approx(theirs.bic(points), abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_finds_drawn_shapes(seed):
    random, (y, x) = np.random.default_rng(seed), np.indices((96, 128))
    truth = (y > random.integers(60, 80)).astype(int)
    truth[np.hypot(x - random.integers(20, 40), y - 30) < random.integers(10, 18)] = 2
    truth[10 : random.integers(30, 50), 70 : random.integers(95, 120)] = 3
    colors = random.permutation([RED, GREEN, BLUE, WHITE, (250, 220, 0), (90, 50, 20)])
    labels = segmented(picture((colors[truth] + random.normal(0, 3, (96, 128, 3))).clip(0, 255)))
    assert min(overlaps(labels, truth)) > 0.85
    areas = np.bincount(labels.ravel())[1:]
    assert (np.diff(areas) <= 0).all()
    assert areas.min() >= 0.01 * labels.size


def test_texture_alone_separates_blobs():
    rgb, truth = flat(128, 96, 128), np.zeros((96, 128), int)
    rgb[20:70, 10:55], truth[20:70, 10:55] = stripes(4, 0)[:50, :45], 1
    rgb[20:70, 72:117], truth[20:70, 72:117] = grey(np.random.default_rng(0).choice([28, 228], (50, 45))), 2
    assert min(overlaps(segmented(picture(rgb)), truth)) > 0.8


def test_one_flat_colour_is_one_blob_and_two_patches_of_it_are_two():
    assert records(flat(BLUE, 96, 128))["area"].tolist() == [1]
    rgb = flat(BLUE, 96, 128)
    rgb[:, 40:70] = WHITE
    np.testing.assert_allclose(records(rgb)["area"] * 128, [58, 40, 30], atol=1.01)


def test_a_mask_is_one_blob_with_scikit_images_shape():
    measure = pytest.importorskip("skimage.measure")
    y, x = np.indices((60, 84))
    mask = ((x - 50 + (y - 25)) / 30) ** 2 + ((x - 50 - (y - 25)) / 12) ** 2 < 1
    (blob,), (region,) = records(scene(), mask=mask), measure.regionprops(mask.astype(int))
    long, short = region.inertia_tensor_eigvals
    assert blob["area"] == pytest.approx(region.area / mask.size)
    np.testing.assert_allclose(blob["centroid"], (np.array(region.centroid[::-1]) + 0.5) / (84, 60), 1e-6)
    np.testing.assert_allclose(blob["elongation"], [0, (long - short) / (long + short)], atol=0.002)


def test_the_distance_between_stored_colours_is_the_quadratic_one():
    pictures, everything = [scene(), scene(seed=1)], np.ones((60, 84), bool)
    one, other = (
        np.bincount(_color_bins(picture(each)).ravel(), minlength=COLORS) / 5040 for each in pictures
    )
    steps = np.abs(_reached()[:, None] - _reached())
    alike = np.where(steps.max(axis=2) > 1, 0, 0.5 ** steps.sum(axis=2))
    first, second = (records(each, mask=everything)["color"] for each in pictures)
    assert np.square(first - second).sum() == pytest.approx((one - other) @ alike @ (one - other), 1e-5)


def test_nearly_every_colour_has_its_own_bin():
    rgb = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    own = np.unravel_index(_cells(SPACES["lab"].convert(rgb.transpose(2, 0, 1))), (5, 10, 11))
    steps = np.abs(_reached()[_color_bins(picture(rgb))] - np.stack(own, axis=2)).sum(axis=2)
    assert len(_reached()) == COLORS
    assert steps.max() <= 1
    assert steps.mean() < 1e-3
