"""Hits whose files have been deleted, changed or unplugged since they were indexed."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import cbir
from cbir.cli import run


@pytest.fixture
def photos(samples, tmp_path, monkeypatch):
    """An indexed folder `home` of thirty pictures, and a drive `usb` with one more."""
    monkeypatch.chdir(tmp_path)
    for folder, pattern in ("home", "[123]0?.jpg"), ("usb", "400.jpg"):
        Path(folder).mkdir()
        for path in samples.glob(pattern):
            shutil.copy(path, folder)
    cbir.build_index(["home", "usb"], "cbir.h5", ["blend", "hsv166"], jobs=1)
    return cbir.open_index("cbir.h5")


@pytest.mark.parametrize(
    "options", [{}, {"method": "blend+hsv166"}, {"rerank": "diffusion"}, {"under": "home"}]
)
def test_deleted_files_are_left_out_and_others_take_their_places(photos, samples, options, caplog):
    queries = [samples / "100.jpg", samples / "300.jpg"]
    before = photos.search_many(queries, k=31, **options)
    deleted = {hit.path for hit in before[0][:14]} - {"usb/400.jpg"}
    for path in deleted:
        Path(path).unlink()
    for k in 3, 31:
        expected = [[hit for hit in hits if hit.path not in deleted][:k] for hits in before]
        assert photos.search_many(queries, k=k, **options) == expected
    assert f"left out {len(deleted)} deleted files" in caplog.text


def test_hits_tell_what_became_of_their_files(photos, samples):
    shutil.copy(samples / "900.jpg", "home/100.jpg")
    Path("home/101.jpg").chmod(0o600)
    Path("home/102.jpg").touch()
    Path("usb").rename("unplugged")
    hits = pickle.loads(pickle.dumps(photos.search(samples / "100.jpg", k=31)))
    assert len(hits) == 31
    assert {hit.path: hit.status for hit in hits if hit.status != "current"} == {
        "home/100.jpg": "changed",
        "usb/400.jpg": "out of reach",
    }
    path, distance = hits[0]
    assert (path, distance) == hits[0] == ("home/100.jpg", pytest.approx(0, abs=1e-6))


def test_every_format_marks_them_or_names_them(photos, samples, capsys):
    def printed(*arguments):
        assert run(["query", str(samples / "100.jpg"), "-k31", *arguments]) == 0
        return capsys.readouterr()

    before = {form: printed("-f", form) for form in ("paths", "csv", "trec", "table")}
    assert not any(err or "note" in out for out, err in before.values())
    shutil.copy(samples / "900.jpg", "home/100.jpg")
    Path("usb").rename("unplugged")
    for form in "paths", "csv", "trec":
        out, err = printed("-f", form)
        assert out == before[form].out
        assert "changed since indexing: home/100.jpg" in err
        assert "out of reach: usb/400.jpg" in err
    statuses = [json.loads(line).get("status") for line in printed("-fjsonl").out.splitlines()]
    assert [status for status in statuses if status] == ["changed", "out of reach"]
    assert printed("--html", "page.html").out.splitlines()[1].split()[-2:] == ["home/100.jpg", "changed"]
    assert "out of reach" in Path("page.html").read_text()
