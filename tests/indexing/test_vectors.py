"""Indexes from vectors computed elsewhere."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import clean_build, cli, contents, fill, names, put, update

import cbir
from cbir.store.reader import read_index


def stored(descriptor):
    return read_index("cbir.h5").matrix(descriptor).values.T


def test_rows_are_stored_in_path_order():
    paths = [f"folder {number % 3000}/{number}.jpg" for number in range(6000)]
    matrix = np.random.default_rng(0).normal(size=(6000, 3))
    cbir.write_index("cbir.h5", paths, {"mine": matrix})
    assert names() == sorted(paths)
    assert np.array_equal(stored("mine"), matrix[np.argsort(paths)].astype("f4"))


@pytest.mark.parametrize(
    ("paths", "vectors"),
    [
        (["a", "a"], {"mine": np.ones((2, 3))}),
        (["a", "b"], {"mine": np.ones((3, 2))}),
        (["a"], {"mine": [[np.nan]]}),
        (["a"], {"hsv166": np.ones((1, 3))}),
        (["a"], {"my own": np.ones((1, 3))}),
        (["a"], {}),
    ],
)
def test_bad_arguments_write_nothing(paths, vectors):
    with pytest.raises(cbir.UsageError):
        cbir.write_index("cbir.h5", paths, vectors)
    assert not os.path.exists("cbir.h5")


@pytest.mark.parametrize("folders", [[], ["p"]])
def test_an_update_keeps_the_given_vectors_of_untouched_files(folders):
    files, given = fill("p", 3), np.eye(3, 166)
    cbir.write_index("cbir.h5", files, {"hsv166": given})
    put(files[2], 9)
    assert update(*folders).described == 1
    assert np.array_equal(stored("hsv166"), [*given[:2], cbir.describe(files[2], "hsv166")])


def test_a_descriptor_is_added_beside_foreign_vectors():
    files = [*fill("p", 2), put("p/no suffix", 5)]
    cbir.write_index("cbir.h5", files, {"mine": np.eye(3)})
    assert update(descriptors="hsv166").described == 3
    files[0].rename("p/renamed.jpg")
    assert update(files=["p/renamed.jpg"]).moved == 1
    assert np.array_equal(stored("mine"), np.eye(3)[[1, 2, 0]])
    assert update(files=[put("p/new.jpg", 7)]).missing == {"mine": 1}


def test_rows_that_name_no_file_outlive_an_update():
    Path("ids").mkdir()
    cbir.write_index("cbir.h5", ["ids/a", "gone/b.jpg"], {"hsv166": np.eye(2, 166)})
    fill("p", 1)
    assert update("p").added == 1
    assert names() == ["p/000.jpg", "gone/b.jpg", "ids/a"]
    assert update(prune=True).removed == 0


def imported(name, vectors, paths, *options):
    np.save("vectors.npy", vectors), Path("paths.txt").write_text("".join(f"{path}\r\n" for path in paths))
    return cli("import", name, "vectors.npy", "paths.txt", *options)


def test_import_matches_rows_by_path_and_export_gives_them_back(capsys):
    files, vectors = fill("p", 4), np.array([[1, 0], [50, 1], [1, 1], [0, 1]])
    update("p"), os.symlink("p", "link")
    before = contents()
    typed = [files[3].absolute(), "./p/002.jpg", "link/001.jpg", files[0]]
    assert imported("openai/clip", vectors[::-1], typed, "-m", "cosine") == 0
    assert contents() == before | {
        "vectors": before["vectors"] | {"openai/clip": vectors.T.astype("f4").tobytes()}
    }
    assert cli("query", files[0], "-d", "openai/clip", "-k", "1", "-f", "paths") == 0
    assert capsys.readouterr().out == "p/001.jpg\n"
    assert cli("export", "-d", "openai/clip", "out.npz") == 0
    with np.load("out.npz") as arrays:
        assert (arrays["paths"].tolist(), arrays["vectors"].tolist()) == (names(), vectors.tolist())
    assert cli("import", "again", "out.npz", "-i", "new.h5") == 0
    assert contents("new.h5")["vectors"] == {"again": contents()["vectors"]["openai/clip"]}


def test_import_describes_new_and_changed_files_by_the_other_descriptors(capsys):
    files = fill("p", 3)
    update("p"), imported("mine", np.eye(3), files, "-m", "l1")
    more = [put(files[1], 8), put("p/001b.jpg", 9)]
    assert imported("mine", [[5, 5, 5], [6, 6, 6]], more) == 0
    assert stored("mine").tolist() == [[1, 0, 0], [5, 5, 5], [6, 6, 6], [0, 0, 1]]
    assert contents()["vectors"]["hsv166"] == clean_build("p")["vectors"]["hsv166"]
    assert read_index("cbir.h5").descriptors["mine"].metric == "l1"
    assert update()[:5] == (0, 0, 0, 0, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("other", np.eye(3), ["p/000.jpg", "p/001.jpg"]), "must be 2×D"),
        (("other", np.eye(3), ["p/000.jpg", "p/001.jpg", "p/typo.jpg"]), "cannot add p/typo.jpg"),
        (("other", np.eye(2), ["p/000.jpg", "./p/000.jpg"]), "once"),
        (("other", -np.eye(2), ["p/000.jpg", "p/001.jpg"], "-m", "chi2"), "makes no sense"),
        (("other", np.array([[{}], [{}]]), ["p/000.jpg", "p/001.jpg"]), "array of numbers"),
        (("mine", np.ones((1, 5)), ["p/000.jpg"]), "import one for every image"),
        (("blend", np.eye(2), ["p/000.jpg", "p/001.jpg"]), "another name"),
        (("hsv166", np.eye(2, 166), ["p/000.jpg", "p/001.jpg"]), "another name"),
    ],
)
def test_a_bad_import_changes_nothing(arguments, message, capsys):
    update(files=fill("p", 2)), imported("mine", np.eye(2), names())
    before = Path("cbir.h5").read_bytes()
    assert imported(*arguments) in (1, 2)
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert Path("cbir.h5").read_bytes() == before


@pytest.mark.parametrize("by", ["import", "write_index"])
def test_imported_vectors_survive_a_chmod_and_a_move(by):
    files = [*fill("p", 3), put("p/twin.jpg", 2)]
    for file in files:
        os.utime(file, (1, 1))  # Only their names tell them apart.
    if by == "import":
        cbir.import_vectors("mine", np.eye(4), files)
    else:
        cbir.write_index("cbir.h5", files, {"mine": np.eye(4)})
    shutil.copy("cbir.h5", "moved.h5")
    for file in files:
        file.chmod(0o600)
    assert update()[:5] == (0, 0, 0, 0, 4)
    assert np.array_equal(stored("mine"), np.eye(4))
    os.rename("p", "q"), os.replace("moved.h5", "cbir.h5")
    assert update("q")[:5] == (0, 0, 4, 0, 0)
    assert np.array_equal(stored("mine"), np.eye(4))


def test_a_row_that_a_walk_would_pass_over_stays_when_its_folder_is_added():
    files = [put("p/.hidden/a.jpg", 0), put("p/b.jpg", 1), put("p/no suffix", 2)]
    cbir.import_vectors("mine", np.eye(3), files)
    assert update("p")[:5] == (0, 0, 0, 0, 3)
    files[0].unlink(), os.rmdir("p/.hidden")
    assert update().removed == 1


def test_export_writes_only_an_npz():
    (file,) = fill("p", 1)
    update("p")
    assert (cli("export", file), cli("export", "cbir.h5"), update().unchanged) == (2, 2, 1)
    shutil.copy("cbir.h5", "index.npz")
    assert cli("export", "index.npz", "-i", "index.npz") == 2


def test_a_new_file_gets_its_imported_vectors_one_import_at_a_time(capsys):
    files = fill("p", 2)
    update("p"), imported("one", [[1], [2]], files), imported("two", [[3], [4]], files)
    new = [put("p/new.jpg", 9)]
    assert imported("one", [[5]], new) == 0
    assert "two is missing for 1 image, such as p/new.jpg" in capsys.readouterr().err
    assert imported("two", [[6]], new) == 0
    assert (stored("one").tolist(), stored("two").tolist()) == ([[1], [2], [5]], [[3], [4], [6]])
    assert not os.path.exists("cbir.h5.checkpoint")


def test_a_renamed_file_keeps_its_vector_although_no_folder_is_followed():
    files = fill("p", 3)
    cbir.import_vectors("mine", np.eye(3), files)
    os.mkdir("p/sub"), files[0].rename("p/sub/z.jpg"), files[1].unlink(), put("p/unrelated.jpg", 9)
    assert update()[:5] == (0, 0, 1, 1, 1)
    assert (names(), stored("mine").tolist()) == (["p/002.jpg", "p/sub/z.jpg"], [[0, 0, 1], [1, 0, 0]])


def test_rows_imported_without_their_drive_get_their_files_from_the_next_import():
    paths = ["usb/000.jpg", "usb/001.jpg"]
    (
        cbir.import_vectors("mine", np.eye(2), paths),
        fill("usb", 2),
        cbir.import_vectors("mine", np.eye(2), paths),
    )
    assert update("usb")[:5] == (0, 0, 0, 0, 2)


def test_an_update_agrees_with_an_import_on_which_rows_belong():
    files = [*fill("p", 2), put("p/private/a.jpg", 5), Path("p/soft.jpg"), Path("p/hard.jpg")]
    update("p", exclude="private"), os.symlink("000.jpg", files[3]), os.link(files[1], files[4])
    cbir.import_vectors("mine", np.eye(6), [*files, new := put("p/new.jpg", 9)])
    assert stored("mine").argmax(axis=1).tolist() == [0, 1, 4, 5]
    new.unlink()
    assert update()[:5] == (0, 0, 0, 1, 3)


@pytest.mark.parametrize("by", ["import", "write_index"])
@pytest.mark.parametrize("goes_by", ["moving", "forgetting"])
def test_a_vector_outlives_the_updates_before_its_photo_s_new_place_is_named(by, goes_by, caplog):
    files = [*fill("p", 2), *fill("p/trip", 2, first=2)]
    for number, file in enumerate(files):
        os.utime(file, (number, number))
    if by == "import":
        cbir.import_vectors("mine", np.eye(4), files)
    else:
        cbir.write_index("cbir.h5", files, {"mine": np.eye(4)})
    update("p")
    if goes_by == "forgetting":
        assert update(forget="p/trip").removed == 2
    os.rename("p/trip", "q")
    update(), cbir.import_vectors("mine", [[7, 0, 0, 0]], files[:1]), update()
    assert (len(names()), caplog.text.count("of 2 removed or changed images")) == (2, 1)
    assert update("q").added == 2
    assert np.array_equal(stored("mine"), np.diag([7, 1, 1, 1]))
    assert not os.path.exists("cbir.h5.checkpoint")


def test_a_photo_that_goes_twice_comes_back_with_its_latest_vector():
    files = fill("p", 3)
    update("p"), cbir.import_vectors("mine", [[1], [2], [3]], files)
    files[2].unlink()
    for vector in 4, 5, 6:
        files[1].rename("away.jpg"), update(), os.rename("away.jpg", files[1]), update()
        assert stored("mine")[1] == (2 if vector == 4 else vector - 1)
        cbir.import_vectors("mine", [[vector]], files[1:2])


@pytest.mark.parametrize(
    "end",
    [
        lambda: update(prune=True),
        lambda: update(drop="mine"),
        lambda: cbir.import_vectors("mine", [[9]], names()),
        lambda: cbir.write_index("cbir.h5", names(), {"mine": [[9]]}),
    ],
)
def test_vectors_that_were_set_aside_go_when_pruned_dropped_or_replaced(end):
    files = fill("p", 2)
    update("p"), cbir.import_vectors("mine", [[1], [2]], files), files[1].unlink(), update()
    assert len(read_index("cbir.h5").set_aside) == 1
    end()
    assert len(read_index("cbir.h5").set_aside) == 0


@pytest.mark.parametrize("has_others", [False, True])
def test_a_file_that_cannot_be_read_needs_no_imported_vector(has_others):
    files = fill("p", 2)
    if has_others:
        update("p")
    cbir.import_vectors("mine", np.eye(2), files)
    Path("p/a broken download.jpg").write_text("<html>")
    new = put("p/new.jpg", 9)
    assert update("p").missing == {"mine": 1}
    cbir.import_vectors("mine", [[5, 5]], [new])
    assert list(update("p").skipped) == ["p/a broken download.jpg"]
    assert stored("mine").tolist() == [[1, 0], [0, 1], [5, 5]]


def test_dropping_a_misspelt_name_suggests_the_stored_one():
    update(files=fill("p", 1)), cbir.import_vectors("OpenAI/CLIP", [[1]], names())
    with pytest.raises(cbir.UsageError, match="did you mean 'OpenAI/CLIP'"):
        update(drop="openai-clip")
