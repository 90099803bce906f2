"""`keypoints` as a term of a method."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.cli import run


@pytest.fixture(scope="module")
def folder(samples, tmp_path_factory):
    """One picture of each class, and `zoomed/100.png`: a small, turned, grey part of one of them."""
    folder = tmp_path_factory.mktemp("keypoints")
    for number in range(0, 1000, 100):
        shutil.copy(samples / f"{number}.jpg", folder)
    (folder / "zoomed").mkdir()
    whole = Image.open(samples / "100.jpg")
    part = whole.crop((0, 0, whole.width * 3 // 5, whole.height * 3 // 5))
    part.convert("L").rotate(90, expand=True).save(folder / "zoomed/100.png")
    cbir.build_index(folder, folder / "i.h5", ["keypoints", "hsv166"], jobs=1)
    return folder


@pytest.fixture
def index(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return cbir.open_index("i.h5")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "keypoints"},
        {"method": "hsv166+hsv166/l2+keypoints"},
        {"rerank": "expand"},
        {"rerank": "diffusion"},
        {"region": (0, 0, "100%", "90%")},
    ],
)
def test_a_verified_hit_comes_first(index, options):
    assert index.search("zoomed/100.png", "hsv166")[0].path != "100.jpg"
    first, *others = index.search("zoomed/100.png", **options)
    assert (first.path, first.matches > 7) == ("100.jpg", True)
    is_fused = options.get("method", "").count("+") > 1  # Then distances are z-scores.
    assert first.distance >= (-10 if is_fused else 0)
    assert not any(hit.matches for hit in others)
    assert first.distance < others[0].distance


def test_other_distances_keep_their_unit(index):
    plain, (_, *others) = dict(index.search("zoomed/100.png", "hsv166")), index.search("zoomed/100.png")
    lowered = sorted(plain[path] - distance for path, distance in others)
    assert lowered[len(lowered) // 2] == pytest.approx(0, abs=1e-5)  # Only rows with many votes move.
    assert -1e-5 < lowered[0] <= lowered[-1] < 0.1


def test_only_queries_by_pictures_use_keypoints_by_default(index):
    queries = {
        "hsv166/intersection+keypoints": [cbir.Query("0.jpg"), cbir.Query(like="0.jpg")],
        "hsv166/intersection": [cbir.Query(color="red"), cbir.Query(np.ones(166)), cbir.Query(0, at=(1, 1))],
    }
    for name, examples in queries.items():
        assert {index.searcher(queries=[query]).name for query in examples} == {name}


def test_liked_examples_and_outside_pictures_are_matched_too(index):
    assert index.search("0.jpg", like=["zoomed/100.png"])[0].path == "100.jpg"
    hits = index.search(Path("100.jpg").read_bytes(), k=2)
    assert [hit.path for hit in hits if hit.matches] == ["100.jpg", "zoomed/100.png"]
    assert [hit.path for hit in index.search(Path("100.jpg").read_bytes(), under="zoomed")] == [
        "zoomed/100.png"
    ]


def test_eval_and_label_use_them(index):
    truth = {"zoomed/100.png": ["100.jpg"]}
    plain, *matched = cbir.evaluate(index, truth, ["hsv166", "hsv166+keypoints", "keypoints"])
    assert plain.measures["mAP"] < 1
    assert [result.measures["mAP"] for result in matched] == [1, 1]
    examples = {f"{number}.jpg": f"class {number}" for number in range(0, 1000, 100)}
    for method in "keypoints", "hsv166+keypoints":
        assert index.label(examples, method)[-1].label == "class 100"


def test_the_command_tells_the_matches(index, capsys):
    assert run(["query", "-i", "i.h5", "zoomed/100.png", "-k2", "-fjsonl"]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["matches"], "matches" in second) == (index.search("zoomed/100.png")[0].matches, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "keypoints/l1"}, "without a metric"),
        ({"method": "keypoints@0"}, "above 0"),
        ({"method": "keypoints", "rerank": "expand"}, "add a term"),
        ({"method": "keypoints", "image": None, "color": "red"}, "not by colours"),
        ({"method": "keypoints", "image": np.ones(5)}, "a vector belongs"),
    ],
)
def test_bad_input(index, arguments, message):
    with pytest.raises(cbir.UsageError, match=message):
        index.search(**{"image": "0.jpg", **arguments})
