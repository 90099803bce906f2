"""What `cbir query` searches by: folders, lists, vectors and words."""

import json
import shlex
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from model_kit import downloaded
from toy_model import toy_index  # noqa: F401

import cbir
from cbir.cli import run
from cbir.models.siglip2 import SIGLIP2


@pytest.fixture
def answers(sample_index, tmp_path, monkeypatch, capsys):
    """Each query's name with the name of its best hit."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CBIR_INDEX", str(sample_index))

    def query(*arguments):
        assert run(["query", "-k1", "-fjsonl", *map(str, arguments)]) == 0
        hits = map(json.loads, capsys.readouterr().out.splitlines())
        return [(hit["query"], Path(hit["path"]).name) for hit in hits]

    return query


def test_folders_and_lists_of_files(answers, samples, capsys):
    Path("card/more").mkdir(parents=True)
    Path("empty").mkdir()
    for name in "card/1.jpg", "card/more/200.jpg", "card/.hidden.jpg", "card/notes.txt", "300.jpg":
        shutil.copy(samples / (Path(name).name if Path(name).stem.isdigit() else "0.jpg"), name)
    expected = [("300.jpg", "300.jpg"), ("card/1.jpg", "1.jpg"), ("card/more/200.jpg", "200.jpg")]
    assert answers("300.jpg", "card") == expected
    Path("list").write_bytes(b"card/1.jpg\r\ncard/notes.txt\r\ncard/more/200.jpg\r\n")
    assert answers("300.jpg", "--files-from", "list") == expected
    Path("list").write_bytes(b"")
    assert answers("--files-from", "list") == []
    assert run(["query", "empty"]) == 1
    assert "no pictures in empty" in capsys.readouterr().err


def test_vectors(answers, sample_index):
    index = cbir.open_index(sample_index)
    np.save("one.npy", index.vectors("hsv166")[0].astype(">f8"))
    np.save("two.npy", index.vectors("blend")[:2])
    assert answers("one.npy", "-dhsv166", "--html", "page.html", "--sheet", "s.png") == [("one.npy", "0.jpg")]
    assert answers("two.npy", "-dblend") == [("two.npy[0]", "0.jpg"), ("two.npy[1]", "1.jpg")]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((2, 3, 4)), "its shape is (2, 3, 4)"),
        (np.ones(128), "choose with -d"),
        (np.ones((2, 7)), "must be 128 finite numbers"),
        (np.array([{}]), "not an array of numbers"),
        (None, "No such file"),
    ],
)
def test_wrong_vectors(answers, capsys, array, message):
    if array is not None:
        np.save("wrong.npy", array)
    assert run(["query", "wrong.npy"]) > 0
    assert message in capsys.readouterr().err


def test_words(answers, toy_index, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CBIR_INDEX", str(toy_index))
    assert answers("--text", "red left", "--text", "blue", "--not", "left") == [
        ("red left", "red-left.png"),
        ("blue", "blue-right.png"),
    ]
    assert answers("red-left.png", "--text", "blue") == [("red-left.png", "blue-left.png")]
    assert answers("red-left.png", "--text", "blue", "--text", "green") == [
        ("red-left.png + blue", "blue-left.png"),
        ("red-left.png + green", "green-left.png"),
    ]


def test_the_page_of_a_text_query_asks_it_again(answers, toy_index):  # noqa: F811
    words = "-<b>'blue'</b>"
    first = answers("-i", toy_index, "--text=red", f"--text={words}", "--not", "left", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "<b>" not in page
    command = unescape(page.split('data-command="')[2].split('"')[0])
    assert answers(*shlex.split(command)[2:]) == first[1:] == [(words, "blue-right.png")]


def test_siglip2_reads_words(answers, samples):
    downloaded(SIGLIP2)
    cbir.build_index([samples / f"{n}.jpg" for n in (0, 100, 200)], "words.h5", ["blend", "siglip2"], jobs=1)
    expected = {"a cup of coffee": "100.jpg", "un gato": "0.jpg", "Astronautin": "200.jpg"}
    assert dict(answers("-i", "words.h5", *(f"--text={words}" for words in expected))) == expected
