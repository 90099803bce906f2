"""Searching by words, with a toy joint space in which the right answers are known."""

from pathlib import Path

import numpy as np
import pytest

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
