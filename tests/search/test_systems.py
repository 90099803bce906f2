"""Queries by coloured boxes, by their arrangement, by chosen blobs, and with ImageRover's feedback."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import cbir
from cbir.cli import run
from cbir.descriptors import Descriptor
from cbir.search.colors import color_vector, paint, read_colors

SCENES = {
    "red-blue": {"red": (10, 10), "blue": (40, 10)},
    "red-blue-moved": {"red": (42, 70), "blue": (76, 66)},
    "blue-red": {"red": (40, 10), "blue": (10, 10)},
    "red-over-blue": {"red": (10, 10), "blue": (10, 50)},
    "red": {"red": (70, 40)},
    "blue": {"blue": (40, 40)},
    "green": {"green": (40, 40)},
    "red-green": {"red": (10, 70), "green": (70, 40)},
    "yellow": {"yellow": (10, 10)},
}
RED_BLUE = "red@10,10,20,20,blue@40,10,20,20"


def drawn(squares, background="white"):
    """A 300×200 picture with patches a fifth of its size, at places in percent."""
    image = Image.new("RGB", (300, 200), background)
    for color, (x, y) in squares.items():
        ImageDraw.Draw(image).rectangle((3 * x, 2 * y, 3 * x + 59, 2 * y + 39), color)
    return image


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for name, squares in SCENES.items():
        drawn(squares).save(folder / f"{name}.jpg", quality=90)
    cbir.build_index(folder, folder / "i.h5", ["visualseek", "blobworld", "layout"])
    return folder


@pytest.fixture(scope="module")
def index(folder):
    return cbir.open_index(folder / "i.h5")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A picture from outside the index, and the numbers of its red, blue and green blobs."""
    path = tmp_path_factory.mktemp("example") / "example.png"
    drawn({"red": (70, 70), "blue": (10, 60), "green": (40, 20)}, "silver").save(path)
    labels = cbir.segment(path).labels_at((100, 100))
    return path, labels[80, 80], labels[70, 20], labels[30, 50]


def near(hits, limit):
    return {Path(hit.path).stem for hit in hits if hit.distance < limit}


@pytest.mark.parametrize("method", [None, "layout"])
@pytest.mark.parametrize("name", SCENES)
def test_boxes_find_their_scene(index, name, method):
    boxes = ",".join(f"{color}@{x}%,{y}%,20%,20%" for color, (x, y) in SCENES[name].items())
    assert Path(index.search(color=boxes + ",white", method=method)[0].path).stem == name


def test_an_arrangement_is_found_anywhere_but_only_in_its_order(index):
    assert near(index.search(color=RED_BLUE), 0.08) == {"red-blue"}
    for colors in RED_BLUE, RED_BLUE + ",white":
        assert near(index.search(color=colors, relative=True), 0.2) == {"red-blue", "red-blue-moved"}
    assert near(index.search(color="red@50,0,20,20,blue@50,80,20,20", relative=True), 0.3) == {
        "red-over-blue"
    }
    assert near(index.search(color="blue@left,red@right", relative=True), 0.5) == {"blue-red"}


def test_two_boxes_of_an_arrangement_take_two_regions(index):
    assert len(near(index.search(color="red@0,0,20,20", relative=True), 0.3)) == 6
    assert not near(index.search(color="red@0,0,20,20,red@50,0,20,20", relative=True), 0.3)


def test_boxes_are_painted_with_the_smaller_on_top():
    painting = paint(read_colors("rgb(1, 2, 3)@25, 50, 50%, 25, #00f@0,0,100,100 ,lime@99.9,0,.1,100"))
    expected = np.full((96, 120, 3), (0, 0, 255))
    expected[48:72, 30:90], expected[:, -1] = (1, 2, 3), (0, 255, 0)
    np.testing.assert_array_equal(painting.image, expected)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"color": "red@10,10,20"}, "X,Y,W,H"),
        ({"color": "red@10,10,20,20; green@bottom"}, "two places"),
        ({"color": "red@left,00ff00@right"}, "# before hex"),
        ({"color": "red:30 blue:70", "method": "layout"}, "two shares"),
        ({"color": "red@-5,10,20,20"}, "X,Y,W,H"),
        ({"color": "red@0.1,0.1,0.5,0.5"}, "in percent"),
        ({"color": "red@10,10,0,20"}, "too small"),
        ({"color": "red@60,10,60,20"}, "outside"),
        ({"color": "red,blue", "relative": True}, "in places"),
        ({"color": ",".join(["red@top"] * 7), "relative": True}, "at most 6"),
        ({"color": RED_BLUE, "relative": True, "method": "layout"}, "-d visualseek"),
        ({"image": 0, "relative": True}, "needs colours"),
        ({"blobs": 1}, "whole image"),
        ({"image": 0, "blobs": 1, "region": (0, 0, 9, 9)}, "whole image"),
        ({"image": 0, "blobs": 1, "method": "layout"}, "-d blobworld"),
        ({"image": 0, "blobs": 0}, "no blob 0"),
        ({"image": 0, "blobs": "1 or 11"}, "no blob 11"),
    ],
)
def test_wrong_queries_are_refused(index, asked, message):
    with pytest.raises(cbir.UsageError, match=message):
        index.search(**asked)


