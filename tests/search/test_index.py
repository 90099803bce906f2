"""The Python interface to searching."""

import os
import pickle
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import cbir


def names(hits):
    return [Path(hit.path).name for hit in hits]


def test_every_form_of_an_image_gives_the_same_hits(index, samples, tmp_path):
    copy = shutil.copy(samples / "300.jpg", tmp_path)
    vector = cbir.describe(copy, "hsv166")
    expected = index.search(samples / "300.jpg", "hsv166", include_self=True)
    assert expected[0] == (index.paths[index.row_of(samples / "300.jpg")], 0)
    for form in copy, Path(copy), Path(copy).read_bytes(), vector, vector.tolist():
        assert index.search(form, "hsv166") == expected
    for form in Image.open(copy), np.asarray(Image.open(copy)), np.asarray(Image.open(copy)) / 255:
        assert names(index.search(form, "hsv166", 1)) == ["300.jpg"]


def test_hits_are_the_nearest_vectors(index):
    vectors = index.vectors("hsv166")
    assert vectors.shape == (100, 166)
    distances = cdist(vectors[:1], vectors, "cityblock")[0]
    hits = index.search(index.paths[0], "hsv166/l1", 200)
    assert [hit.path for hit in hits] == [
        index.paths[row] for row in np.argsort(distances.astype("f4"), kind="stable")[1:]
    ]
    np.testing.assert_allclose([hit.distance for hit in hits], np.sort(distances)[1:], rtol=1e-6)


