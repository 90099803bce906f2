"""`one_per` and `stack`."""

import shutil

import numpy as np
import pytest
from column_kit import index_with, save_photo
from PIL import Image, ImageChops

import cbir


@pytest.mark.parametrize("k", [1, 5, 100])
@pytest.mark.parametrize("rerank", [None, "diffusion"])
def test_one_per_gives_the_best_of_each_value(tmp_path, k, rerank):
    rng = np.random.default_rng(k)
    products = rng.choice(["big", None, *"abcdefgh"], 500, p=[0.9, 0.02, *[0.01] * 8]).tolist()
    names = [f"n{row:03}" for row in range(500)]
    index = index_with(tmp_path / "i.h5", names, {"product": "text"}, product=products)
    queries = rng.random((3, 4))
    rows = index.nearest(queries, k=k, one_per="product", rerank=rerank).rows
    for query, hits, its_rows in zip(
        queries, index.search_many(queries, k=k, one_per="Product", rerank=rerank), rows, strict=True
    ):
        best = {}
        for hit in index.search(query, k=500, rerank=rerank):
            best.setdefault(products[hit.row] or hit.row, hit.row)
        assert [hit.row for hit in hits] == its_rows[its_rows >= 0].tolist() == list(best.values())[:k]
    with pytest.raises(cbir.UsageError, match="several keywords"):
        index.search(queries[0], one_per="keywords")


def test_a_stack_is_one_result(tmp_path, samples, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo, shot, folder = (
        Image.open(samples / "100.jpg"),
        Image.open(samples / "101.jpg"),
        tmp_path / "photos",
    )
    for number, (shrink, quality) in enumerate([(1, 95), (1, 25), (2, 80), (2, 40), (3, 70)]):
        save_photo(folder / f"copy-{number}.jpg", photo.reduce(shrink), quality=quality)
    shutil.copy(folder / "copy-0.jpg", folder / "copy-5.jpg")
    save_photo(folder / "recoloured.jpg", Image.merge("RGB", photo.split()[::-1]))
    for number in range(4):  # The first and the last are too far apart, but for the shots between them.
        moved = ImageChops.offset(shot, 7 * number, 0)
        save_photo(folder / f"burst-{number}.jpg", moved, f"2015:06:20 14:03:0{2 * number}", "A")
    save_photo(folder / "later.jpg", ImageChops.offset(shot, -14, 0), "2015:06:20 15:00:00", "A")
    save_photo(folder / "turned.jpg", samples / "300.jpg", "2015:06:20 14:03:03", "A")
    cbir.build_index(folder, "cbir.h5", ["hsv166"])
    index = cbir.open_index("cbir.h5")

    def kinds(hits):
        return [hit.path.removeprefix("photos/").removesuffix(".jpg").split("-")[0] for hit in hits]

    everything = kinds(index.search(photo, k=20))
    assert everything[:4] == ["copy"] * 4
    for k in 3, 20:
        assert kinds(index.search(photo, k=k, stack=True)) == list(dict.fromkeys(everything))[:k]
    (folder / index.search(photo, k=1)[0].path.removeprefix("photos/")).unlink()
    assert kinds(index.search(photo, k=1, stack=True)) == ["copy"]
