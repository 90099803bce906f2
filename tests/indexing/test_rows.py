"""A row is a file or a name, and may lack a vector."""

import copy
import json
import os
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import clean_build, cli, contents, fill, names, put, update

import cbir
from cbir.store.reader import read_index

NAMES = ["-1", "./a//b", "/no/such/file.jpg", "s3://bucket/a.jpg", "s3://bucket/x/../b.jpg", "sku-1", "ü ñ"]


def found(*query, **options):
    with cbir.open_index("cbir.h5") as index:
        return [hit.path for hit in index.search(*query, **options)]


def test_names_are_kept_as_they_are_from_any_folder():
    cbir.import_vectors("mine", np.eye(7), NAMES, metric="cosine")
    assert update(prune=True)[:5] == (0, 0, 0, 0, 7)
    os.mkdir("elsewhere"), os.chdir("elsewhere")
    with cbir.open_index("../cbir.h5") as index:
        assert index.paths == NAMES
        for row, name in enumerate(NAMES):
            assert (index.row_of(name), index.search(name, k=1, include_self=True)) == (row, [(name, 0)])
        assert [hit.path for hit in index.search(np.ones(7), under="s3://bucket")] == NAMES[3:5]
        index.export("out.npz")
    assert np.load("out.npz")["paths"].tolist() == NAMES


def test_an_id_is_a_name_whatever_lies_in_the_current_folder(capsys):
    os.mkdir("sku"), Path("7").touch(), Path("list").write_text("7\nsku\n")
    cbir.import_vectors("mine", np.eye(2), ["7", "sku"])
    assert (cli("query", "7", "sku", "-fpaths"), cli("query", "--files-from", "list", "-fpaths")) == (0, 0)
    assert capsys.readouterr().out.split() == ["sku", "7"] * 2
    assert (cli("query", "8"), "8 is not in the index" in capsys.readouterr().err) == (1, True)


def test_names_stand_beside_files_and_go_one_by_one():
    files = fill("p", 2)
    update("p"), cbir.import_vectors("mine", np.eye(5), [*files, "sku-1", "sku-10", "s3://b/a.jpg"])
    summary = update(forget="sku-1")
    assert (summary.removed, summary.missing) == (1, {})
    with pytest.raises(cbir.CbirError, match="no such file"):
        cbir.import_vectors("mine", np.eye(1, 5), ["000.jpg"])
    assert names() == ["p/000.jpg", "p/001.jpg", "s3://b/a.jpg", "sku-10"]
    assert found("p/000.jpg", "mine", under=".") == ["p/001.jpg"]
    assert update(forget="s3://b").removed == 1
    assert (len(found("p/000.jpg", "mine")), found("p/000.jpg", "hsv166")) == (2, ["p/001.jpg"])
    with pytest.raises(cbir.CbirError, match="sku-1 is not a folder or a name"):
        update(forget="sku-1")


@pytest.mark.parametrize("by", ["import", "index"])
def test_a_name_becomes_its_file_with_all_its_vectors(by):
    paths = ["usb/000.jpg", "usb/001.jpg"]
    cbir.import_vectors("one", [[1], [2]], paths), cbir.import_vectors("two", [[3], [4]], paths)
    fill("usb", 2), cbir.import_vectors("one", [[5], [6]], paths) if by == "import" else update("usb")
    with cbir.open_index() as index:
        assert (index.collection.is_file.all(), index.vectors("two").tolist()) == (True, [[3], [4]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "mahalanobis"},
        {"method": "moments+hsv166"},
        {"rerank": "expand"},
        {"rerank": "diffusion"},
    ],
)
def test_a_search_is_as_if_the_rows_without_its_vectors_were_not_there(options, caplog):
    fill("p", 14), fill("p/003", 3, first=20), shutil.copytree("p/003", "usb")
    shutil.rmtree("p/003"), os.symlink("../usb", "p/003")
    update("p"), os.rename("usb", "away"), update(descriptors="moments")
    update("p", index="whole.h5", descriptors=["hsv166", "moments"])
    asked = {"method": "moments", "k": 20} | options
    ours, theirs = (
        dict(cbir.open_index(each).search("p/000.jpg", **asked)) for each in ("cbir.h5", "whole.h5")
    )
    assert (list(ours), ours) == (list(theirs), pytest.approx(theirs, rel=1e-4))
    assert "left out 3 images without moments" in caplog.text
    assert len(found("p/000.jpg", "hsv166", k=20)) == 16


