"""Kernel weights, cells, the full correlogram, corrected light, and names for groups."""

import numpy as np
import pytest
from descriptor_kit import BLUE, RED, WHITE, flat, noise, picture, rgb64, scene, vector
from skimage.color import rgb2xyz, xyz2rgb

import cbir
from cbir.descriptors import FAMILIES, GROUPS, Descriptor, expand_groups
from cbir.descriptors.lighting import grey_world

SHARP = np.array([[1.2694, -0.0988, -0.1706], [-0.8364, 1.8006, 0.0357], [0.0297, -0.0315, 1.0018]])


def test_kernel_weights():
    """On 4×4 pixels, the inner four weigh 7/8, the eight beside them 3/8, and the corners nothing."""
    rgb = flat(BLUE, 4, 4)
    rgb[1:3, 1:3], rgb[::3, ::3] = RED, WHITE
    assert vector("kernel-hist:bins=2,norm=none", rgb).tolist() == [0, 3, 0, 0, 3.5, 0, 0, 0]


@pytest.mark.parametrize("tau", [0.05, 6])
def test_ccv_by_cells_is_the_ccv_of_each_cell(tau):
    text, rgb = f"ccv:tau={tau},blur=false,norm=none", scene()
    cells = [vector(text, cell) for band in np.split(rgb, 2) for cell in np.split(band, 3, axis=1)]
    np.testing.assert_array_equal(vector(f"{text},grid=3x2", rgb), np.ravel(cells))


def test_the_full_correlogram():
    rgb = noise(9, 11) // 128 * 128
    colors, expected = rgb64(rgb), np.zeros((2, 64, 64))
    for here, own in np.ndenumerate(colors):
        for there, other in np.ndenumerate(colors):
            if (k := np.abs(np.subtract(here, there)).max()) in (1, 3):
                expected[k // 2, other, own] += 1 / (8 * k * (colors == own).sum())
    found = vector("correlogram:distances=1x3,full=true", rgb).reshape(2, 64, 64)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    np.testing.assert_allclose(found.diagonal(0, 1, 2).ravel(), vector("correlogram:distances=1x3", rgb))


def relit(rgb, gains):
    xyz = rgb2xyz(rgb) @ (np.linalg.inv(SHARP) @ np.diag(gains) @ SHARP).T
    return np.rint(255 * xyz2rgb(xyz)).astype(np.uint8)


def test_corrected_light_undoes_a_gain_on_each_sharp_sensor():
    rgb = scene() // 2 + 60
    warm = relit(rgb, [1.2, 0.9, 0.5])
    before, after = (np.asarray(grey_world(picture(each)).image, int) for each in (rgb, warm))
    assert np.abs(before - after).max() <= 2
    assert rgb2xyz(before / 255).mean(axis=(0, 1)) == pytest.approx(0.18 * np.array([0.9505, 1, 1.089]), 0.01)
    for text, least, most in ("hsv166", 0.5, 2), ("hsv166:light=grey-world", 0, 0.1):
        assert least <= np.abs(vector(text, rgb) - vector(text, warm)).sum() < most


def test_transparent_parts_neither_count_nor_change():
    rgb, opaque = np.hstack([flat((200, 90, 30)), flat(WHITE)]), np.tile(np.arange(24) < 12, (12, 1))
    corrected = np.asarray(grey_world(picture(rgb, opaque=opaque)).image)
    np.testing.assert_array_equal(corrected, np.hstack([flat((118,) * 3), flat(WHITE)]))


def test_a_point_picks_its_corrected_colour():
    descriptor, orange = Descriptor("rgb:light=grey-world"), picture(flat((200, 90, 30)))
    assert descriptor(orange).argmax() in descriptor.family.focus(orange, 0, 0, **descriptor.options)
    assert descriptor(orange).argmax() not in FAMILIES["rgb"].focus(orange, 0, 0, **descriptor.options)


@pytest.mark.parametrize("text", ["rgb:light=grey-world", "blend:light=grey-world"])
def test_corrected_light_is_stored_and_searched_but_not_by_named_colours(text, samples, tmp_path):
    photos = sorted(samples.iterdir())[:3]
    cbir.build_index(files=photos, index=tmp_path / "i.h5", descriptors=[text], jobs=1)
    with cbir.open_index(tmp_path / "i.h5") as index:
        assert index.search(cbir.describe(photos[1], text), k=1)[0].distance == pytest.approx(0, abs=1e-6)
        with pytest.raises(cbir.UsageError, match="cannot search by colour"):
            index.search(cbir.Query(color="red"))


def test_a_plug_ins_own_light_option_comes_first():
    @cbir.descriptor("lamp", metric="l1")
    def lamp(picture, light: int = 1):
        return [light]

    try:
        assert vector("lamp:light=3", flat(RED)) == 3
    finally:
        del FAMILIES["lamp"]


def test_groups():
    assert all(name in FAMILIES for members in GROUPS.values() for name in members)
    assert not any(name in FAMILIES for name in GROUPS)
    assert all({*members} <= {*GROUPS["classic"]} for members in GROUPS.values())
    assert expand_groups(["hu", "rgb/l1", " Shapes"]) == [
        *("hu", "rgb/l1", "qbic-shape", "zernike", "region-shape", "contour-shape")
    ]
    assert len(expand_groups(["MPEG-7"])) == 8
    assert expand_groups(["shapes"], stored={"shapes"}) == ["shapes"]


def test_a_group_stands_wherever_a_descriptor_can():
    assert expand_groups(["photobook:light=grey-world"]) == [
        f"{name}:light=grey-world" for name in GROUPS["photobook"]
    ]
    assert expand_groups(["lire/l2"]) == [f"{name}/l2" for name in GROUPS["lire"]]
    assert expand_groups(["rgb/l1+photobook@2"]) == ["rgb/l1+eigenimage@2+modal-shape@2+wold@2"]
    assert expand_groups(["shapes/l1+rgb", "lire+x"], {"shapes", "lire+x"}) == ["shapes/l1+rgb", "lire+x"]


def test_a_group_is_indexed_evaluated_and_dropped(samples, tmp_path):
    path = tmp_path / "i.h5"
    cbir.build_index(samples, path, descriptors=["mpeg7", "hsv166"], jobs=1)
    with cbir.open_index(path) as index:
        results = cbir.evaluate(index, "corel", ["mpeg7"])
    assert [result.method.split("/")[0] for result in results] == [*GROUPS["mpeg7"]]
    cbir.build_index(index=path, drop=["mpeg7"])
    with cbir.open_index(path) as index:
        assert [result.method for result in cbir.evaluate(index, "corel")] == ["hsv166/intersection"]