@pytest.mark.parametrize(
    ("asked", "needed"),
    [({"image": 0, "blobs": 1}, "blobworld"), ({"color": RED_BLUE, "relative": True}, "visualseek")],
)
def test_an_index_without_the_descriptor_says_how_to_add_it(sample_index, asked, needed):
    with pytest.raises(cbir.CbirError, match=f"-d {needed}"):
        cbir.open_index(sample_index).search(**asked)


@pytest.mark.parametrize(
    "text", ["homogeneous-texture", "scalable-color", "color-structure", "visualseek:light=grey-world"]
)
def test_descriptors_that_would_not_find_the_colours_refuse_them(text):
    swatches = read_colors("red@center,green")
    assert color_vector(swatches, Descriptor("jcd"), adding=str).any()
    with pytest.raises(cbir.UsageError, match="cannot search by colour"):
        color_vector(swatches, Descriptor(text), adding=str)


def test_the_default_method_is_a_stored_descriptor_that_can_answer(tmp_path):
    for name, (left, right) in {"a": ("red", "blue"), "b": ("blue", "red"), "c": ("lime", "lime")}.items():
        image = Image.new("RGB", (60, 40), right)
        image.paste(left, (0, 0, 30, 40))
        image.save(tmp_path / f"{name}.png")
    cbir.build_index(tmp_path, tmp_path / "i.h5", descriptors=["mpeg7", "blobworld:light=grey-world"], jobs=1)
    with cbir.open_index(tmp_path / "i.h5") as index:
        asked = [{"color": "lime"}, {"color": "blue@left,red@right"}, {"image": 0, "blobs": "1 and 2"}]
        assert [Path(index.search(**each)[0].path).stem for each in asked] == ["c", "b", "b"]


def test_blobs_are_listed_in_full_size_pixels(example):
    path, red, *_ = example
    found = cbir.segment(path)
    blob = found.blobs[red - 1]
    assert [each.number for each in found.blobs] == [1, 2, 3, 4]
    assert blob.area == pytest.approx(0.04, abs=0.005)
    np.testing.assert_allclose(blob[3:], (210, 140, 60, 40), atol=4)
    np.testing.assert_allclose(list(bytes.fromhex(blob.color[1:])), (255, 0, 0), atol=25)


def test_blobs_combine_by_and_and_or(index, example):
    path, red, blue, green = example
    having = {color: {name for name in SCENES if color in SCENES[name]} for color in ("red", "blue", "green")}
    for choice, expected in {
        red: having["red"],
        f"{red} and {blue}": having["red"] & having["blue"],
        f"{blue} or {green}": having["blue"] | having["green"],
        f"{red} and ({blue} or {green})": having["red"] & (having["blue"] | having["green"]),
        f"{red} and {blue} or {green}": having["red"] & having["blue"] | having["green"],
    }.items():
        assert near(index.search(path, blobs=choice), 0.9) == expected, choice


@pytest.mark.parametrize(("name", "size"), [("blobworld", 64), ("blobworld:light=grey-world", None)])
def test_blobs_keep_their_numbers_whatever_the_index(folder, example, tmp_path, name, size):
    path, red, _, green = example
    cbir.build_index(folder, tmp_path / "i.h5", [name], size=size)
    hits = cbir.open_index(tmp_path / "i.h5").search(path, name, blobs=f"{red} and {green}")
    assert Path(hits[0].path).stem == "red-green"


def test_the_commands(folder, example, tmp_path, capsys):
    path, red, _, green = example
    assert not run(["blobs", str(path), "-f", "jsonl", "--draw", str(tmp_path / "blobs.png")])
    listed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert listed == [blob._asdict() for blob in cbir.segment(path).blobs]
    assert Image.open(tmp_path / "blobs.png").size == (1280, 426)
    assert run(["blobs", str(path), "--draw", str(path)]) == 2

    query = [
        "query",
        "-i",
        str(folder / "i.h5"),
        "-f",
        "paths",
        "-k",
        "1",
        "--sheet",
        str(tmp_path / "s.png"),
    ]
    assert not run([*query, str(path), "--blobs", f"{red} and {green}"])
    assert not run([*query, "--color", "blue@50,70,20,20,red@80,70,20,20", "--relative"])
    assert [Path(line).stem for line in capsys.readouterr().out.splitlines()] == ["red-green", "blue-red"]


def test_imagerovers_feedback_attends_to_the_part_that_the_liked_share(tmp_path):
    """The first ten rows are alike in two parts of twelve. Moving the query alone does not find them."""
    random = np.random.default_rng(0)
    vectors = random.random((300, 12, 64)) * random.random((300, 12, 1))
    vectors[:10, 3:5] = vectors[0, 3:5] + 0.01 * random.random((10, 2, 64))
    names = [f"{row:03}.png" for row in range(300)]
    cbir.write_index(tmp_path / "i.h5", names, {"imagerover": vectors.reshape(300, -1)})
    index = cbir.open_index(tmp_path / "i.h5")

    def found(method):
        return np.count_nonzero(index.nearest([cbir.Query(0, like=[1, 2, 3])], method, 6).rows < 10)

    assert found("imagerover/imagerover") == 6 > found("imagerover/l1")


def test_imagerovers_feedback_helps_in_eval(samples, tmp_path):
    cbir.build_index(samples, tmp_path / "i.h5", ["imagerover"])
    _, result = cbir.evaluate(
        cbir.open_index(tmp_path / "i.h5"), "corel", "imagerover/imagerover", feedback=1
    )
    assert result.comparison.difference > 0.1
