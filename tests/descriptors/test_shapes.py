"""Descriptors of shape, and query by sketch, on drawn objects."""

import numpy as np
import pytest
from descriptor_kit import RED, WHITE, distances, flat, noise, picture, vector
from PIL import Image, ImageDraw
from scipy import special
from skimage import measure

import cbir
from cbir.descriptors.silhouette import silhouette
from cbir.metrics.sketch import encode

CIRCLE = np.exp(2j * np.pi * np.arange(200) / 200)


def star(points):
    return np.exp(1j * np.pi * np.arange(2 * points) / points) * np.tile([1, 0.45], points)


SHAPES = {
    "ell": np.array([-0.5 - 0.8j, -0.1 - 0.8j, -0.1 + 0.3j, 0.6 + 0.3j, 0.6 + 0.7j, -0.5 + 0.7j]),
    "arrow": np.array([1, 0.2 + 0.6j, 0.2 + 0.2j, -0.9 + 0.2j, -0.9 - 0.2j, 0.2 - 0.2j, 0.2 - 0.6j]),
    "triangle": np.array([1, -0.6 + 0.7j, -0.7 - 0.3j]),
    "ellipse": CIRCLE.real + 0.4j * CIRCLE.imag,
    "star": star(5),
    "disc": CIRCLE,
}


def drawn(corners, degrees=0, radius=90, centre=128 + 128j, ink=RED, paper=WHITE, pen=0):
    """A polygon, filled or else outlined with a pen, with smooth edges."""
    points = 3 * (corners * radius * np.exp(1j * np.radians(degrees)) + centre)
    image, path = Image.new("RGB", (768, 768), paper), [(z.real, z.imag) for z in [*points, points[0]]]
    if pen:
        ImageDraw.Draw(image).line(path, ink, 3 * pen)
    else:
        ImageDraw.Draw(image).polygon(path, ink)
    return np.array(image.reduce(3))


def test_the_object_is_the_mask_or_the_opaque_part_or_the_largest_filled_region():
    rgb, square, other = (
        flat(WHITE, 40, 40) - noise(40, 40) // 16,
        np.zeros((40, 40), bool),
        np.tri(40, dtype=bool),
    )
    square[10:30, 5:25] = True
    rgb[square], rgb[15:20, 10:15], rgb[33:38, 33:38] = RED, WHITE, RED
    np.testing.assert_array_equal(silhouette(picture(rgb)), square)
    np.testing.assert_array_equal(silhouette(picture(rgb, opaque=other)), other)
    np.testing.assert_array_equal(silhouette(picture(rgb, opaque=other, mask=~other)), ~other)


@pytest.mark.parametrize("pen", [1, 3, 4])
@pytest.mark.parametrize("ink", ["black", "white"])
def test_a_thin_outline_on_transparency_has_the_shape_that_it_encloses(pen, ink):
    corners = [(200, 100), (420, 130), (390, 640), (850, 700), (820, 900), (130, 860)]
    drawn, filled = Image.new("RGBA", (1000, 1000)), Image.new("RGB", (1000, 1000), "white")
    ImageDraw.Draw(drawn).line([*corners, corners[0]], ink, pen)
    ImageDraw.Draw(filled).polygon(corners, "black")
    np.testing.assert_allclose(cbir.describe(drawn, "zernike"), cbir.describe(filled, "zernike"), atol=0.02)


@pytest.mark.parametrize("text", ["hu", "zernike", "region-shape", "contour-shape"])
def test_a_shape_is_found_turned_scaled_moved_and_in_other_colours(text):
    stored = [vector(text, drawn(corners)) for corners in SHAPES.values()]
    for pose in (37, 50, 90 + 150j, (230, 230, 0), (0, 0, 90)), (200, 110, 130 + 125j):
        table = distances(text, [vector(text, drawn(corners, *pose)) for corners in SHAPES.values()], stored)
        nearest_other = (table + 1e9 * np.eye(len(table))).min(axis=1)
        assert (table.diagonal() < 0.5 * nearest_other).all()


def test_a_mirror_changes_only_the_sign_of_hus_last():
    rgb = drawn(SHAPES["ell"], 20)
    assert abs(vector("hu", rgb)[6]) > 0.01
    np.testing.assert_allclose(vector("hu", rgb[:, ::-1]), vector("hu", rgb) * [1, 1, 1, 1, 1, 1, -1], 1e-5)
    for text in "zernike", "region-shape", "contour-shape":
        assert distances(text, [vector(text, rgb)], [vector(text, rgb[:, ::-1])]) < 0.005


