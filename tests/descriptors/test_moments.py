import numpy as np
import pytest
from descriptor_kit import BLACK, WHITE, scene, vector
from scipy import stats
from skimage import color

import cbir

# Pant's tables, as printed.
INDEX = [0.1016, 0.1149, 0.1779, 0.8583, 0.1139, 0.0563, 0.6416, 0.2994, 0.0974]
FIRST = [0.1718, 0.0986, 0.1400, 0.7619, 0.1508, 0.0455, 0.7062, 0.2242, 0.0772]
SECOND = [0.1878, 0.1671, 0.2331, 0.2462, 0.2281, 0.2492, 0.6052, 0.3532, 0.1534]


def test_moments_by_hand():
    expected = np.repeat([3 / 4, 3**0.5 / 4, -((3 / 32) ** (1 / 3))], 3)
    np.testing.assert_allclose(vector("moments", [[BLACK, WHITE, WHITE, WHITE]]), expected, rtol=1e-6)


def test_moments_agree_with_scipy_in_another_space():
    pixels = color.rgb2hsv(scene()).reshape(-1, 3)
    expected = [pixels.mean(0), pixels.std(0), np.cbrt(stats.moment(pixels, 3))]
    np.testing.assert_allclose(vector("moments:space=hsv", scene()), np.ravel(expected), atol=1e-5)


def test_weights_scale_each_moment_or_each_number():
    plain = vector("moments", scene())
    np.testing.assert_allclose(vector("moments:weights=1x2x0", scene()), plain * np.repeat([1, 2, 0], 3))
    each = vector("moments:weights=1x2x3x4x5x6x7x8x9", scene())
    np.testing.assert_allclose(each, plain * np.arange(1, 10), rtol=1e-6)


def test_pants_tables_rank_as_she_says(tmp_path):
    cbir.write_index(
        tmp_path / "pant.h5", ["2.jpg", "1.jpg"], {"moments:space=hsv": np.array([SECOND, FIRST])}
    )
    with cbir.open_index(tmp_path / "pant.h5") as index:
        hits = index.search(np.array(INDEX))
    assert [hit.distance for hit in hits] == pytest.approx([0.4285, 1.2590], abs=1e-5)


def mindru(channels):
    r, g, b = channels.transpose(2, 0, 1)
    y, x = np.indices(r.shape) + 0.5
    colors = {
        "r": r,
        "g": g,
        "b": b,
        "rr": r * r,
        "gg": g * g,
        "bb": b * b,
        "rg": r * g,
        "rb": r * b,
        "gb": g * b,
    }
    places = {"": 1, "x": x / r.shape[1], "y": y / r.shape[0]}
    return {p + c: (place * value).mean() for p, place in places.items() for c, value in colors.items()}


def test_generalised_moments_follow_the_formula():
    expected = mindru((scene() - scene().mean((0, 1))) / 255)
    np.testing.assert_allclose(vector("generalized-moments", scene()), list(expected.values()), atol=1e-7)


def test_invariants_drop_the_six_that_standardising_fixes():
    every = mindru((scene() - scene().mean((0, 1))) / scene().std((0, 1)))
    fixed = [every.pop(name) for name in ("r", "g", "b", "rr", "gg", "bb")]
    assert fixed == pytest.approx([0, 0, 0, 1, 1, 1])
    np.testing.assert_allclose(vector("moment-invariants", scene()), list(every.values()), atol=1e-6)
