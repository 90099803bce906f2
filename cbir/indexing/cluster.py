"""Running indexing jobs on a Dask cluster.

This machine walks the folders, keeps the checkpoint and writes the index; the workers only decode and describe.
They need the photos and any `--weights` folders at the same paths. The files of a worker that dies go to another.
"""

import math
import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

import cbir
from cbir import threads
from cbir.errors import CbirError, missing_extra
from cbir.indexing.extraction import Failure, Job, Outcome, extract
from cbir.indexing.workers import Workers, free_memory

_CONNECT_SECONDS = 5
_PATIENCE_SECONDS = 30


class Cluster(Workers):
    """The workers of a running scheduler. They must run this version of cbir and see `samples` as we do."""

    def __init__(self, address: str, samples: list[bytes]) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("--scheduler", "cluster") from None
        self.death = distributed.KilledWorker
        self._address = address
        self._samples = samples
        self._vetted: set[str] = set()
        self.memory = self.share = self._machine_memory = math.inf
        try:
            self._client: Any = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise CbirError(
                f"cannot reach a Dask scheduler at {address}; check the address, and that it runs"
            ) from error
        try:
            self._vet_workers(_CONNECT_SECONDS)
        except BaseException:
            self.close()
            raise

    def submit(self, job: Job) -> Future[Outcome]:
        future: Future[Outcome] = self._client.get_executor(pure=False).submit(_extract, job)
        return future

    def cause_of(self, death: Exception) -> Failure:
        return Failure("its workers died; they may lack memory", transient=True)

    def close(self) -> None:
        self._client.close()

    def finished(self, futures: Iterable[Future[Outcome]]) -> set[Future[Outcome]]:
        """Wait for some jobs, or raise if the cluster has gone. New workers are checked before results are used."""
        while True:
            done = wait(futures, timeout=1, return_when=FIRST_COMPLETED).done
            self._vet_workers(_PATIENCE_SECONDS)
            if done:
                return done

    def _vet_workers(self, patience: float) -> None:
        try:
            if not (slots := self._client.nthreads()):
                self._client.wait_for_workers(1, timeout=patience)
                slots = self._client.nthreads()
            new = list(slots.keys() - self._vetted)
            reports = self._client.run(_report, self._samples, workers=new, on_error="return") if new else {}
        except TimeoutError:
            raise CbirError(
                f"the scheduler at {self._address} has no workers; start some, and run this again"
            ) from None
        except Exception as error:
            raise CbirError(
                f"lost the scheduler at {self._address}; finished work is kept, so run this again"
            ) from error
        self.count = max(1, sum(slots.values()))
        hosts = Counter(worker.rpartition(":")[0] for worker, count in slots.items() for _ in range(count))
        for worker, report in reports.items():
            if not isinstance(report, OSError):  # A worker that cannot be reached gets no jobs.
                self._check(worker, report)
                self._vetted.add(worker)
                self._machine_memory = min(self._machine_memory, report.machine_memory)
                self.memory = min(self.memory, report.machine_memory, report.own_memory)
                self.share = min(self.share, report.own_memory / slots[worker])
        self.share = min(self.share, self._machine_memory / max(hosts.values(), default=1))

    def _check(self, worker: str, report: "Exception | _Report") -> None:
        if isinstance(report, Exception):
            raise CbirError(f"worker {worker} cannot run cbir; install version {cbir.__version__} on it")
        version, sizes, *_ = report
        if version != cbir.__version__:
            raise CbirError(
                f"worker {worker} runs cbir {version}, not version {cbir.__version__}; install that on it"
            )
        for path, theirs, ours in zip(self._samples, sizes, _sizes(self._samples), strict=True):
            if theirs != ours:
                raise CbirError(
                    f"worker {worker} cannot see {os.fsdecode(path)}; mount the folders at the same paths there"
                )


def _extract(job: Job) -> Outcome:
    with threads.one_blas_thread():
        return extract(job)


class _Report(NamedTuple):
    """What a worker says of itself."""

    version: str
    sizes: list[int | None]
    """The sizes of the sample files, as the worker sees them."""
    machine_memory: float
    own_memory: float
    """The bytes that its jobs may take between them within its own limit."""


def _report(samples: list[bytes], dask_worker: Any) -> _Report:
    import psutil

    # Dask pauses a worker at 80% of its limit, and kills it at 95%.
    limit = dask_worker.memory_manager.memory_limit or math.inf
    own = max(0.8 * limit - psutil.Process().memory_info().rss, 0.2 * limit)
    return _Report(cbir.__version__, _sizes(samples), free_memory(), own)


def _sizes(paths: list[bytes]) -> list[int | None]:
    return [os.path.getsize(path) if os.access(path, os.R_OK) else None for path in paths]
