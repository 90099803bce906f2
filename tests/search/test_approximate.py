"""Approximate search: its answers, its upkeep, damage, and life without FAISS."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import cbir
from cbir.metrics import METRICS, Form, Matrix
from cbir.metrics.product_quantization import Quantizer
from cbir.search import approximate_graph, neighbors
from cbir.search.method import read_method
from cbir.search.neighbors import close_pairs, neighbor_graph

pytest.importorskip("faiss", reason="needs the approximate extra")

ORACLES = {"cosine": "cosine", "l2": "euclidean", "l1": "cityblock"}


def clustered(count, dimensions=96, seed=0):
    centres = np.random.default_rng(0).standard_normal((60, dimensions))
    random = np.random.default_rng(seed + 1)
    return (centres[np.arange(count) % 60] + 0.6 * random.standard_normal((count, dimensions))).astype("f4")


def names(count, first=0):
    return [f"n{number:06}" for number in range(first, first + count)]


def prepared(path, vectors, metric="cosine", first=0):
    cbir.import_vectors("v", vectors, names(len(vectors), first), path, metric=metric)
    cbir.build_index(index=path, approximate="v")
    return path


def recall(path, vectors, queries, metric="cosine", among=None, **options):
    """Against SciPy, whose distances the results must also have."""
    found = cbir.open_index(path).nearest(queries, approximate=True, among=among, **options)
    table = cdist(queries, vectors, ORACLES[metric])
    if among is not None:
        table[:, ~among] = np.inf
    assert (found.rows >= 0).all() and (np.diff(found.distances) >= 0).all()
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(table, found.rows, 1), rtol=1e-5, atol=1e-6
    )
    return np.mean([np.isin(*pair) for pair in zip(table.argsort()[:, :10], found.rows, strict=True)])


def run(*arguments):
    """The command line's output, and whether it imported FAISS."""
    code = """
import atexit, sys
atexit.register(lambda: print("imported faiss" * ("faiss" in sys.modules), file=sys.stderr))
from cbir.cli import main
main()"""
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("approximate") / "i.h5", clustered(6000))


@pytest.fixture
def path(original, tmp_path):
    (tmp_path / "i.h5").write_bytes(original.read_bytes())
    return tmp_path / "i.h5"


@pytest.fixture
def encoded(monkeypatch):
    """The number of rows in each call of `encode`."""
    counts, encode = [], Quantizer.encode
    monkeypatch.setattr(Quantizer, "encode", lambda *given: counts.append(len(given[2])) or encode(*given))
    return counts


@pytest.mark.parametrize(
    ("metric", "dimensions", "change"),
    [
        ("cosine", 96, np.asarray),
        ("cosine", 65, np.asarray),
        ("cosine", 3, np.asarray),
        ("l2", 96, lambda vectors: vectors * 1e6),
        ("l2", 96, lambda vectors: vectors - 1000),
        ("l1", 40, np.square),
    ],
)
def test_it_finds_nearly_all_of_the_nearest(tmp_path, metric, dimensions, change):
    vectors, queries = change(clustered(3000, dimensions)), change(clustered(40, dimensions, seed=1))
    assert recall(prepared(tmp_path / "i.h5", vectors, metric), vectors, queries, metric) > 0.97


@pytest.mark.parametrize("count", [1, 2, 17])
def test_a_tiny_collection_is_searched_exactly(tmp_path, count):
    index = cbir.open_index(prepared(tmp_path / "i.h5", clustered(count)))
    query = clustered(1, seed=1)[0]
    assert index.search(query, approximate=True) == index.search(query)


def test_equal_and_zero_vectors(tmp_path):
    vectors = np.repeat([np.zeros(64), -np.ones(64)], 500, axis=0)
    index = cbir.open_index(prepared(tmp_path / "i.h5", vectors))
    assert index.nearest(vectors[[0, -1]], approximate=True).distances.tolist() == [[0] * 10] * 2


@pytest.mark.parametrize(
    "passes",
    [lambda row: row % 7 == 0, lambda row: row % 60 < 4, lambda row: row % 200 == 0, lambda row: row > 9],
)
def test_filters_fill_the_results(original, passes):
    assert recall(original, clustered(6000), clustered(40, seed=1), among=passes(np.arange(6000))) > 0.95


def test_queries_by_name_feedback_and_reranking(original):
    index = cbir.open_index(original)
    for options in (
        {},
        {"like": ["n000065"]},
        {"rerank": "expand"},
        {"max_distance": 0.2},
        {"include_self": True},
    ):
        assert index.search("n000005", approximate=True, **options) == index.search("n000005", **options)
    assert index.search("n000005", approximate=True, among=np.zeros(6000, bool)) == []


