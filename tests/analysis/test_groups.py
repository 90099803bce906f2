"""`group`: communities, events and folders of links."""

import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.sparse import csr_array
from sklearn.metrics import normalized_mutual_info_score

import cbir
from cbir.analysis.communities import communities, modularity
from cbir.analysis.events import events
from cbir.cli import run


def clusters(tmp_path, sizes):
    random, truth = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    points = random.normal(size=(len(sizes), 48))[truth] + random.normal(0, 0.5, (len(truth), 48))
    cbir.write_index(tmp_path / "i.h5", [f"{row:04}" for row in range(len(truth))], {"points": points})
    return cbir.open_index(tmp_path / "i.h5"), truth


def test_groups_are_the_clusters_largest_first_and_repeatable(tmp_path):
    index, truth = clusters(tmp_path, [20, 90, 40, 60])
    grouping = index.group()
    assert dict(grouping) == {f"{row:04}": [4, 1, 3, 2][kind] for row, kind in enumerate(truth)}
    assert grouping == index.group() and [each.group for each in grouping] == sorted(dict(grouping).values())


@pytest.mark.parametrize("count", [1, 3, 7, 120])
def test_a_given_number_joins_or_splits_whole_clusters(tmp_path, count):
    index, truth = clusters(tmp_path, [30] * 4)
    numbers = [number for _, number in sorted(index.group(n=count))]
    assert sorted({*numbers}) == list(range(1, count + 1))
    assert len({*zip(numbers, truth, strict=True)}) == max(count, 4)
    with pytest.raises(cbir.UsageError, match="121 groups of 120"):
        index.group(n=121)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_few_pictures(tmp_path, count):
    assert len(clusters(tmp_path, [5])[0].group(among=np.arange(5) < count)) == count


@pytest.mark.parametrize("seed", range(4))
def test_modularity_is_near_the_best_of_all_partitions(seed):
    weights = np.triu(np.random.default_rng(seed).random((7, 7)) ** 4, 1).astype(np.float32)
    weights += weights.T
    gains = (weights - np.outer(weights.sum(0), weights.sum(0)) / weights.sum()) / weights.sum()
    partitions = np.array(list(product(*(range(at + 1) for at in range(7)))))
    best = ((partitions[:, :, None] == partitions[:, None]) * gains).sum(axis=(1, 2)).max()
    found = communities(graph := csr_array(weights))
    assert modularity(graph, found) == pytest.approx(gains[found[:, None] == found].sum(), abs=1e-6)
    assert modularity(graph, found) > best - 0.02


def test_events_end_at_a_pause_or_a_journey_but_not_between_two_cameras():
    split, zagreb, nowhere = (43.5, 16.4), (45.8, 16.0), (np.nan, np.nan)
    shots = [
        *[(hour, *split, 0) for hour in (9, 10, 11)],
        *[(hour, *zagreb, 1) for hour in (9.5, 10.5, 11.5)],
        (8, *nowhere, 0),
        *[(hour, *nowhere, 2) for hour in (23, 25, 25)],
        (60, 0, 179.99, 3),
        (61, 0, -179.99, 3),
    ]
    hours, north, east, truth = np.random.default_rng(0).permutation(shots).T
    assert normalized_mutual_info_score(
        truth.astype(int), events(hours * 3600, north, east)
    ) == pytest.approx(1)
    for count in 1, 2, len(shots):
        assert len({*events(hours * 3600, north, east, count)}) == count


def test_events_from_the_cameras_clock(samples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    os.mkdir("p")
    for name, time in {"a": "20 23:50", "b": "19 10:00", "c": "21 00:20", "d": None}.items():
        exif = Image.Exif()
        if time:
            exif.get_ifd(0x8769)[0x9003] = f"2015:06:{time}:00"
        Image.open(samples / "100.jpg").save(f"p/{name}.jpg", exif=exif)
    cbir.build_index("p", "cbir.h5", ["hsv166"])
    assert run(["group", "--by", "time", "-f", "csv", "--link-into", "events", "--html", "e.html"]) == 0
    assert capsys.readouterr().out.split() == [
        "path,group",
        "p/a.jpg,1",
        "p/c.jpg,1",
        "p/b.jpg,2",
        "p/d.jpg,",
    ]
    assert sorted(os.listdir("events")) == ["001 2015-06-20", "002 2015-06-19"]
    assert "2015-06-20 23:50 to 2015-06-21 00:20" in Path("e.html").read_text()
    # Events of one size are numbered by their time.
    assert cbir.open_index("cbir.h5").group("time", 3).groups == {
        1: ["p/b.jpg"],
        2: ["p/a.jpg"],
        3: ["p/c.jpg"],
    }


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_the_output_serves_as_labels(sample_index, tmp_path, capsys, form):
    assert run(["group", "-i", str(sample_index), "-f", form]) == 0
    (file := tmp_path / f"groups.{form}").write_text(capsys.readouterr().out)
    index = cbir.open_index(sample_index)
    assert {path: int(label) for path, label, _ in index.label(file)} == dict(index.group())
    assert run(["eval", "-i", str(sample_index), "-g", str(file), "-d", "blend"]) == 0


def test_links_below_a_file_are_refused_in_plain_words(sample_index, tmp_path, capfd):
    (file := tmp_path / "file").touch()
    assert run(["group", "-i", str(sample_index), "--link-into", str(file / "links")]) == 1
    assert f"error: {file / 'links' / '001'}: Not a directory" in capfd.readouterr().err


def test_a_system_error_names_both_of_its_paths_as_text(sample_index, tmp_path, capfd, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted", b"photo.jpg", None, "link.jpg")

    monkeypatch.setattr(os, "symlink", refuse)
    assert run(["group", "-i", str(sample_index), "--link-into", str(tmp_path / "links")]) == 1
    assert "error: photo.jpg -> link.jpg: Operation not permitted" in capfd.readouterr().err


def test_links_overwrite_nothing_and_two_groupings_never_mix(samples, tmp_path):
    for folder, source in ("a", 100), ("b", 101):
        (tmp_path / "p" / folder).mkdir(parents=True)
        shutil.copy(samples / f"{source}.jpg", tmp_path / "p" / folder / "x.jpg")
    cbir.build_index(tmp_path / "p", tmp_path / "i.h5", ["blend"])
    index, group = cbir.open_index(tmp_path / "i.h5"), tmp_path / "links" / "001"
    group.mkdir(parents=True)
    (group / "x.jpg").write_text("mine")
    assert [cbir.link_groups(index.group(n=1), group.parent) for _ in range(2)] == [2, 0]
    assert (group / "x.jpg").read_text() == "mine"
    assert {(group / name).resolve().parent.name for name in ("x-2.jpg", "x-3.jpg")} == {"a", "b"}
    with pytest.raises(cbir.CbirError, match="other groups"):
        cbir.link_groups(index.group(n=2), group.parent)
    assert os.listdir(group.parent) == ["001"]
