"""Descriptors of colour in fixed places."""

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, RED, WHITE, flat, rgb64, scene, vector

from cbir.descriptors import Descriptor


def shares(rgb):
    return np.bincount(rgb64(rgb).ravel(), minlength=64) / rgb[..., 0].size


def cells(rgb, columns, rows):
    return [cell for band in np.vsplit(rgb, rows) for cell in np.hsplit(band, columns)]


def test_layout_and_tiny_are_block_means():
    rgb = scene(64, 96)
    for text, grid in {"layout": (4, 4), "layout:grid=3x2": (3, 2), "tiny": (32, 32)}.items():
        expected = [cell.mean((0, 1)) / 255 for cell in cells(rgb, *grid)]
        np.testing.assert_allclose(vector(text, rgb), np.ravel(expected), atol=1e-6)


def test_layout_shares_a_pixel_between_the_cells_that_it_straddles():
    np.testing.assert_allclose(vector("layout:grid=2x1", [[BLACK, WHITE, WHITE]])[::3], [1 / 3, 1], rtol=1e-6)


@pytest.mark.parametrize(("text", "grid"), [("lch", (4, 4)), ("lch:grid=2x3", (2, 3))])
def test_lch_is_a_histogram_of_each_cell(text, grid):
    expected = [shares(cell) for cell in cells(scene(), *grid)]
    np.testing.assert_allclose(vector(text, scene()), np.ravel(expected), rtol=1e-6)
    assert Descriptor(text).form.cells == len(expected)


def test_pyramid_weighs_its_levels_equally():
    levels = [cells(scene(), *grid) for grid in [(1, 1), (2, 2), (1, 3)]]
    expected = [shares(cell) / (3 * len(level)) for level in levels for cell in level]
    np.testing.assert_allclose(vector("pyramid", scene()), np.ravel(expected), rtol=1e-6)


def test_regions_are_a_centre_and_four_corners():
    rgb = flat(BLACK, 60, 80)
    rgb[:8, -8:], rgb[26:34, 36:44] = RED, BLUE
    histograms = vector("regions:space=rgb,statistic=histogram", rgb).reshape(5, 64)
    share = 64 / (60 * 80 / 5)
    np.testing.assert_allclose(histograms[:, rgb64(BLUE)], [share, 0, 0, 0, 0], rtol=0.01)
    np.testing.assert_allclose(histograms[:, rgb64(RED)], [0, 0, share, 0, 0], rtol=0.01)
    red_mean, red_deviation = vector("regions:space=rgb", rgb).reshape(5, 9)[2, [0, 3]]
    assert (red_mean, red_deviation) == pytest.approx((share, (share * (1 - share)) ** 0.5), rel=0.01)
