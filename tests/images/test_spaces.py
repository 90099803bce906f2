import colorsys
import math

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, GREEN, RED, WHITE, flat, noise, picture
from skimage import color

from cbir.images.spaces import SPACES, channels

PIXELS = np.concatenate([noise(1, 3000), noise(1, 300) // 20, [[BLACK, WHITE, RED, GREEN, BLUE]]], 1).astype(
    "u1"
)


def converted(name, rgb=PIXELS, **masks):
    return channels(picture(rgb, **masks), SPACES[name]).transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("name", "oracle", "tolerance"),
    [
        ("rgb", lambda rgb: rgb / 255, 1e-7),
        ("xyz", color.rgb2xyz, 1e-6),
        ("lab", color.rgb2lab, 1e-3),
        ("luv", color.rgb2luv, 1e-3),
        ("hsv", lambda rgb: [[colorsys.rgb_to_hsv(*pixel) for pixel in rgb[0] / 255]], 1e-6),
        # Smith prints three or four decimals.
        ("yiq", color.rgb2yiq, 2e-3),
        ("yuv", color.rgb2yuv, 1e-3),
        ("ycrcb", lambda rgb: color.rgb2ypbpr(rgb)[..., [0, 2, 1]], 1e-4),
    ],
)
def test_agrees_with_a_library(name, oracle, tolerance):
    np.testing.assert_allclose(converted(name), oracle(PIXELS), atol=tolerance)


def test_opponent_spaces_follow_their_papers():
    r, g, b = PIXELS[0].T / 255
    smith = [0.333 * (r + g + b), b - (r + g) / 2, (r + b) / 2 - g]
    van_de_sande = [(r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5, (r + g + b) / 3**0.5]
    np.testing.assert_allclose(converted("opp")[0].T, smith, atol=1e-6)
    np.testing.assert_allclose(converted("opponent")[0].T, van_de_sande, atol=1e-6)


def test_chromaticity_takes_black_for_a_grey():
    got = converted("rg", [[(10, 30, 60), WHITE, BLACK]])[0]
    np.testing.assert_allclose(got, [(0.1, 0.3), (1 / 3, 1 / 3), (1 / 3, 1 / 3)], rtol=1e-6)


def test_transformed_standardises_within_the_mask():
    rgb, mask = noise(10, 10), np.tri(10, dtype=bool)
    inside = converted("transformed", rgb, mask=mask)[mask]
    np.testing.assert_allclose(inside, (rgb[mask] - rgb[mask].mean(0)) / rgb[mask].std(0), atol=1e-6)
    assert not converted("transformed", flat((7, 99, 201))).any()


def test_munsell_follows_miyahara():
    for (r, g, b), (hue, value, chroma) in zip(PIXELS[0] / 255, converted("munsell")[0], strict=True):
        xyz = (0.62 * r + 0.178 * g + 0.204 * b, 0.299 * r + 0.587 * g + 0.114 * b, 0.056 * g + 0.942 * b)
        x, y, z = (11.6 * t ** (1 / 3) - 1.6 for t in xyz)
        theta = math.atan2(0.4 * (z - y), x - y)
        s1, s2 = (8.88 + 0.966 * math.cos(theta)) * (x - y), (8.025 + 2.558 * math.sin(theta)) * 0.4 * (z - y)
        got = (chroma * math.cos(2 * math.pi * hue), chroma * math.sin(2 * math.pi * hue), value)
        assert got == pytest.approx((s1, s2, y), abs=1e-4)


@pytest.mark.parametrize("name", sorted(SPACES.keys() - {"transformed"}))
def test_ranges_enclose_srgb_closely(name):
    space = SPACES[name]
    values = space.convert((np.indices((52, 52, 52)) * 5).astype(np.uint8)).reshape(len(space.low), -1)
    shares = (np.array([values.min(1), values.max(1)]) - space.low) / np.subtract(space.high, space.low)
    assert np.all((shares[0] > -1e-4) & (shares[0] < 0.02)), values.min(1)
    assert np.all((shares[1] > 0.98) & (shares[1] < 1 + 1e-4)), values.max(1)
