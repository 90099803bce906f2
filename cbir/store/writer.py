"""Publishing an index: write a new file, sync it, and rename it over the old one.

h5py lays out the file and no more. The arrays are then written to their places a tile at a time, so memory
stays flat, and a full disk is an ordinary `OSError`.
"""

import mmap
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, pairwise, starmap
from pathlib import Path
from typing import IO, NamedTuple

import h5py
import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints
from cbir.errors import CbirError
from cbir.metrics.rows import Rows
from cbir.store.catalogue import Catalogue
from cbir.store.contents import FORMAT, VERSION, Column, Extent, Scope, Skipped, checksum

_TILE_BYTES = 32 << 20
_DRAFT = "next-index"
_LIBVER = ("v108", "v108")  # The oldest HDF5 layout with checksums on its own structures.


class Gather(NamedTuple):
    """A matrix to be: row i is row `origin[i]` of the sources, numbered one after another."""

    sources: Sequence[Rows]
    origin: Ints


def workshop(index: Path) -> Path:
    """The folder beside an index that holds its unfinished work."""
    return index.with_name(index.name + ".checkpoint")


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Be the only writer of an index. Gives its real path, and turns the system's errors into clear ones."""
    from filelock import FileLock, Timeout

    index = Path(os.path.realpath(path))
    # The lock file is never deleted, or two writers could each lock a different one.
    lock = index.with_name(f".{index.name}.lock")
    if not index.parent.is_dir():
        raise CbirError(f"cannot write {os.fspath(path)}: there is no folder {index.parent}")
    if index.exists() and not os.access(index, os.W_OK):  # A rename would take no notice.
        raise CbirError(f"cannot write {os.fspath(path)}: it is read-only; allow writing, or work on a copy")
    try:
        # The wait lets the workers of a writer that was just killed let go.
        with FileLock(lock, timeout=1):
            try:
                yield index
            finally:
                with suppress(OSError):
                    (workshop(index) / _DRAFT).unlink(missing_ok=True)
                    workshop(index).rmdir()
    except Timeout:
        raise CbirError(
            f"another cbir is writing {os.fspath(path)} and holds its lock; try again when it ends"
        ) from None
    except OSError as error:
        reason = error.strerror or error
        raise CbirError(
            f"cannot write {os.fspath(path)}: {reason}; finished work is kept, so put that right and run this again"
        ) from error


