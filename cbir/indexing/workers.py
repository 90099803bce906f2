"""Running jobs on an executor, such that a worker's death costs only the file that killed it."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain, islice
from multiprocessing.connection import Connection

from cbir import threads
from cbir.errors import CbirError
from cbir.indexing.extract import Failure, Job, Outcome, extract

_PR_SET_PDEATHSIG = 1
_CRASH = Failure("it crashed the decoder", passing=False)


class Workers(ABC):
    """Somewhere for jobs to run."""

    count: int
    death: type[Exception]
    """What a job raises when its worker died."""

    @abstractmethod
    def executor(self) -> Executor:
        """A working executor, started if need be."""

    @abstractmethod
    def recover(self) -> None:
        """Get ready to go on after a death."""

    @abstractmethod
    def close(self) -> None:
        """Abandon any work and let go of everything."""

    def run(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """The outcomes of the jobs, as they finish."""
        jobs = iter(jobs)
        while suspects := (yield from self._until_a_death(jobs)):
            self.recover()
            for job in chain.from_iterable(job.singly() for job in suspects):
                yield self._alone(job)

    def _until_a_death(self, jobs: Iterator[Job]) -> Generator[Outcome, None, list[Job]]:
        running: dict[Future[Outcome], Job] = {}
        suspects: list[Job] = []
        while True:
            for job in islice(jobs, 0 if suspects else max(0, 3 * self.count - len(running))):
                try:
                    running[self.executor().submit(extract, job)] = job
                except self.death:
                    suspects.append(job)
            if not running:
                return suspects
            for future in self._finished(running):
                job = running.pop(future)
                try:
                    yield future.result()
                except self.death:
                    suspects.append(job)

    def _finished(self, futures: Iterable[Future[Outcome]]) -> set[Future[Outcome]]:
        return wait(futures, return_when=FIRST_COMPLETED).done

    def _alone(self, job: Job) -> Outcome:
        """Run one file with nothing beside it. It is blamed only if it kills twice, and an empty job does not."""
        for attempt in job, job._replace(rows=[], paths=[], records=job.records[:0]), job:
            try:
                outcome = self._finished([self.executor().submit(extract, attempt)]).pop().result()
                if attempt is job:
                    return outcome
            except self.death:
                if attempt is not job:
                    raise CbirError(
                        "workers die as they start; a script must call cbir under `if __name__ == '__main__':`"
                    ) from None
                self.recover()
        return Outcome([], job.records[:0], {}, {job.rows[0]: _CRASH})


class Processes(Workers):
    """Processes on this machine. Even one job runs in another process, since a decoder may crash."""

    death = BrokenExecutor

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: ProcessPoolExecutor | None = None
        self._open = ExitStack()

    def executor(self) -> Executor:
        if self._pool is None:
            # A fork starts in milliseconds and needs no `__main__` guard, but only Linux does it safely.
            context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
            lifeline, parents_end = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(self.count, context, _start_worker, (lifeline, parents_end))
            self._open.callback(self._pool.shutdown, cancel_futures=True)
            # A worker may exit half-way through an answer. The pool waits for the rest while any writer is open.
            self._open.callback(self._pool._result_queue._writer.close)  # type: ignore[attr-defined]
            self._open.callback(lifeline.close)
            self._open.callback(parents_end.close)
            _fork_without_collecting(self._pool)
        return self._pool

    def recover(self) -> None:
        self.close()

    def close(self) -> None:
        self._pool = None
        self._open.close()


def _fork_without_collecting(pool: Executor) -> None:
    """A fork must not collect its parent's garbage: an AVIF decoder would wait for threads that it lacks."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        pool.submit(int)  # The first job forks every worker.
    finally:
        if collecting:
            gc.enable()


def _start_worker(lifeline: Connection, parents_end: Connection) -> None:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    parents_end.close()
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    if sys.platform == "linux":  # That thread cannot act while a stuck decoder holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threads.one_blas_thread()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Decoders written in C print their complaints.


def _exit_with_parent(lifeline: Connection) -> None:
    """The pipe closes when the parent does so or dies, however it dies."""
    lifeline.poll(None)
    os._exit(0)
