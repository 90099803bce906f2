"""What every classic descriptor promises."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from descriptor_kit import BLACK, BLUE, CLASSIC, RED, WHITE, flat, noise, picture, scene, vector

import cbir
from cbir.descriptors import FAMILIES, Descriptor, Light
from cbir.errors import UsageError
from cbir.images.spaces import SPACES

GOLDEN = Path(__file__).with_name("golden.npz")
VARIANTS = [
    *(f"hist:space={space},bins=3" for space in SPACES),
    "hist:space=lab,bins=4x8x8",
    "hist:space=hsv,bins=12x4x4,joint=false",
    "hist:space=lab,codebook=vga",
    "rgb:norm=none",
    "ab:space=luv",
    "neighbors:space=luv",
    "moments:space=rg",
    "ratio:edges=uniform",
    "ratio:operator=laplacian",
    "ratio:operator=directional",
    "regions:statistic=histogram",
    "gist:variant=lear",
    "scalable-color:clipped=true",
    "cedd:quantized=false",
    "fcth:quantized=false",
    "tamura:histogram=true",
    "ccv:grid=3x2",
    "correlogram:bins=2,full=true",
    "hsv166:light=grey-world",
]
ODD_PICTURES = [
    flat(BLACK),
    flat(WHITE),
    flat((9, 99, 199)),
    *(noise(*shape) for shape in [(1, 1), (1, 128), (128, 1), (2, 3)]),
]
READ_PAST_THE_MASK = {
    *("ccv", "color-regions", "gist", "iccv", "layout", "lbp", "ratio", "tiny", "wavelet", "color-layout"),
    *(
        "edge-histogram",
        "homogeneous-texture",
        "gabor",
        "cedd",
        "fcth",
        "jcd",
        "phog",
        "tamura",
        "sketch",
        "imagerover",
        "blobworld",
        "eigenimage",
        "wold",
    ),
}
# The gain and the offset of each change of light. On even values from 20 to 100 they neither round nor clip.
LIGHTS = {
    Light.INTENSITY: (2, 0),
    Light.SHIFT: (1, 70),
    Light.INTENSITY_AND_SHIFT: (2, 41),
    Light.COLOR: ((2.5, 1, 1.5), 0),
    Light.COLOR_AND_SHIFT: ((2, 1, 1.5), (10, 90, 30)),
}


@pytest.mark.parametrize("text", CLASSIC + VARIANTS)
def test_is_finite_and_of_one_length(text):
    descriptor = Descriptor(text)
    one_pixel = np.arange(60 * 84).reshape(60, 84) == 100
    masked = [picture(scene(), mask=one_pixel), picture(scene(), opaque=np.zeros((60, 84), bool))]
    for each in [*map(picture, [scene(), *ODD_PICTURES]), *masked]:
        values = descriptor(each)
        assert values.shape == (descriptor.dimensions,)
        assert values.dtype == np.float32
        assert np.isfinite(values).all()
        assert not descriptor.form.histogram or values.min() >= 0
    if descriptor.form.colors:
        assert len(descriptor.form.colors()) == descriptor.dimensions


@pytest.mark.parametrize("text", CLASSIC + VARIANTS)
def test_keeps_its_numbers(text):
    """The numbers are part of the index format. Running this file adds those of a new descriptor."""
    with np.load(GOLDEN) as stored:
        golden = stored[text]
    got = vector(text, scene())
    if Descriptor(
        text
    ).form.histogram:  # Another processor may round a pixel or two across the edge of a bin.
        assert np.abs(got - golden).sum() <= 1e-3 * golden.sum()
    else:
        np.testing.assert_allclose(got, golden, rtol=0 if text == "wavelet" else 1e-3, atol=1e-5)


@pytest.mark.parametrize("name", CLASSIC)
def test_is_at_distance_0_from_itself(name, tmp_path):
    vectors = np.array([vector(name, each) for each in [scene(), scene(seed=1), *ODD_PICTURES]])
    cbir.write_index(tmp_path / "i.h5", [f"{row}.png" for row in range(len(vectors))], {name: vectors})
    with cbir.open_index(tmp_path / "i.h5") as index:
        for row, query in enumerate(vectors):
            found = {Path(hit.path).stem: hit.distance for hit in index.search(query, k=len(vectors))}
            # Gauss normalisation puts 0 at the mean distance.
            assert found[str(row)] == pytest.approx(
                min(found.values()) if Descriptor(name).form.parts else 0, abs=1e-6
            ), row
            assert str(found[str(row)]) != "-0.0"


def test_does_not_depend_on_what_else_is_computed():
    together = picture(scene())
    for text in CLASSIC + VARIANTS:
        np.testing.assert_array_equal(Descriptor(text)(together), vector(text, scene()), text)


@pytest.mark.parametrize("name", CLASSIC)
def test_survives_the_light_changes_that_it_declares_and_no_others(name):
    dim = 20 + scene(128, 128).astype(int) * 40 // 255 * 2
    before = vector(name, dim)
    # Codes are too large to add to means.
    scale = 1 if Descriptor(name).form.encoded else np.abs(before).sum()
    for light, (gain, offset) in LIGHTS.items():
        change = np.abs(vector(name, dim * gain + offset) - before).sum() / scale
        assert change < 1e-4 if light in FAMILIES[name].invariant_to else change > 1e-2, (light, change)


@pytest.mark.parametrize(
    "text",
    [
        *(name for name in CLASSIC if FAMILIES[name].focus and name != "transformed"),
        "hist:joint=false",
        "hist:codebook=web",
        "ccv:grid=2",
        "correlogram:full=true",
    ],
)
def test_focus_sees_the_colour_at_a_point_and_not_a_far_one(text):
    descriptor = Descriptor(text)
    both = np.hstack([flat(RED, 24, 24), flat(BLUE, 24, 24)])
    chosen = descriptor.family.focus(picture(both), 30, 2, **descriptor.options)
    assert (np.diff(chosen) > 0).all()
    blue, yellow = (descriptor(picture(flat(color, 24, 24))) for color in (BLUE, (255, 255, 0)))
    assert set(np.flatnonzero(blue)) <= set(chosen)
    assert not yellow[chosen].any()


@pytest.mark.parametrize(
    "name",
    [*sorted({*CLASSIC} - READ_PAST_THE_MASK), "ccv:blur=false", "iccv:blur=false"],
)
def test_pixels_outside_the_mask_do_not_count(name):
    mask = np.tri(60, 84, dtype=bool)
    elsewhere = np.where(mask[..., None], scene(), noise(60, 84))
    np.testing.assert_array_equal(vector(name, scene(), mask=mask), vector(name, elsewhere, mask=mask))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("rgb:bins=8x8x8", "rgb"),
        ("hist:bins=5x5x5,space=LAB", "hist:space=lab,bins=5"),
        ("hist:space=rg,bins=4x4", "hist:space=rg,bins=4"),
        ("layout:grid=4x4", "layout"),
        ("rgb:light=none", "rgb"),
        ("rgb: Light = Grey-World,bins=4", "rgb:bins=4,light=grey-world"),
        ("correlogram:distances=7x5x3x1x1", "correlogram"),
        ("moments:weights=1x1x1x2x2x2x1x1x1", "moments:weights=1x2x1"),
        ("moments:space=rg,weights=1x1x2x2x1x1", "moments:space=rg,weights=1x2x1"),
        ("hist:codebook=F00-00f", "hist:codebook=ff0000-0000ff"),
    ],
)
def test_equal_parameters_have_one_name(text, name):
    assert Descriptor(text).name == name
    np.testing.assert_array_equal(vector(text, scene()), vector(name, scene()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rgb:bins=0", "from 1 to 256"),
        ("rgb:bins=8x8", "1 or 3 numbers"),
        ("rg:bins=8x8x8", "1 or 2 numbers"),
        ("hist:bins=2x3x4x5,joint=false", "1 or 3 numbers"),
        ("hist:space=cmyk", "unknown space"),
        ("ab:space=rgb", "unknown space"),
        ("hist:bins=256", "the limit is"),
        ("lch:bins=40,grid=64", "the limit is"),
        ("pyramid:bins=40", "the limit is"),
        ("correlogram:bins=40", "the limit is"),
        ("correlogram:bins=8,full=true", "the limit is"),
        ("ccv:grid=64", "the limit is"),
        ("rgb:light=warm", "unknown light"),
        ("keypoints:light=grey-world", "takes no parameters|unknown"),
        ("neighbors:bins=256", "the limit is"),
        ("layout:grid=2x3x4", "1 or 2 numbers"),
        ("ratio:bins=8", "odd"),
        ("moments:weights=1x2", "give 3"),
        ("moments:weights=0x0x0", "more than 0"),
        ("moments:weights=1x2x3x4x5x6", "3 or 9"),
        ("moments:weights=1x1x2x2x3x3", "3 or 9"),
        ("regions:bins=8", "statistic=histogram"),
        ("hist:codebook=rainbow", "hex colours"),
        ("hist:codebook=f00-ff0000", "each once"),
        ("hist:codebook=vga,bins=4", "one or the other"),
        ("hist:codebook=vga,space=transformed", "another space"),
    ],
)
def test_wrong_parameters_are_refused_before_much_memory_is_used(text, message):
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=message):
            _ = Descriptor(text).dimensions
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    kept = dict(np.load(GOLDEN)) if GOLDEN.exists() else {}
    np.savez_compressed(GOLDEN, **{text: vector(text, scene()) for text in CLASSIC + VARIANTS} | kept)