def publish(
    index: Path, catalogue: Catalogue, matrices: Mapping[Column, Gather], scope: Scope, skipped: Skipped
) -> None:
    """Make these contents the index, all at once. Call it inside `writing`."""
    workshop(index).mkdir(exist_ok=True)
    draft = workshop(index) / _DRAFT
    reasons = "\0".join([*skipped.reasons, ""]).encode(errors="replace")
    arrays = {
        "catalogue/paths": catalogue.names,
        "catalogue/files": catalogue.records,
        "skipped/paths": skipped.files.names,
        "skipped/files": skipped.files.records,
        "skipped/reasons": np.frombuffer(reasons, "u1"),
    }
    with open(draft, "w+b") as file:
        with h5py.File(file, "w", libver=_LIBVER, alignment_threshold=1, alignment_interval=64) as hdf:
            _annotate(hdf, index, scope, catalogue=catalogue, skipped=skipped.files)
            checksum_at, _ = _reserve(hdf, "checksum", (1,), "<u8")
            extents = [_reserve(hdf, name, array.shape, array.dtype) for name, array in arrays.items()]
            descriptors = hdf.create_group("descriptors", track_order=True)
            matrix_extents = [_reserve_matrix(descriptors, *item) for item in matrices.items()]
        for array, (offset, _) in zip(arrays.values(), extents, strict=True):
            _write(file, offset, array)
        for gather, (values, sums) in zip(matrices.values(), matrix_extents, strict=True):
            _write_matrix(file, gather, values[0], sums[0])
        file.flush()
        written = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        _write(file, checksum_at, np.array([checksum(written, chain(extents, *matrix_extents))], "<u8"))
        del written  # Windows does not rename a file that is mapped.
        file.flush()
        os.fsync(file.fileno())
    if index.exists():
        shutil.copymode(index, draft)
    draft.replace(index)
    with suppress(OSError):  # Not every system can sync a folder.
        folder = os.open(index.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _annotate(hdf: h5py.File, index: Path, scope: Scope, **catalogues: Catalogue) -> None:
    hdf.attrs.update(format=np.bytes_(FORMAT), version=VERSION, home=np.bytes_(os.fsencode(index.parent)))
    hdf.attrs.update(folders=_strings(scope.folders), excludes=_strings(scope.excludes), shard=scope.shard)
    for name, files in catalogues.items():
        hdf.create_group(name).attrs.update(roots=_strings(files.roots), root_rows=np.diff(files.starts))


def _strings(texts: Iterable[str | bytes]) -> Array:
    return np.array([os.fsencode(text) for text in texts], "S")


def _reserve(group: h5py.Group, name: str, shape: tuple[int, ...], dtype: np.dtype | str) -> Extent:
    """Make a contiguous dataset without writing to it, and give its place in the file."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dataset = group.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")
    return dataset.id.get_offset() or 0, dataset.nbytes


def _reserve_matrix(descriptors: h5py.Group, column: Column, gather: Gather) -> tuple[Extent, Extent]:
    group = descriptors.create_group(column.descriptor)
    signed = any(source.signed for source in gather.sources)
    group.attrs.update(size=column.size, weights=np.bytes_(column.weights), signed=np.uint8(signed))
    shape = len(gather.sources[0].values), len(gather.origin)
    return _reserve(group, "matrix", shape, "<f4"), _reserve(group, "sums", (2, shape[1]), "<f8")


def _write_matrix(file: IO[bytes], gather: Gather, matrix_at: int, sums_at: int) -> None:
    dimensions, total = len(gather.sources[0].values), len(gather.origin)
    tiles = threads.slices(total, _TILE_BYTES // (4 * dimensions))
    cuts = np.flatnonzero(np.diff(gather.origin) != 1) + 1
    # After a small change, tiles end where the runs of old rows do, and each is written without a copy.
    edges = {total, *(tile.start for tile in tiles), *(cuts.tolist() if len(cuts) <= total // 4096 else ())}
    for tile in starmap(slice, pairwise(sorted(edges))):
        rows = _assemble(gather.sources, gather.origin[tile])
        for at, array in (matrix_at, rows.values), (sums_at, rows.sums):
            for number, line in enumerate(array):
                _write(file, at + (number * total + tile.start) * array.itemsize, line)


def _assemble(sources: Sequence[Rows], origin: Ints) -> Rows:
    """Rows of the sources, copied by runs where they mostly keep their order, as in an update."""
    firsts = [0, *accumulate(map(len, sources))]
    owner = np.searchsorted(firsts, origin, side="right") - 1
    cuts = [0, *(np.flatnonzero((np.diff(origin) != 1) | (np.diff(owner) != 0)) + 1).tolist(), len(origin)]
    if len(cuts) == 2:
        row = int(origin[0] - firsts[owner[0]])
        return sources[int(owner[0])][row : row + len(origin)]
    pieces: Iterable[tuple[slice | Ints, Rows]]
    if len(cuts) <= 2 + len(origin) // 64:
        runs = (
            (start, stop, owner[start], origin[start] - firsts[owner[start]])
            for start, stop in pairwise(cuts)
        )
        pieces = (
            (slice(start, stop), sources[own][row : row + stop - start]) for start, stop, own, row in runs
        )
    else:
        groups = ((own, np.flatnonzero(owner == own)) for own in np.unique(owner))
        pieces = ((places, sources[own][origin[places] - firsts[own]]) for own, places in groups)
    values, sums = np.empty((len(sources[0].values), len(origin)), np.float32), np.empty((2, len(origin)))
    for places, rows in pieces:
        values[:, places], sums[:, places] = rows.values, rows.sums
    return Rows(values, sums)


def _write(file: IO[bytes], offset: int, array: Array) -> None:
    file.seek(offset)
    file.write(np.ascontiguousarray(array).view("u1").data)
