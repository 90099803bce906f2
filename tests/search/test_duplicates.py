import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.spatial.distance import cdist

import cbir
from cbir.search import linking


def grouped(tmp_path, vectors, **options):
    cbir.write_index(
        tmp_path / "i.h5", [tmp_path / f"{n:05}" for n in range(len(vectors))], {"mine": vectors}
    )
    with cbir.open_index(tmp_path / "i.h5") as index:
        return [[int(Path(path).name) for path in group.paths] for group in index.duplicates(**options)]


def test_copies_are_grouped_with_the_best_first_and_other_views_are_not(samples, tmp_path):
    photos = shutil.copytree(
        samples, tmp_path / "photos", ignore=lambda _, names: [n for n in names if n[-5] not in "037"]
    )
    for number in 100, 300, 500:
        original = Image.open(photos / f"{number}.jpg")
        original.resize((original.width * 3 // 4, original.height * 3 // 4)).save(
            photos / f"0-small-{number}.png"
        )
        original.save(photos / f"0-poor-{number}.jpg", quality=45)
        ImageEnhance.Brightness(original).enhance(1.06).save(photos / f"0-bright-{number}.jpg", quality=60)
        shutil.copy(photos / f"{number}.jpg", photos / f"same-{number}.jpg")
    cbir.build_index(photos, tmp_path / "i.h5")
    groups = cbir.open_index(tmp_path / "i.h5").duplicates()
    assert [[Path(path).stem for path in group.paths] for group in groups] == [
        [f"{n}", f"same-{n}", f"0-bright-{n}", f"0-poor-{n}", f"0-small-{n}"] for n in (100, 300, 500)
    ]
    assert [copy.identical for copy in groups[0].copies] == [True, True, False, False, False]


def test_groups_do_not_chain(tmp_path):
    assert grouped(tmp_path, np.arange(7)[:, None], threshold=1) == [[0, 1], [2, 3], [4, 5]]
    assert grouped(tmp_path, [[0], [-0.9], [0.8]], threshold=1) == [[0, 2]]


@pytest.mark.parametrize(
    ("metric", "scipy_name"), [("l2", "euclidean"), ("cosine", "cosine"), ("l1", "cityblock")]
)
def test_groups_are_tight_and_leave_no_pair_out(tmp_path, monkeypatch, metric, scipy_name):
    monkeypatch.setattr(linking, "_BLOCK", 64)
    monkeypatch.setattr(linking, "_MOST_LINKS", 10)
    vectors = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    distances = cdist(vectors, vectors, scipy_name)
    threshold = np.quantile(distances, 0.012)
    groups = grouped(tmp_path, vectors, metric=metric, threshold=threshold)
    members = [row for group in groups for row in group]
    assert len(members) == len(set(members)) > 100
    assert all(distances[pair] <= threshold for group in groups for pair in combinations(group, 2))
    assert all(distances[pair] > threshold for pair in combinations(set(range(400)) - set(members), 2))


def test_many_equal_images_and_none(tmp_path):
    assert grouped(tmp_path, np.ones((2500, 3)), threshold=0) == [list(range(2500))]
    assert grouped(tmp_path, np.eye(3), threshold=0) == []
    assert grouped(tmp_path, np.ones((0, 3)), threshold=0) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lch"}, "give a --threshold"),
        ({"method": "lch+lbp"}, "fused"),
        ({"threshold": -1}, "0 or more"),
    ],
)
def test_bad_input(index, options, message):
    with pytest.raises(cbir.UsageError, match=message):
        index.duplicates(**options)


def test_a_file_that_has_gone_is_no_copy(samples, tmp_path, caplog):
    for name in "Copy of IMG.jpg", "IMG (1).jpg", "IMG.jpg":
        shutil.copy(samples / "0.jpg", tmp_path / name)
    cbir.build_index(tmp_path, tmp_path / "i.h5")
    index = cbir.open_index(tmp_path / "i.h5")
    assert Path(index.duplicates()[0].paths[0]).name == "IMG.jpg"
    (tmp_path / "IMG.jpg").unlink()
    shutil.copy(samples / "100.jpg", tmp_path / "IMG (1).jpg")
    assert index.duplicates() == []
    assert "2 files now missing or changed" in caplog.text


def test_equal_vectors_of_unlike_pictures_are_no_copies(samples, tmp_path):
    original = Image.open(samples / "100.jpg")
    original.save(tmp_path / "a.png")
    original.rotate(180).save(tmp_path / "b.png")
    cbir.build_index(tmp_path, tmp_path / "i.h5", "hsv166")
    index = cbir.open_index(tmp_path / "i.h5")
    assert index.duplicates() == []
    assert len(index.duplicates(threshold=0.01)) == 1