def test_hu_and_qbic_shape_agree_with_scikit_image():
    rgb = drawn(SHAPES["ell"], 20)
    (region,) = measure.regionprops(silhouette(picture(rgb)).T)  # Its first axis is then x.
    roots = vector("hu", rgb).astype(float)
    np.testing.assert_allclose(
        np.sign(roots) * np.abs(roots) ** [1, 2, 2, 2, 4, 3, 4], region.moments_hu, 1e-5
    )
    area, circularity, eccentricity, x, y, *rest = vector("qbic-shape", rgb)
    assert [area, eccentricity] == pytest.approx([region.area / 256**2, region.eccentricity])
    assert np.arctan2(y, x) / 2 == pytest.approx(region.orientation, abs=1e-5)
    assert circularity == pytest.approx(5.2**2 / 0.88 / (4 * np.pi), rel=0.05)
    assert rest == pytest.approx(roots)


@pytest.mark.parametrize("radius", [15, 100])
def test_a_disc_has_circularity_1(radius):
    assert vector("qbic-shape", drawn(CIRCLE, radius=radius))[1] == pytest.approx(1, abs=0.01)


def test_moments_on_the_disc_are_those_of_their_definitions():
    rgb = drawn(SHAPES["ell"], 20)
    y, x = np.nonzero(silhouette(picture(rgb)))
    points = x - x.mean() + 1j * (y - y.mean())
    rho, theta = np.abs(points) / np.abs(points).max(), np.angle(points)

    def moment(radial, m):
        return abs(np.mean(radial * np.exp(-1j * m * theta)))

    zernike = [
        (n + 1) / np.pi * moment(rho**m * special.eval_jacobi((n - m) // 2, m, 0, 1 - 2 * rho**2), m)
        for n in range(9)
        for m in range(n % 2, n + 1, 2)
    ]
    np.testing.assert_allclose(vector("zernike", rgb), zernike, atol=1e-4)
    art = [moment(np.cos(np.pi * n * rho), m) for m in range(12) for n in range(3)]
    np.testing.assert_allclose(vector("region-shape", rgb), art[1:], atol=1e-5)


@pytest.mark.parametrize("points", [3, 5, 7])
def test_a_star_has_a_peak_for_each_dent(points):
    places, heights = vector("contour-shape", drawn(star(points), 10))[2:].reshape(8, 2).T
    assert np.count_nonzero(heights) == points
    assert np.diff(np.sort(places[:points])) == pytest.approx(1 / points, abs=0.02)
    assert np.ptp(heights[:points]) <= 0.15 * heights[0]


@pytest.mark.parametrize("name", ["disc", "ellipse", "triangle"])
def test_a_convex_outline_has_no_peak(name):
    for degrees in 3, 10, 44:
        assert not vector("contour-shape", drawn(SHAPES[name], degrees))[2:].any()


def test_contour_distance_of_known_peaks():
    def outline(*peaks):
        return np.pad([2, 0.5, *np.ravel(peaks)], (0, 16 - 2 * len(peaks)))

    query = outline((0.1, 0.08), (0.3, 0.04))
    turned_and_mirrored, lower, lacking = (
        [(0.05, 0.08), (0.85, 0.04)],
        [(0.1, 0.07), (0.3, 0.04)],
        [(0.6, 0.08)],
    )
    stored = [outline(*peaks) for peaks in (turned_and_mirrored, lower, lacking, [])]
    assert distances("contour-shape", [query], stored)[0] == pytest.approx([0, 0.01, 0.02, 0.06], abs=1e-6)


def test_a_line_drawing_finds_the_filled_shape():
    stored = [vector("sketch", drawn(corners, paper=(0, 90, 200))) for corners in SHAPES.values()]
    stored.append(vector("sketch", noise(64, 64)))
    drawings = [drawn(corners, 4, 85, 134 + 122j, ink=(0, 0, 0), pen=2) for corners in SHAPES.values()]
    table = distances("sketch", [vector("sketch", each) for each in drawings], stored)
    assert table.argmin(axis=1).tolist() == [*range(len(SHAPES))]


def test_sketch_distance():
    maps = np.random.default_rng(0).random((3, 64, 64)) < np.reshape([0.02, 0.1, 0.4], (3, 1, 1))

    def distance(query, other):
        padded, total = np.pad(other, 4), 0
        for y, x in np.ndindex(8, 8):
            block = query[8 * y : 8 * y + 8, 8 * x : 8 * x + 8]
            windows = (padded[8 * y + down :, 8 * x + across :][:8, :8] for down, across in np.ndindex(9, 9))
            total += block.sum() * max(2 * (block & t).sum() / max(block.sum() + t.sum(), 1) for t in windows)
        return 1 - total / query.sum()

    vectors = [*map(encode, maps)]
    expected = [[distance(q, t) for t in maps] for q in maps[:2]]
    np.testing.assert_allclose(distances("sketch", vectors[:2], vectors), expected, atol=1e-6)
    assert distances("sketch", [np.zeros(256)], [np.zeros(256), vectors[0]]).tolist() == [[0, 1]]
