"""`blend`: its parts against naive oracles, its numbers, and what it is for."""

import colorsys
import io
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from descriptor_kit import BLACK, WHITE, flat, noise, picture, scene
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageEnhance, ImageOps
from scipy.signal import correlate
from skimage import data

import cbir
from cbir.descriptors import DEFAULT, Descriptor, blend
from cbir.descriptors.blend import network
from cbir.images.decode import load
from fitting.blend import projection, views

GOLDEN = Path(__file__).with_name("golden_blend.npy")
COLOR = ["astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field", "retina"]
GREY = ["camera", "coins", "moon", "brick", "grass", "gravel", "page", "text"]
AROUND = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]


@cache
def photo(name):
    return ImageOps.contain(Image.fromarray(getattr(data, name)()).convert("RGB"), (384, 384))


def vector(image):
    return cbir.describe(image, "blend")


@pytest.fixture(scope="module")
def originals():
    return np.array([vector(photo(name)) for name in COLOR + GREY])


@pytest.fixture(scope="module")
def pixels():
    """Colours at the centres of the cells of the 15-bit table."""
    return scene(96, 96) // 8 * 8 + 4


@pytest.fixture(scope="module")
def shares(pixels):
    return [counts[1] / counts[1].sum() for counts in blend.histograms(np.array([noise(96, 96), pixels]))]


def inner(plane):
    return [(y, x) for y in range(1, len(plane) - 1) for x in range(1, len(plane) - 1)]


