from fractions import Fraction

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, RED, WHITE, noise, picture
from scipy.spatial.distance import cdist
from skimage import color

from cbir.images.quantizers import (
    HSV166,
    NAMED_CODEBOOKS,
    canonical_codebook,
    chroma,
    codebook_quantizer,
    grid,
    quantize,
)
from cbir.images.spaces import SPACES

GREYS = np.arange(256).repeat(3).reshape(1, 256, 3)


def smith_bin(r, g, b):
    top, spread = max(r, g, b), max(r, g, b) - min(r, g, b)
    s, v, tenth = Fraction(spread, top or 1), Fraction(top, 255), Fraction(1, 10)
    if s < tenth or v < tenth:
        return 162 + min(int(4 * v), 3)
    start, rise = (0, g - b) if top == r else (2, b - r) if top == g else (4, r - g)
    hue = int(3 * ((start + Fraction(rise, spread)) % 6))
    s, v = (min(int((each - tenth) / (3 * tenth)), 2) for each in (s, v))
    return 9 * hue + 3 * s + v


def test_hsv166_is_exact_even_on_the_edges_of_bins():
    levels = [0, 10, 25, 26, 30, 60, 90, 100, 101, 102, 153, 170, 178, 179, 225, 250, 255]
    lattice = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
    pixels = np.concatenate([lattice, GREYS, noise(1, 4000)], 1)
    got = quantize(picture(pixels), HSV166)[0]
    assert got.tolist() == [smith_bin(*pixel) for pixel in pixels[0].tolist()]


def test_hsv166_colours_are_bin_centres_on_the_cylinder():
    angle = np.radians(10)
    np.testing.assert_allclose(HSV166.colors()[8], (0.85 * np.cos(angle), 0.85 * np.sin(angle), 0.85))
    np.testing.assert_allclose(HSV166.colors()[165], (0, 0, 0.875))


@pytest.mark.parametrize("bins", [(8, 8, 8), (3, 5, 7), (256, 256, 1), (1, 1, 1)])
def test_rgb_grid_is_exact(bins):
    pixels = np.concatenate([GREYS, noise(1, 500)], 1)
    places = np.minimum(pixels[0] * bins // 255, np.subtract(bins, 1))
    got = quantize(picture(pixels), grid(SPACES["rgb"], bins))[0]
    np.testing.assert_array_equal(got, np.ravel_multi_index(places.T, bins))


@pytest.mark.parametrize("name", ["yiq", "yuv", "ycrcb", "opp"])
def test_rounding_does_not_scatter_greys_that_lie_on_an_edge(name):
    assert set(quantize(picture(GREYS), grid(SPACES[name], (1, 8, 8)))[0]) == {4 * 8 + 4}


def test_neighbours_wrap_round_hue_alone():
    assert grid(SPACES["hsv"], (6, 1, 1)).near(0).tolist() == [0, 1, 5]
    assert grid(SPACES["rgb"], (6, 1, 1)).near(0).tolist() == [0, 1]
    assert len(grid(SPACES["rgb"], (4, 4, 4)).near(21)) == 27


@pytest.mark.parametrize("quantizer", [HSV166, chroma(SPACES["lab"], (8, 8))])
def test_nearness_is_mutual(quantizer):
    near = np.array([np.isin(range(quantizer.size), quantizer.near(each)) for each in range(quantizer.size)])
    assert near.diagonal().all()
    np.testing.assert_array_equal(near, near.T)
    assert 4 <= near.sum(1).min() <= near.sum(1).max() < quantizer.size / 4


@pytest.mark.parametrize("name", ["lab", "luv"])
def test_colour_ids_number_the_occupied_bins_in_order(name):
    cube = picture((np.indices((86, 86, 86)) * 3).reshape(3, 86, -1).transpose(1, 2, 0))
    occupied, ids = np.unique(quantize(cube, grid(SPACES[name], (1, 8, 8))), return_inverse=True)
    quantizer = chroma(SPACES[name], (8, 8))
    assert quantizer.size == len(occupied) < 64
    np.testing.assert_array_equal(quantize(cube, quantizer).ravel(), ids.ravel())


def test_codebook_finds_the_nearest_colour_in_its_space():
    rgb, words = noise(40, 40), np.array([RED, BLUE, WHITE, BLACK, (18, 52, 86)], np.uint8)
    nearest = cdist(color.rgb2lab(rgb).reshape(-1, 3), color.rgb2lab(words)).argmin(1)
    quantizer = codebook_quantizer(SPACES["lab"], canonical_codebook("f00-00f-fff-000-123456"))
    np.testing.assert_array_equal(quantize(picture(rgb), quantizer).ravel(), nearest)
    assert quantizer.near(1).tolist() == [1, 4]


def test_codebook_measures_hue_round_the_circle():
    assert quantize(picture([[(255, 0, 9)]]), codebook_quantizer(SPACES["hsv"], "0000ff-ff0000")) == 1


def test_codebook_spellings():
    assert canonical_codebook("#f00-00f") == "ff0000-0000ff"
    assert canonical_codebook(NAMED_CODEBOOKS["vga"]) == "vga"
    assert [codebook_quantizer(SPACES["rgb"], name).size for name in ("vga", "web")] == [16, 216]
