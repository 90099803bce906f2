"""Rebuilding a picture from a collection's eigenimages, with scikit-learn as the oracle."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from descriptor_kit import grey, noise
from PIL import Image
from skimage import data
from sklearn.decomposition import PCA

import cbir
from cbir.cli import reconstruct

FACES = [grey(255 * face) for face in data.lfw_subset()[:100]]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    for number, face in enumerate(FACES[:90]):
        Image.fromarray(face).save(folder / f"{number:02}.png")
    cbir.build_index(folder, folder / "i.h5", ["eigenimage"], jobs=1)
    return folder / "i.h5"


def test_it_is_scikit_learns(file):
    with cbir.open_index(file) as index:
        found, pca = index.reconstruct(FACES[95], 20), PCA(20, svd_solver="full")
        pca.fit(index.vectors().astype(float))
    coefficients = pca.transform([cbir.describe(FACES[95], "eigenimage")])
    np.testing.assert_allclose(found.eigenimages.reshape(20, -1), pca.components_, atol=1e-8)
    np.testing.assert_allclose(found.coefficients, coefficients[0], atol=1e-6)
    np.testing.assert_allclose(found.rebuilt.ravel(), pca.inverse_transform(coefficients)[0], atol=1e-6)


def test_the_error_tells_a_face_from_noise_and_a_stored_face_is_rebuilt_whole(file):
    with cbir.open_index(file) as index:
        assert max(index.reconstruct(face).error for face in FACES[90:]) < 0.7
        assert index.reconstruct(noise(32, 32)).error > 0.9
        whole = index.reconstruct(FACES[3], 1000)
    assert len(whole.coefficients) == 89
    assert whole.error < 1e-6


def test_the_command_draws_the_sheet(file, tmp_path):
    arguments = [
        str(file.with_name("07.png")),
        "-i",
        str(file),
        "-n",
        "9",
        "--sheet",
        str(tmp_path / "s.png"),
    ]
    printed = json.loads(CliRunner().invoke(reconstruct.command, [*arguments, "-f", "jsonl"]).stdout)
    assert printed["axes"] == len(printed["coefficients"]) == 9
    first = Image.open(tmp_path / "s.png").crop((8, 8, 136, 136)).resize((25, 25))
    assert np.corrcoef(np.ravel(first), FACES[7][..., 0].ravel())[0, 1] > 0.95


def test_another_index_is_told_what_to_add(tmp_path):
    cbir.write_index(tmp_path / "i.h5", ["/a.jpg"], {"own": np.ones((1, 4))})
    with cbir.open_index(tmp_path / "i.h5") as index, pytest.raises(cbir.CbirError, match="-d eigenimage"):
        index.reconstruct(FACES[0])