def test_the_query_is_left_out_by_identity_and_its_twin_is_not(samples, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for name, source in {"a.jpg": "0.jpg", "b.jpg": "0.jpg", "c.jpg": "100.jpg"}.items():
        shutil.copy(samples / source, photos / name)
    cbir.build_index(photos, tmp_path / "i.h5", "hsv166")
    (tmp_path / "soft.jpg").symlink_to(photos / "b.jpg")
    os.link(photos / "b.jpg", tmp_path / "hard.jpg")
    with cbir.open_index(tmp_path / "i.h5") as index:
        for name in "photos/b.jpg", "photos/../photos/b.jpg", "soft.jpg", "hard.jpg":
            assert names(index.search(tmp_path / name)) == ["a.jpg", "c.jpg"]
        assert names(index.search(photos / "b.jpg", include_self=True)) == ["a.jpg", "b.jpg", "c.jpg"]
        (photos / "b.jpg").write_bytes((samples / "100.jpg").read_bytes())
        assert index.search(photos / "b.jpg")[0] == (str(photos / "c.jpg"), 0)


@pytest.mark.parametrize("method", ["blend", "hsv166/chi2", "iccv", "wavelet", "lch+lbp@2"])
@pytest.mark.parametrize("rerank", [None, "expand", "diffusion"])
def test_one_query_a_batch_and_a_ranking_agree(index, method, rerank):
    paths = index.paths[::5]
    batch = index.search_many(paths, method, 7, rerank=rerank)
    assert batch[:3] == [index.search(path, method, 7, rerank=rerank) for path in paths[:3]]
    table = index.searcher(method, rerank=rerank).distances([cbir.Query(path) for path in paths])
    for hits, distances in zip(batch, table, strict=True):
        assert np.isfinite(distances).sum() == 99
        assert [hit.distance for hit in hits] == [distances[index.row_of(hit.path)] for hit in hits]
        assert [hit.distance for hit in hits] == sorted(distances)[:7]
        assert [hit.distance for hit in hits] == sorted(hit.distance for hit in hits)


def distances_by_row(index, method, **options):
    hits = dict(index.search(index.paths[3], method, 100, include_self=True, **options))
    return np.array([hits[path] for path in index.paths])


def test_fusion(index):
    colors = cdist(index.vectors("hsv166")[3:4], index.vectors("hsv166"), "cityblock")[0]
    layout = cdist(index.vectors("layout")[3:4], index.vectors("layout"))[0]
    method = "hsv166/l1+layout@2"
    np.testing.assert_allclose(
        distances_by_row(index, method), zscore(colors) + 2 * zscore(layout), atol=1e-5
    )
    np.testing.assert_allclose(distances_by_row(index, method, fusion="raw"), colors + 2 * layout, rtol=1e-6)


def test_iccv_fuses_its_parts(index):
    vectors = index.vectors("iccv")
    coherence = np.abs(vectors[:, :128] - vectors[3, :128]).sum(axis=1)
    centroids = np.linalg.norm((vectors[:, 128:] - vectors[3, 128:]).reshape(100, 64, 2), axis=2).sum(axis=1)
    np.testing.assert_allclose(
        distances_by_row(index, "iccv"), zscore(coherence) + zscore(centroids), atol=1e-4
    )


def test_a_term_without_spread_counts_for_nothing(tmp_path):
    cbir.write_index(tmp_path / "i.h5", ["a", "b", "c"], {"flat": np.ones((3, 2)), "line": [[0], [3], [1]]})
    with cbir.open_index(tmp_path / "i.h5") as index:
        assert dict(index.search("a", "flat+line")) == pytest.approx(
            {"c": zscore([0, 3, 1])[2], "b": zscore([0, 3, 1])[1]}
        )


def test_method_names_are_canonical(index):
    assert index.searcher().name == "blend/cosine"
    assert index.searcher(" HSV166:norm=l1 + layout/L1@2.0 ", "chi2").name == "hsv166/chi2+layout/l1@2"


@pytest.mark.parametrize("method", ["hsv166", "hsv166+layout"])
def test_under_and_max_distance_narrow_exactly(tmp_path, method):
    random = np.random.default_rng(0)
    paths = [tmp_path / folder / f"{n}.jpg" for folder in ("a", "a b", "a/c", "ab", "d") for n in range(30)]
    cbir.write_index(
        tmp_path / "i.h5", paths, {"hsv166": random.random((150, 166)), "layout": random.random((150, 48))}
    )
    with cbir.open_index(tmp_path / "i.h5") as index:
        every = index.search(paths[0], method, 150)
        for folders in ["a"], ["a/c", "d"]:
            inside = [
                hit
                for hit in every
                if any(Path(hit.path).is_relative_to(tmp_path / each) for each in folders)
            ]
            under = [tmp_path / folder for folder in folders]
            assert index.search(paths[0], method, 5, under=under) == inside[:5]
            assert (
                index.search(paths[0], method, 20, under=under, max_distance=inside[8].distance) == inside[:9]
            )
        assert index.search(paths[0], method, max_distance=-99) == []
        with pytest.raises(cbir.CbirError, match="no folder"):
            index.search(paths[0], method, under=tmp_path / "typo")


@pytest.mark.parametrize("rerank", ["expand", "diffusion"])
def test_reranking_follows_a_curved_class(tmp_path, rerank):
    """Two parallel lines of points: plain distances soon cross to the other line."""
    random = np.random.default_rng(0)
    points = np.array([(x, y, 0) for y in (0, 0.25) for x in np.linspace(0, 1, 150)]) + random.normal(
        0, 0.045, (300, 3)
    )
    cbir.write_index(
        tmp_path / "i.h5", [tmp_path / f"{n // 150}/{n:03}.jpg" for n in range(300)], {"points": points}
    )
    with cbir.open_index(tmp_path / "i.h5") as index:
        plain, again = (
            cbir.evaluate(index, "folders", rerank=how)[0].measures["mAP"] for how in (None, rerank)
        )
    assert again > plain + (0.05 if rerank == "diffusion" else 0.002)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"method": "hsv16"}, cbir.UsageError, "did you mean 'hsv166'"),
        ({"method": "gist"}, cbir.CbirError, r"add it: cbir index -i \S+ -d gist"),
        ({"method": "hsv166/l11"}, cbir.UsageError, "did you mean 'l1'"),
        ({"method": "layout/chi2"}, cbir.UsageError, "makes no sense"),
        ({"method": "hsv166@-1+lbp"}, cbir.UsageError, "weight"),
        ({"method": "hsv166+"}, cbir.UsageError, "unknown descriptor"),
        ({"k": 0}, cbir.UsageError, "at least 1"),
        ({"rerank": "difusion"}, cbir.UsageError, "did you mean 'diffusion'"),
        ({"metrc": "l1"}, cbir.UsageError, "did you mean 'metric'"),
        ({"image": "nothing.jpg"}, cbir.ImageError, "cannot read nothing.jpg"),
        ({"image": np.ones(5)}, cbir.UsageError, "128 finite numbers"),
        ({"image": np.full(128, np.nan)}, cbir.UsageError, "finite"),
        ({"image": -np.ones(166), "method": "hsv166"}, cbir.UsageError, "negative"),
        ({"image": np.ones(166), "method": "hsv166+lbp"}, cbir.UsageError, "fused"),
        ({"image": np.ones((1, 128))}, cbir.UsageError, "holds vectors"),
        ({"method": 5}, cbir.UsageError, "is text"),
        ({"k": 2.5}, cbir.UsageError, "whole number"),
        ({"method": "blend@0+lbp@0"}, cbir.UsageError, "above 0"),
        ({"image": None}, cbir.UsageError, "give an image"),
    ],
)
def test_bad_input(index, arguments, error, message):
    with pytest.raises(error, match=message):
        index.search(**{"image": index.paths[0], **arguments})


