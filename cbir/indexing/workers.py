"""Running jobs in other processes, so that a crash loses only one file and large pictures do not exhaust memory."""

import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import IO

from cbir import container, threads
from cbir.errors import CbirError
from cbir.images.pillow_settings import configure_pillow
from cbir.indexing.extraction import Failure, Job, Outcome, extract

_PR_SET_PDEATHSIG = 1
_WORKER_BYTES = 100 << 20  # What a worker needs before it decodes anything large.


class Workers(ABC):
    """Somewhere for jobs to run.

    Attributes:
        count: How many jobs run at once.
        memory: The bytes that the jobs in one place may take between them.
        share: The bytes that one job may take while all the others run.
        death: What a job raises when its worker has died.
    """

    count: int
    memory: float
    share: float
    death: type[Exception]

    @abstractmethod
    def submit(self, job: Job) -> Future[Outcome]: ...

    @abstractmethod
    def cause_of(self, death: Exception) -> Failure:
        """What to record for a file that keeps killing its worker."""

    @abstractmethod
    def close(self) -> None:
        """Abandon any running work, and release the processes or the connection."""

    def finished(self, futures: Iterable[Future[Outcome]]) -> set[Future[Outcome]]:
        """Wait until some of these are done."""
        return wait(futures, return_when=FIRST_COMPLETED).done

    def run(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """The outcomes of the jobs, as they finish.

        A picture that needs more than one worker's share of the memory waits until the end, when it is decoded
        with only as many others as fit in the memory.
        """
        large: list[tuple[int, Job]] = []
        for job, outcome in self._run((job._replace(memory=self.share) for job in jobs), 3 * self.count):
            for row, failure in list(outcome.failures.items()):
                if 0 < failure.memory <= self.memory:
                    del outcome.failures[row]
                    large.append((failure.memory, job.part(at := job.rows.index(row), at + 1)))
            yield outcome
        by_width: dict[int, list[Job]] = {}  # By how many of them fit in the memory at once.
        for memory, job in large:
            by_width.setdefault(int(self.memory // memory), []).append(job._replace(memory=self.memory))
        for at_once, alike in by_width.items():
            yield from (outcome for _, outcome in self._run(alike, at_once))

    def _run(self, jobs: Iterable[Job], at_once: int) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome. The files of a job whose worker died are run again, one at a time."""
        jobs = iter(jobs)
        while suspects := (yield from self._until_a_death(jobs, at_once)):
            for suspect in suspects:
                for at in range(len(suspect.rows)):
                    yield (job := suspect.part(at, at + 1)), self._alone(job)

    def _until_a_death(
        self, jobs: Iterator[Job], at_once: int
    ) -> Generator[tuple[Job, Outcome], None, list[Job]]:
        """Run jobs until they end or a worker dies. Returns the jobs whose workers died."""
        running: dict[Future[Outcome], Job] = {}
        suspects: list[Job] = []
        while True:
            for job in islice(jobs, 0 if suspects else at_once - len(running)):
                running[self.submit(job)] = job
            if not running:
                return suspects
            for future in self.finished(running):
                job = running.pop(future)
                try:
                    yield job, future.result()
                except self.death:
                    suspects.append(job)

    def _alone(self, job: Job) -> Outcome:
        """Run one file alone. It is blamed only if its worker dies twice, while a worker survives an empty job."""

        def attempt(job: Job) -> Outcome | Exception:
            try:
                return self.finished([self.submit(job)]).pop().result()
            except self.death as death:
                return death

        if isinstance(result := attempt(job), Exception):
            if isinstance(attempt(job.part(0, 0)), Exception):
                raise CbirError(f"the workers die as they start ({self.cause_of(result).reason})")
            result = attempt(job)
        if isinstance(result, Exception):
            failure = self.cause_of(result)
            if job.settings.packed_plugins and not failure.transient:
                failure = Failure("it crashed the decoder or a plug-in", transient=True)
            return Outcome([], job.records[:0], {}, {job.rows[0]: failure})
        return result


def free_memory() -> float:
    """The bytes that workers may take: most of what is free, on the machine and within a container's limit."""
    import psutil

    return 0.75 * min(psutil.virtual_memory().available, container.memory_limit())


class _Died(Exception):
    """A worker process ended. The argument is its exit status, or minus the signal that killed it."""


class Processes(Workers):
    """Processes on this machine. Even one job runs in another process, since a decoder may crash.

    A thread of ours talks to each process, so the program that calls cbir needs no `__main__` guard.
    """

    death = _Died

    def __init__(self, count: int) -> None:
        free = free_memory()
        self.count = max(1, min(count, int(free // (2 * _WORKER_BYTES))))
        self.memory = max(free - self.count * _WORKER_BYTES, free / 2)
        self.share = self.memory / self.count
        self._idle = [_Process(fork=True) for _ in range(self.count)] if _may_fork() else []
        self._all = list(self._idle)
        self._is_open, self._lock = True, threading.Lock()
        self._threads = ThreadPoolExecutor(self.count, "worker")

    def submit(self, job: Job) -> Future[Outcome]:
        return self._threads.submit(self._call, job)

    def cause_of(self, death: Exception) -> Failure:
        if death.args[0] == -getattr(signal, "SIGKILL", 0):  # The kernel's way of freeing memory.
            return Failure("its worker was killed, probably for lack of memory", transient=True)
        return Failure("it crashed the decoder", transient=False)

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            for process in self._all:
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._all:
            process.close()

    def _call(self, job: Job) -> Outcome:
        with self._lock:
            if not self._is_open:
                raise _Died(0)
            if not self._idle:
                self._all.append(_Process(fork=False))
                self._idle.append(self._all[-1])
            process = self._idle.pop()
        answer = process.call(job)
        self._idle.append(process)
        if isinstance(answer, BaseException):
            raise answer
        return answer


def _may_fork() -> bool:
    """Whether this process can be forked, which starts a worker in milliseconds and not in a fifth of a second.

    That is safe only on Linux, and only while it has no other threads.
    """
    with suppress(OSError):
        return sys.platform == "linux" and threads.become_single_threaded()
    return False


class _Process:
    """A worker process, which reads pickled jobs from one pipe and writes its answers to another."""

    def __init__(self, *, fork: bool) -> None:
        (their_jobs, jobs), (answers, their_answers) = os.pipe(), os.pipe()
        self._jobs: IO[bytes] = open(jobs, "wb")  # noqa: SIM115
        self._answers: IO[bytes] = open(answers, "rb")  # noqa: SIM115
        self._spawned: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        parent = os.getpid()
        try:
            if fork:
                self._pid = _fork(their_jobs, their_answers, parent)
            else:
                self._spawned = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve(0, 1, {parent})"],
                    stdin=their_jobs,
                    stdout=their_answers,
                    start_new_session=True,  # Ctrl-C is the parent's to handle.
                    env=os.environ
                    | {
                        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                        "OPENBLAS_NUM_THREADS": "1",
                    },
                )
        finally:
            os.close(their_jobs)
            os.close(their_answers)

    def call(self, job: Job) -> Outcome | BaseException:
        try:
            pickle.dump(job, self._jobs)
            self._jobs.flush()
            answer: Outcome | BaseException = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise _Died(self._wait()) from None
        return answer

    def kill(self) -> None:
        if self._spawned:
            self._spawned.kill()
        elif self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        self._wait()
        self._answers.close()
        with suppress(OSError):  # Part of a job may still be waiting in the buffer.
            self._jobs.close()

    def _wait(self) -> int:
        if self._spawned:
            return self._spawned.wait()
        if self._status is None:
            try:
                self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            except ChildProcessError:  # The program ignores SIGCHLD, so the status is lost.
                self._status = 1
        return self._status


def _fork(jobs: int, answers: int, parent: int) -> int:
    """Fork a worker. It must not collect its parent's garbage, whose finalisers would then run twice."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        if pid := os.fork():
            return pid
        try:
            gc.freeze()
            gc.enable()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            serve(jobs, answers, parent)
        finally:
            os._exit(1)
    finally:
        if collecting:
            gc.enable()


def serve(jobs: int, answers: int, parent: int) -> None:
    """Be a worker: answer the jobs that come on a file descriptor, until it closes or the parent dies."""
    if sys.platform == "linux":  # This ends even a worker that is stuck in a decoder.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return
    with (
        open(os.dup(jobs), "rb") as requests,
        open(os.dup(answers), "wb") as replies,
        suppress(EOFError, OSError),
    ):
        # What a plug-in prints goes to stderr, and what decoders written in C print goes nowhere.
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.stdout = sys.stderr = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        threads.one_blas_thread()
        configure_pillow()
        while True:
            job = pickle.load(requests)
            try:
                answer: Outcome | Exception = extract(job)
            except Exception as error:
                if not isinstance(error, CbirError | MemoryError):
                    error.add_note(traceback.format_exc())
                answer = error
            pickle.dump(answer, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
