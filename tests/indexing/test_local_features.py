"""A variable-length descriptor goes through updates, checkpoints, shards and merging."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import fill, names, put, update

import cbir
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.base import LocalFeatures
from cbir.store import gather
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.reader import read_index

RECORD, WORDS = np.dtype([("word", "<u2"), ("place", "<u2", 2), ("bits", "<u8")]), 50


def random_features(seed, most=40):
    chance = np.random.default_rng(seed)
    features = np.zeros(chance.integers(most) * (seed % 5 > 0), RECORD)
    features["word"] = chance.integers(WORDS, size=len(features))
    features["place"] = chance.integers(1000, size=(len(features), 2))
    features["bits"] = chance.integers(1 << 62, size=len(features))
    return features


def spots(picture):
    return random_features(int(np.asarray(picture.image).sum()))


@pytest.fixture(autouse=True)
def registered():
    cbir.descriptor("spots", metric="l1", local_features=LocalFeatures(RECORD, WORDS))(spots)
    FAMILIES["spots"] = FAMILIES["spots"]._replace(module="cbir.tests")  # Forked workers inherit it.
    yield
    del FAMILIES["spots"]


def postings(inverted):
    words = np.arange(inverted.words).repeat(np.diff(inverted.starts))
    columns = words, inverted.rows, inverted.fields["place"], inverted.fields["bits"]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def expected(pictures):
    """Every feature as (word, row, place, bits), in order of word and then of row."""
    every = [(*each, row) for row, features in enumerate(pictures) for each in features.tolist()]
    return sorted(((word, row, list(place), bits) for word, place, bits, row in every), key=lambda p: p[:2])


def assert_stored(index="cbir.h5"):
    pictures = [cbir.describe(name, "spots") for name in names(index)]
    inverted = read_index(index).inverted_file("spots")
    assert postings(inverted) == expected(pictures) != []
    assert inverted.counts.tolist() == list(map(len, pictures))


@pytest.mark.parametrize("features_at_once", [30, 1 << 22])
def test_updates(features_at_once, monkeypatch):
    monkeypatch.setattr("cbir.indexing.checkpoint._FEATURES_AT_ONCE", features_at_once)
    files = fill("p", 12)
    update("p", descriptors=["hsv166", "spots"], jobs=2), assert_stored()
    files[0].unlink(), files[1].rename("p/z.jpg"), put(files[2], 30), put("p/0055.jpg", 31)
    shutil.copy(files[3], "p/copy.jpg"), shutil.copy(files[3], "p/another copy.jpg")
    assert update().described == 2
    assert_stored()


def test_shards_merge():
    fill("p", 12)
    for number in 1, 2:
        update("p", index=f"{number}.h5", descriptors="spots", shard=(number, 2))
    cbir.merge_indexes(["2.h5", "1.h5"], "cbir.h5")
    assert_stored()


@pytest.mark.parametrize("damage", [b"", b"\0" * 20])
def test_a_torn_checkpoint_resumes(damage, monkeypatch):
    fill("p", 12)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("cbir.store.publishing.Publisher.write", None)
        update("p", descriptors="spots")
    (log,) = Path("cbir.h5.checkpoint").glob("*.features")
    log.write_bytes(log.read_bytes()[:-20] + damage)
    assert 0 < update("p", descriptors="spots").described < 6
    assert_stored()
    assert not os.path.exists("cbir.h5.checkpoint")


@pytest.mark.parametrize("seed", range(12))
def test_any_choice_of_rows_is_gathered(seed, monkeypatch):
    monkeypatch.setattr(gather, "_POSTINGS_AT_ONCE", [40, 1 << 20][seed // 2 % 2])
    chance = np.random.default_rng(seed)
    pictures = [random_features(100 * seed + number) for number in range(20)]
    parts = [pictures[:12], pictures[12:13], pictures[13:]]
    sources = [InvertedFile.of(np.concatenate(part), np.array([*map(len, part)]), WORDS) for part in parts]
    origin = [np.arange(20), chance.permutation(20)[:15], chance.integers(-1, 20, size=30)][seed % 3]
    gathered = gather.gather(gather.Supply(DescriptorInfo.of(Descriptor("spots")), sources, origin))
    arrays = {name: np.zeros(*shape) for name, shape in gathered.shapes.items()}
    for name, offset, piece in gathered.pieces():
        arrays[name].reshape(-1).view("u1")[offset : offset + piece.nbytes] = piece.reshape(-1).view("u1")
    fields = {name: arrays[f"field_{name}"] for name in ("place", "bits")}
    inverted = InvertedFile(arrays["starts"], arrays["rows"], fields, arrays["counts"])
    assert postings(inverted) == expected([pictures[row] if row >= 0 else pictures[0][:0] for row in origin])
