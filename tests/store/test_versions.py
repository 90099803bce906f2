"""Indexes that released versions wrote open whole, and migrate on their next update."""

import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from photo_kit import clean_build, cli, contents, names, put, update

import cbir
from cbir.store.layout import VERSION
from cbir.store.reader import read_index

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=sorted(folder.name for folder in FIXTURES.glob("version*")))
def version(request):
    shutil.copytree(FIXTURES / request.param, ".", dirs_exist_ok=True)
    return int(request.param.removeprefix("version"))


def assert_like_a_clean_build(index, *folders, **settings):
    ours = contents(index)
    clean = clean_build(*folders, descriptors=list(read_index(index).descriptors), **settings)
    for name, vectors in ours.pop("vectors").items():
        assert np.frombuffer(vectors, "f4") == pytest.approx(
            np.frombuffer(clean["vectors"][name], "f4"), abs=1e-4
        )
    assert ours.items() <= clean.items()


def test_it_is_searched_as_it_is(version):
    with cbir.open_index("cbir.h5") as index, h5py.File("cbir.h5") as hdf:
        assert index.search("photos/2.png", "hsv166", k=1)[0].path == "photos/2-darker.png"
        assert np.array_equal(index.vectors("moments"), hdf["descriptors/moments/matrix"][:].T)
        assert list(index.skipped) == ["photos/empty.png"]
    assert read_index("cbir.h5").version == version


def test_an_update_migrates_it_without_decoding_what_it_holds(version):
    before = contents()
    assert update()[:5] == (0, 0, 0, 0, 4)
    assert (contents(), read_index("cbir.h5").version) == (before, VERSION)
    put("photos/new.jpg", 9)
    assert update().described == 1
    assert_like_a_clean_build("cbir.h5", "photos")


def test_it_migrates_with_its_drive_unplugged(version):
    before = contents()
    os.rename("photos", "away")
    assert update().unchanged == 4
    assert contents()["vectors"] == before["vectors"]


def test_what_was_misread_or_skipped_is_read_and_what_was_excluded_is_not(version):
    summary = update(index="merged.h5")
    assert (summary.added, summary.updated, summary.described) == ((1, 1, 2) if version == 1 else (0, 0, 0))
    assert_like_a_clean_build("merged.h5", "hard", "other", exclude="hard/private")
    os.rename("hard", "moved")
    assert update("moved", index="merged.h5")[:5] == (0, 0, 3, 0, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="workers inherit the patch by forking")
@pytest.mark.parametrize("transient", [False, True])
def test_a_misread_file_that_proves_damaged_loses_its_wrong_vector(transient, monkeypatch):
    def refuse(file, *_):
        raise cbir.ImageError("", "refused", transient=transient)

    shutil.copytree(FIXTURES / "version1", ".", dirs_exist_ok=True)
    monkeypatch.setattr("cbir.indexing.extraction.decode", refuse)
    monkeypatch.setattr("cbir.indexing.workers._may_fork", lambda: True)
    assert update(index="merged.h5").skipped["hard/white-logo.png"] == "refused"
    assert ("hard/white-logo.png" in names("merged.h5")) == transient


def test_users_own_vectors_stay_their_own(version):
    with cbir.open_index("own.h5") as index:
        assert index.search(np.array([0.0, 3, 0]), k=1) == [("photos/1.png", 2)]
    (info,) = read_index("own.h5").descriptors.values()
    assert (info.origin, info.metric, len(names("own.h5"))) == ("imported", "l2", 3)


def test_damage_is_noticed(version):
    with h5py.File("cbir.h5") as hdf:
        offset = hdf["descriptors/hsv166/matrix"].id.get_offset()
    with open("cbir.h5", "r+b") as file:
        file.seek(offset), file.write(b"\1")
    assert cli("query", "photos/2.png", "-d", "hsv166") == 1


@pytest.fixture
def more(version):
    if version == 1:
        pytest.skip("version 1 had no local features, and set nothing aside")


def test_local_features_and_thumbnails_are_those_of_a_clean_build(more):
    def stored(index):
        inverted = read_index(index).inverted_file("keypoints")
        return [
            each.tobytes() for each in (inverted.thumbnails, inverted.counts, inverted.starts, inverted.rows)
        ]

    update("more/photos", index="clean.h5", descriptors="keypoints")
    assert stored("more/keypoints.h5") == stored("clean.h5")
    assert update(index="more/keypoints.h5").described == 0
    assert stored("more/keypoints.h5") == stored("clean.h5")


def test_a_vector_that_was_set_aside_comes_back(more):
    os.rename("more/photos/2.jpg", "away.jpg"), update(index="more/aside.h5")
    assert not os.path.exists("more/aside.h5.checkpoint")
    os.rename("away.jpg", "more/photos/2.jpg"), update(index="more/aside.h5")
    assert np.array_equal(cbir.open_index("more/aside.h5").vectors("mine"), np.eye(3))


def test_names_in_the_spelling_of_version_2_are_found_and_imported_as_they_were_typed():
    typed = ["s3://bucket/a.jpg", "sku-1"]
    cbir.write_index("names.h5", [os.path.normpath(typed[0]), os.path.abspath(typed[1])], {"mine": np.eye(2)})
    assert [cbir.open_index("names.h5").row_of(name) for name in typed] == [1, 0]
    assert cbir.import_vectors("other", [[5], [6]], typed, "names.h5") == 2
    with cbir.open_index("names.h5") as index:
        assert (index.paths, index.vectors("mine").tolist()) == (typed, [[1, 0], [0, 1]])
