import gist_oracle
import numpy as np
import pytest
from descriptor_kit import flat, noise, scene, vector
from PIL import Image


@pytest.mark.parametrize(
    "rgb", [scene(128, 128), scene(171, 256), noise(90, 50)], ids=["square", "wide", "small"]
)
def test_gist_agrees_with_full_size_ffts(rgb):
    np.testing.assert_allclose(vector("gist", rgb), gist_oracle.gist(rgb), rtol=0.01)


@pytest.mark.parametrize(("blocks", "tolerance"), [(2, 0.01), (8, 2e-4)])
def test_gist_takes_other_blocks(blocks, tolerance):
    expected = gist_oracle.gist(scene(), blocks)
    np.testing.assert_allclose(vector(f"gist:blocks={blocks}", scene()), expected, rtol=tolerance)


def test_gist_finds_the_scale_orientation_and_place_of_stripes():
    rgb = flat(128, 128, 128)
    rgb[:32, 96:] = (128 + 100 * np.sin(2 * np.pi * 0.3 / 1.85 * np.arange(32)))[:, None, None]
    assert np.unravel_index(vector("gist", rgb).argmax(), (4, 8, 4, 4)) == (1, 4, 3, 0)


def test_gist_of_a_flat_picture_is_zero():
    assert not vector("gist", flat((9, 99, 200), 77, 201)).any()


@pytest.mark.parametrize(("blocks", "name"), [(4, "no_arg"), (2, "nblocks2")])
def test_gist_reproduces_lears_program(shared_data, blocks, name):
    with Image.open(shared_data / "gist-reference" / "scene.ppm") as image:
        got = vector(f"gist:variant=lear,blocks={blocks}", image)
    np.testing.assert_allclose(
        got, np.loadtxt(shared_data / "gist-reference" / f"scene.{name}.result"), atol=1e-4
    )


def naive_lbp(luma):
    uniform = [code for code in range(256) if f"{code:08b}{code >> 7}".count("01") <= 1]
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    padded, counts = np.pad(luma, 1, "edge"), np.zeros(59)
    for (y, x), own in np.ndenumerate(luma):
        code = sum(
            2**bit for bit, (down, across) in enumerate(ring) if padded[y + 1 + down, x + 1 + across] >= own
        )
        counts[uniform.index(code) if code in uniform else 58] += 1
    return counts / luma.size


def test_lbp_follows_its_definition():
    rgb = scene(24, 32)
    luma = rgb @ [299, 587, 114]
    expected = [naive_lbp(luma.reshape(24 // k, k, -1, k).sum((1, 3))) / 3 for k in (1, 2, 4)]
    np.testing.assert_allclose(vector("lbp", rgb), np.ravel(expected), rtol=1e-6)


def test_lbp_counts_only_the_mask():
    counts = vector("lbp:norm=none", scene(24, 32), mask=np.indices((24, 32))[0] < 8)
    assert counts.reshape(3, 59).sum(1).tolist() == [256, 64, 16]
