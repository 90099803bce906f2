import csv
import io
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest
from photo_kit import CBIR, cli, fill, names, put, scratch  # noqa: F401

ODD = [
    "a b",
    "a,b",
    "a\"b'",
    "a\nb",
    "a\rb",
    "-k",
    "=1+1",
    "写真",
    "\x1b[31m",
    "100%",
    "\udcff\udcfe",
    "a\\b",
]


def test_the_summary_is_one_line_on_stderr(capsys):
    fill("p", 2)
    assert cli("index", "p", "-d", "hsv166") == 0
    output, errors = capsys.readouterr()
    assert not output
    assert re.fullmatch(
        r"2 added, 0 updated, 0 removed, 0 unchanged, 0 skipped in .* [\d.]+ images/s\n", errors
    )


def test_a_skipped_file_is_named_and_fails_only_a_strict_run(capsys):
    fill("p", 1), Path("p/\x1b.jpg").touch()
    assert (cli("index", "p", "-d", "hsv166"), cli("index", "--strict")) == (0, 1)
    assert capsys.readouterr().err.count("skipped p/\\x1b.jpg: the file is empty\n") == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent"], 1, "no folder absent"),
        ([""], 1, "no folder"),
        ([], 2, "name a folder"),
        (["p", "-d", "hsv16"], 2, "did you mean 'hsv166'"),
        (["p", "--drop", "hsv166"], 2, "hsv166"),
        (["p", "-j", "0"], 2, "--jobs"),
        (["p", "--size", "-1"], 2, "--size"),
        (["p", "--shard", "3/2"], 2, "no shard 3/2"),
        (["p", "--shard", "0/0"], 2, "no shard 0/0"),
        (["p", "-i", "absent/cbir.h5"], 1, "no folder"),
        (["p", "-i", "p"], 1, "not a cbir index"),
        (["p", "-i", "p/000.jpg"], 1, "not a cbir index"),
        (["--files-from", "absent"], 2, "absent"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(arguments, status, message, capsys):
    fill("p", 1)
    assert cli("index", *arguments) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(map(str, Path().rglob("*"))) == ["p", "p/000.jpg"]


@pytest.mark.parametrize(
    "listing", [b"p/000.jpg\np/001.jpg", b"\xef\xbb\xbfp/000.jpg\r\n\r\n./p/001.jpg\r\n"]
)
def test_a_list_in_a_file(listing):
    fill("p", 3), Path("list.txt").write_bytes(listing)
    assert cli("index", "--files-from", "list.txt", "-d", "hsv166") == 0
    assert names() == ["p/000.jpg", "p/001.jpg"]


def test_the_environment_names_the_index(monkeypatch):
    fill("p", 1), monkeypatch.setenv("CBIR_INDEX", "other.h5")
    assert cli("index", "p", "-d", "hsv166") == 0
    assert names("other.h5") == ["p/000.jpg"]


def test_odd_names_survive_a_list_and_every_output_format():
    def output(*arguments, **options):
        return os.fsdecode(subprocess.check_output([*CBIR, *arguments], **options))

    def query(*arguments):
        return output("query", ".query.jpg", "-k", "99", *arguments)

    odd = {str(put(f"{name}.jpg", seed)) for seed, name in enumerate(ODD)}
    put(".query.jpg", 99)
    output("index", "--files-from", "-", "-d", "hsv166", input=os.fsencode("\0".join(sorted(odd))))
    assert set(map(os.path.normpath, query("-0").split("\0")[:-1])) == odd
    assert {os.path.normpath(json.loads(line)["path"]) for line in query("-f", "jsonl").splitlines()} == odd
    cells = {row["path"] for row in csv.DictReader(io.StringIO(query("-f", "csv"), newline=""))}
    assert set(map(os.path.normpath, cells)) == odd and "./=1+1.jpg" in cells
    words = [line.split()[2] for line in query("-f", "trec").splitlines()]
    assert {os.path.normpath(os.fsdecode(unquote_to_bytes(word))) for word in words} == odd
    table = query().removesuffix("\n").split("\n")
    assert len(table) > len(odd) and all(map(str.isprintable, table))
