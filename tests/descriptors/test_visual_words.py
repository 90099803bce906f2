"""`bow`, colour SIFT, and the pooling of `vlad` and `netvlad`."""

from typing import get_args

import numpy as np
import pytest
from descriptor_kit import flat, noise, picture, vector
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.special import softmax
from skimage import data

import cbir
from cbir.descriptors import Descriptor, Light
from cbir.descriptors.codebooks import codebook
from cbir.descriptors.color_sift import Color, channels, color_sift, root_sift, stretched
from cbir.descriptors.keypoints.vocabulary import identity
from cbir.descriptors.netvlad import pool

COLORS = get_args(Color)
PHOTOS = [
    np.asarray(Image.fromarray(photo()).resize((200, 160)))
    for photo in (data.astronaut, data.coffee, data.chelsea, data.rocket)
]
# On even values from 20 to 100 these neither round nor clip.
LIGHTS = {
    Light.INTENSITY: (2, 0),
    Light.SHIFT: (1, 120),
    Light.INTENSITY_AND_SHIFT: (2, 41),
    Light.COLOR: ((2.5, 1, 1.5), 0),
    Light.COLOR_AND_SHIFT: ((2, 1, 1.5), (10, 90, 30)),
}
WHITE_LIGHT = {Light.INTENSITY, Light.SHIFT, Light.INTENSITY_AND_SHIFT}
INVARIANCES = {"opponent": WHITE_LIGHT, "c": {Light.INTENSITY}, "rg": {Light.INTENSITY}, "rgb": set(Light)}
DIM = 20 + PHOTOS[0].astype(int) * 40 // 255 * 2


def test_one_channel_is_described_as_grey_is():
    photo = picture(PHOTOS[0])
    found = color_sift(photo, "grey")
    again = root_sift(stretched(np.asarray(photo.image.convert("L"), float)), found)
    assert np.vecdot(again, found.vectors).min() > 0.999


