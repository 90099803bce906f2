"""Indexes from vectors computed elsewhere."""

import os
from pathlib import Path

import numpy as np
import pytest
from photo_kit import contents, fill, names, put, update

import cbir
from cbir.store.reader import Store


def stored(descriptor):
    return Store("cbir.h5").matrices[descriptor].values.T


def test_rows_are_stored_in_path_order():
    paths = [f"folder {number % 3000}/{number}.jpg" for number in range(6000)]
    matrix = np.random.default_rng(0).normal(size=(6000, 3))
    cbir.write_index("cbir.h5", paths, {"mine": matrix})
    assert names() == sorted(paths)
    assert np.array_equal(stored("mine"), matrix[np.argsort(paths)].astype("f4"))


@pytest.mark.parametrize(
    ("paths", "vectors"),
    [
        (["a", "./a"], {"mine": np.ones((2, 3))}),
        (["a", "b"], {"mine": np.ones((3, 2))}),
        (["a"], {"mine": [[np.nan]]}),
        (["a"], {"hsv166": np.ones((1, 3))}),
        (["a"], {"my/own": np.ones((1, 3))}),
        (["a"], {}),
    ],
)
def test_bad_arguments_write_nothing(paths, vectors):
    with pytest.raises(cbir.UsageError):
        cbir.write_index("cbir.h5", paths, vectors)
    assert not os.path.exists("cbir.h5")


@pytest.mark.parametrize("folders", [[], ["p"]])
def test_an_update_keeps_the_given_vectors_of_untouched_files(folders):
    files, given = fill("p", 3), np.eye(3, 166)
    cbir.write_index("cbir.h5", files, {"hsv166": given})
    put(files[2], 9)
    assert update(*folders).described == 1
    assert np.array_equal(stored("hsv166"), [*given[:2], cbir.describe(files[2], "hsv166")])


def test_a_descriptor_is_added_beside_foreign_vectors():
    files = [*fill("p", 2), put("p/no suffix", 5)]
    cbir.write_index("cbir.h5", files, {"mine": np.eye(3)})
    assert update(descriptors="hsv166").described == 3
    files[0].rename("p/renamed.jpg")
    assert update(files=["p/renamed.jpg"]).moved == 1
    assert np.array_equal(stored("mine"), np.eye(3)[[1, 2, 0]])
    before = contents()
    with pytest.raises(cbir.CbirError, match="computed elsewhere"):
        update(files=[put("p/new.jpg", 7)])
    assert contents() == before


def test_rows_that_name_no_file_outlive_an_update():
    Path("ids").mkdir()
    cbir.write_index("cbir.h5", ["ids/a", "gone/b.jpg"], {"hsv166": np.eye(2, 166)})
    fill("p", 1)
    assert update("p").added == 1
    assert names() == ["gone/b.jpg", "ids/a", "p/000.jpg"]
    assert update(prune=True).removed == 2
