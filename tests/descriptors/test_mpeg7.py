"""MPEG-7's descriptors of colour and edges, and LIRE's compact ones, on pictures whose answers are known."""

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, GREEN, RED, WHITE, distances, flat, grey, scene, stripes, vector
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2luv

from cbir.descriptors.cedd import fuzzy_colors
from cbir.descriptors.color_structure import window_shares
from cbir.metrics.mpeg7 import EDGE_LEVELS


def test_scalable_color_of_black():
    """Its one bin is the first, at level 15. That is in the sum, and negated in one difference of each step."""
    found = vector("scalable-color", flat(BLACK))
    assert found[0] == 15
    assert sorted(found[1:]) == [-15] * 8 + [0] * 247
    assert np.flatnonzero(found)[-4:].tolist() == [16, 32, 64, 128]


def test_scalable_color_can_be_cut_short():
    np.testing.assert_array_equal(
        vector("scalable-color:coefficients=32", scene()), vector("scalable-color", scene())[:32]
    )


@pytest.mark.parametrize("shape", [(8, 8), (9, 64), (20, 65), (11, 130), (3, 70), (30, 5)])
def test_window_shares(shape):
    random = np.random.default_rng(0)
    colors, mask = random.integers(0, 256, shape, np.uint8), random.random(shape) < 0.7
    window = [min(side, 8) for side in shape]
    windows = sliding_window_view(np.where(mask, colors.astype(int), -1), window)
    expected = [(windows == color).any(axis=(2, 3)).mean() for color in range(256)]
    np.testing.assert_allclose(window_shares(colors, mask), expected)


def test_color_structure_tells_a_patch_from_as_many_scattered_pixels():
    patch, scattered = flat(WHITE, 64, 64), flat(WHITE, 64, 64)
    patch[28:36, 28:36] = scattered[4::8, 4::8] = RED
    red, white = 2, 255  # The widest band's first hue at its third level, and the last grey.
    # The patch lies in 15² of the 57² windows, a share of 0.069, and 26 + 20 (0.069 − 0.037) / 0.043 is 41.0.
    assert vector("color-structure", patch)[[red, white]].tolist() == [41, 255]
    assert vector("color-structure", scattered)[[red, white]].tolist() == [255, 255]