def test_the_channels_are_the_papers():
    r, g, b = planes = picture(noise(20, 20).clip(1)).planes.astype(float)
    o1, o2, o3 = (r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5, (r + g + b) / 3**0.5
    papers = {
        "opponent": [o1, o2, o3],
        "c": [o1 / o3, o2 / o3, o3],
        "rg": [r / (r + g + b), g / (r + g + b), o3],
        "rgb": [r, g, b],
    }
    for color, expected in papers.items():
        for ours, theirs in zip(channels(planes, color), expected, strict=True):
            assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("color", INVARIANCES)
def test_the_papers_invariances_hold_at_given_keypoints_and_no_others(color):
    found = color_sift(picture(DIM), "grey")

    def described(pixels):
        return np.hstack(
            [root_sift(stretched(each), found) for each in channels(picture(pixels).planes, color)]
        )

    before = described(DIM)
    for light, (gain, offset) in LIGHTS.items():
        change = np.abs(described(DIM * gain + offset) - before).sum() / before.sum()
        assert change == 0 if light in INVARIANCES[color] else change > 0.02, (light, change)


@pytest.mark.parametrize("name", ["bow", "vlad"])
def test_rgb_sift_finds_the_same_keypoints_in_any_light(name):
    gain, offset = LIGHTS[Light.COLOR_AND_SHIFT]
    for color, same in [("rgb", True), ("opponent", False)]:
        before, after = (vector(f"{name}:color={color}", each) for each in (DIM, DIM * gain + offset))
        assert np.array_equal(before, after) == same


@pytest.mark.parametrize(("color", "words"), [("grey", 1024), ("opponent", 256), ("rg", 4096)])
def test_words_are_counted_hard_and_soft(color, words):
    book, vectors = codebook(color, words), color_sift(picture(PHOTOS[1]), color).vectors
    squares = cdist((vectors - book.mean) @ book.axes, book.centres, "sqeuclidean")
    hard = np.bincount(squares.argmin(axis=1), minlength=words) / len(vectors)
    np.testing.assert_allclose(
        vector(f"bow:color={color},words={words},soft=false", PHOTOS[1]), hard, atol=1e-7
    )
    weights = np.exp(-squares / book.spread) * (squares <= np.sort(squares)[:, 2:3])
    soft = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(vector(f"bow:color={color},words={words}", PHOTOS[1]), soft, atol=1e-6)


def test_the_pyramids_levels_add_up_and_hold_keypoints_where_they_lie():
    pixels = flat((128, 128, 128), 240, 400)
    pixels[130:170, 315:385] = PHOTOS[0][30:70, 50:120]
    cells = vector("bow:words=256,pyramid=true", pixels).reshape(21, 256)
    whole = vector("bow:words=256", pixels)
    for level, weight in zip(np.split(cells, [1, 5]), [1 / 4, 1 / 4, 1 / 2], strict=True):
        np.testing.assert_allclose(level.sum(axis=0), weight * whole, atol=1e-7)
    assert np.flatnonzero(cells.sum(axis=1) > 0.2).tolist() == [0, 1 + 3, 5 + 2 * 4 + 3]
    assert (Descriptor("bow").metric, Descriptor("bow:pyramid=true").metric) == ("tf-idf", "intersection")
    with pytest.raises(cbir.UsageError, match="words=1024"):
        Descriptor.checked("bow:pyramid=true,words=4096")


def test_vlad_in_colour_sums_the_residuals():
    book, vectors = codebook("c", 64), color_sift(picture(PHOTOS[0]), "c").vectors
    sums = np.zeros((64, 32))
    for each in (vectors - book.mean) @ book.axes:
        nearest = cdist([each], book.centres).argmin()
        sums[nearest] += each - book.centres[nearest]
    used = sums.any(axis=1)
    sums[used] /= np.linalg.norm(sums[used], axis=1, keepdims=True) * used.sum() ** 0.5
    np.testing.assert_allclose(vector("vlad:color=c", PHOTOS[0]), sums.ravel(), atol=1e-5)


def test_grey_vlad_keeps_the_identity_that_indexes_hold():
    assert Descriptor("vlad").weights == identity() != Descriptor("vlad:color=rg").weights


@pytest.mark.parametrize("text", [f"{name}:color={color}" for name in ("bow", "vlad") for color in COLORS])
def test_a_turned_crop_finds_its_photo_and_a_flat_picture_gives_zeros(text, tmp_path):
    descriptor = Descriptor(text)
    vectors = {descriptor.name: np.array([vector(text, photo) for photo in PHOTOS])}
    cbir.write_index(tmp_path / "i.h5", [f"/{row}.png" for row in range(len(PHOTOS))], vectors)
    with cbir.open_index(tmp_path / "i.h5") as index:
        for row, photo in enumerate(PHOTOS):
            assert index.search(vector(text, np.rot90(photo[20:, 30:])), k=1)[0].path == f"/{row}.png"
    for pixels in flat((0, 0, 0), 40, 40), flat((200, 9, 9), 1, 1), noise(1, 60):
        assert not vector(text, pixels).any()


def test_netvlad_is_the_papers_layer_and_becomes_vlad_when_sharp():
    random = np.random.default_rng(0)
    vectors, centres, alpha = random.normal(size=(200, 6)), random.normal(size=(5, 6)), 0.7

    def pooled(weights):
        sums = np.array([weights[:, k] @ (vectors - centres[k]) for k in range(5)])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True) / 5**0.5

    soft = softmax(vectors @ (2 * alpha * centres).T - alpha * (centres**2).sum(axis=1), axis=1)
    np.testing.assert_allclose(pool(vectors, centres, alpha), pooled(soft))
    hard = np.eye(5)[cdist(vectors, centres).argmin(axis=1)]
    np.testing.assert_allclose(pool(vectors, centres, 1e5), pooled(hard), atol=1e-6)
