"""Regions, masks, points, colours and examples."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.search.colors import paint, read_colors

RED, NAVY, SKY, GREEN, GREY = (204, 51, 51), (0, 0, 128), (135, 206, 235), (0, 128, 0), (128, 128, 128)


def bands(*parts):
    return np.vstack([np.full((rows, 100, 3), color, np.uint8) for color, rows in parts])


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    pictures = {
        "mostly-red": bands((RED, 60), (NAVY, 40)),
        "mostly-navy": bands((RED, 15), (NAVY, 85)),
        "red": bands((RED, 100)),
        "meadow": bands((SKY, 50), (GREEN, 50)),
        "meadow-upside-down": bands((GREEN, 50), (SKY, 50)),
        "red-on-grey": bands((GREY, 70), (RED, 30)),
        "grey": bands((GREY, 100)),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    cbir.build_index(
        folder, folder / "i.h5", ["blend", "hsv166", "lch", "layout", "color-regions", "spread", "wavelet"]
    )
    return cbir.open_index(folder / "i.h5")


def first(index, *arguments, **options):
    return Path(index.search(*arguments, **options)[0].path).stem


@pytest.fixture
def collage(samples):
    halves = [np.asarray(Image.open(samples / name).resize((200, 150))) for name in ("100.jpg", "300.jpg")]
    return np.hstack(halves)


@pytest.mark.parametrize("method", ["blend", "hsv166", "lch+lbp"])
def test_a_region_is_the_cropped_picture(index, collage, method):
    assert index.search(collage, method, region=(200, 10, 190, 140)) == index.search(
        collage[10:, 200:390], method
    )
    assert first(index, collage, method, region=(200, 0, 200, 150)) == "300"


@pytest.mark.parametrize("method", ["blend", "hsv166", "layout"])
def test_what_lies_outside_a_mask_does_not_matter(index, collage, method):
    y, x = np.indices(collage.shape[:2])
    oval = ((x - 100) / 100) ** 2 + ((y - 75) / 75) ** 2 < 1
    hits = index.search(collage, method, mask=oval)
    assert Path(hits[0].path).stem.startswith("10")
    assert index.search(np.where(oval[..., None], collage, 0), method, mask=oval.astype(np.uint8)) == hits
    assert index.search(collage, method, mask=np.dstack([0 * collage, oval.astype(np.uint8) * 255])) == hits


def test_a_point_compares_only_its_colour(flags):
    query = bands((GREEN, 70), (RED, 30))
    assert flags.search(query, "hsv166", at=(50, 90))[0].distance == 0
    assert (
        first(flags, query, "hsv166", at=(50, 90))
        == first(flags, query, "spread", at=(50, 90))
        == "red-on-grey"
    )
    assert first(flags, query, "hsv166", at=(50, 10)) == "meadow-upside-down"
    assert first(flags, query, "layout", at=(50, 90)) == "red"


@pytest.mark.parametrize("method", [None, "lch", "layout", "hsv166/emd"])
def test_colours_with_shares(flags, method):
    assert first(flags, None, method, color="#c33:60,navy:40") == "mostly-red"
    assert first(flags, None, method, color="rgb(204, 51, 51):15, navy") == "mostly-navy"


@pytest.mark.parametrize("method", [None, "blend", "layout", "color-regions", "wavelet"])
def test_colours_in_places(flags, method):
    assert first(flags, None, method, color="skyblue@top,green@bottom") == "meadow"
    assert first(flags, None, method, color="green@top,Sky Blue@bottom") == "meadow-upside-down"


def test_a_painting_has_its_shares():
    planes = paint(read_colors("red:25,blue")).planes
    assert (planes[0] == 255).mean() == 0.25
    assert (planes[2] == 255).mean() == 0.75
    assert paint(read_colors("red@top-left")).mask.mean() == 0.25


def test_a_rough_painting_finds_its_photo(index, samples):
    daubs = Image.open(samples / "300.jpg").resize((24, 16)).quantize(6).convert("RGB").resize((240, 160), 0)
    assert first(index, daubs, "wavelet/wavelet:weights=painted") == "300"


@pytest.mark.parametrize("method", ["blend", "hsv166", "wavelet", "iccv", "hsv166+lbp"])
def test_examples_steer_the_results(index, samples, method):
    liked = [samples / f"{n}.jpg" for n in (300, 301, 302)]

    def standing(query, **examples):
        hits = [Path(hit.path).name for hit in index.search(samples / query, method, 100, **examples)]
        assert not {path.name for paths in examples.values() for path in paths} & set(hits)
        others = [name for name in hits if samples / name not in liked]
        return np.mean([others.index(f"{n}.jpg") for n in range(303, 310)])

    assert standing("100.jpg", like=liked) < standing("100.jpg")
    assert standing("200.jpg", unlike=liked) > standing("200.jpg")


def test_feedback_trusts_the_descriptor_that_tells_the_examples_apart(tmp_path):
    random = np.random.default_rng(0)
    signal = np.repeat([[0], [1]], 100, axis=0) + random.normal(0, 0.05, (200, 1))
    paths = [tmp_path / f"{n:03}" for n in range(200)]
    cbir.write_index(tmp_path / "i.h5", paths, {"signal": signal, "noise": random.normal(size=(200, 20))})
    with cbir.open_index(tmp_path / "i.h5") as index:
        plain, taught = (
            sum(
                int(Path(hit.path).name) < 100
                for hit in index.search(paths[0], "signal+noise@2", 80, **examples)
            )
            for examples in ({}, {"like": paths[1:9], "unlike": paths[100:108]})
        )
    assert plain < 72 < 76 < taught


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"region": (50, 50, 80, 10)}, "outside the 100×100 picture"),
        ({"region": (-1, 0, 10, 10)}, "outside"),
        ({"region": (5, 5, 0, 10)}, "empty"),
        ({"at": (100, 3)}, "outside"),
        ({"mask": np.zeros((100, 100))}, "no pixel"),
        ({"mask": np.ones((30, 100))}, "mask is 100×30"),
        ({"color": "red"}, "not both"),
        ({"image": None, "color": "navvy"}, "did you mean 'navy'"),
        ({"image": None, "color": ""}, "unknown color"),
        ({"image": None, "color": "red:0"}, "above 0"),
        ({"image": None, "color": "red@tpo"}, "did you mean 'top'"),
        ({"image": None, "color": "red@top", "method": "hsv166"}, "cannot tell top from bottom"),
        ({"image": None, "color": "red@left,blue@right", "method": "blend"}, "cannot tell left from right"),
        ({"image": None, "unlike": [np.ones((4, 4))]}, "give an image"),
    ],
)
def test_bad_input(flags, arguments, message):
    with pytest.raises(cbir.UsageError, match=message):
        flags.search(**{"image": bands((RED, 100)), **arguments})


def test_a_colour_blind_descriptor_refuses_colours(index):
    with pytest.raises(cbir.UsageError, match="cannot search by colour"):
        index.search(color="navy", method="lbp")


@pytest.mark.parametrize("color", ["red", "grey"])
def test_colours_work_with_the_default_descriptor(flags, color):
    assert color in first(flags, None, "blend", color={"red": "#c33"}.get(color, color))


def test_one_example_may_stand_for_a_list(index, samples):
    path = samples / "1.jpg"
    pixels, hit = np.asarray(Image.open(path)), index.search(path, include_self=True)[0]
    for one in path, str(path), pixels, Image.open(path), cbir.describe(path), hit, np.int64(3):
        assert index.search(samples / "100.jpg", like=one) == index.search(
            cbir.Query(samples / "100.jpg", like=[one])
        )
        assert index.search_many(one) == [index.search(one)]


@pytest.mark.parametrize("method", ["blend", "hsv166"])
@pytest.mark.parametrize("size", [(128, 128), (166, 100), (90, 60)])
def test_a_grey_array_is_one_example_even_if_it_is_as_wide_as_a_vector(index, samples, method, size):
    grey = np.asarray(Image.open(samples / "300.jpg").convert("L").resize(size))
    expected = index.search(samples / "100.jpg", method, like=Image.fromarray(grey))
    assert index.search(samples / "100.jpg", method, like=grey) == expected
    assert index.search(samples / "100.jpg", method, like=grey / 255) == expected


@pytest.mark.parametrize("method", ["blend", "hsv166", "layout"])
def test_a_stack_of_vectors_is_several_examples(index, method):
    vectors = index.vectors(method)[30:34]
    assert index.search(0, method, like=vectors) == index.search(0, method, like=list(vectors))


def test_unliked_examples_push_the_query_away(tmp_path):
    """Rocchio moves the query from 0, away from an unliked 4, to 1.25 × 0 − 0.25 × 4 = −1."""
    places = {"query": 0, "unliked": 4, "towards": 0.5, "away": -1}
    cbir.write_index(tmp_path / "i.h5", list(places), {"line": np.array([*places.values()])[:, None]})
    with cbir.open_index(tmp_path / "i.h5") as index:
        assert index.search("query", k=2) == [("towards", 0.5), ("away", 1)]
        assert index.search("query", unlike="unliked") == [("away", 0), ("towards", 1.5)]
