"""What a worker does: read, fingerprint, decode and describe a batch of files."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from cbir import plugins, threads
from cbir.arrays import Array
from cbir.descriptors import Descriptor
from cbir.descriptors.base import WORKING_SIZE
from cbir.errors import CbirError, ImageError
from cbir.images.decode import Decoded, decode, open_file, reading
from cbir.images.picture import Picture
from cbir.images.versions import DECODER_VERSION
from cbir.paths import shown_one
from cbir.store.catalogue import Fingerprint, fingerprint_of, stamp
from cbir.store.contents import DescriptorInfo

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
    """The rows that were described, with their completed records, and the failures of the others."""

    rows: list[int]
    records: Array
    results: dict[str, Array | list[Array]]
    """For each descriptor, the (n, D) vectors, or each picture's local features."""
    failures: dict[int, Failure]


def extract(job: Job) -> Outcome:
    """Describe the files of a job. A file that cannot be read is reported; a descriptor that raises ends the run."""
    threads.become_worker()
    descriptors = _describers(job.descriptors, job.settings)
    records, done, started = job.records.copy(), [], []
    failures: dict[int, Failure] = {}
    for at, pictures in _decode_all(job, records, failures):
        try:
            started.append(
                [_start(descriptor, pictures[size], job.paths[at]) for descriptor, size in descriptors]
            )
            done.append(at)
        except MemoryError:
            failures[job.rows[at]] = Failure("not enough memory to describe it; try a smaller --size", True)
    records["decoder"] = DECODER_VERSION
    results = {
        descriptor.name: _finish(descriptor, list(parts), job.paths[done[0]])
        for (descriptor, _), parts in zip(descriptors, zip(*started, strict=True), strict=False)
    }
    return Outcome([job.rows[at] for at in done], records[done], results, failures)


@lru_cache(maxsize=1)
def _describers(infos: tuple[DescriptorInfo, ...], settings: Settings) -> list[tuple[Descriptor, int]]:
    """Each descriptor and its working size. They are kept between jobs, since checking a plug-in means running it."""
    plugins.unpack(settings.packed_plugins)
    return [(info.describer(settings.model_folders), info.size) for info in infos]


def _start(descriptor: Descriptor, picture: Picture, path: bytes) -> Array:
    try:
        return descriptor.start(picture)
    except MemoryError:
        raise
    except CbirError as error:
        raise CbirError(f"cannot describe {shown_one(path)}: {error}") from error
    except (Exception, SystemExit) as error:
        raise plugins.failure(
            f"the descriptor {descriptor.name} failed on {shown_one(path)}", error
        ) from error


def _finish(descriptor: Descriptor, started: list[Array], first: bytes) -> Array | list[Array]:
    with plugins.blaming(descriptor.name, f"a batch that starts with {shown_one(first)}"):
        return started if descriptor.family.local_features else descriptor.finish(started)


def _decode_all(
    job: Job, records: Array, failures: dict[int, Failure]
) -> Iterator[tuple[int, dict[int, Picture]]]:
    """The place in the job and the pictures of each readable file. Its record is completed.

    Several are decoded before any is handed on, which keeps each kind of work in the processor's caches.
    """
    fingerprints, widths, heights = records["fingerprint"], records["width"], records["height"]
    waiting, pixels = [], 0
    for at, path in enumerate(job.paths):
        try:
            with reading(""):
                (pictures, (widths[at], heights[at]), _), found = _decode(path, job)
            if fingerprints[at].tolist() not in ([0, 0], list(found)):
                raise _changed()
        except ImageError as error:
            failures[job.rows[at]] = Failure(error.reason, error.transient)
            continue
        except _OverAllowance as error:
            reason = (
                f"decoding it takes about {error.args[0] / 1e9:.1f} GB, which is more memory than is free"
            )
            failures[job.rows[at]] = Failure(reason, True, error.args[0])
            continue
        fingerprints[at] = found
        waiting.append((at, pictures))
        pixels += sum(picture.width * picture.height for picture in pictures.values())
        if pixels > _PIXELS_AHEAD:
            yield from waiting
            waiting, pixels = [], 0
    yield from waiting


def _decode(path: bytes, job: Job) -> tuple[Decoded, Fingerprint]:
    @contextmanager
    def reserve(memory: int) -> Iterator[None]:
        if memory > job.memory:
            raise _OverAllowance(memory)
        yield

    with open_file(path) as file:
        before = os.fstat(file.fileno())
        content = io.BytesIO(file.read()) if before.st_size <= _READ_WHOLE else file
        sizes = [info.size for info in job.descriptors] or [WORKING_SIZE]
        decoded = decode(content, sizes, job.settings.max_megapixels, reserve)
        found = fingerprint_of(content)
        if stamp(path, os.fstat(file.fileno())) != stamp(path, before):
            raise _changed()
    return decoded, found


def _changed() -> ImageError:
    return ImageError("", "it changed while it was being indexed", transient=True)


class _OverAllowance(CbirError):
    """Decoding a picture would take more bytes than its job allows. The argument is how many."""
