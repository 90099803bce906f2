"""Following the index as it is replaced, and the cache of thumbnails."""

import io
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from server_kit import ask

import cbir
from cbir.server.thumbnails import Cache


@pytest.fixture
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setattr("cbir.server.thumbnails.folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def test_no_request_is_dropped_or_wrong_while_rows_are_renumbered(own_photos, samples):
    done = threading.Event()

    def client():
        answers = set()
        while not done.wait(0.01):
            answers.add(tuple(ask(server, "search", image="photos/100.jpg", method="hsv166", k=1).paths))
        return answers

    with cbir.serve(port=0) as server, ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(client) for _ in range(3)]
        try:
            for number in range(3):
                shutil.copy(samples / f"50{number}.jpg", new := f"photos/0{number}.jpg")
                assert ask(server, "search", image=new).status == 404
                cbir.build_index("photos", "cbir.h5")
                assert ask(server, "search", image=new).paths and new in ask(server, "list").paths
        finally:
            done.set()
        assert [each.result() for each in clients] == [{("photos/101.jpg",)}] * 3


def test_an_index_that_cannot_be_opened_leaves_the_last_one_in_use(own_photos):
    good = Path("cbir.h5").read_bytes()
    with cbir.serve(port=0) as server:
        assert len(ask(server, "search", image="photos/100.jpg").paths) == 3
        Path("junk").write_text("junk")
        os.replace("junk", "cbir.h5")
        assert len(ask(server, "list").paths) == 4
        assert len(ask(server, "search", image="photos/100.jpg").paths) == 3
        Path("cbir.h5").write_bytes(good)
        assert len(ask(server, "list").paths) == 4
        Path("cbir.h5").write_bytes(good[:1000])  # In place, as `cp` does.
        assert ask(server, "list").status == 503
        Path("cbir.h5").write_bytes(good)
        assert len(ask(server, "search", image="photos/100.jpg").paths) == 3


def test_the_program_may_change_its_folder(own_photos):
    with cbir.serve(port=0) as server:
        os.chdir("photos")
        assert ask(server, "search", image="100.jpg", k=1).paths == ["101.jpg"]
        assert "101.jpg" in ask(server, "list").paths


def test_the_cache_is_private_and_drops_what_the_index_forgets(own_photos, cache_home):
    with cbir.serve(port=0) as server:
        kept, _ = (ask(server, "thumbnail", image=f"photos/{number}.jpg").body for number in (100, 200))
        assert len(list(cache_home.glob("*/*.jpg"))) == 2
        assert os.name == "nt" or not any(
            each.stat().st_mode & 0o077 for each in [cache_home, *cache_home.rglob("*")]
        )
        os.remove("photos/200.jpg")
        assert ask(server, "thumbnail", image="photos/200.jpg").status == 404
        cbir.build_index("photos", "cbir.h5")
        for _ in range(600):
            if len(left := list(cache_home.glob("*/*.jpg"))) < 2:
                break
            time.sleep(0.05)
        assert [file.read_bytes() for file in left] == [kept]
        shutil.copy("photos/300.jpg", "photos/100.jpg")
        assert (
            ask(server, "thumbnail", image="photos/100.jpg").body
            == ask(server, "thumbnail", image="photos/300.jpg").body
        )


def test_the_cache_is_bounded_and_drops_that_of_a_deleted_index(own_photos, cache_home):
    cache = Cache(["deleted.h5"], most_bytes=1000)
    for key in range(1, 30):
        cache.put(key, bytes(100))
    assert 0 < sum(file.stat().st_size for file in cache_home.glob("*/*.jpg")) <= 1000
    with cbir.open_index() as index:
        Cache(["cbir.h5"]).keep_only(index.collection)
    assert not list(cache_home.glob("*/*.jpg"))


def test_an_unplugged_drive_shows_the_stored_thumbnail(own_photos, cache_home):
    original = Image.open("photos/200.jpg").copy()
    own_photos.rename("unplugged")
    with cbir.serve(port=0) as server:
        shown = Image.open(io.BytesIO(ask(server, "thumbnail", image="photos/200.jpg").body))
        assert shown.size == original.size
        assert np.abs(np.int16(shown.resize((6, 6))) - np.int16(original.resize((6, 6)))).mean() < 6
        assert "plug in" in ask(server, "picture", image="photos/200.jpg").json["error"]
        assert {hit["status"] for hit in ask(server, "search", image="photos/200.jpg").json["hits"]} == {
            "out of reach"
        }


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes in a name")
def test_a_name_that_is_not_utf8(own_photos):
    os.rename("photos/101.jpg", name := os.fsdecode(b"photos/caf\xe9 +%.jpg"))
    cbir.build_index("photos", "cbir.h5")
    with cbir.serve(port=0) as server:
        assert ask(server, "search", {"image": "photos/100.jpg", "k": 1}).paths == [name]
        assert ask(server, "search", {"image": name, "k": 1}).paths == ["photos/100.jpg"]
        assert ask(server, "thumbnail", image=name).status == 200
