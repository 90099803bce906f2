"""Photobook's shape and texture, on drawn cases. Its appearance is in tests/metrics/test_collection.py."""

import tracemalloc

import numpy as np
import pytest
from descriptor_kit import distances, grey, scene, stripes, vector
from PIL import Image, ImageDraw
from scipy import linalg, ndimage
from skimage import data

from cbir import metrics
from cbir.descriptors import Descriptor
from cbir.descriptors.wold import autoregression
from cbir.metrics import Matrix
from cbir.metrics.photobook import aligned, stiffness

TURN = np.linspace(0, 2 * np.pi, 360, endpoint=False)


def drawn(outline, degrees=0, scale=60, mirror=False):
    points = (outline.conj() if mirror else outline) * scale * np.exp(1j * np.radians(degrees)) + 128 + 128j
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).polygon([(each.real, each.imag) for each in points], "navy")
    return vector("modal-shape", image)


def star(arms, depth=0.35):
    return (1 + depth * np.cos(arms * TURN)) * np.exp(1j * TURN)


def sausage(bend):
    along, across = 1.6 * np.cos(TURN), 0.35 * np.sin(TURN)
    return (1 / bend + across) * np.exp(1j * bend * along) - 1 / bend


def nodes(values):
    return values[::2].astype(float) + 1j * values[1::2]


def test_the_thumbnail_is_standardised_luma():
    pixels = scene(64, 96)
    means = (pixels @ [0.299, 0.587, 0.114]).reshape(32, 2, 32, 3).mean(axis=(1, 3)).ravel()
    np.testing.assert_allclose(vector("eigenimage", pixels), (means - means.mean()) / means.std(), atol=1e-4)


def test_a_shape_is_nearest_to_itself_turned_scaled_or_mirrored():
    lopsided = star(2) + 0.3 * np.exp(3j * TURN + 1j) + 0.15 * np.exp(-2j * TURN)
    shapes = [star(3), star(4), star(5), star(2), sausage(0.5), lopsided]
    changed = [drawn(shape, 37 * at + 20, 40 + 5 * at, at % 2) for at, shape in enumerate(shapes)]
    table = distances("modal-shape", [drawn(shape) for shape in shapes], changed)
    assert 20 * table.diagonal().max() < table[~np.eye(len(shapes), dtype=bool)].min()


def test_more_bending_takes_more_energy_and_less_than_another_shape():
    others = [drawn(sausage(bend), 50) for bend in (0.2, 0.4, 0.6)]
    energies = distances("modal-shape", [drawn(sausage(0.01))], [*others, drawn(star(3))])[0]
    assert (np.diff(energies) > 0).all()


def test_stiffness_is_that_of_the_springs():
    points = nodes(drawn(star(3)))
    moves = np.random.default_rng(0).normal(size=(2, len(points)))
    moved = points + 1e-6 * (moves[0] + 1j * moves[1])
    before, after = (np.abs(each[:, None] - each) for each in (points, moved))
    springs = np.triu(np.exp(-2 * before**2) / len(points) * ((after - before) / 1e-6) ** 2).sum()
    assert moves.ravel() @ stiffness(points) @ moves.ravel() == pytest.approx(springs, rel=1e-4)


@pytest.mark.parametrize("modes", [5, 40, 63])
def test_the_energy_is_the_sum_over_scipys_modes(modes):
    ours, theirs = drawn(sausage(0.3) * (1 + 0.2 * np.cos(TURN))), drawn(star(3), 10)
    gaps = aligned(nodes(theirs)[:, None], nodes(ours))[:, 0] - nodes(ours)
    mass = np.eye(66) / 33
    squares, shapes = linalg.eigh(stiffness(nodes(ours)), mass)
    assert squares[2] < 1e-12 < squares[3]
    amplitudes = shapes.T @ mass @ np.concatenate([gaps.real, gaps.imag])
    rows, form = Matrix(theirs[:, None]), Descriptor("modal-shape").form
    found = metrics.suitable(f"modal-shape:modes={modes}", form, "", [rows]).distances(
        ours.astype(float), rows
    )
    assert found[0] == pytest.approx((squares * amplitudes**2)[3 : 3 + modes].sum())


def grain(across, down, seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(128, 128)), (down, across))
    return grey((128 + 35 * field / field.std()).clip(0, 255))


def periodicity(pixels):
    return vector("wold", pixels)[2:30:3].sum()


@pytest.mark.parametrize(("period", "degrees", "height"), [(8, 0, 128), (11, 30, 128), (5, 100, 70)])
def test_the_strongest_peak_is_the_wave(period, degrees, height):
    across, down, share = vector("wold", stripes(period, degrees)[:height])[:3]
    wave = np.exp(1j * np.radians(degrees)) / period
    assert min(abs(across + 1j * down - sign * wave) for sign in (1, -1)) < 1 / 128
    assert 0.9 < share <= 1.0001


@pytest.mark.parametrize("upright", [False, True])
def test_a_long_strip_has_its_wave_and_takes_memory_for_its_own_pixels_only(upright):
    strip = np.tile(stripes(8, 0)[:12], (1, 16, 1))
    vector("wold", strip[:, :24])  # The imports would count.
    tracemalloc.start()
    *frequencies, share = vector("wold", strip.swapaxes(0, 1) if upright else strip)[:3]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(frequencies) == pytest.approx([0, 1 / 8] if upright else [1 / 8, 0], abs=1e-3)
    assert share > 0.9
    assert peak < 200 * strip.size


def test_periodicity_tells_patterns_from_grain():
    y, x = np.indices((128, 128))
    assert periodicity(grey(255 * ((x + y) % 2))) == pytest.approx(1, abs=0.01)
    assert periodicity(grey(255 * ((x // 5 + y // 5) % 2))) > 0.7
    assert periodicity(grain(1, 1, 0)) < 0.15
    assert periodicity(grey(data.gravel()[::2, ::2][:128, :128])) < 0.15


def test_autoregression_is_least_squares():
    levels = np.random.default_rng(1).normal(size=(30, 40)).cumsum(axis=1)
    y, x = np.mgrid[3:27, 3:37].reshape(2, -1)
    pairs = [levels[y + b, x + a] + levels[y - b, x - a] for b, a in [(0, 3), (3, 0), (3, 3), (3, -3)]]
    coefficients, errors, *_ = np.linalg.lstsq(np.transpose(pairs), levels[y, x])
    expected = [*coefficients, np.sqrt(errors[0] / len(x))]
    np.testing.assert_allclose(autoregression(levels, 3), expected, atol=1e-4)


def test_each_texture_finds_another_piece_of_itself():
    def pieces(start):
        waves = [stripes(*wave, side=160) for wave in [(8, 0), (8, 45), (12, 0), (5, 90)]]
        photos = [grey(photo()[4 * start :, 4 * start :]) for photo in (data.brick, data.grass, data.gravel)]
        grains = [grain(*blur, seed=start) for blur in [(0.7, 0.7), (2, 2), (3, 0.7), (0.7, 3)]]
        cut = [each[start : start + 128, start : start + 128] for each in waves + photos]
        return [vector("wold", each) for each in cut + grains]

    assert distances("wold", pieces(0), pieces(29)).argmin(axis=1).tolist() == list(range(11))