def test_dominant_color_finds_the_colours_and_merges_near_ones():
    colors = np.array([RED, GREEN, BLUE, (120, 120, 120), (134, 134, 134)], np.uint8)
    found = vector("dominant-color", colors.repeat([8, 6, 2, 2, 2], axis=0)[None]).reshape(8, 4)
    luv = rgb2luv(colors[None])[0]
    np.testing.assert_allclose(found[:, 0], [0.4, 0.3, 0.2, 0.1, 0, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(found[:4, 1:], [luv[0], luv[1], luv[3:].mean(axis=0), luv[2]], atol=0.05)


def test_dominant_color_splits_any_two_colours_that_are_not_alike():
    for seed in range(30):
        pair = np.random.default_rng(seed).integers(0, 256, (1, 2, 3), np.uint8)
        apart = np.linalg.norm(np.subtract(*rgb2luv(pair)[0]))
        assert np.count_nonzero(vector("dominant-color", pair)[::4]) == (2 if apart > 16 else 1)


def test_dominant_color_distance():
    vectors = np.array([vector("dominant-color", scene(seed=seed)) for seed in range(4)], float)

    def likeness(one, other):
        one, other = one.reshape(8, 4), other.reshape(8, 4)
        apart = np.linalg.norm(one[:, None, 1:] - other[:, 1:], axis=2) / np.sqrt(255)
        return one[:, 0] @ np.where(apart < 1, 1 - apart / 1.2, 0) @ other[:, 0]

    squares = [[likeness(q, q) + likeness(t, t) - 2 * likeness(q, t) for t in vectors] for q in vectors]
    found = distances("dominant-color", vectors, vectors)
    np.testing.assert_allclose(found**2, squares, atol=1e-7)
    assert not found.diagonal().any()


def test_color_layout_of_grey_and_of_halves():
    # Y is 126, which is code 16 + (126 − 96) / 2. A chroma of 128 is code 32, and an AC of 0 is code 16.
    assert vector("color-layout", flat((128,) * 3)).tolist() == [31, *[16] * 20, *[32, *[16] * 5] * 2]
    halves = np.hstack([flat(WHITE, 16, 8), flat(BLACK, 16, 8)])
    # In zigzag order, the odd frequencies across are 1, 6 and 15, and those down are 2, 9 and 20.
    assert np.flatnonzero(vector("color-layout", halves)[1:21] - 16).tolist() == [0, 5, 14]
    assert np.flatnonzero(vector("color-layout", halves.swapaxes(0, 1))[1:21] - 16).tolist() == [1, 8, 19]


def test_color_layout_distance():
    other = np.zeros(33)
    other[[0, 5, 21, 22, 27]] = 1, 3, 2, 1, 3
    assert distances("color-layout", [np.zeros(33)], [other]) == pytest.approx(np.sqrt(2 + 9) + 3 + 6)


@pytest.mark.parametrize(
    ("kind", "block"), [*enumerate([[0, 2, 0, 2], [0, 0, 2, 2], [2, 1, 1, 0], [1, 2, 0, 1], [0, 2, 2, 0]])]
)
def test_edge_histogram_places_each_kind_of_edge(kind, block):
    levels = np.zeros((64, 64))
    levels[:16, 32:48] = np.tile(100 * np.reshape(block, (2, 2)), (8, 8))
    expected = np.zeros((4, 4, 5))
    expected[0, 2, kind] = 7
    np.testing.assert_array_equal(vector("edge-histogram", grey(levels)), expected.ravel())
    assert not vector("edge-histogram", grey(levels / 100)).any()


def test_edge_histogram_distance():
    codes = np.random.default_rng(0).integers(0, 8, (3, 4, 4, 5))
    shares = EDGE_LEVELS[np.arange(5), codes]

    def distance(gaps):
        groups = [*gaps, *gaps.swapaxes(0, 1), gaps[1:3, 1:3]]
        groups += [gaps[y : y + 2, x : x + 2] for y in (0, 2) for x in (0, 2)]
        means = [group.reshape(4, 5).mean(axis=0) for group in groups]
        return np.abs(gaps).sum() + 5 * np.abs(gaps.mean(axis=(0, 1))).sum() + np.abs(means).sum()

    found = distances("edge-histogram", codes.reshape(3, 80), codes.reshape(3, 80))
    np.testing.assert_allclose(found, [[distance(q - t) for t in shares] for q in shares])


def test_fuzzy_colours():
    named = {WHITE: 0, (128, 128, 128): 1, BLACK: 2, RED: 4, (255, 190, 190): 3, GREEN: 13, BLUE: 19}
    assert fuzzy_colors(np.transpose([*named])).argmax(axis=0).tolist() == [*named.values()]
    # A hue of 42° is 7/15 of the way from orange to yellow.
    assert fuzzy_colors(np.array([[255], [180], [0]]))[[7, 10], 0] == pytest.approx([8 / 15, 7 / 15])


@pytest.mark.parametrize(("degrees", "cedd", "fcth"), [(0, 3, 2), (90, 2, 1)])
def test_compact_descriptors_sort_stripes_by_direction(degrees, cedd, fcth):
    for text, texture in ("cedd", cedd), ("fcth", fcth):
        waves = stripes(4, degrees, 160, contrast=55)
        shares = vector(f"{text}:quantized=false", waves).reshape(-1, 24)
        assert shares[texture, 1] == pytest.approx(1), text


def test_compact_descriptors_of_a_flat_colour():
    for text in "cedd", "fcth", "jcd":
        found = vector(text, flat(BLUE, 90, 90))
        assert found[19] == found.sum() == 7
