"""The metrics that know the structure of one kind of descriptor."""

import numpy as np
import pytest
from descriptor_kit import BLUE, GREEN, RED, WHITE, flat, scene, vector

from cbir.descriptors import Descriptor
from cbir.errors import UsageError
from cbir.metrics import Matrix
from cbir.metrics.base import METRICS

YIQ = np.array([(0.299, 0.587, 0.114), (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)])
JACOBS = {
    "photo": "5.00 .83 1.01 .52 .47 .30 19.21 1.26 .44 .53 .28 .14 34.37 .36 .45 .14 .18 .27",
    "painted": "4.04 .78 .46 .42 .41 .32 15.14 .92 .53 .26 .14 .07 22.62 .40 .63 .25 .15 .38",
}
SCENES = [scene(seed=seed) for seed in range(4)]


def measure(text, **options):
    descriptor = Descriptor(text)
    return METRICS[descriptor.metric](descriptor.form, **options)


def distances(text, query, pictures, **options):
    rows = Matrix(np.stack([vector(text, each) for each in pictures], 1))
    return measure(text, **options).distances(vector(text, query).astype(float), rows)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("lch", {}),
        ("lch:bins=1x1x2,grid=9", {}),
        ("regions", {}),
        ("regions:statistic=histogram", {"turns": True}),
        ("wavelet", {}),
        ("color-regions", {}),
        ("color-regions:regions=20", {"position": 0}),
    ],
)
def test_a_rows_distance_is_the_same_in_any_block_and_0_from_itself(text, options):
    metric = measure(text, **options)
    values = np.stack([vector(text, each) for each in [*SCENES, flat(RED, 1, 1)]], 1)
    many = Matrix(np.tile(values, 2500))
    for own, query in enumerate(values.T.astype(float)):
        alone = [metric.distances(query, Matrix(values[:, [row]]))[0] for row in range(5)]
        assert alone[own] == 0
        assert sorted(alone)[1] > 0
        assert metric.distances(query, Matrix(np.asfortranarray(values))).tolist() == alone
    assert metric.distances(query, many).tolist() == alone * 2500
    assert metric.distances(query, many[:0]).shape == (0,)


def test_structured_metrics_suit_only_their_descriptors():
    names, texts = (
        ["cell-l2", "by-region", "wavelet", "color-regions"],
        ["rgb", "lch", "regions", "wavelet", "color-regions"],
    )
    suited = [[text for text in texts if METRICS[name].suits(Descriptor(text).form)] for name in names]
    assert suited == [["lch", "regions"], ["regions"], ["wavelet"], ["color-regions"]]


def cell_gaps(text, cells):
    return np.array([vector(text, each) - vector(text, SCENES[0]) for each in SCENES]).reshape(4, cells, -1)


def test_cell_l2_adds_the_distances_of_cells():
    expected = np.linalg.norm(cell_gaps("lch", 16), axis=2).sum(1)
    np.testing.assert_allclose(distances("lch", SCENES[0], SCENES), expected, rtol=1e-6)
    assert distances("lch", flat(RED), [flat(BLUE)]) == pytest.approx(16 * 2**0.5)


def test_cell_l2_takes_a_weight_for_each_cell():
    expected = np.linalg.norm(cell_gaps("lch:grid=2", 4), axis=2) @ [3, 0, 1, 2]
    got = distances("lch:grid=2", SCENES[0], SCENES, weights=(3, 0, 1, 2))
    np.testing.assert_allclose(got, expected, rtol=1e-6)
    with pytest.raises(UsageError, match="16 weights"):
        measure("lch", weights=(3, 0, 1, 2))


def test_by_region_is_a_weighted_mean():
    expected = np.abs(cell_gaps("regions", 5)).sum(2) @ [0.4, 0, 0.1, 0.2, 0.3]
    np.testing.assert_allclose(
        distances("regions", SCENES[0], SCENES, weights=(4, 0, 1, 2, 3)), expected, rtol=1e-6
    )