def summed(plane, side):
    return plane.reshape(len(plane) // side, side, -1, side).sum(axis=(1, 3))


def assert_counts(got, bins, tolerance):
    wanted = np.bincount(bins, minlength=len(got)) / len(bins)
    assert np.abs(got - wanted).sum() < tolerance


@pytest.mark.parametrize(
    ("block", "mix", "side", "margin"),
    [
        (0, (1, 2, 1), 1, 8),
        (1, (1, 2, 1), 2, 32),
        (2, (1, 2, 1), 4, 128),
        (5, (1, -1, 0), 2, 8),
        (6, (1, 1, -2), 2, 16),
    ],
)
def test_patterns_are_uniform_local_binary_patterns_joined_with_their_mirrors(
    pixels, shares, block, mix, side, margin
):
    plane = summed(pixels.astype(int) @ mix, side).tolist()
    counts = Counter()
    for y, x in inner(plane):
        seen, mirrored = (
            tuple(plane[y + down][x + way * across] > plane[y][x] + margin for down, across in AROUND)
            for way in (1, -1)
        )
        uniform = sum(seen[at] != seen[at - 1] for at in range(8)) <= 2
        counts[min(seen, mirrored) if uniform else (2,)] += 1
    wanted = [counts[key] / counts.total() for key in sorted(counts)]
    np.testing.assert_allclose(shares[block][shares[block] > 0], wanted, rtol=1e-5)


def test_colours_are_counted_by_contrast_and_in_the_centre(pixels, shares):
    def color(rgb):
        hue, saturation, value = (int(255 * each) for each in colorsys.rgb_to_hsv(*rgb / 255))
        if min(saturation, value) < 26:
            return 162 + value // 64
        return 9 * int(hue / 256 * 18) + 3 * int((saturation - 26) / 230 * 3) + int((value - 26) / 230 * 3)

    luma = pixels.astype(int) @ (1, 2, 1)
    bins = []
    for y, x in inner(luma):
        slope = abs(luma[y, x + 1] - luma[y, x - 1]) + abs(luma[y + 1, x] - luma[y - 1, x])
        bins.append(color(pixels[y, x]) + 166 * (2 if slope > 160 else 1 if slope > 40 else 0))
    # Pillow and colorsys round a few colours to different sides of an edge.
    assert_counts(shares[3], bins, 0.02)
    assert_counts(shares[4], [color(rgb) for rgb in pixels[24:72, 24:72].reshape(-1, 3)], 0.02)


def test_ratios_are_laplacians_of_logarithms(pixels, shares):
    logs = [np.log(summed(plane, 2) + 16) for plane in pixels.astype(int).transpose(2, 0, 1)]
    laplacians = [correlate(log, [[0, -1, 0], [-1, 4, -1], [0, -1, 0]], "valid").ravel() for log in logs]
    levels = np.digitize(laplacians, [-0.6, -0.2, -0.05, 0.05, 0.2, 0.6])
    assert_counts(shares[7], np.ravel_multi_index(levels, (7, 7, 7)), 0.03)


def test_blocks_have_the_declared_lengths(shares):
    assert tuple(map(len, shares)) == tuple(blend.BLOCKS.values())[1:]


def test_the_network_is_strided_correlations_and_rectifiers():
    learned, pixels = blend._weights(), scene(96, 96)
    maps = pixels / 64 - 2
    for number, (side, stride, _) in enumerate(network.LAYERS):
        margin = int(side > 1)
        padded = np.pad(maps, [(margin, margin), (margin, margin), (0, 0)])
        kernel = learned[f"kernel{number}"].reshape(side, side, maps.shape[2], -1)
        windows = sliding_window_view(padded, (side, side), axis=(0, 1))[::stride, ::stride]
        maps = np.einsum("yxcij,ijco->yxo", windows, kernel)
        maps = np.maximum(0, maps + learned[f"bias{number}"])
    assert maps.max() > 0
    np.testing.assert_allclose(network.Network(learned)(pixels[None])[0], maps, atol=1e-4 * maps.max())


@pytest.mark.parametrize("count", [2, 5, 67])
def test_a_vector_does_not_depend_on_its_batch(count):
    descriptor = Descriptor("blend")
    kinds = [scene(), noise(50, 70), flat(BLACK), scene(seed=2)[..., [1, 1, 1]], flat(WHITE), scene(seed=1)]
    alone = np.array([descriptor(picture(rgb)) for rgb in kinds])
    order = np.random.default_rng(count).integers(len(kinds), size=count)
    together = descriptor.finish([descriptor.start(picture(kinds[at])) for at in order])
    np.testing.assert_allclose(together, alone[order], atol=1e-5)


def golden_vectors():
    return np.array([vector(scene()), vector(scene()[..., 1])])


def test_keeps_its_numbers():
    """The numbers are part of the index format. Running this file stores them anew."""
    np.testing.assert_allclose(golden_vectors(), np.load(GOLDEN), atol=2e-5)


def test_is_the_default_and_names_its_weights():
    assert DEFAULT == "blend"
    assert Descriptor("blend").weights == "3106cf8fc3c220d1"


@pytest.mark.parametrize(
    "odd",
    [flat(BLACK), flat(WHITE), flat((9, 99, 199)), noise(1, 1), noise(1, 128), noise(128, 1), noise(3, 900)],
)
def test_odd_pictures_have_unit_vectors(odd):
    got = vector(odd)
    assert (got.shape, got.dtype) == ((128,), np.float32)
    assert np.linalg.norm(got) == pytest.approx(1, abs=1e-5)


def test_flat_pictures_are_told_apart():
    colors = [BLACK, WHITE, (128, 128, 128), (200, 0, 0), (0, 0, 200)]
    vectors = np.array([vector(flat(color)) for color in colors])
    assert (1 - vectors @ vectors.T)[np.triu_indices(len(colors), 1)].min() > 0.05


def recompressed(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=40)
    return file.getvalue()


@pytest.mark.parametrize(
    ("edit", "typical"),
    [
        (ImageOps.mirror, 0.001),
        (recompressed, 0.02),
        (lambda image: ImageOps.scale(image, 0.5), 0.02),
        (lambda image: image.resize((300, 150)), 0.05),
        (lambda image: ImageOps.crop(image, min(image.size) // 10), 0.15),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.75), 0.1),
        (lambda image: ImageEnhance.Contrast(image).enhance(1.2), 0.1),
    ],
    ids=["mirrored", "recompressed", "halved", "stretched", "cropped", "darker", "harder"],
)
def test_a_copy_finds_its_original(originals, edit, typical):
    distances = 1 - np.array([vector(edit(photo(name))) for name in COLOR + GREY]) @ originals.T
    assert distances.argmin(axis=1).tolist() == list(range(len(originals)))
    assert np.median(distances.diagonal()) < typical


def test_a_grey_copy_finds_its_original_before_other_grey_photos(originals):
    greys = np.array([vector(photo(name).convert("L")) for name in COLOR])
    assert (greys @ originals.T).argmax(axis=1).tolist() == list(range(len(COLOR)))


def test_fading_to_grey_makes_no_jump():
    fading = [ImageEnhance.Color(photo("coffee")).enhance(left) for left in np.linspace(0, 0.15, 31)]
    assert blend.greyness(np.array([blend.blend(picture(fading[at])) for at in (0, -1)])).tolist() == [1, 0]
    vectors = np.array([vector(image) for image in fading])
    assert (vectors[1:] * vectors[:-1]).sum(axis=1).min() > 0.97


def test_describing_imports_nothing_heavy():
    code = "import cbir, numpy, sys; cbir.describe(numpy.zeros((9, 9, 3)), 'blend'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"cv2", "scipy", "torch"} & set(loaded.split())


def test_meets_its_targets(shared_data):
    def ranked(paths, size):
        descriptor, labels = Descriptor("blend"), np.arange(len(paths)) // size
        vectors = descriptor.finish([descriptor.start(load(path, 128)) for path in paths])
        order = np.argsort(3 * np.eye(len(paths)) - vectors @ vectors.T)[:, :-1]
        return labels[order] == labels[:, None], vectors

    right, vectors = ranked([shared_data / f"corel1k/{number}.jpg" for number in range(1000)], 100)
    assert (right.cumsum(axis=1) / np.arange(1, 1000))[right].mean() > 0.65
    assert right[:, :20].mean() > 0.81
    assert (np.diff((vectors**2).reshape(1000, 4, 32).sum(axis=(0, 2))) < 0).all()
    right, _ = ranked(sorted((shared_data / "ukbench1000").glob("*.jpg")), 4)
    assert 1 + right[:, :3].sum(axis=1).mean() > 3.78


def test_crops_have_no_blank_corners():
    rng, white = np.random.default_rng(0), Image.new("RGB", (90, 60), "white")
    assert all(np.asarray(views.crop(white, rng, 0.1, turn=45)).min() == 255 for _ in range(100))


def test_the_projection_leads_with_what_editing_leaves_alone():
    rng = np.random.default_rng(0)
    scenes = rng.normal(size=(2000, sum(blend.BLOCKS.values()))).astype(np.float32)
    scenes[:, :2] *= 20
    copies = scenes + rng.normal(scale=0.1, size=scenes.shape).astype(np.float32)
    copies[:, 0] = rng.permutation(copies[:, 0])
    nearest = projection.teacher_neighbors(scenes[:, 1:3] / [20, 1], np.arange(2000) // 2)
    assert (nearest // 2 != np.arange(2000)[:, None] // 2).all()
    axes = projection.fit(scenes, copies, nearest, np.ones(2000))["axes"]
    assert np.abs(axes[:, 0]).argmax() == 1


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads the teachers; set CI=true")
def test_the_script_gives_one_file_for_one_seed(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from fitting.blend.__main__ import main

    monkeypatch.setattr("fitting.blend.__main__.ROUNDS", 2)
    monkeypatch.setattr("fitting.blend.__main__.MAP_ROUNDS", 2)
    for name in COLOR + GREY[:1]:
        photo(name).save(tmp_path / f"{name}.jpg")
    for name in "ab":
        options = ["--steps", "3", "--cache", str(tmp_path / name), "-o", str(tmp_path / f"{name}.npy")]
        assert CliRunner().invoke(main, [str(tmp_path), *options], catch_exceptions=False).exit_code == 0
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()
    record = np.load(tmp_path / "a.npy")
    assert record.dtype == np.load(blend.WEIGHTS_FILE).dtype
    assert all(np.isfinite(record[name]).all() for name in record.dtype.names)


if __name__ == "__main__":
    np.save(GOLDEN, golden_vectors())
