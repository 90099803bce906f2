"""Descriptors of the scale and direction of texture, on drawn waves and against plain definitions."""

import numpy as np
import pytest
from descriptor_kit import BLUE, RED, flat, grey, noise, scene, stripes, vector
from scipy import stats

from cbir.descriptors import Descriptor
from cbir.descriptors.tamura import _best_widths


@pytest.mark.parametrize("scale", range(5))
@pytest.mark.parametrize("direction", range(6))
def test_a_wave_excites_its_own_gabor_filter_most(scale, direction):
    wave = stripes(2**scale / 0.375, 30 * direction)
    assert vector("gabor", wave)[::2].argmax() == 6 * scale + direction
    assert vector("homogeneous-texture", wave)[2:32].argmax() == 6 * scale + direction


def test_gabor_passes_half_of_a_wave_at_its_centre():
    wave = stripes(32 / 3, 0)  # The filter has a gain of 1 on one of the wave's two frequencies.
    assert vector("gabor", wave).reshape(5, 6, 2)[2, 0] == pytest.approx([50, 0], abs=0.2)
    found, power = vector("homogeneous-texture", wave), (50 * 128**2) ** 2
    assert found[:2] == pytest.approx([128, 100 / np.sqrt(2)], abs=0.1)
    assert found[[2 + 12, 32 + 12]] == pytest.approx(np.log([power / 128**2, power / 128]), abs=0.01)


def test_tamuras_widths_are_those_of_the_definition():
    levels = scene(20, 24)[..., 1]
    padded = np.pad(levels, 32, "symmetric").astype(float)

    def difference(y, x, side):
        def mean(top, left):
            return padded[top : top + side, left : left + side].mean()

        half = side // 2
        across = mean(y - half, x - side) - mean(y - half, x)
        return max(abs(across), abs(mean(y - side, x - half) - mean(y, x - half)))

    widest_first = (32, 16, 8, 4, 2)
    for (y, x), found in np.ndenumerate(_best_widths(levels)):
        assert found == max(widest_first, key=lambda side, y=y, x=x: difference(y + 32, x + 32, side))


def test_tamuras_coarseness_grows_with_the_grain():
    grains = [noise(128 // side, 128 // side).repeat(side, 0).repeat(side, 1) for side in (1, 2, 4, 8, 16)]
    assert (np.diff([vector("tamura", each)[0] for each in grains]) > 0).all()


def test_tamuras_contrast():
    levels = scene()[..., 0].astype(float)
    expected = levels.std() / stats.kurtosis(levels, axis=None, fisher=False) ** 0.25
    assert vector("tamura", grey(levels))[1] == pytest.approx(expected)


def test_tamuras_directionality():
    found = vector("tamura:histogram=true", stripes(16, 45))
    assert found[2] > 0.99
    assert found[3:].argmax() == 4
    assert vector("tamura", noise(128, 128))[2] == pytest.approx(2 / 3, abs=0.02)
    assert vector("tamura", flat(RED))[2] == 0


def test_phog_places_each_edge():
    levels = np.zeros((64, 64))
    levels[:, 8:] = 200
    whole, quarters, cells = np.split(vector("phog", grey(levels)).reshape(21, 30), [1, 5])
    assert whole[0].tolist() == [1] + [0] * 29
    assert quarters.sum(axis=1).tolist() == [1, 0, 1, 0]
    assert cells.sum(axis=1).tolist() == [1, 0, 0, 0] * 4
    assert vector("phog", stripes(16, 60))[:30].argmax() == 10
    assert not vector("phog", grey(levels / 20)).any()


def test_imagerover_keeps_each_region_apart():
    rgb = flat(BLUE, 128, 128)
    rgb[:64, 64:] = RED
    rgb[64:, :64] = stripes(24, 90, 64)
    colors, textures = vector("imagerover", rgb).reshape(2, 6, 64)
    red = vector("hist:space=luv,bins=4", flat(RED)).argmax()
    assert colors[:, red].tolist() == [0.25, 0.25, 0, 1, 0, 0]
    assert textures[4].reshape(4, 16).argmax(axis=1).tolist() == [8] * 4
    assert textures[4, :16].sum() > 10 * textures[2, :16].sum()
    parts = Descriptor("imagerover").form.parts
    assert [(part.start, part.stop) for part in parts] == [(at, at + 64) for at in range(0, 768, 64)]
