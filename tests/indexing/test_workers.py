"""Worker processes: crashes, memory, and the program that starts them."""

import faulthandler
import gc
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from photo_kit import clean_build, contents, fill, names, put, update

from cbir.indexing import extraction, workers

linux = pytest.mark.skipif(sys.platform != "linux", reason="workers inherit the patch by forking")

# No `__main__` guard, a thread that searches all the while, and a descriptor that exists only in this script.
HOST = """
import os, threading, numpy as np, cbir

forks, offset, done = [], 7, threading.Event()
os.register_at_fork(before=lambda: forks.append(1))

@cbir.descriptor("corner", metric="l1")
def corner(picture):
    return np.asarray(picture.image)[0, 0] + np.float32(offset)

def search():
    with cbir.open_index("cbir.h5") as index:
        while not done.wait(0.01):
            index.search_many(index.vectors(), k=2)

(thread := threading.Thread(target=search)).start()
print(cbir.build_index("p", "new.h5", "corner", jobs=2).added, len(forks))
done.set(), thread.join()
with cbir.open_index("new.h5") as index:
    print(np.array_equal(index.vectors(), [cbir.describe(path, "corner") for path in index.paths]))
"""


def test_a_program_with_threads_is_not_forked():
    fill("p", 20), update("p"), Path("host.py").write_text(HOST)
    assert subprocess.check_output([sys.executable, "host.py"], text=True, timeout=100) == "20 0\nTrue\n"


@linux
@pytest.mark.parametrize(
    ("jobs", "death", "reason", "retried"),
    [(1, signal.SIGSEGV, "crashed the decoder", 0), (2, signal.SIGKILL, "lack of memory", 1)],
)
def test_a_worker_that_dies_costs_one_file(jobs, death, reason, retried, monkeypatch):
    def fragile(path, open_file=extraction.open_file):
        if b"fatal" in path or (b"005" in path and not os.path.exists("died once")):
            Path("died once").touch()
            faulthandler.disable()
            os.kill(os.getpid(), death)
        return open_file(path)

    class Forked(workers._Process):
        def __init__(self, fork):
            super().__init__(fork=True)

    fill("p", 12), put("p/007-fatal.jpg", 50)
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "open_file", fragile)
        patch.setattr(workers, "_Process", Forked)
        ((name, why),) = update("p", jobs=jobs).skipped.items()
    assert name == "p/007-fatal.jpg" and reason in why
    assert contents()["vectors"] == clean_build("p", exclude="*fatal*")["vectors"]
    assert update().added == retried


@linux
def test_large_pictures_take_turns_and_one_past_the_memory_is_tried_again(monkeypatch):
    def decode(file, sizes, limit, reserve, real=extraction.decode):
        memory = needs.get(file.getvalue(), 0)
        with reserve(memory):
            if memory:
                Path("busy").touch(exist_ok=False)  # This fails, and the file is skipped, if two overlap.
                time.sleep(0.05)
                os.remove("busy")
            return real(file, sizes, limit)

    files = fill("p", 12)
    needs = {file.read_bytes(): 6 << 30 for file in files[:5]} | {files[5].read_bytes(): 11 << 30}
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "decode", decode)
        patch.setattr(workers, "free_memory", lambda: 10 << 30)
        ((name, why),) = update("p", jobs=4).skipped.items()
    assert (name, len(names())) == ("p/005.jpg", 11) and "11.8 GB" in why
    assert update().added == 1


@linux
def test_a_worker_does_not_collect_its_parent_s_garbage(monkeypatch):
    class Cycle:
        def __del__(self):
            Path(f"collected by {os.getpid()}").touch()

    monkeypatch.setattr(workers, "extract", lambda job: gc.collect())
    gc.collect(), gc.disable()
    try:
        garbage = Cycle()
        garbage.itself = garbage
        del garbage
        with closing(workers.Processes(1)) as pool:
            pool.submit(None).result()
    finally:
        gc.enable(), gc.collect()
    assert os.listdir() == [f"collected by {os.getpid()}"]
