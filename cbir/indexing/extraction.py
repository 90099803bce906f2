"""What a worker does: read, fingerprint, decode and describe a batch of files, and read their metadata."""

import io
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from types import MappingProxyType
from typing import IO, Any, NamedTuple

from cbir import plugins, threads
from cbir.arrays import Array
from cbir.descriptors.describer import Describer, Started
from cbir.errors import CbirError, ImageError
from cbir.files.status import fingerprint_of, last_change
from cbir.images.decode import decode, open_file, reading
from cbir.images.formats import open_reader
from cbir.images.picture import Picture
from cbir.images.tags import Facts, read_facts
from cbir.images.versions import DECODER_VERSION
from cbir.paths import shown_one
from cbir.store.descriptor_info import DescriptorInfo

_READ_WHOLE = 32 << 20  # A larger file is streamed, so that it can be refused from its header.
_PIXELS_AHEAD = 1 << 18


class Settings(NamedTuple):
    """The choices that hold for a whole run."""

    max_megapixels: float
    model_folders: tuple[str, ...]
    progress: bool
    packed_plugins: plugins.Packed = ()


class Job(NamedTuple):
    """Files, with their rows and catalogue records, and the descriptors that they lack, if any."""

    rows: list[int]
    paths: list[bytes]
    records: Array
    descriptors: tuple[DescriptorInfo, ...]
    settings: Settings
    sidecars: Mapping[int, Sequence[bytes]]
    """The rows whose metadata is to be read, each with its sidecars."""
    memory: float = math.inf
    """The most bytes that decoding one picture may take."""

    def part(self, start: int, stop: int) -> "Job":
        """The job for some of the files."""
        some = slice(start, stop)
        return self._replace(rows=self.rows[some], paths=self.paths[some], records=self.records[some])


class Failure(NamedTuple):
    """Why a file was not described."""

    reason: str
    transient: bool
    """Whether the same file might be described on another try."""
    memory: int = 0
    """The bytes that decoding it would take, if that is more than its job allowed."""


class Outcome(NamedTuple):
    """What came of a job. A file that got only some of its descriptors is among both the rows and the failures."""

    rows: list[int]
    """Those whose files were read."""
    records: Array
    """Their completed records."""
    results: dict[str, tuple[list[int], Any]]
    """For each descriptor, the rows that got it, and their (n, D) vectors or their `Local` features."""
    failures: dict[int, Failure]
    facts: Mapping[int, Facts] = MappingProxyType({})


def extract(job: Job) -> Outcome:
    """Describe the files of a job. A file that cannot be read is reported; a descriptor that raises ends the run."""
    threads.become_worker()
    batch, describer = _Batch(job), _describer(job.descriptors, job.settings)
    started: dict[int, Started] = {}
    for at, pictures in batch.pictures():
        try:
            started[at] = describer.start(pictures, partial(shown_one, job.paths[at]))
        except MemoryError:
            batch.failures[job.rows[at]] = Failure(
                "not enough memory to describe it; try a smaller --size", True
            )
    subject = f"a batch that starts with {shown_one(job.paths[0])}" if started else ""
    results = {
        name: ([job.rows[at] for at, parts in started.items() if name in parts], result)
        for name, result in describer.finish(list(started.values()), subject).items()
    }
    rows = [job.rows[at] for at in started]
    return Outcome(rows, batch.records[list(started)], results, batch.failures, batch.facts)


@lru_cache(maxsize=2)
def _describer(infos: tuple[DescriptorInfo, ...], settings: Settings) -> Describer:
    """The describer is cached between jobs, since checking a plug-in means running it."""
    plugins.unpack(settings.packed_plugins)
    return Describer((info.describer(settings.model_folders), info.size) for info in infos)


class _Batch:
    """Reads a job's files, and collects what it learns about them."""

    def __init__(self, job: Job) -> None:
        self._job, self.records = job, job.records.copy()
        self._fields = {name: self.records[name] for name in self.records.dtype.names or ()}
        self.failures: dict[int, Failure] = {}
        self.facts: dict[int, Facts] = {}

    def pictures(self) -> Iterator[tuple[int, dict[str, Picture]]]:
        """The place in the job of each readable file, and its picture for each descriptor.

        Several are decoded before any is handed on, which keeps each kind of work in the processor's caches.
        """
        waiting, pixels = [], 0
        for at, row in enumerate(self._job.rows):
            try:
                with reading(""):
                    pictures = self._read(at)
            except ImageError as error:
                self.failures[row] = Failure(error.reason, error.transient)
            except _OverAllowance as error:
                reason = (
                    f"decoding it takes about {error.args[0] / 1e9:.1f} GB, which is more memory than is free"
                )
                self.failures[row] = Failure(reason, True, error.args[0])
            else:
                waiting.append((at, pictures))
                pixels += sum(picture.width * picture.height for picture in pictures.values())
            if pixels > _PIXELS_AHEAD:
                yield from waiting
                waiting, pixels = [], 0
        yield from waiting

    def _read(self, at: int) -> dict[str, Picture]:
        job, fingerprints = self._job, self._fields["fingerprint"]
        row, path, known = job.rows[at], job.paths[at], tuple(fingerprints[at].tolist())
        with open_file(path) as file:
            before = os.fstat(file.fileno())
            content = io.BytesIO(file.read()) if job.descriptors and before.st_size <= _READ_WHOLE else file
            if row in job.sidecars:
                self.facts[row] = read_facts(content, path, job.sidecars[row])
            pictures = (
                self._decode(content, at, job.descriptors) if job.descriptors else self._measure(content, at)
            )
            found = known if any(known) and not pictures else fingerprint_of(content)
            if last_change(os.fstat(file.fileno())) != last_change(before) or (any(known) and found != known):
                raise ImageError("", "it changed while it was being indexed", transient=True)
        fingerprints[at] = found
        return pictures

    def _decode(self, file: IO[bytes], at: int, infos: tuple[DescriptorInfo, ...]) -> dict[str, Picture]:
        """The pictures for some descriptors. A file that cannot give the largest size may still give the others."""
        most = self._job.settings.max_megapixels
        try:
            with reading(""):
                decoded, pictures = _describer(infos, self._job.settings).decode(
                    lambda sizes: decode(file, sizes, most, self._reserve)
                )
        except ImageError as error:
            largest = max(info.size or math.inf for info in infos)
            if error.transient or not (smaller := tuple(each for each in infos if 0 < each.size < largest)):
                raise
            self.failures[self._job.rows[at]] = Failure(error.reason, transient=False)
            return self._decode(file, at, smaller)
        fields = self._fields
        fields["width"][at], fields["height"][at] = decoded.full_size
        fields["damaged"][at], fields["decoder"][at] = decoded.damaged, DECODER_VERSION
        return pictures

    def _measure(self, file: IO[bytes], at: int) -> dict[str, Picture]:
        """Take the size of a picture that has never been decoded from its header."""
        if not self._fields["width"][at]:
            try:
                with reading(""):
                    self._fields["width"][at], self._fields["height"][at] = open_reader(
                        file, math.inf
                    ).upright_size
            except ImageError as error:
                self.failures[self._job.rows[at]] = Failure(error.reason, error.transient)
        return {}

    @contextmanager
    def _reserve(self, memory: int) -> Iterator[None]:
        if memory > self._job.memory:
            raise _OverAllowance(memory)
        yield


class _OverAllowance(CbirError):
    """Decoding a picture would take more bytes than its job allows. The argument is how many."""