def test_refusals_say_what_to_do(path):
    cbir.import_vectors("w", clustered(6000), names(6000), path, metric="dot")
    index = cbir.open_index(path)
    assert index.approximate == ["v"] and len(index.search("n000001", approximate=True)) == 10
    for method, message in ("w", "--approximate w"), ("v+w", "one descriptor"), ("v/l2", "by cosine"):
        with pytest.raises(cbir.CbirError, match=message):
            index.search("n000001", method, approximate=True)
    with pytest.raises(cbir.CbirError, match="w cannot be searched approximately"):
        cbir.build_index(index=path, approximate="w")
    with pytest.raises(cbir.CbirError, match="holds v, w; -d adds others"):
        cbir.build_index(index=path, approximate="dinov2")
    cbir.build_index(index=path, drop_approximate="v")
    assert cbir.open_index(path).approximate == [] and cbir.open_index(path).descriptors == ["v", "w"]


def test_updates_encode_only_new_rows_until_the_collection_has_doubled(path, encoded):
    cbir.build_index(index=path)  # It notes that it has been moved.
    encoded.clear()
    vectors, queries, before = clustered(12_100), clustered(40, seed=1), path.stat()
    cbir.build_index(index=path)
    assert path.stat().st_ino == before.st_ino
    cbir.import_vectors("v", vectors[6000:9000], names(3000, 6000), path)
    assert encoded == [3000] and recall(path, vectors[:9000], queries) > 0.97
    cbir.import_vectors("v", vectors[9000:], names(3100, 9000), path)
    assert encoded[1:] == [12_100] and recall(path, vectors, queries) > 0.97


def arrays_of(path):
    with h5py.File(path) as hdf:
        groups = [hdf[f"descriptors/{name}"] for name in ("v/quantizer", "v/lists")]
        return [array[:].tobytes() for group in groups for array in group.values()]


def test_forgotten_rows_leave_no_trace(tmp_path):
    vectors = clustered(200)
    path, never = prepared(tmp_path / "i.h5", vectors), prepared(tmp_path / "never.h5", vectors[1:], first=1)
    assert arrays_of(path) != arrays_of(never)
    cbir.build_index(index=path, forget="n000000")
    assert arrays_of(path) == arrays_of(never)


def test_another_metric_or_model_is_trained_for(path):
    vectors, queries = clustered(6000, 70), clustered(40, 70, seed=1)
    cbir.import_vectors("v", vectors, names(6000), path)
    assert recall(path, vectors, queries) > 0.97
    cbir.import_vectors("v", vectors[:1], names(1), path, metric="l2")
    assert recall(path, vectors, queries, "l2") > 0.97


def test_merging_and_several_files(path, tmp_path, encoded):
    vectors, queries = clustered(7000), clustered(40, seed=1)
    other = prepared(tmp_path / "other.h5", vectors[6000:], first=6000)
    cbir.merge_indexes([other, path], tmp_path / "all.h5")
    assert encoded == [1000, 1000]
    assert recall(tmp_path / "all.h5", vectors, queries) > 0.97 < recall([path, other], vectors, queries)


def test_rows_without_a_vector_are_never_found(path):
    cbir.import_vectors("w", np.ones((50, 2)), [f"a{number}" for number in range(50)], path)
    found = cbir.open_index(path).nearest(clustered(5, seed=1), "v", k=6050, approximate=True)
    assert (np.sort(found.rows[:, :6000]) == np.arange(50, 6050)).all() and (found.rows[:, 6000:] == -1).all()


def spoil(path, dataset, place, descriptor="v"):
    with h5py.File(path) as hdf:
        array = hdf[f"descriptors/{descriptor}/{dataset}"]
        offset = array.id.get_offset() + np.ravel_multi_index(place, array.shape) * array.dtype.itemsize
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


@pytest.mark.parametrize(
    "dataset", ["matrix", "sums", "codes", "row_checks", "lists/rows", "lists/codes", "quantizer/centroids"]
)
def test_damage_to_what_a_query_reads_is_noticed(path, dataset):
    with h5py.File(path) as hdf:
        entry = hdf["descriptors/v/lists/rows"][:].tolist().index(5)
    places = {"matrix": (9, 5), "sums": (1, 5), "lists/rows": (entry,), "lists/codes": (entry, 3)}
    spoil(path, dataset, places.get(dataset, (5, 1)))
    with pytest.raises(cbir.CbirError, match="damaged"):
        cbir.open_index(path).search(clustered(6000)[5], approximate=True)
    with pytest.raises(cbir.CbirError, match="damaged"):
        cbir.import_vectors("v", clustered(1), ["new"], path)


def test_a_query_does_not_read_the_whole_matrix(path):
    hits = cbir.open_index(path).search("n000005")
    spoil(path, "matrix", (0, 6))  # A row of another cluster.
    assert cbir.open_index(path).search("n000005", approximate=True) == hits
    with pytest.raises(cbir.CbirError, match="damaged"):
        cbir.open_index(path).search("n000005")


