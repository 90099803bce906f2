"""Reading an index: h5py finds where each array lies, and the arrays are then mapped from the file."""

import mmap
import os
from collections.abc import Iterable
from functools import cached_property

import h5py
import numpy as np

from cbir.arrays import Array
from cbir.errors import CbirError, UsageError
from cbir.metrics.rows import Rows
from cbir.store.catalogue import RECORD, Catalogue, as_folder
from cbir.store.contents import FORMAT, VERSION, Column, Extent, Scope, Skipped, checksum

_HDF5 = b"\x89HDF\r\n\x1a\n"
_ALWAYS_VERIFIED = 16 << 20  # Bytes. Verifying this much takes about a millisecond.


class Store:
    """One published index file. It stays as it was opened, even if an update replaces the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._home = os.path.dirname(os.path.realpath(os.fsencode(path)))
        if not os.path.exists(path):
            raise CbirError(
                f"there is no index at {self.path}; make one with `cbir index FOLDER`, or name another with -i"
            )
        if not os.path.isfile(path):
            raise self._foreign()
        try:
            file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise CbirError(f"cannot read the index {self.path}: {error.strerror}") from None
        with file:
            if file.read(len(_HDF5)) != _HDF5:
                raise self._foreign()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            try:
                with h5py.File(file) as hdf:
                    self._read(hdf)
            except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
                raise self._damaged() from error
        self.bytes = len(self._map)
        if self.bytes <= _ALWAYS_VERIFIED:
            self.verify()

    @property
    def skipped(self) -> Skipped:
        return Skipped(self._skipped, self._reasons.tobytes().decode(errors="replace").split("\0")[:-1])

    def verify(self) -> None:
        """Read everything, and raise if it is not what was written."""
        if not self._is_whole:
            raise self._damaged()

    @cached_property
    def _is_whole(self) -> bool:
        return checksum(self._map, self._extents) == self._checksum

    def _read(self, hdf: h5py.File) -> None:
        if "format" not in hdf.attrs or not np.array_equal(hdf.attrs["format"], FORMAT):
            raise self._foreign()
        self.version = int(hdf.attrs["version"])
        if self.version > VERSION:
            raise CbirError(
                f"{self.path} has format version {self.version}, newer than this cbir reads; upgrade cbir"
            )
        self._checksum = int(hdf["checksum"][0])
        self._extents: list[Extent] = []
        self.catalogue = self._catalogue(hdf["catalogue"])
        self._skipped = self._catalogue(hdf["skipped"])
        self._reasons = self._array(hdf["skipped/reasons"], np.dtype("u1"))
        folders = [bytes(folder) for folder in hdf.attrs["folders"]]
        old_home = bytes(hdf.attrs["home"])
        self.has_moved = old_home != self._home
        if self.has_moved:
            folders = self._follow(old_home, folders)
        excludes = tuple(map(os.fsdecode, hdf.attrs["excludes"]))
        self.scope = Scope(tuple(folders), excludes, tuple(hdf.attrs["shard"].tolist()))
        self.columns: dict[str, Column] = {}
        self.matrices: dict[str, Rows] = {}
        for name, group in hdf["descriptors"].items():
            values = self._array(group["matrix"], np.dtype("<f4"))
            sums = self._array(group["sums"], np.dtype("<f8"))
            if values.shape[1:] != (len(self.catalogue),) or sums.shape != (2, len(self.catalogue)):
                raise self._damaged()
            self.columns[name] = Column(name, int(group.attrs["size"]), group.attrs["weights"].decode())
            self.matrices[name] = Rows(values, sums, bool(group.attrs["signed"]))

    def _catalogue(self, group: h5py.Group) -> Catalogue:
        names, records = self._array(group["paths"], np.dtype("u1")), self._array(group["files"], RECORD)
        return Catalogue(list(map(bytes, group.attrs["roots"])), group.attrs["root_rows"], names, records)

    def _array(self, dataset: h5py.Dataset, dtype: np.dtype) -> Array:
        if dataset.id.get_storage_size() != dataset.size * dtype.itemsize:
            raise self._damaged()
        offset = dataset.id.get_offset() if dataset.size else 0
        self._extents.append((offset, dataset.size * dtype.itemsize))
        return np.frombuffer(self._map, dtype, dataset.size, offset).reshape(dataset.shape)

    def _follow(self, old_home: bytes, folders: list[bytes]) -> list[bytes]:
        """The index has moved. Take along each root whose files are found in the same place relative to it."""

        def moved(folder: bytes) -> bytes:
            return as_folder(os.path.normpath(os.path.join(self._home, os.path.relpath(folder, old_home))))

        along = []
        for root, rows in zip(self.catalogue.roots, self.catalogue.spans, strict=True):
            sample = [
                (self.catalogue.name(row), self.catalogue.records["size"][row])
                for row in rows[:: len(rows) // 8 + 1]
            ]
            there, here = (
                sum(_has_size(place + name, size) for name, size in sample) for place in (root, moved(root))
            )
            if here >= max(there, 1):
                along.append(root)

        def follow(places: list[bytes]) -> list[bytes]:
            return [moved(place) if place.startswith(tuple(along)) else place for place in places]

        self.catalogue = self.catalogue.rerooted(follow(self.catalogue.roots))
        self._skipped = self._skipped.rerooted(follow(self._skipped.roots))
        return follow(folders)

    def _foreign(self) -> CbirError:
        return CbirError(f"{self.path} is not a cbir index, and is left as it is; name another file with -i")

    def _damaged(self) -> CbirError:
        return CbirError(
            f"the index {self.path} is damaged, and is left as it is; restore it, or move it away and index again"
        )


def open_alike(paths: Iterable[str | os.PathLike[str]]) -> list[Store]:
    """Open indexes that are to be used as one."""
    stores = [Store(path) for path in paths]
    if not stores:
        raise UsageError("name at least one index")
    for store in stores[1:]:
        if _held(store) != _held(stores[0]):
            raise CbirError(
                f"these indexes hold unlike descriptors: {stores[0].path} has {_held(stores[0])}, and {store.path} "
                f"has {_held(store)}; make them alike with `cbir index -d`, `--drop` or `--size`"
            )
    return stores


def _held(store: Store) -> str:
    return ", ".join(
        f"{name} ({len(store.matrices[name].values)} numbers at {size} px{weights and ', weights '}{weights})"
        for name, size, weights in sorted(store.columns.values())
    )


def _has_size(path: bytes, size: int) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == size
