"""The index file: its layout, and what becomes of damaged, foreign and read-only ones."""

import os
import random
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from photo_kit import cli, contents, fill, names, put, unprivileged, update

import cbir
from cbir.store.layout import VERSION

ROOT = Path(__file__).parents[2]


@pytest.fixture
def index():
    fill("photos", 4), Path("photos/empty.jpg").touch()
    update("photos", descriptors=["hsv166", "moments"])
    return Path("cbir.h5")


def test_the_documented_example_reads_it(index):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/index-format.md").read_text(), re.DOTALL)[1]
    exec(example, found := {})
    assert list(map(os.path.relpath, found["paths"])) == names()
    assert np.array_equal(found["vectors"], [cbir.describe(path, "hsv166") for path in found["paths"]])


def test_matrices_are_dimension_major_contiguous_and_aligned(index):
    with h5py.File(index) as hdf:
        for name in "hsv166", "moments":
            matrix = hdf["descriptors"][name]["matrix"]
            assert (matrix.dtype, matrix.shape[1], matrix.chunks) == ("<f4", 4, None)
            assert matrix.id.get_offset() % 64 == 0


def test_a_changed_byte_is_noticed_or_harmless(index):
    whole, expected, chance, noticed = index.read_bytes(), contents(), random.Random(0), 0
    for place in chance.sample(range(len(whole)), 400):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << chance.randrange(8)
        index.unlink(), index.write_bytes(damaged)
        try:
            assert contents() == expected, place
        except cbir.CbirError as error:
            assert "left as it is" in str(error)
            noticed += 1
    assert noticed > 100


def test_a_damaged_block_of_a_large_index_never_changes_an_answer(monkeypatch):
    monkeypatch.setattr("cbir.store.layout._PIECE", 1 << 16)  # So that it is hashed in pieces, on threads.
    chance = np.random.default_rng(0)
    vectors = {name: chance.random((3000, 16)) for name in ("used", "other")}
    cbir.write_index("cbir.h5", [f"folder {row}/a.jpg" for row in range(3000)], vectors)

    def answer():
        with cbir.open_index("cbir.h5") as index:
            return index.search(vectors["used"][0], "used", k=200)

    whole, expected, outcomes = Path("cbir.h5").read_bytes(), answer(), []
    for start in range(0, len(whole) - 4096, 3 * 4096):
        os.remove("cbir.h5")
        Path("cbir.h5").write_bytes(whole[:start] + chance.bytes(4096) + whole[start + 4096 :])
        try:
            outcomes.append(answer() == expected)
        except cbir.CbirError as error:
            outcomes.append("left as it is" in str(error) and "refused")
    assert set(outcomes) == {True, "refused"}  # Damage to the other descriptor does no harm.


@pytest.mark.parametrize("kind", ["cut", "cut early", "newer", "text", "empty", "other HDF5"])
def test_what_cannot_be_read_is_left_as_it_is(index, kind, capsys):
    shutil.copy(index, "good.h5")
    if kind in ("newer", "other HDF5"):
        with h5py.File(index, "r+" if kind == "newer" else "w") as hdf:
            hdf.attrs["version"] = VERSION + 1
    else:
        whole = index.read_bytes()
        index.write_bytes(
            {"cut": whole[:-1], "cut early": whole[:40], "text": b"a diary", "empty": b""}[kind]
        )
    before = index.read_bytes()
    message = {"cut": "damaged", "cut early": "damaged", "newer": "upgrade cbir"}.get(
        kind, "not a cbir index"
    )
    for command in ["index", "photos"], ["info"], ["query", "photos/000.jpg"], ["merge", "good.h5"]:
        assert cli(*command) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    with pytest.raises(cbir.CbirError, match=message):
        cbir.write_index(index, ["a"], {"mine": [[1]]})
    assert index.read_bytes() == before


@pytest.mark.parametrize("locked", ["cbir.h5", "."])
def test_a_read_only_index_is_searched_and_not_updated(index, locked, capsys):
    before = index.read_bytes()
    put("photos/new.jpg", 9)
    assert cli("query", "photos/000.jpg") == 0  # Imports what the other user may be unable to.
    os.chmod(locked, 0o555)
    with unprivileged():
        assert (cli("query", "photos/000.jpg"), cli("index")) == (0, 1)
    assert "cannot write cbir.h5" in capsys.readouterr().err
    assert index.read_bytes() == before


def test_an_update_keeps_the_permissions_and_any_link_to_the_index(index):
    index.chmod(0o600), os.symlink(index, "link.h5"), put("photos/new.jpg", 9)
    update(index="link.h5")
    assert (len(names()), index.stat().st_mode & 0o777, os.path.islink("link.h5")) == (5, 0o600, True)