def test_nor_does_a_query_by_picture_with_a_filter(tmp_path):
    vectors = np.abs(clustered(3000, 166))
    cbir.write_index(path := tmp_path / "i.h5", names(3000), {"hsv166": vectors / vectors.sum(1)[:, None]})
    cbir.build_index(index=path, approximate="hsv166")
    picture, among = Image.new("RGB", (64, 64), "red"), np.arange(3000) > 0
    hits = cbir.open_index(path).search(picture, approximate=True, among=among)
    spoil(path, "matrix", (0, 0), "hsv166")
    assert cbir.open_index(path).search(picture, approximate=True, among=among) == hits != []
    with pytest.raises(cbir.CbirError, match="damaged"):
        cbir.open_index(path).search(picture, among=among)


def test_commands_and_what_they_import(path):
    exact, approximate = (
        run("query", "n000005", "-i", path, "-f", "paths", *more) for more in ([], ["--approximate"])
    )
    assert exact.stdout == approximate.stdout != ""
    assert "imported faiss" in approximate.stderr and "imported faiss" not in exact.stderr
    (facts,) = json.loads(run("info", "-i", path, "-f", "jsonl").stdout)["approximate"]
    assert facts["lists"] == 77 and 0.97 < facts["recall@10"] <= 1


def test_without_faiss_the_lists_are_still_kept_current(path, monkeypatch):
    vectors = clustered(13_000)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "faiss", None)
        cbir.import_vectors("v", vectors[6000:], names(7000, 6000), path)
        assert len(cbir.open_index(path).search("n000005")) == 10
        with pytest.raises(cbir.CbirError, match="'approximate' extra"):
            cbir.open_index(path).search("n000005", approximate=True)
    assert recall(path, vectors, clustered(40, seed=1)) > 0.97
    assert len(cbir.open_index(path).collection.files[0].lists["v"]) == 114


def test_eval_scores_it_beside_the_exact_search(tmp_path):
    index = cbir.open_index(prepared(tmp_path / "i.h5", clustered(600)))
    labels = {name: str(row % 60) for row, name in enumerate(names(600))}
    exact, approximate = cbir.evaluate(index, labels, approximate=True)
    assert (exact.label, approximate.label) == ("v/cosine", "v/cosine approximately")
    assert exact.per_query["mAP"].mean() == approximate.per_query["mAP"].mean() == 1


@pytest.mark.parametrize("among", [np.arange(6000), np.arange(7, 6000), np.arange(0, 6000, 7)])
def test_a_large_graph_is_approximate(original, monkeypatch, encoded, among):
    collection, rows = cbir.open_index(original).collection, np.arange(0, 6000, 3)
    term = read_method("v", collection).scorer
    exact = neighbor_graph(collection, term, rows, 8, among)
    assert not encoded
    monkeypatch.setattr(approximate_graph, "_MOST_EXACT_PAIRS", 0)
    graph = neighbor_graph(collection, term, rows, 8, among)
    assert bool(encoded) == (len(among) < 3000)  # Otherwise the stored lists serve.
    same = graph.rows == exact.rows
    assert same.mean() > 0.97 and (graph.distances[same] == exact.distances[same]).all()


def test_without_faiss_a_large_graph_is_exact_and_says_so(original, monkeypatch, caplog):
    collection, rows = cbir.open_index(original).collection, np.arange(300)
    monkeypatch.setitem(sys.modules, "faiss", None)
    exact = neighbor_graph(collection, term := read_method("v", collection).scorer, rows, 8)
    assert not caplog.text
    monkeypatch.setattr(approximate_graph, "_MOST_EXACT_PAIRS", 0)
    assert (neighbor_graph(collection, term, rows, 8).rows == exact.rows).all()
    assert "'approximate' extra" in caplog.text


@pytest.mark.parametrize(("metric", "limit"), [("cosine", 0.2), ("l2", 7.2)])
def test_close_pairs_of_a_large_collection_come_once_each_even_in_a_crowd(monkeypatch, metric, limit):
    vectors = clustered(2000)
    vectors[::7] = vectors[0] + 1e-3 * vectors[::7]
    monkeypatch.setattr(approximate_graph, "_MOST_EXACT_PAIRS", 0)
    chunks = close_pairs(METRICS[metric](Form()), Matrix(vectors.T.copy()), limit, (steps := []).append)
    found = sorted(pair for first, second, _ in chunks for pair in zip(first, second, strict=True))
    expected = np.argwhere(np.triu(cdist(vectors, vectors, ORACLES[metric]) <= limit, 1))
    assert np.array_equal(found, expected) and sum(steps) == 2000


def test_duplicates_of_a_large_collection(tmp_path, monkeypatch):
    for source in sorted(Path(__file__).parents[2].glob("sample_db/images/*.jpg"))[:20]:
        shutil.copy(source, tmp_path)
        Image.open(source).save(tmp_path / f"{source.stem}-copy.jpg", quality=60)
    cbir.build_index(tmp_path, tmp_path / "i.h5")
    index = cbir.open_index(tmp_path / "i.h5")
    exact = [group.paths for group in index.duplicates()]
    monkeypatch.setattr(approximate_graph, "_MOST_EXACT_PAIRS", 0)
    monkeypatch.setattr(neighbors, "pairs_within", None)
    assert [group.paths for group in index.duplicates()] == exact and len(exact) == 20
