"""`--scheduler`, against a real scheduler and worker processes on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from photo_kit import CBIR, clean_build, contents, fill, put, update

from cbir import CbirError
from cbir.indexing.cluster import Cluster
from cbir.store.reader import read_index

distributed = pytest.importorskip("distributed")

WORKER = """
import asyncio, os, sys, distributed
from cbir.indexing import extraction

def read(path, *rest, read=extraction.open_file):
    return os.kill(os.getpid(), 9) if os.fsencode(sys.argv[2]) in path else read(path, *rest)

async def work():
    async with distributed.Worker(
        sys.argv[1], nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory="."
    ) as worker:
        print(flush=True)
        await worker.finished()

extraction.open_file = read
asyncio.run(work())
"""


@pytest.fixture
def address():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        yield cluster.scheduler_address


@contextmanager
def workers(address, *fatal_names):
    """A worker for each name, which dies when it meets a file of that name."""
    with ExitStack() as stack:
        started = []
        for name in fatal_names:
            command = [sys.executable, "-c", WORKER, address, name]
            started.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(started[-1].kill)
        for process in started:
            process.stdout.readline()
        yield started


def test_the_index_is_the_same_although_a_worker_is_killed(address):
    fill("p", 60), put("p/bad.jpg", 0).write_bytes(b"x")
    with workers(address, "5.jpg", "none") as (doomed, _):
        assert update("p", scheduler=address).described == 60
        assert doomed.wait(10) == -9
    assert contents() == clean_build("p")


def test_unfit_workers_cost_no_rows(address):
    def set_version(version):
        sys.modules["cbir"].__version__ = version

    def hide_files():
        os.access = lambda *_: False

    fill("p", 2)
    update("p")
    before = contents()
    put("p/new.jpg", 9)
    with workers(address, "none"), distributed.Client(address, set_as_default=False) as client:
        client.run(hide_files)
        with pytest.raises(CbirError, match=r"cannot see .*000\.jpg"):
            update(scheduler=address)
        client.run(set_version, "0.0.1")
        with pytest.raises(CbirError, match=r"runs cbir 0\.0\.1"):
            update(scheduler=address)
    assert contents() == before


def test_a_scheduler_without_workers(address, monkeypatch):
    monkeypatch.setattr("cbir.indexing.cluster._CONNECT_SECONDS", 0.5)
    fill("p", 1)
    with pytest.raises(CbirError, match="has no workers"):
        update("p", scheduler=address)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("cbir.indexing.cluster._CONNECT_SECONDS", 0.2)
    fill("p", 1)
    with socket.socket() as closed, pytest.raises(CbirError, match="cannot reach"):
        closed.bind(("127.0.0.1", 0))
        update("p", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert not os.path.exists("cbir.h5")


def test_workers_are_sent_a_plug_in(address):
    source = "import cbir\n@cbir.descriptor('version', metric='l1')\ndef version(picture): return [picture.width, {}]"
    fill("p", 3)
    with workers(address, "none"):
        for version in 1, 2:  # The worker lives on, and must not go on using the first.
            Path("mine.py").write_text(source.format(version))
            arguments = ["index", "p", "-d", "version", "-i", f"{version}.h5", "--scheduler", address]
            subprocess.run([*CBIR, "--plugin", "mine.py", *arguments], check=True)
            assert read_index(f"{version}.h5").matrix("version").values.T.tolist() == [[48, version]] * 3


def test_a_job_gets_its_share_of_its_worker_s_own_memory_limit(address):
    def limit(dask_worker):
        dask_worker.memory_manager.memory_limit = 400 << 20

    with workers(address, "none"), distributed.Client(address, set_as_default=False) as client:
        with closing(Cluster(address, [])) as unlimited:
            assert unlimited.share > 320 << 20
        client.run(limit)
        with closing(Cluster(address, [])) as limited:
            assert 0 < limited.share <= limited.memory < 320 << 20
