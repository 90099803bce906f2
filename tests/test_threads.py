"""Our threads leave the host program's BLAS as they found it."""

import os
import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_limits

from cbir import threads


def blas_threads():
    """The counts of the libraries that have threads. Some builds of OpenCV bring a BLAS that has none."""
    libraries = threads._blas().lib_controllers
    return {each.num_threads for each in libraries if getattr(each, "threading_layer", "") != "disabled"}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    if not blas_threads():
        pytest.skip("threadpoolctl cannot control this NumPy's BLAS")
    monkeypatch.setattr(threads, "count", lambda: 2)
    monkeypatch.setattr(threads, "_blas_limit", threads._BlasLimit())
    before = [library.num_threads for library in threads._blas().lib_controllers]
    threads._BlasLimit._set([2] * len(before))
    yield
    threads._BlasLimit._set(before)


def test_tasks_run_with_one_blas_thread():
    assert list(threads.parallel_map(lambda _: blas_threads(), range(9))) == [{1}] * 9
    assert blas_threads() == {2}


def test_the_first_of_two_threads_may_finish_first():
    held, first_done, seen = threading.Event(), threading.Event(), []

    def second():
        with threads.one_blas_thread():
            held.set()
            first_done.wait(60)
            seen.append(blas_threads())

    other = threading.Thread(target=second)
    with threads.one_blas_thread():
        other.start()
        held.wait(60)
    first_done.set()
    other.join()
    assert seen == [{1}]
    assert blas_threads() == {2}


def test_a_blas_with_a_count_for_each_thread_is_restored_in_each():
    pytest.importorskip("faiss")
    script = """if True:
        import faiss
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info
        from cbir import threads
        def counts():
            return sorted({each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})
        before, other = counts(), ThreadPoolExecutor(1)
        with threads.one_blas_thread():
            limit = other.submit(threads.one_blas_thread).result()
        print(other.submit(counts).result())
        other.submit(limit.close).result()
        print(counts() == before)
    """
    two = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=two) == "[1]\nTrue\n"


def test_a_suspended_iterator_holds_no_limit():
    results = threads.parallel_map(abs, range(100))
    assert next(results) == 0
    deadline = time.monotonic() + 60  # The few calls that run ahead must end first.
    while blas_threads() != {2} and time.monotonic() < deadline:
        time.sleep(0.001)
    assert blas_threads() == {2}
    assert list(results) == list(range(1, 100))


def test_an_error_lifts_the_limit():
    with pytest.raises(ZeroDivisionError):
        threads.parallel_each(lambda number: 1 / number, [1, 0])
    assert blas_threads() == {2}


def test_the_host_can_still_set_its_own_limit():
    threads.parallel_each(abs, range(9))
    with threadpool_limits(1):
        assert blas_threads() == {1}
        threads.parallel_each(abs, range(9))
        assert blas_threads() == {1}
    assert blas_threads() == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_our_threads_end_for_a_fork_and_a_suspended_map_goes_on():
    script = """if True:
        import threading
        from cbir import threads
        results = threads.parallel_map(abs, range(-20, 0))
        print(next(results), threads.become_single_threaded(), threading.active_count(), sum(results))
    """
    alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=alone) == "20 True 1 190\n"