def test_every_command_knows_which_rows_lack_a_vector(capsys):
    fill("p/a", 2), fill("p/b", 2, first=2), update("p")
    cbir.import_vectors("mine", np.eye(3), names()[:3])
    assert cli("eval", "-g", "folders", "-d", "hsv166") == 0
    assert cli("eval", "-g", "folders", "-d", "mine") == 1
    assert "mine is missing for 1 image, such as p/b/003.jpg" in capsys.readouterr().err
    assert (cli("query", "p/b/003.jpg", "-d", "mine"), cli("index"), cli("index", "--strict")) == (1, 0, 1)
    capsys.readouterr(), cli("info", "-f", "jsonl")
    assert [each["missing"] for each in json.loads(capsys.readouterr().out)["descriptors"]] == [0, 1]
    with cbir.open_index() as index:
        assert np.isnan(index.vectors("mine")).all(axis=1).tolist() == [False, False, False, True]
        assert index.export("out.npz", "mine") == 3
        labelling = index.label({"p/a/000.jpg": "x", "p/a/001.jpg": "y"}, "mine")
        assert [each.path for each in labelling] == names()[:3]


def test_a_photo_without_an_imported_vector_does_not_block_forgetting():
    files = [*fill("p", 1), *fill("p/private", 1, first=1)]
    update("p"), cbir.import_vectors("mine", np.eye(2), files), put("p/new.jpg", 9)
    assert update(forget="p/private")[:5] == (1, 0, 0, 1, 1)


def test_a_file_that_cannot_give_a_large_picture_gets_its_other_descriptors(monkeypatch):
    def decode(file, sizes, *rest, real=cbir.images.decode.decode):
        if max(sizes) > 128:
            raise ValueError("its preview is too small")
        return real(file, sizes, *rest)

    fill("p", 1)
    with monkeypatch.context() as patch:
        patch.setattr("cbir.indexing.extraction.decode", decode)
        summary = update("p", descriptors=["hsv166", "lbp"])
    assert (summary.missing, summary.skipped) == ({"lbp": 1}, {"p/000.jpg": "its preview is too small"})
    assert update().updated == 1
    assert contents() == clean_build("p", descriptors=["hsv166", "lbp"])


def test_a_merge_takes_a_vector_from_whichever_index_has_it():
    files = fill("p", 3)
    for number, some in enumerate([files[:1], files[1:]]):
        (
            update("p", index=f"{number}.h5"),
            cbir.import_vectors("mine", [[number + 1]] * len(some), some, f"{number}.h5"),
        )
    cbir.merge_indexes(["0.h5", "1.h5"], "cbir.h5")
    assert cbir.open_index().vectors("mine").tolist() == [[1], [2], [2]]


@pytest.mark.parametrize("by", ["nothing", "the same vectors", "a merge", "deleting the checkpoint"])
def test_a_vector_that_was_set_aside_is_not_lost(by):
    files = fill("p", 3)
    update("p"), cbir.import_vectors("mine", [[1], [2], [3]], files), files[2].rename("away.jpg"), update()
    if by == "the same vectors":
        cbir.import_vectors("mine", [[1], [2]], files[:2])
    if by == "a merge":
        os.rename("cbir.h5", "old.h5"), cbir.merge_indexes(["old.h5"], "cbir.h5")
    shutil.rmtree("cbir.h5.checkpoint", ignore_errors=True), os.rename("away.jpg", "p/back.jpg"), update()
    assert cbir.open_index().vectors("mine").tolist() == [[1], [2], [3]]
    assert len(read_index("cbir.h5").set_aside) == 0


def test_another_model_s_vectors_are_not_mixed_with_those_set_aside(caplog):
    files = fill("p", 3)
    update("p"), cbir.import_vectors("mine", [[1], [2], [3]], files), files[2].rename("away.jpg"), update()
    cbir.import_vectors("mine", [[10], [20]], files[:2]), os.rename("away.jpg", files[2])
    assert "dropping the old ones that were kept for 1 removed image" in caplog.text
    assert update().missing == {"mine": 1}


def test_an_edited_photo_does_not_keep_the_vector_of_what_it_was():
    files = fill("p", 2)
    update("p"), cbir.import_vectors("mine", [[1], [2]], files), put(files[1], 9)
    assert update().missing == {"mine": 1}
    put(files[1], 1)
    assert (update().missing, cbir.open_index().vectors("mine").tolist()) == ({}, [[1], [2]])


