"""Shards, `cbir merge` and several `-i` give what one index gives."""

import os
import shutil
from pathlib import Path

import pytest
from photo_kit import clean_build, cli, contents, fill, names, put, scratch, update  # noqa: F401

PARTS = ["1.h5", "2.h5", "3.h5"]


@pytest.fixture
def shards():
    fill("p", 20), fill("q", 1, first=3), Path("p/empty.jpg").touch(), os.link("p/001.jpg", "p/link.jpg")
    for number, part in enumerate(PARTS, 1):
        assert cli("index", "p", "q", "-d", "hsv166", "--shard", f"{number}/3", "-i", part) == 0


def test_merged_shards_equal_one_index_and_update_like_it(shards):
    assert sum(len(names(part)) for part in PARTS) == 21
    assert cli("merge", *PARTS, "-o", "cbir.h5") == 0
    assert contents() == clean_build("p", "q")
    put("p/new.jpg", 50)
    assert update()[:5] == (1, 0, 0, 0, 21)


def test_several_indexes_answer_as_one(shards, capsys):
    update("p", "q")
    query = ["query", "p/003.jpg", "p/007.jpg", "-k", "15", "-f", "jsonl"]
    assert cli(*query) == 0
    expected = capsys.readouterr().out
    assert cli(*query, *(f"-i{part}" for part in reversed(PARTS))) == 0
    assert capsys.readouterr().out == expected != ""


def test_a_shard_remembers_its_share_and_loses_its_deleted_files(shards):
    assert cli("index", "-i", "1.h5", "--shard", "2/3") == 1
    before = names("1.h5")
    os.remove(before[-2])
    assert update(index="1.h5")[:4] == (0, 0, 0, 1)


def test_overlapping_indexes_give_each_path_once():
    fill("p", 2), fill("p/inner", 2, first=5)
    update("p/inner"), update("p", index="outer.h5")
    assert cli("merge", "cbir.h5", "outer.h5") == 0
    assert contents() == clean_build("p")


@pytest.mark.parametrize("settings", [{"descriptors": "moments"}, {"size": 16}])
def test_unlike_indexes_are_refused(settings, capsys):
    fill("p", 2)
    update("p", index="1.h5"), update("p", index="2.h5", **settings)
    assert (cli("merge", "1.h5", "2.h5"), cli("query", "p/000.jpg", "-i1.h5", "-i2.h5")) == (1, 1)
    assert capsys.readouterr().err.count("different descriptors") == 2
    assert not os.path.exists("cbir.h5")


def test_an_index_that_is_no_source_is_not_overwritten(capsys):
    fill("p", 1)
    update("p"), shutil.copy("cbir.h5", "1.h5")
    assert cli("merge", "1.h5") == 1
    assert "cbir.h5 exists" in capsys.readouterr().err


def test_a_missing_shard_is_pointed_out(shards, caplog):
    assert cli("merge", "1.h5", "3.h5") == 0
    assert "shard 2/3" in caplog.text


def test_one_index_s_excludes_do_not_drop_another_s_rows():
    put("p/a.jpg", 0), put("q/b.png", 1), put("p/sub/private.png", 2)
    update("p", index="1.h5", exclude="*.png"), update("q", index="2.h5")
    assert cli("merge", "1.h5", "2.h5") == 0
    assert update()[:5] == (0, 0, 0, 0, 2)
    put("q/c.png", 3), put("p/d.png", 4)
    assert update().added == 1


@pytest.mark.parametrize("what_moves", ["the photos", "the index and the photos"])
def test_excluded_photos_stay_out_after_a_merge_and_a_move(what_moves):
    put("home/p/a.jpg", 0), put("home/p/private/b.jpg", 1), put("home/q/private/c.jpg", 2)
    update("home/p", index="1.h5", exclude="private"), update("home/q", index="2.h5")
    assert cli("merge", "1.h5", "2.h5", "-o", "home/cbir.h5") == 0
    if what_moves == "the photos":
        os.rename("home/p", "home/new")
        update("home/new", index=(index := "home/cbir.h5"))
    else:
        os.rename("home", "away")
        update(index=(index := "away/cbir.h5"))
    assert [Path(name).name for name in names(index)] == ["a.jpg", "c.jpg"]


def test_an_absolute_glob_moves_with_the_index():
    put("home/p/a.jpg", 0), put("home/p/private/b.jpg", 1)
    update("home/p", index="home/cbir.h5", exclude=os.path.abspath("home/p/private"))
    os.rename("home", "away [2]")
    assert update(index="away [2]/cbir.h5")[:5] == (0, 0, 0, 0, 1)


def test_shards_with_a_single_file_beside_their_folder_keep_their_shares():
    fill("p", 20), put("extra.jpg", 50)
    for number, part in enumerate(PARTS, 1):
        update("p", "extra.jpg", index=part, shard=(number, 3))
        assert update(index=part)[:4] == (0, 0, 0, 0)
    assert sum(len(names(part)) for part in PARTS) == 21
    assert cli("merge", *PARTS) == 0
    assert contents() == clean_build("p", "extra.jpg")


def test_a_shard_that_gains_an_outer_folder_loses_no_row():
    fill("p/inner", 12)
    update("p/inner", shard=(1, 3))
    assert update("p").removed == 0
