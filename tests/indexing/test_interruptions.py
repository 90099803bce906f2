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
from cbir.indexing import extract
from cbir.indexing.workers import Processes

# `cbir index`, in which the decoder sticks at one file. By then the first 64 or more have been checkpointed.
STICKING = """
import os, time
from cbir.cli import main
from cbir.indexing import extract, update

read, absorb = extract._read, update.Update.absorb
extract._read = lambda path, *rest: time.sleep(60) if path.endswith(b"139.jpg") else read(path, *rest)
update.Update.absorb = lambda *both: (absorb(*both), os.write(1, b"checkpointed\\n"))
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
        os.remove("p/001.jpg"), update()
        assert index.search("p/000.jpg") == before


@pytest.mark.parametrize(("room", "left_to_do"), [(100, 10), (3000, 6), (7500, 0), (12000, 0), (20000, 0)])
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


@pytest.mark.skipif(sys.platform != "linux", reason="workers inherit the fault by forking")
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_worker_that_dies_costs_one_file(jobs, monkeypatch):
    def fragile(path, *rest, read=extract._read):
        if b"fatal" in path or (b"005" in path and not os.path.exists("died once")):
            Path("died once").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return read(path, *rest)

    fill("p", 12), put("p/007-fatal.jpg", 50), put("p/fatal.jpg", 51)
    monkeypatch.setattr(extract, "_read", fragile)
    summary = update("p", jobs=jobs)
    assert summary.skipped == dict.fromkeys(["p/007-fatal.jpg", "p/fatal.jpg"], "it crashed the decoder")
    assert contents()["vectors"] == clean_build("p", exclude="*fatal*")["vectors"]


def test_workers_stop_although_one_is_half_way_through_an_answer():
    workers = Processes(1)
    executor = workers.executor()
    assert executor.submit(int).result() == 0
    os.write(executor._result_queue._writer.fileno(), b"\0\0\1\0half")
    workers.close()
    assert not executor._processes


def test_a_worker_does_not_collect_its_parent_s_garbage():
    class Cycle:
        def __del__(self):
            Path(f"collected by {os.getpid()}").touch()

    workers = Processes(1)
    gc.collect()
    garbage = Cycle()
    garbage.itself = garbage
    del garbage
    workers.executor().submit(gc.collect).result()
    workers.close()
    gc.collect()
    assert os.listdir() == [f"collected by {os.getpid()}"]