@pytest.mark.parametrize("name", ["siglip2", "vlad", "keypoints", "blend"])
def test_imported_vectors_go_on_working_when_cbir_takes_their_name(name, monkeypatch, capsys):
    files = fill("p", 3)
    with pytest.raises(cbir.UsageError, match="another name"):
        cbir.import_vectors(name, np.eye(3), files)
    with monkeypatch.context() as patch:
        patch.setattr("cbir.plugins.is_known", lambda *_: False)
        cbir.import_vectors(name, np.eye(3), files)
    new = put("p/new.jpg", 9)
    update("p", descriptors="hsv166"), cbir.import_vectors(name, [[1, 0, 0]], [new])
    assert found(files[0], name, k=1) == ["p/new.jpg"]
    assert (len(found(files[0])), cli("match", files[0]), update().missing) == (3, 1, {})
    assert "-d keypoints" in capsys.readouterr().err


def test_import_says_that_it_takes_l2(caplog):
    cbir.import_vectors("one", [[1]], ["a"], metric="l2"), cbir.import_vectors("one", [[2]], ["a"])
    assert "cosine" not in caplog.text
    cbir.import_vectors("two", [[1]], ["a"])
    assert "two is compared by l2" in caplog.text and "-m cosine" in caplog.text


def test_a_filter_is_a_mask_and_an_empty_one_gives_nothing():
    fill("p", 4), update("p")
    assert (found("p/000.jpg", under=[]), len(found("p/000.jpg", under=None))) == ([], 3)
    assert found("p/000.jpg", among=np.array([1, 0, 1, 0], bool)) == ["p/002.jpg"]
    with pytest.raises(cbir.UsageError):
        found("p/000.jpg", among=np.ones(3, bool))


@pytest.mark.parametrize(
    "copied",
    [
        copy.copy,
        copy.deepcopy,
        lambda hit: hit._replace(distance=1),
        lambda hit: pickle.loads(pickle.dumps(hit)),
    ],
)
def test_a_hit_keeps_its_status_when_it_is_copied(copied):
    hit = copied(cbir.Hit("a.jpg", 1, "changed", 12))
    assert (hit, hit.status, hit.matches) == (("a.jpg", 1), "changed", 12)


def test_labels_leave_out_deleted_files(caplog):
    files = fill("p", 4)
    update("p")

    def labelled():
        return [each.path for each in cbir.open_index().label({"p/000.jpg": "x", "p/001.jpg": "y"})]

    assert labelled() == names()
    files[3].unlink()
    assert (labelled(), "left out 1 deleted file" in caplog.text) == (names()[:3], True)


def test_archives_are_counted():
    fill("p", 1), Path("p/a.zip").touch(), Path("p/b.TAR").touch(), Path("p/c.txt").touch()
    assert update("p").unsupported == {"zip": 1, "tar": 1}


@pytest.mark.parametrize("seed", range(4))
def test_through_any_history_each_photo_keeps_its_own_vector_and_value(seed):
    chance, folders = random.Random(seed), ["p", "p/a", "q", "outside"]
    where = {number: put(f"{folders[number % 3]}/{number}.jpg", number) for number in range(9)}
    os.mkdir("outside"), update("p", "q", descriptors=["hsv166"])
    cbir.import_vectors("mine", [[number] for number in where], where.values(), metric="l1")
    Path("table.csv").write_text(
        "path,id\n" + "".join(f"{path},{number}\n" for number, path in where.items())
    )
    cbir.annotate("table.csv")

    def move(number):
        where[number] = where[number].rename(f"{chance.choice(folders)}/{chance.randrange(10**6)}.jpg")

    def swap(one):
        if (other := chance.choice(list(where))) != one:
            where[one].rename("spare"), where[other].rename(where[one]), os.rename("spare", where[other])
            where[one], where[other] = where[other], where[one]

    def merge(_):
        os.rename("cbir.h5", "old.h5"), cbir.merge_indexes(["old.h5"], "cbir.h5")

    for _ in range(8):
        for _ in range(chance.randrange(6)):
            chance.choice([move, move, swap, merge, lambda number: where[number].touch()])(
                chance.randrange(9)
            )
        update()
        inside = {str(path): number for number, path in where.items() if path.parent.name != "outside"}
        with cbir.open_index() as index:
            assert dict(zip(index.paths, index.vectors("mine")[:, 0], strict=True)) == inside
            assert {each["path"]: each["id"] for each in index.list()} == inside
