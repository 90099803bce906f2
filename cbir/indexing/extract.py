"""What a worker does: fingerprint, decode and describe a batch of files."""

import io
import os
from collections.abc import Iterator
from typing import IO, NamedTuple

from xxhash import xxh3_128

from cbir import threads
from cbir.arrays import Array, Floats
from cbir.errors import ImageError
from cbir.images.decode import decode, open_file, reading
from cbir.images.picture import Picture
from cbir.store.contents import Column

_READ_WHOLE = 32 << 20  # A larger file is streamed, so that it can be refused from its header.
_PIXELS_AHEAD = 1 << 18
Fingerprint = tuple[int, int]


class Job(NamedTuple):
    """Files, with their catalogue records, and the matrices that lack them."""

    rows: list[int]
    paths: list[bytes]
    records: Array
    columns: tuple[Column, ...]
    max_megapixels: float

    def singly(self) -> list["Job"]:
        """One job for each file."""
        return [
            self._replace(rows=[row], paths=[path], records=self.records[at : at + 1])
            for at, (row, path) in enumerate(zip(self.rows, self.paths, strict=True))
        ]


class Failure(NamedTuple):
    reason: str
    passing: bool


class Outcome(NamedTuple):
    """The rows that were described, their completed records, each column's vectors, and the rest."""

    rows: list[int]
    records: Array
    vectors: dict[Column, Floats]
    failures: dict[int, Failure]


def extract(job: Job) -> Outcome:
    """Describe the files of a job. A file that cannot be read is reported, and costs no other."""
    threads.become_worker()
    descriptors = {column: column.describer() for column in job.columns}
    started: dict[Column, list[Array]] = {column: [] for column in job.columns}
    failures: dict[int, Failure] = {}
    records, done = job.records.copy(), []
    for at, pictures in _decoded(job, records, failures):
        try:
            with reading(""):
                results = [
                    descriptor.start(pictures[column.size]) for column, descriptor in descriptors.items()
                ]
        except ImageError as error:
            failures[job.rows[at]] = Failure(error.reason, error.passing)
            continue
        done.append(at)
        for column, result in zip(descriptors, results, strict=True):
            started[column].append(result)
    vectors = {column: descriptors[column].finish(started[column]) for column in descriptors if done}
    return Outcome([job.rows[at] for at in done], records[done], vectors, failures)


def fingerprint(path: bytes) -> Fingerprint:
    """The fingerprint of a file's content, or zeros if it cannot be read."""
    try:
        with open_file(path) as file:
            return _fingerprint(file)
    except (OSError, ValueError):
        return 0, 0


def _decoded(
    job: Job, records: Array, failures: dict[int, Failure]
) -> Iterator[tuple[int, dict[int, Picture]]]:
    """The place and pictures of each readable file, completing its record.

    Several are decoded before any is handed on, which keeps each kind of work in the processor's caches.
    """
    fingerprints, widths, heights = records["fingerprint"], records["width"], records["height"]
    waiting, pixels = [], 0
    for at, path in enumerate(job.paths):
        try:
            with reading(""):
                pictures, (widths[at], heights[at]), fingerprints[at] = _read(
                    path, job, fingerprints[at].tolist()
                )
        except ImageError as error:
            failures[job.rows[at]] = Failure(error.reason, error.passing)
            continue
        waiting.append((at, pictures))
        pixels += sum(picture.width * picture.height for picture in pictures.values())
        if pixels > _PIXELS_AHEAD:
            yield from waiting
            waiting, pixels = [], 0
    yield from waiting


def _read(
    path: bytes, job: Job, expected: list[int]
) -> tuple[dict[int, Picture], tuple[int, int], Fingerprint]:
    with open_file(path) as file:
        before = os.fstat(file.fileno())
        content = io.BytesIO(file.read()) if before.st_size <= _READ_WHOLE else file
        pictures, full_size = decode(content, [column.size for column in job.columns], job.max_megapixels)
        found = _fingerprint(content)
        if os.fstat(file.fileno()).st_ctime_ns != before.st_ctime_ns or expected not in ([0, 0], list(found)):
            raise ImageError("", "it changed while it was being indexed", passing=True)
    return pictures, full_size, found


def _fingerprint(file: IO[bytes]) -> Fingerprint:
    file.seek(0)
    digest = xxh3_128()
    while chunk := file.read(1 << 18):
        digest.update(chunk)
    return divmod(digest.intdigest(), 1 << 64)
