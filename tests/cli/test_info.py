import json
import os
from pathlib import Path

import pytest
from photo_kit import cli, fill, scratch, update  # noqa: F401


def test_info_lists_roots_descriptors_and_skipped_files(capsys):
    fill("p", 2), fill("p/inner", 1, first=5), Path("p/a\nb.jpg").touch()
    update("p", "p/inner", exclude="*.png", size=64)
    assert cli("info", "-f", "jsonl") == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["images"], facts["excludes"]) == (3, ["*.png"])
    assert facts["roots"] == [{"root": "p/", "images": 3}, {"root": "p/inner/", "images": 1}]
    assert facts["descriptors"] == [
        {
            "descriptor": "hsv166",
            "dimensions": 166,
            "size": 64,
            "weights": "",
            "kind": "matrix",
            "metric": "intersection",
            "origin": "cbir",
            "missing": 0,
        }
    ]
    assert facts["skipped"] == [{"skipped": "p/a\nb.jpg", "reason": "the file is empty"}]
    assert cli("info") == 0
    output = capsys.readouterr().out
    assert output.startswith("cbir.h5: 3 images") and "p/a\\nb.jpg  the file is empty" in output


def test_a_missing_index(capsys):
    assert cli("info") == 1
    assert "there is no index at cbir.h5; make one with `cbir index FOLDER`" in capsys.readouterr().err


def test_commands_that_only_read_find_the_index_in_a_folder_above(capsys):
    fill("p/inner", 2), update("p"), os.chdir("p/inner")
    assert (cli("query", "000.jpg", "-f", "paths"), capsys.readouterr().out) == (0, "001.jpg\n")
    assert (cli("info"), cli("info", "-i", "cbir.h5"), cli("index")) == (0, 1, 2)


def test_commands_that_write_name_the_index_in_a_folder_above(capsys):
    fill("p/inner", 2), update("p")
    advice = f"to change that one, add: -i {os.path.abspath('cbir.h5')}"
    assert cli("index") == 0 and advice not in capsys.readouterr().err
    os.chdir("p/inner")
    assert cli("index", "-d", "lbp") == 2 and advice in capsys.readouterr().err
    assert cli("index", ".", "-i", "other.h5") == 0 and advice not in capsys.readouterr().err
    assert cli("index", ".") == 0 and advice in capsys.readouterr().err
    assert cli("index") == 0 and advice not in capsys.readouterr().err


@pytest.mark.parametrize("command", [["list"], ["query", "p/000.jpg"]])
def test_an_empty_table_is_explained(capsys, command):
    fill("p", 2), update("p")
    assert cli(*command, "--tag", "anna") == 0
    assert capsys.readouterr() == ("", "no pictures found\n")
    assert cli(*command, "--tag", "001") == 0 and not capsys.readouterr().err
