"""Only those who can read an index can read the pages, sheets, plots and exports that are made from it."""

import os
import shutil
from pathlib import Path

import pytest

import cbir
from cbir.cli import cli, run

COMMANDS = [
    "query photos/a/0.jpg --html out.html",
    "query photos/a/0.jpg --sheet out.png",
    "match photos/a/0.jpg --html out.html",
    "match photos/a/0.jpg --sheet out.jpg",
    "label -g folders --html out.html",
    "duplicates --html out.html",
    "eval -g folders --html out.html",
    "eval -g folders --plot out.svg",
    "audit --html out.html",
    "group -n 2 --html out.html",
    "reconstruct photos/a/0.jpg -n 2 --sheet out.png",
    "export out.npz",
]


@pytest.fixture(scope="module")
def library(tmp_path_factory, samples):
    top = tmp_path_factory.mktemp("private")
    for folder, numbers in ("a", (0, 1, 2)), ("b", (0, 400, 401)):
        (top / "photos" / folder).mkdir(parents=True)
        for number in numbers:
            shutil.copy(samples / f"{number}.jpg", top / "photos" / folder)
    (top / "home").mkdir()
    cbir.build_index(top / "photos", top / "home/cbir.h5", ["blend", "keypoints", "eigenimage"], jobs=1)
    return top


@pytest.fixture(autouse=True)
def public(library, monkeypatch):
    monkeypatch.chdir(library)
    monkeypatch.setenv("CBIR_INDEX", "home/cbir.h5")
    os.chmod("home", 0o755), os.chmod("home/cbir.h5", 0o644)
    for earlier in library.glob("out.*"):
        earlier.unlink()
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_after(command):
    assert run(command.split()) == 0
    return Path(command.split()[-1]).stat().st_mode & 0o777


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_is_as_private_as_its_index(command, capsys):
    assert mode_after(command) == 0o644
    assert "only you" not in capsys.readouterr().err
    os.chmod("home/cbir.h5", 0o600)
    assert mode_after(command) == 0o600
    assert "only you may read out." in capsys.readouterr().err


def test_every_report_of_an_index_is_tested():
    for name in cli.list_commands(None):
        options = {flag for option in cli.get_command(None, name).params for flag in option.opts}
        for flag in options & {"--html", "--sheet", "--plot"}:
            assert any(each.startswith(name) and flag in each for each in COMMANDS), (name, flag)


@pytest.mark.parametrize(
    ("closed", "bits", "expected"),
    [("home/cbir.h5", 0o640, 0o640), ("home", 0o700, 0o600), ("home", 0o750, 0o640)],
)
def test_groups_and_folders_count(closed, bits, expected):
    os.chmod(closed, bits)
    assert mode_after("export out.npz") == expected
    cbir.merge_indexes(["home/cbir.h5"], "out.h5")
    assert Path("out.h5").stat().st_mode & 0o777 == expected


def test_a_folder_that_guards_both_files_does_not_count():
    os.chmod("home", 0o700)
    assert mode_after("export home/out.npz") == 0o644


def test_a_file_that_is_replaced_stays_private():
    Path("out.npz").touch(0o600)
    assert mode_after("export out.npz") == 0o600
