"""`duplicates --threshold`, on vectors alone."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir
from cbir.descriptors import Descriptor


def grouped(tmp_path, vectors, **options):
    cbir.write_index(
        tmp_path / "i.h5", [tmp_path / f"{n:05}" for n in range(len(vectors))], {"mine": vectors}
    )
    with cbir.open_index(tmp_path / "i.h5") as index:
        groups = index.duplicates(**options)
    assert not any(group.spare for group in groups)
    return [[int(Path(path).name) for path in group.paths] for group in groups]


def test_groups_do_not_chain(tmp_path):
    assert grouped(tmp_path, np.arange(7)[:, None], threshold=1) == [[0, 1], [2, 3], [4, 5]]
    assert grouped(tmp_path, [[0], [-0.9], [0.8]], threshold=1) == [[0, 2]]


@pytest.mark.parametrize(
    ("metric", "scipy_name"), [("l2", "euclidean"), ("cosine", "cosine"), ("l1", "cityblock")]
)
def test_groups_are_tight_and_leave_no_pair_out(tmp_path, metric, scipy_name):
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
def test_bad_input(sample_index, options, message):
    with pytest.raises(cbir.UsageError, match=message):
        cbir.open_index(sample_index).duplicates(**options)


def test_rows_without_files_are_never_spare(tmp_path, caplog):
    cbir.write_index(
        tmp_path / "i.h5",
        [tmp_path / "a", tmp_path / "b"],
        {"blend": np.ones((2, Descriptor("blend").dimensions))},
    )
    assert cbir.open_index(tmp_path / "i.h5").duplicates() == []
    assert "2 rows with no file to check" in caplog.text
