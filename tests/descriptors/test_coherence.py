import numpy as np
import pytest
from descriptor_kit import BLUE, RED, WHITE, flat, noise, rgb64, scene, vector
from scipy import ndimage
from skimage import measure

from cbir.descriptors.components import connected
from cbir.images.quantizers import HSV166

# Components of the sizes in Chen's table: 12 and 3 of colour 1, 15 and 5 of colour 2, and 1 of colour 3.
CHEN = ["222211", "222221", "222222", "111111", "111322", "111222"]


def regions_of(buckets):
    return measure.regionprops(measure.label(buckets, background=-1, connectivity=2), buckets)


def test_chens_example():
    rgb = [[(0, 0, 64 * int(digit)) for digit in row] for row in CHEN]
    alpha, beta, gamma = np.split(vector("iccv:tau=4,blur=false,norm=none", rgb), [64, 128])
    assert alpha[1:4].tolist() == [12, 20, 0]
    assert beta[1:4].tolist() == [3, 0, 1]
    np.testing.assert_allclose(
        gamma.reshape(64, 2)[1:4] * 6, [(2.25, 4.25), (38.5 / 15, 24.5 / 15), (0, 0)], rtol=1e-6
    )


@pytest.mark.parametrize("seed", range(40))
def test_components_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    shape, size = rng.integers(1, 30, 2), int(rng.integers(1, 6))
    buckets, mask = rng.integers(0, size, shape), rng.random(shape) < (0.6 if seed % 2 else 1)
    expected = regions_of(np.where(mask, buckets, -1))
    found = connected(buckets.astype(np.uint8), size, mask)
    assert found.areas.tolist() == [region.area for region in expected]
    assert found.colors.tolist() == [region.intensity_max for region in expected]
    centroids = np.reshape([region.centroid for region in expected], (-1, 2))
    np.testing.assert_allclose(found.centroids[:, ::-1], (centroids + 0.5) / shape)


def test_a_long_snake_is_one_component():
    buckets = np.indices((64, 127))[1] % 2
    buckets[0, 1::4] = buckets[-1, 3::4] = 0
    assert (connected(buckets.astype(np.uint8), 2, None).colors == 0).sum() == 1


@pytest.mark.parametrize(
    "rgb", [scene(), scene(31, 17, seed=1), noise(20, 20)], ids=["scene", "tall", "noise"]
)
def test_ccv_and_iccv_follow_their_definitions(rgb):
    pixels = rgb[..., 0].size
    pairs, centroids = np.zeros((2, 64)), np.zeros((64, 2))
    blurred = np.rint(ndimage.uniform_filter(rgb.astype(float), (3, 3, 1), mode="nearest"))
    for region in sorted(regions_of(rgb64(blurred)), key=lambda region: (region.area, -region.label)):
        bucket, coherent = int(region.intensity_max), region.area > pixels / 100
        pairs[0 if coherent else 1, bucket] += region.area / pixels
        if coherent:
            centroids[bucket] = ((np.array(region.centroid) + 0.5) / rgb.shape[:2])[::-1]
    np.testing.assert_allclose(vector("ccv", rgb), pairs.ravel(), rtol=1e-6)
    np.testing.assert_allclose(vector("iccv", rgb), np.r_[pairs.ravel(), centroids.ravel()], rtol=1e-6)


@pytest.mark.parametrize(("tau", "coherent"), [(29, 0), (0.29, 0), (28, 29), (0.28, 29)])
def test_a_coherent_component_has_more_than_tau_pixels(tau, coherent):
    assert vector(f"ccv:tau={tau},blur=false,norm=none", [[RED] * 29 + [BLUE] * 71])[rgb64(RED)] == coherent


def test_color_regions_records_the_largest_patches():
    rgb = flat(WHITE, 100, 100)
    rgb[10:52, 50:92], rgb[70:92, 10:32] = RED, BLUE
    white, red, blue = vector("color-regions:regions=3", rgb).reshape(3, 6)
    np.testing.assert_allclose(white[1:4], HSV166.colors()[165])
    np.testing.assert_allclose(red, [0.4, *HSV166.colors()[8], 0.71, 0.31], rtol=1e-6)
    np.testing.assert_allclose(blue, [0.2, *HSV166.colors()[116], 0.21, 0.81], rtol=1e-6)
    assert vector("color-regions", flat(WHITE)).tolist() == [1, 0, 0, 0.875, 0.5, 0.5] + [0] * 42
