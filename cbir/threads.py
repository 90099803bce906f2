"""Spreading NumPy work over the usable cores, without lasting effect on the program that imports cbir."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cbir import container

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_here = threading.local()

# Once glibc has freed one large block, it keeps smaller ones for reuse. Otherwise each NumPy temporary goes
# back to the kernel and is faulted in again, which can cost as much as the arithmetic on it.
np.empty(31 << 20, np.uint8)


def count() -> int:
    """How many threads to use: one inside a worker, and otherwise one for each core that we may use."""
    if getattr(_here, "is_worker", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, container.cpu_quota()))


def become_worker() -> None:
    """Mark this thread as one of several that share the cores, so that it starts no more."""
    _here.is_worker = True


def one_blas_thread() -> ExitStack:
    """Keep BLAS from starting threads of its own on top of ours, from now until the result's `with` block ends.

    A worker process calls this without `with`, and so keeps the limit for life.
    """
    _blas_limit.hold()
    release = ExitStack()
    release.callback(_blas_limit.release)
    if _per_thread_blas().lib_controllers:
        release.enter_context(_per_thread_blas().limit(limits=1))
    return release


def parallel_map(function: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """`map` on threads, in order, and never more than a few results ahead of the reader.

    BLAS is limited only while a call of `function` runs, so the iterator may be suspended or abandoned.
    """
    if len(items) < 2 or count() == 1:
        yield from map(function, items)
        return

    def run(item: S) -> T:
        with one_blas_thread():
            return function(item)

    process, ahead = os.getpid(), 2 * count()
    running = deque(_pool(process).submit(run, item) for item in items[:ahead])
    try:
        for item in items[ahead:]:
            result = running.popleft().result()
            running.append(_pool(process).submit(run, item))
            yield result
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def parallel_each(function: Callable[[S], None], items: Sequence[S]) -> None:
    """Call `function` on every item, on threads."""
    deque(parallel_map(function, items), maxlen=0)


def become_single_threaded() -> bool:
    """Stop cbir's thread pool if the process has no other threads. True if it is now single-threaded. Linux only.

    The pool starts again when it is needed.
    """
    ours = sum(thread.name.startswith("cbir_") for thread in threading.enumerate())
    if len(os.listdir("/proc/self/task")) > 1 + ours:
        return False
    _pool(os.getpid()).shutdown()
    _pool.cache_clear()
    return True


def slices(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into as few nearly equal slices as leaves none longer than `most`."""
    pieces = -(-length // max(1, most))
    return [slice(length * piece // pieces, length * (piece + 1) // pieces) for piece in range(pieces)]


class _BlasLimit:
    """BLAS has one thread count for the whole process: the first holder lowers it, and the last restores it."""

    def __init__(self) -> None:
        self.after_fork()
        self._holders = 0
        self._usual: list[int] = []

    def after_fork(self) -> None:
        self._lock = threading.Lock()  # The thread that held the old one does not exist in the child.

    def hold(self) -> None:
        with self._lock:
            if not self._holders:
                self._usual = [library.num_threads for library in _blas().lib_controllers]
                self._set([1] * len(self._usual))
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._set(self._usual)

    @staticmethod
    def _set(counts: list[int]) -> None:
        for library, threads in zip(_blas().lib_controllers, counts, strict=True):
            library.set_num_threads(threads)
        # Once a thread has set the count, threadpoolctl ignores all others until that thread leaves a `with`.
        with _blas().limit():
            pass


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.after_fork)


@cache
def _blas() -> "ThreadpoolController":
    """The BLAS libraries that have one thread count for the whole process."""
    own = _per_thread_blas().lib_controllers
    return _loaded_blas().select(
        filepath=[each.filepath for each in _loaded_blas().lib_controllers if each not in own]
    )


@cache
def _per_thread_blas() -> "ThreadpoolController":
    """Those that run on OpenMP, as FAISS's does, and so have a count for each thread that calls them."""
    return _loaded_blas().select(threading_layer="openmp")


@cache
def _loaded_blas() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One pool for each process, since a forked child does not inherit its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count(), "cbir", become_worker)