def test_by_region_can_see_through_rotations_and_flips_but_not_shuffles():
    rgb = scene(45, 63)
    turned = [np.rot90(each, turns) for each in (rgb, rgb[::-1]) for turns in range(4)]
    assert distances("regions", rgb, turned, turns=True).max() < 1e-3
    assert distances("regions", rgb, turned)[1:].min() > 1
    quarters = np.array([[RED, GREEN], [BLUE, WHITE]]), np.array([[GREEN, RED], [BLUE, WHITE]])
    query, shuffled = (each.repeat(10, 0).repeat(10, 1) for each in quarters)
    assert distances("regions", query, [shuffled], turns=True) > 1


def haar(line):
    if len(line) == 1:
        return line
    return np.concatenate([haar((line[::2] + line[1::2]) / 2**0.5), (line[::2] - line[1::2]) / 2**0.5])


def dense_signature(rgb):
    means, signs = [], np.zeros((3, 128, 128))
    for channel, plane in enumerate((rgb / 255 @ YIQ.T).transpose(2, 0, 1)):
        transform = haar(haar(plane).T).T
        transform[0, 0] = 0
        means.append(plane.mean())
        signs[channel] = np.sign(transform) * (abs(transform) >= np.sort(abs(transform), None)[-40])
    return np.array(means), signs


@pytest.mark.parametrize("kind", JACOBS)
def test_wavelet_follows_jacobs(kind):
    pictures = [scene(128, 128, seed) for seed in range(4)]
    weights = np.array(JACOBS[kind].split(), float).reshape(3, 6)
    worth = weights[:, np.indices((128, 128)).max(0).clip(max=5)]
    own_means, own_signs = dense_signature(pictures[0])
    expected = [
        weights[:, 0] @ abs(means - own_means) + worth[(own_signs != 0) & (own_signs != signs)].sum()
        for means, signs in map(dense_signature, pictures)
    ]
    np.testing.assert_allclose(distances("wavelet", pictures[0], pictures, weights=kind), expected, rtol=1e-5)


def test_wavelet_keeps_no_coefficient_that_is_zero():
    halves = flat(0, 128, 128)
    halves[:, 64:] = 255
    values = vector("wavelet", halves)
    np.testing.assert_allclose(values[:3], [0.5, 0, 0], atol=1e-6)
    assert np.count_nonzero(values[3:]) == 1
    assert distances("wavelet", halves, [halves[:, ::-1]]) == pytest.approx(0.83, abs=1e-5)


def test_color_regions_follows_its_definition():
    def records(rgb):
        every = vector("color-regions", rgb).reshape(-1, 6).astype(float)
        return every[every[:, 0] > 0]

    wanted, pictures, scales = records(SCENES[0]), [*SCENES, flat(RED)], [2, 3, 3, 3, 0.7, 0.7]
    shares, expected = wanted[:, 0] ** 2 / (wanted[:, 0] ** 2).sum(), []
    for stored in map(records, pictures):
        gaps = np.array([min(stored - each, key=lambda gap: np.linalg.norm(gap * scales)) for each in wanted])
        drift = np.linalg.norm(gaps[:, 4:] - shares @ gaps[:, 4:], axis=1)
        expected.append(shares @ (np.linalg.norm(gaps * scales, axis=1) + 5 * drift))
    got = distances("color-regions", SCENES[0], pictures, size=2, color=3, position=0.7, relative=5)
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_color_regions_tells_absolute_from_relative_position():
    def patches(red, blue):
        rgb = flat(WHITE, 100, 100)
        rgb[40:60, red : red + 20], rgb[40:60, blue : blue + 20] = RED, BLUE
        return rgb

    query, others = patches(5, 30), [patches(50, 75), patches(30, 5)]
    moved, swapped = distances("color-regions:regions=3", query, others, relative=0)
    assert swapped < moved
    rigid = np.array([[0.2, 1, 0, 0, 0.1, 0.5, 0.2, 0, 1, 0, 0.3, 0.5]] * 3, np.float32)
    rigid[1, [4, 10]], rigid[2, [4, 10]] = (0.6, 0.8), (0.3, 0.1)
    got = measure("color-regions", position=0, relative=1).distances(rigid[0].astype(float), Matrix(rigid.T))
    np.testing.assert_allclose(got, [0, 0, 0.2], atol=1e-6)


def test_color_regions_needs_some_weight():
    with pytest.raises(UsageError, match="above 0"):
        measure("color-regions", color=0, size=0, position=0, relative=0)
