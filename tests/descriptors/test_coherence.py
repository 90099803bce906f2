from pathlib import Path

import numpy as np
import pytest
from descriptor_kit import BLUE, RED, WHITE, flat, noise, rgb64, scene, vector
from scipy import ndimage, stats
from skimage import measure

import cbir
from cbir.descriptors.coherence import connected_regions
from cbir.images.quantizers import HSV166

# Components of the sizes in Chen's table: 12 and 3 of colour 1, 15 and 5 of colour 2, and 1 of colour 3.
CHEN = ["222211", "222221", "222222", "111111", "111322", "111222"]


def regions_of(colors):
    return measure.regionprops(measure.label(colors, background=-1, connectivity=2), colors)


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
    colors, mask = rng.integers(0, size, shape), rng.random(shape) < (0.6 if seed % 2 else 1)
    expected = regions_of(np.where(mask, colors, -1))
    found = connected_regions(colors.astype(np.uint8), size, mask)
    assert found.areas.tolist() == [region.area for region in expected]
    assert found.colors.tolist() == [region.intensity_max for region in expected]
    centroids = np.reshape([region.centroid for region in expected], (-1, 2))
    np.testing.assert_allclose(found.centroids[:, ::-1], (centroids + 0.5) / shape)


def test_a_long_snake_is_one_component():
    colors = np.indices((64, 127))[1] % 2
    colors[0, 1::4] = colors[-1, 3::4] = 0
    assert (connected_regions(colors.astype(np.uint8), 2, None).colors == 0).sum() == 1


@pytest.mark.parametrize(
    "rgb", [scene(), scene(31, 17, seed=1), noise(20, 20)], ids=["scene", "tall", "noise"]
)
def test_ccv_and_iccv_follow_their_definitions(rgb):
    pixels = rgb[..., 0].size
    pairs, centroids = np.zeros((2, 64)), np.zeros((64, 2))
    blurred = np.rint(ndimage.uniform_filter(rgb.astype(float), (3, 3, 1), mode="nearest"))
    for region in sorted(regions_of(rgb64(blurred)), key=lambda region: (region.area, -region.label)):
        color, coherent = int(region.intensity_max), region.area > pixels / 100
        pairs[0 if coherent else 1, color] += region.area / pixels
        if coherent:
            centroids[color] = ((np.array(region.centroid) + 0.5) / rgb.shape[:2])[::-1]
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


@pytest.mark.parametrize("weights", [(1, 1), (3, 1), (0, 1), (1, 0)])
def test_iccv_weights_its_two_normalised_distances(sample_index, weights):
    with cbir.open_index(sample_index) as index:
        vectors = index.vectors("iccv").astype(float)
        method = "iccv/parts:weights={}x{}".format(*weights)
        found = dict(index.search(vectors[3], method, k=len(vectors)))
        got = [found[path] for path in index.paths]
    pairs, centroids = np.split(vectors - vectors[3], 2, axis=1)
    distances = np.abs(pairs).sum(axis=1), np.linalg.norm(centroids.reshape(-1, 64, 2), axis=2).sum(axis=1)
    np.testing.assert_allclose(got, weights @ stats.zscore(distances, axis=1), atol=1e-4)


@pytest.mark.parametrize("weights", ["2", "1x1x1", "0x0", "-1x2"])
def test_iccv_refuses_wrong_weights(sample_index, weights):
    with cbir.open_index(sample_index) as index, pytest.raises(cbir.UsageError, match="weights"):
        index.search(0, f"iccv/parts:weights={weights}")


def test_iccv_tells_apart_arrangements_that_ccv_cannot(tmp_path):
    """Each scene is stored in four poses, which have one `ccv`. The query is a crop of the upright one."""
    poses = [lambda rgb: rgb[::-1], lambda rgb: rgb[:, ::-1], lambda rgb: rgb[::-1, ::-1], lambda rgb: rgb]
    stored = [pose(scene(seed=seed)) for seed in range(6) for pose in poses]
    vectors = {name: np.array([vector(name, rgb) for rgb in stored]) for name in ("ccv:tau=4", "iccv:tau=4")}
    assert not np.ptp(vectors["ccv:tau=4"].reshape(6, 4, -1), axis=1).any()
    cbir.write_index(tmp_path / "i.h5", [f"{row:02}.png" for row in range(len(stored))], vectors)
    with cbir.open_index(tmp_path / "i.h5") as index:
        best = [index.search(scene(seed=seed)[2:, 3:], "iccv:tau=4", k=1)[0].path for seed in range(6)]
    assert [int(Path(path).stem) for path in best] == list(range(3, 24, 4))


@pytest.mark.parametrize(
    ("folder", "protocol", "headline", "ccv", "iccv"),
    [("corel1k", "corel", "mAP", 0.434, 0.452), ("ukbench1000", "ukbench", "N-S", 2.84, 3.20)],
)
def test_iccv_beats_ccv_at_the_papers_threshold(shared_data, tmp_path, folder, protocol, headline, ccv, iccv):
    methods = ["ccv:tau=4", "iccv:tau=4"]
    cbir.build_index(shared_data / folder, tmp_path / "i.h5", methods)
    with cbir.open_index(tmp_path / "i.h5") as index:
        results = cbir.evaluate(index, protocol, methods)
    assert [result.measures[headline] for result in results] == pytest.approx([ccv, iccv], rel=0.005)
