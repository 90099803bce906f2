"""Searching by words, with a toy joint space in which the right answers are known."""

from pathlib import Path

import numpy as np
import pytest
from tag_kit import array, xmp

import cbir


def stems(hits):
    return [Path(hit.path).stem for hit in hits]


def test_words_find_pictures(toy_index):
    with cbir.open_index(toy_index) as index:
        assert stems(index.search(text="red left", k=1)) == ["red-left"]
        answers = index.search_many([cbir.Query(text="blue right"), cbir.Query(text="green left")], k=1)
        assert [stems(hits) for hits in answers] == [["blue-right"], ["green-left"]]
        assert index.paths[index.nearest([cbir.Query(text="blue right")]).rows[0, 0]] == answers[0][0].path


@pytest.mark.parametrize("method", [None, "toy+hsv166@0.1"])
def test_words_refine_a_picture_across_the_modality_gap(toy_index, method):
    """The toy's texts lie far from its pictures, so a plain sum of the two would rank as the picture does."""
    picture = toy_index.parent / "red-left.png"
    with cbir.open_index(toy_index) as index:
        assert stems(index.search(picture, "toy", 1)) == ["red-right"]
        assert stems(index.search(picture, method, 1, text="blue")) == ["blue-left"]
        assert stems(index.search(None, method, 1, text="green", like=picture)) == ["green-left"]


def test_unwanted_words_and_pictures_steer_away(toy_index):
    with cbir.open_index(toy_index) as index:
        for side, other in ("left", "right"), ("right", "left"):
            assert stems(index.search(text="red", not_text=side, k=2)) == [f"red-{other}", f"red-{side}"]
            unliked = toy_index.parent / f"blue-{side}.png"
            assert stems(index.search(text="red", unlike=unliked, k=2)) == [f"red-{other}", f"red-{side}"]
        for color, other in ("blue", "green"), ("green", "blue"):
            assert stems(index.search(text="left", not_text=["red", color], k=1)) == [f"{other}-left"]
            hits = stems(index.search(toy_index.parent / "red-left.png", not_text=color))
            assert hits.index(f"{other}-left") < hits.index(f"{color}-left")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": " "}, "cannot be empty"),
        ({"text": "red", "not_text": [""]}, "cannot be empty"),
        ({"not_text": "red"}, "give an image, words"),
        ({"text": "red", "method": "hsv166"}, "use -d toy"),
        ({"text": "red", "method": "toy+hsv166"}, "hsv166 cannot search by words alone"),
        ({"text": "red", "color": "red"}, "not both"),
        ({"text": "red", "region": (0, 0, 5, 5)}, "needs an image"),
    ],
)
def test_bad_input(toy_index, arguments, message):
    with pytest.raises(cbir.UsageError, match=message):
        cbir.open_index(toy_index).search(**arguments)


@pytest.mark.parametrize("method", [None, "blend"])
def test_an_index_that_cannot_read_words_says_what_to_add(index, method):
    with pytest.raises(cbir.CbirError, match=r"add it: cbir index -i \S+samples.h5 -d siglip2$"):
        index.search(text="a dog", method=method)


def test_a_vector_is_searched_by_the_descriptor_of_its_length(index):
    vector = np.array(index.vectors("hsv166")[4])
    assert index.search(vector) == index.search(vector, "hsv166")
    assert index.nearest(vector[None]).rows[0, 0] == 4


@pytest.fixture
def tagged_index(toy_index):
    """Also a green picture whose keyword is `red`, and a blue one whose keyword is a name."""
    for color, keyword in ("green", "Red"), ("blue", "Zoë"):
        (toy_index.parent / f"{color}-right.xmp").write_bytes(xmp("", array("dc:subject", keyword)))
    cbir.build_index(toy_index.parent, toy_index, jobs=1)
    return cbir.open_index(toy_index)


def test_tagged_pictures_come_first(tagged_index):
    hits = tagged_index.search(text="a photo of the red")
    assert stems(hits)[2] == "green-right"
    assert [hit.note for hit in hits] == ["tagged"] * 3 + [""] * 3
    assert [hit.distance for hit in hits] == sorted(hit.distance for hit in hits)
    assert hits[0].distance == tagged_index.nearest([cbir.Query(text="a photo of the red")]).distances[0, 0]
    assert [tagged_index.search(text="a photo of the red", k=k) for k in (1, 4)] == [hits[:1], hits[:4]]
    assert stems(tagged_index.search(text="zoe", k=1)) == ["blue-right"]
    assert not any(hit.tagged for hit in tagged_index.search(text="zoe", tag="left"))
    assert not any(hit.tagged for hit in tagged_index.search(text="zoe", not_text="blue"))
    assert not any(hit.tagged for hit in tagged_index.search(hits[0], text="zoe"))


def test_tags_do_not_help_an_evaluation(tagged_index):
    hits = tagged_index.search(text="zoe")
    table = tagged_index.searcher("toy").distances([cbir.Query(text="zoe"), cbir.Query(text="nobody")])
    assert hits[0].tagged
    assert np.array_equal(*table)


def test_tags_are_found_without_a_model(tagged_index, toy_index, caplog):
    cbir.build_index(toy_index.parent, toy_index, drop="toy", jobs=1)
    (toy_index.parent / "red-left.png").unlink()
    hits = cbir.open_index(toy_index).search(text="red")
    assert [(stem, hit.tagged) for stem, hit in zip(stems(hits), hits, strict=True)] == [
        ("green-right", True),
        ("red-right", True),
    ]
    assert "searched only tags and paths" in caplog.text


def test_it_says_when_nothing_fits(tagged_index, monkeypatch, caplog):
    scale, bias = tagged_index.collection.descriptor("toy").logits
    monkeypatch.setattr("cbir.search.words.TEXT_DESCRIPTOR", "toy")
    monkeypatch.setattr("cbir.search.words.LEAST_FITTING_LOGIT", 0.03 * scale + bias)
    assert not any(hit.note for hit in tagged_index.search(text="something reddish"))
    assert [hit.note for hit in tagged_index.search(text="zoe", k=2)] == ["tagged", "poor fit"]
    assert not caplog.messages
    assert all(hit.poor for hit in tagged_index.search(text="a giraffe"))
    assert "nothing fits 'a giraffe'" in caplog.text
