import colorsys

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, RED, WHITE, flat, noise, scene, vector
from scipy import ndimage
from skimage import color

RGB = noise(30, 40)
PIXELS = RGB.reshape(-1, 3).astype(int)
R, G, B = PIXELS.T
LAB, LUV = color.rgb2lab(PIXELS / 255), color.rgb2luv(PIXELS / 255)


def joint(values, bins, ranges):
    # The nudge puts values that lie on an edge in the bin above it.
    low, high = np.transpose(ranges)
    inside = (np.transpose(values) + 1e-9).clip(low, high)
    return np.histogramdd(inside, bins, ranges)[0].ravel() / len(inside)


def apart(values, bins, ranges):
    return np.concatenate(
        [joint([each], bins, [span]) for each, span in zip(values, ranges, strict=True)]
    ) / len(values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rgb", joint([R, G, B], 8, [(0, 256)] * 3)),
        ("gch", joint([R, G, B], 4, [(0, 256)] * 3)),
        ("hist:joint=false,bins=16", apart([R, G, B], 16, [(0, 256)] * 3)),
        ("hist:space=lab,bins=4x8x8", joint(LAB.T, (4, 8, 8), [(0, 100), (-87, 99), (-108, 95)])),
        (
            "opponent",
            joint([R - G, 2 * B - R - G, R + G + B], (16, 16, 8), [(-255, 255), (-510, 510), (0, 765)]),
        ),
        ("o1o2", joint([R - G, R + G - 2 * B], 16, [(-255, 255), (-510, 510)])),
        ("rg", joint([R / (R + G + B), G / (R + G + B)], 16, [(0, 1)] * 2)),
        ("transformed", joint(((PIXELS - PIXELS.mean(0)) / PIXELS.std(0)).T, 8, [(-3, 3)] * 3)),
        ("ab", apart(LAB.T[1:], 32, [(-87, 99), (-108, 95)])),
        ("ab:space=luv", apart(LUV.T[1:], 32, [(-84, 176), (-135, 108)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_agrees_with_numpy(text, expected):
    # One pixel may lie within rounding of an edge.
    slack = 2.1 if "lab" in text or text.startswith("ab") else 1e-3
    assert np.abs(vector(text, RGB) - expected).sum() * len(PIXELS) < slack


def test_hsv166_by_hand():
    values = vector("hsv166", [[RED, RED, BLUE, WHITE], [BLACK, BLACK, BLACK, (60, 120, 60)]]) * 8
    assert {at: values[at] for at in np.flatnonzero(values)} == {
        8: 2,
        58: 1,
        116: 1,
        162: 3,
        165: 1,
    }


def test_hue_is_weighted_by_saturation():
    hues = [colorsys.rgb_to_hsv(*pixel)[0] + 1e-9 for pixel in PIXELS]
    saturation = np.hypot((R - G) / 2**0.5, (R + G - 2 * B) / 6**0.5)
    expected = np.histogram(hues, 36, (0, 1), weights=saturation)[0] / saturation.sum()
    np.testing.assert_allclose(vector("hue", RGB), expected, atol=1e-6)
    assert not vector("hue", flat((90, 90, 90))).any()


def test_pants_example_is_0_153_apart():
    black_white_grey = np.array([BLACK, WHITE, (128, 128, 128)])
    a, b = (vector("gch", [black_white_grey.repeat(counts, 0)]) for counts in ([4, 4, 8], [3, 6, 7]))
    assert np.linalg.norm(a - b) == pytest.approx(0.153, abs=5e-4)


def test_norms():
    rgb = [[RED] * 3 + [BLUE] * 4]
    for norm, expected in {"none": [3, 4], "l1": [3 / 7, 4 / 7], "l2": [0.6, 0.8]}.items():
        np.testing.assert_allclose(vector(f"hist:codebook=f00-00f,norm={norm}", rgb), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["rgb", "hsv166", "lch", "ccv", "ratio"])
def test_raw_counts_leave_out_transparent_pixels(name):
    opaque, mask = np.tri(30, 40, dtype=bool), np.indices((30, 40))[0] < 10
    assert vector(f"{name}:norm=none", RGB, opaque=opaque).sum() == opaque.sum()
    assert vector(f"{name}:norm=none", RGB, opaque=opaque, mask=mask).sum() == (opaque & mask).sum()
    np.testing.assert_array_equal(vector(name, RGB, opaque=opaque), vector(name, RGB))


def laplacian_of_gaussian(plane):
    leak = ndimage.gaussian_laplace(np.ones((1, 1)), 1)  # scipy's kernel does not quite sum to 0.
    return ndimage.gaussian_laplace(plane, 1) - leak * ndimage.gaussian_filter(plane, 1)


def differences(plane):
    padded = np.pad(plane, 1, "edge")
    return [np.roll(padded, step, axis)[1:-1, 1:-1] - plane for step in (1, -1) for axis in (0, 1)]


@pytest.mark.parametrize("edges", ["uniform", "fine"])
@pytest.mark.parametrize(
    ("operator", "derivative"),
    [
        ("log", laplacian_of_gaussian),
        ("laplacian", ndimage.laplace),
        ("directional", differences),
    ],
)
def test_ratio_agrees_with_scipy(operator, derivative, edges):
    logs = np.log((scene() / 255).clip(0.01)).transpose(2, 0, 1)
    slopes = np.array([np.ravel(derivative(plane)) for plane in logs]) / 1.125
    if edges == "fine":
        slopes = np.arcsinh(slopes * 56.25) / np.arcsinh(56.25)
    got = vector(f"ratio:operator={operator},edges={edges}", scene())
    assert np.abs(got - joint(slopes, 9, [(-1, 1)] * 3)).sum() < 5e-4


def test_ratio_of_a_flat_picture_is_all_in_the_middle_bin():
    assert vector("ratio", flat((0, 99, 255)))[9**3 // 2] == 1
