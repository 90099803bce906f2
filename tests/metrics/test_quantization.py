"""The quantised copy of embeddings: its documented formula, its bounds, and its place in the index."""

import h5py
import numkong
import numpy as np
import pytest
from photo_kit import fill, put, update
from scipy.spatial.distance import cdist

import cbir
from cbir.metrics.quantization import CosineBound, quantize


def awkward_vectors(dimensions):
    """Noise at many scales, and the vectors that a Fourier transform would gather into one value."""
    random, places = np.random.default_rng(dimensions), np.arange(dimensions)
    noise = random.normal(size=(90, dimensions)) * 10.0 ** random.integers(-12, 13, (90, 1))
    chirp = np.exp(-1j * np.pi * np.arange(dimensions) ** 2 / -(-dimensions // 2)).view(float)[:dimensions]
    return np.vstack(
        [noise, -noise[:4], np.eye(dimensions)[:4], np.cos(places), places * 0 + 1, chirp, places * 0],
        dtype=np.float32,
    )


@pytest.mark.parametrize("dimensions", [64, 65, 130])
def test_codes_follow_the_documented_formula(dimensions):
    vectors = awkward_vectors(dimensions)[:-1].astype(float)
    padded = np.pad(vectors, [(0, 0), (0, dimensions % 2)])
    pairs, m = padded[:, ::2] + 1j * padded[:, 1::2], np.arange(-(-dimensions // 2))
    rotation = np.exp(1j * np.pi * (m[:, None] ** 2 - 2 * np.outer(m, m)) / len(m)) / np.sqrt(len(m))
    rotated = (pairs @ rotation).view(float) / np.linalg.norm(vectors, axis=1, keepdims=True)
    scale = 32 * np.sqrt(2 * len(m))
    codes, errors = quantize(vectors)
    assert np.abs(codes - (rotated * scale).clip(-127, 127)).max() <= 0.5 + 1e-6
    np.testing.assert_allclose(errors, np.linalg.norm(rotated - codes / scale, axis=1), rtol=1e-6)
    assert errors[:-1].max() < 0.03  # Only the chirp itself is badly clipped.


@pytest.fixture(params=["best", "haswell", "serial"])
def processor(request):
    """numkong has kernels for each kind of processor, and all must give exact products."""
    allowed = {"serial", request.param}
    unused = [name for name, has in numkong.get_capabilities().items() if has and name not in allowed]
    for name in unused * (request.param != "best"):
        numkong.disable_capability(name)
    yield
    for name in unused:
        numkong.enable_capability(name)


@pytest.mark.parametrize("dimensions", [64, 65, 128, 193, 768, 5000])
@pytest.mark.usefixtures("processor")
@pytest.mark.parametrize("vnni", [False, True])
def test_the_bound_holds_and_is_tight(dimensions, vnni, monkeypatch):
    monkeypatch.setattr("cbir.metrics.quantization._has_vnni", lambda: vnni)
    vectors = awkward_vectors(dimensions)
    quantized = quantize(vectors)
    for query in vectors[85:-1].astype(float):
        truth = np.nan_to_num(cdist([query], vectors.astype(float), "cosine")[0] - 1)
        bound = CosineBound(query, quantized)
        for rows in slice(None), slice(3, 6), np.array([7, 2, 101, 90, 91]):
            bound.fill(rows, lowest := np.empty(len(truth[rows]), np.float32))
            gaps = truth[rows] - (lowest - bound.margin)
            assert gaps.min() >= 0
            assert np.median(gaps) < 0.015 + 2 * bound.margin


def stored(index, descriptor):
    with h5py.File(index) as hdf:
        return {name: dataset[:] for name, dataset in hdf["descriptors"][descriptor].items()}


def test_updates_and_merges_keep_each_code_with_its_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill("photos", 150)
    update("photos", descriptors=["blend", "hsv166"])
    put("photos/070a.jpg", 999), (tmp_path / "photos/100.jpg").unlink()
    update()
    for number in 1, 2:
        update("photos", index=f"{number}.h5", descriptors="blend", shard=(number, 2))
    cbir.merge_indexes(["1.h5", "2.h5"], "merged.h5")
    for index in "cbir.h5", "merged.h5":
        arrays = stored(index, "blend")
        codes, errors = quantize(arrays["matrix"].T)
        assert len(codes) == 150 and np.array_equal(arrays["codes"], codes)
        np.testing.assert_allclose(arrays["errors"], errors, rtol=1e-6)
    assert "codes" not in stored("cbir.h5", "hsv166")
