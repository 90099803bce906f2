"""Kills, crashes, full disks and other processes cost no finished work."""

import gc
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from photo_kit import clean_build, cli, contents, fill, names, put, update

import cbir

# `cbir index`, in which the decoder sticks at one file. By then the first 64 or more have been checkpointed.
STICKING = """
import os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # So that the workers are forked, with these patches.
from cbir.cli import main
from cbir.indexing import checkpoint, extraction

stdout = os.dup(1)  # The program keeps its own for results.
read, absorb = extraction.open_file, checkpoint.Checkpoint.append
extraction.open_file = lambda path, *rest: time.sleep(60) if path.endswith(b"139.jpg") else read(path, *rest)
checkpoint.Checkpoint.append = lambda *both: (absorb(*both), os.write(stdout, b"checkpointed\\n"))
main()
"""


@pytest.fixture
def stuck():
    fill("p", 2)
    update("p")
    fill("p", 138, first=2)
    command = [sys.executable, "-c", STICKING, "index", "-j", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "checkpointed\n"
        yield process
        process.kill()


def assert_resumes():
    assert len(names()) == 2
    assert update().described <= 138 - 64
    assert contents() == clean_build("p")
    assert not os.path.exists("cbir.h5.checkpoint")


def test_ctrl_c(stuck):
    os.killpg(stuck.pid, signal.SIGINT)
    _, errors = stuck.communicate(timeout=20)  # The pipes close only when the workers have gone too.
    assert (stuck.returncode, errors.strip()) == (130, "interrupted")
    assert_resumes()


def test_a_query_runs_a_second_writer_is_told_and_a_kill_leaves_no_worker(stuck, capsys):
    assert cli("query", "p/000.jpg", "-f", "paths") == 0
    assert cli("index") == 1
    assert capsys.readouterr() == (
        "p/001.jpg\n",
        "error: another cbir is writing cbir.h5 and holds its lock; try again when it ends\n",
    )
    stuck.kill()
    stuck.communicate(timeout=20)
    with open(next(Path("cbir.h5.checkpoint").iterdir()), "ab") as log:
        log.write(b"torn" * 500)
    assert_resumes()


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_kills_at_random_moments():
    script = Path(__file__).parents[2] / "benchmarks/kills.py"
    output = subprocess.check_output([sys.executable, script, "--kills", "4"], text=True)
    assert output.startswith("4 kills, nothing lost")


def test_an_open_index_stays_as_it_was_through_an_update():
    fill("p", 3)
    update("p")
    with cbir.open_index("cbir.h5") as index:
        before = index.search("p/000.jpg")
        put("p/new.jpg", 9), update(drop="hsv166", descriptors="moments")
        assert index.search("p/000.jpg") == before


@pytest.mark.parametrize(("room", "left_to_do"), [(100, 10), (3200, 6), (7800, 0), (12000, 0), (20000, 0)])
def test_a_full_disk(room, left_to_do):
    fill("p", 20)
    update("p")
    before = Path("cbir.h5").read_bytes()
    fill("p", 10, first=20)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(cbir.CbirError, match="File too large; finished work is kept"):
            update()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("cbir.h5").read_bytes() == before
    assert update().described == left_to_do
    assert contents() == clean_build("p")


def interrupted(*folders, **settings):
    """Run an update that stops just before it writes the index."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("cbir.store.publishing.Publisher.write", None)
        update(*folders, **settings)


@pytest.mark.parametrize("is_plugged_in", [True, False])
def test_a_run_on_other_folders_leaves_the_checkpoint(is_plugged_in, caplog):
    fill("p", 2), fill("usb", 5, first=10)
    update("p"), interrupted("usb")
    os.rename("usb", "usb" if is_plugged_in else "away"), put("p/new.jpg", 20)
    assert update().described == 1
    assert "still holds 5 images from an interrupted run" in caplog.text
    os.rename("usb" if is_plugged_in else "away", "usb")
    assert (update("usb").described, os.path.exists("cbir.h5.checkpoint")) == (0, False)
    assert contents() == clean_build("p", "usb")


def test_work_on_files_that_have_since_changed_is_not_kept():
    files = fill("p", 3)
    interrupted("p"), put(files[0], 9), files[1].unlink()
    assert (update("p").described, os.path.exists("cbir.h5.checkpoint")) == (1, False)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "change",
    [
        update,
        lambda: cbir.merge_indexes(["cbir.h5"], "cbir.h5"),
        lambda: cbir.import_vectors("mine", [[1], [2], [3]], ["p/000.jpg", "p/001.jpg", "p/new.jpg"]),
        lambda: cbir.write_index("cbir.h5", ["a"], {"mine": [[1]]}),
    ],
)
def test_nothing_is_mapped_when_the_index_is_replaced(change, monkeypatch):
    """Windows would refuse to replace it."""

    def replace(draft, target, real=Path.replace):
        gc.collect()
        mapped.append(os.getcwd() in Path("/proc/self/maps").read_text())
        return real(draft, target)

    fill("p", 2)
    update("p"), put("p/new.jpg", 9)
    mapped = []
    monkeypatch.setattr(Path, "replace", replace)
    change()
    assert mapped == [False]