def test_vectors_outlive_the_index(sample_index):
    with cbir.open_index(sample_index) as index:
        vectors = index.vectors("hsv166")
    np.testing.assert_allclose(vectors.sum(axis=1), 1, rtol=1e-5)
    with pytest.raises(cbir.CbirError, match="closed"):
        index.search(vectors[0], "hsv166")


@pytest.mark.parametrize("method", ["blend", "hsv166", "hsv166+lbp"])
@pytest.mark.parametrize("rerank", ["expand", "diffusion"])
def test_reranking_keeps_a_copy_first(index, method, rerank):
    copies = [Path(path).read_bytes() for path in index.paths[::3]]
    assert [hits[0].path for hits in index.search_many(copies, method, 1, rerank=rerank)] == index.paths[::3]


@pytest.mark.parametrize("metric", ["hellinger", "cosine", "l2"])
def test_minute_values(tmp_path, metric):
    vectors = np.random.default_rng(0).random((6000, 8)) * 1e-24
    cbir.write_index(tmp_path / "i.h5", [f"{n:04}" for n in range(6000)], {"mine": vectors})
    answers = cbir.open_index(tmp_path / "i.h5").search_many(vectors[:20], k=np.int16(1), metric=metric)
    assert [int(hits[0].path) for hits in answers] == list(range(20))


def test_paths_follow_the_current_folder(index, samples, monkeypatch):
    assert index.paths[0] != "0.jpg"
    monkeypatch.chdir(samples)
    assert index.paths[0] == "0.jpg"


def test_errors_cross_between_processes():
    error = pickle.loads(pickle.dumps(cbir.ImageError("a.jpg", "it is empty", transient=True)))
    assert (str(error), error.transient) == ("cannot read a.jpg: it is empty", True)


def test_an_index_keeps_few_searchers(index):
    first = weakref.ref(index.searcher("hsv166+lbp@0.5"))
    assert index.searcher("hsv166+lbp@0.5") is first()
    for weight in range(1, 50):
        index.searcher(f"hsv166+lbp@{weight}")
    assert first() is None


@pytest.mark.parametrize("method", ["blend", "hsv166/l1", "lch+lbp@2"])
@pytest.mark.parametrize("options", [{}, {"include_self": True}, {"rerank": "expand"}, {"max_distance": 0.7}])
@pytest.mark.parametrize("k", [5, 120])
def test_nearest_gives_the_hits_as_arrays(index, method, options, k):
    stacks = [np.arange(0, 100, 5), index.paths[:3]]
    if "+" not in method:
        stacks.append(index.vectors(method.partition("/")[0])[:20])
    for queries in stacks:
        rows, distances = index.nearest(queries, method, k, **options)
        assert rows.shape == distances.shape == (len(queries), k)
        for at, hits in enumerate(index.search_many(queries, method, k, **options)):
            unfilled = k - len(hits)
            assert rows[at].tolist() == [index.paths.index(hit.path) for hit in hits] + [-1] * unfilled
            assert distances[at].tolist() == [hit.distance for hit in hits] + [np.inf] * unfilled


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (np.array([3, 100]), "no row 100"),
        (np.array([-1]), "no row -1"),
        (np.ones((2, 5)), "128 finite numbers"),
    ],
)
def test_nearest_refuses_wrong_arrays(index, queries, message):
    with pytest.raises(cbir.UsageError, match=message):
        index.nearest(queries)


