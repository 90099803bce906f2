"""Publishing an index: write a new file, sync it, and rename it over the old one.

h5py lays out the file and no more. The arrays are then written to their places a piece at a time, so memory
stays flat, and a full disk is an ordinary `OSError`.
"""

import gc
import mmap
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from cbir.arrays import Array
from cbir.errors import CbirError
from cbir.paths import PathLike
from cbir.store.catalogue import Catalogue
from cbir.store.contents import DescriptorInfo, Scope, Skipped
from cbir.store.gather import Gather
from cbir.store.layout import FORMAT, VERSION, Extent, checksum, group_name

_SYNC_SECONDS = 0.05
_LIBVER = ("v108", "v108")  # The oldest HDF5 layout with checksums on its own structures.


class Contents(NamedTuple):
    """Everything that goes into an index file."""

    catalogue: Catalogue
    descriptors: Mapping[DescriptorInfo, Gather]
    scope: Scope
    skipped: Skipped


class Writer:
    """The only writer of an index. Get one from `writing`.

    Attributes:
        path: The index, with links resolved.
        checkpoint_dir: The folder beside it that holds unfinished work.
        finished_logs: Checkpoint files to delete once the new index is in place.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint_dir = path.with_name(path.name + ".checkpoint")
        self.finished_logs: list[Path] = []
        self._draft = self.checkpoint_dir / "next-index"
        self._has_draft = False

    def write(self, contents: Contents) -> None:
        """Write the next index beside the old one. It replaces the old one when the `writing` block ends."""
        self.checkpoint_dir.mkdir(exist_ok=True)
        with open(self._draft, "w+b") as file, _synced(file):
            _write_file(file, self.path.parent, contents)
        self._has_draft = True

    def _publish(self) -> None:
        if os.name == "nt":
            gc.collect()  # Windows neither replaces nor deletes a file that any array still maps.
        if self._has_draft:
            if self.path.exists():
                shutil.copymode(self.path, self._draft)
            self._draft.replace(self.path)
            with suppress(OSError):  # Not every system can sync a folder.
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
        for log in self.finished_logs:
            log.unlink(missing_ok=True)

    def _tidy(self) -> None:
        with suppress(OSError):
            self._draft.unlink(missing_ok=True)
            self.checkpoint_dir.rmdir()


@contextmanager
def writing(index: PathLike) -> Iterator[Writer]:
    """Lock an index, and publish what the block writes. The block must let go of the old index before it ends."""
    from filelock import FileLock, Timeout

    path, name = Path(os.path.realpath(index)), os.fspath(index)
    if not path.parent.is_dir():
        raise CbirError(f"cannot write {name}: there is no folder {path.parent}")
    if path.exists() and not os.access(path, os.W_OK):  # A rename would take no notice.
        raise CbirError(f"cannot write {name}: it is read-only; allow writing, or work on a copy")
    try:
        # The wait lets the workers of a writer that was just killed let go.
        with FileLock(_lock_file(path), timeout=1):
            writer = Writer(path)
            try:
                yield writer
                writer._publish()
            finally:
                writer._tidy()
    except Timeout:
        raise CbirError(
            f"another cbir is writing {name} and holds its lock; try again when it ends"
        ) from None
    except OSError as error:
        reason = error.strerror or error
        raise CbirError(
            f"cannot write {name}: {reason}; finished work is kept, so put that right and run this again"
        ) from error


def has_lock_file(index: PathLike) -> bool:
    return _lock_file(Path(os.path.realpath(index))).exists()


def _lock_file(index: Path) -> Path:
    """It is never deleted, or two writers could each lock a different one."""
    return index.parent / f".{index.name}.lock"


@contextmanager
def _synced(file: IO[bytes]) -> Iterator[None]:
    """Get what the block writes onto the disk. A thread syncs meanwhile, so that less is left to wait for."""
    written = threading.Event()

    def sync_meanwhile() -> None:
        while not written.wait(_SYNC_SECONDS):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync_meanwhile)
        try:
            yield
        finally:
            written.set()
        syncing.result()  # The system reports a failed write to one sync only.
    file.flush()
    os.fsync(file.fileno())


def _write_file(file: IO[bytes], home: Path, contents: Contents) -> None:
    catalogue, descriptors, scope, (skipped, reasons) = contents
    arrays = {
        "catalogue/paths": catalogue.names,
        "catalogue/files": catalogue.records,
        "skipped/paths": skipped.names,
        "skipped/files": skipped.records,
        "skipped/reasons": np.frombuffer("\0".join([*reasons, ""]).encode(errors="replace"), "u1"),
    }
    with h5py.File(file, "w", libver=_LIBVER, alignment_threshold=1, alignment_interval=64) as hdf:
        hdf.attrs.update(_top_attributes(home, scope))
        groups = [hdf]
        for name, files in ("catalogue", catalogue), ("skipped", skipped):
            groups.append(hdf.create_group(name))
            groups[-1].attrs.update(roots=_strings(files.roots), root_rows=np.diff(files.starts))
        top = {name: _reserve(hdf, name, array.shape, array.dtype) for name, array in arrays.items()}
        top["checksum"] = _reserve(hdf, "checksum", (1,), "<u8")
        parent, places = hdf.create_group("descriptors", track_order=True), []
        for info, gather in descriptors.items():
            groups.append(parent.create_group(group_name(info.name)))
            groups[-1].attrs.update(_descriptor_attributes(info), **gather.attributes)
            shapes = gather.shapes | {"checksum": ((1,), np.dtype("<u8"))}
            places.append({name: _reserve(groups[-1], name, *shape) for name, shape in shapes.items()})
        attributes = [dict(group.attrs) for group in groups]

    for name, array in arrays.items():
        _write_array(file, top[name][0], array)
    _write_checksum(file, top, *attributes)
    for gather, extents in zip(descriptors.values(), places, strict=True):
        for name, offset, piece in gather.pieces():
            _write_array(file, extents[name][0] + offset, piece)
        _write_checksum(file, extents)


def _top_attributes(home: Path, scope: Scope) -> dict[str, Any]:
    exemptions = [(glob, folder) for glob, exempt in scope.excludes for folder in exempt]
    return {
        "format": np.bytes_(FORMAT),
        "version": VERSION,
        "home": np.bytes_(os.fsencode(home)),
        "folders": _strings(scope.folders),
        "forgotten": _strings(scope.forgotten),
        "excludes": _strings(scope.globs),
        "exempt_globs": _strings(glob for glob, _ in exemptions),
        "exempt_folders": _strings(folder for _, folder in exemptions),
        "shard": scope.shard,
    }


def _descriptor_attributes(info: DescriptorInfo) -> dict[str, Any]:
    return {
        key: np.bytes_(value.encode(errors="replace")) if isinstance(value, str) else value
        for key, value in info._asdict().items()
    }


def _strings(texts: Iterable[str | bytes]) -> Array:
    return np.array([os.fsencode(text) for text in texts], "S")


def _reserve(group: h5py.Group, name: str, shape: tuple[int, ...], dtype: np.dtype | str) -> Extent:
    """Make a contiguous dataset without writing to it, and give its place in the file."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dataset = group.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")
    return dataset.id.get_offset() or 0, dataset.nbytes


def _write_array(file: IO[bytes], offset: int, array: Array) -> None:
    file.seek(offset)
    file.write(np.ascontiguousarray(array).reshape(-1).view("u1").data)


def _write_checksum(file: IO[bytes], extents: Mapping[str, Extent], *attributes: Mapping[str, Any]) -> None:
    """Fill in the dataset `checksum` from what the file now holds of the others."""
    file.flush()
    covered = [extent for name, extent in extents.items() if name != "checksum"]
    value = checksum(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), covered, *attributes)
    _write_array(file, extents["checksum"][0], np.array([value], "<u8"))