def test_a_picture_that_two_files_hold_counts_once_in_fusion(tmp_path):
    random = np.random.default_rng(0)
    paths, vectors = (
        [f"{n:02}" for n in range(30)],
        {"a": random.random((30, 3)), "b": random.random((30, 2))},
    )
    for name, part in {"whole": slice(30), "first": slice(20), "second": slice(10, 30)}.items():
        cbir.write_index(tmp_path / name, paths[part], {key: each[part] for key, each in vectors.items()})
    whole, both = (
        cbir.open_index(tmp_path / "whole"),
        cbir.open_index([tmp_path / "first", tmp_path / "second"]),
    )
    assert dict(both.search("15", "a+b", 30)) == pytest.approx(dict(whole.search("15", "a+b", 30)), abs=1e-6)


def test_a_row_is_left_out_of_every_file_that_holds_its_path(index, sample_index):
    twice = cbir.open_index([sample_index] * 2)
    assert twice.search(3) == twice.search(103) == index.search(3)


def test_under_follows_the_links_in_a_folder(samples, tmp_path):
    photos, album = tmp_path / "photos", tmp_path / "album"
    for name in "0.jpg", "1.jpg", "2.jpg", "trip/3.jpg", "z/4.jpg":
        (photos / name).parent.mkdir(exist_ok=True)
        shutil.copy(samples / Path(name).name, photos / name)
    for folder in album, photos / "z":
        (folder / "deep").mkdir(parents=True)
        (folder / "soft.jpg").symlink_to(photos / "0.jpg")
        os.link(photos / "1.jpg", folder / "deep/hard.jpg")
        (folder / "trip").symlink_to(photos / "trip")
        (folder / "up").symlink_to(tmp_path)
        (folder / "loop").symlink_to(folder / "loop")
        (folder / "dangling.jpg").symlink_to(tmp_path / "nothing.jpg")
    cbir.build_index(photos, tmp_path / "i.h5")
    with cbir.open_index(tmp_path / "i.h5") as index:
        query = samples / "100.jpg"
        assert sorted(names(index.search(query, under=album))) == ["0.jpg", "1.jpg", "3.jpg"]
        assert sorted(names(index.search(query, under=photos / "z"))) == ["0.jpg", "1.jpg", "3.jpg", "4.jpg"]


def test_under_finds_a_folder_that_was_indexed_through_a_link(samples, tmp_path):
    for name in "photos/0.jpg", "photos/1.jpg", "drive/2.jpg":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(samples / Path(name).name, tmp_path / name)
    (tmp_path / "photos/link").symlink_to(tmp_path / "drive")
    cbir.build_index(tmp_path / "photos", tmp_path / "i.h5")
    (tmp_path / "drive/soft.jpg").symlink_to(tmp_path / "photos/1.jpg")
    os.utime(tmp_path / "photos/1.jpg", (1, 1))
    with cbir.open_index(tmp_path / "i.h5") as index:
        assert sorted(names(index.search(samples / "100.jpg", under=tmp_path / "drive"))) == [
            "1.jpg",
            "2.jpg",
        ]


def test_stored_names_may_hold_a_slash(tmp_path):
    random = np.random.default_rng(0)
    vectors = {"openai/clip": random.normal(size=(9, 3)), "openai/clip/large": random.normal(size=(9, 4))}
    cbir.write_index(tmp_path / "i.h5", list("abcdefghi"), vectors)
    with cbir.open_index(tmp_path / "i.h5") as index:
        name = index.searcher("openai/clip/large/cosine@2 + openai/clip").name
        assert name == index.searcher(name).name == "openai/clip/large/cosine@2+openai/clip/l2"
        nearest = cdist(*[vectors["openai/clip/large"]] * 2, "cityblock")[0, 1:].min()
        assert index.search("a", "openai/clip/large/l1")[0].distance == pytest.approx(nearest)


def test_imported_vectors_are_searched_by_their_stored_metric(tmp_path):
    vectors, paths = np.array([[1, 0], [9, 1], [1, 1]]), [tmp_path / name for name in "abc"]
    cbir.import_vectors("mine", vectors, paths, tmp_path / "i.h5", metric="cosine")
    with cbir.open_index(tmp_path / "i.h5") as index:
        assert names(index.search(paths[0])) == ["b", "c"]
        assert names(index.search(paths[0], metric="l2")) == ["c", "b"]
