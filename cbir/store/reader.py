"""Reading an index: h5py finds where each array lies, and the arrays are then mapped from the file."""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import h5py
import numpy as np

from cbir.arrays import Array
from cbir.errors import CbirError, UsageError
from cbir.metrics import Matrix
from cbir.metrics.quantization import Quantized
from cbir.paths import PathLike, shown, shown_one
from cbir.store import version1
from cbir.store.catalogue import RECORD, Catalogue, as_folder
from cbir.store.contents import DescriptorInfo, Exclude, Scope, Skipped, moved_paths
from cbir.store.inverted import InvertedFile
from cbir.store.layout import FORMAT, VERSION, Extent, checksum

_HDF5 = b"\x89HDF\r\n\x1a\n"
T = TypeVar("T")


class IndexFile:
    """One published index file. It stays as it was opened, even if an update replaces the file.

    The list of files is checked for damage on opening, and each descriptor when it is first used.

    Attributes:
        catalogue: The indexed files, one for each row.
        scope: Where an update looks for pictures.
        descriptors: How each stored descriptor was made, by name.
        matrices: The vectors of each descriptor whose kind is `matrix`.
        inverted_files: The local features of each descriptor whose kind is `variable-length`.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        self.catalogue: Catalogue
        self.scope: Scope
        self.descriptors: dict[str, DescriptorInfo] = {}
        self.matrices: _Checked[Matrix] = _Checked()
        self.inverted_files: _Checked[InvertedFile] = _Checked()
        if not os.path.exists(path):
            raise CbirError(
                f"there is no index at {self.path}; make one with `cbir index FOLDER`, or name another with -i"
            )
        if not os.path.isfile(path):
            raise _foreign(self.path)
        try:
            file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise CbirError(f"cannot read the index {self.path}: {error.strerror}") from None
        with file:
            if file.read(len(_HDF5)) != _HDF5:
                raise _foreign(self.path)
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            try:
                with h5py.File(file) as hdf:
                    self._read(hdf)
            except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
                raise _damaged(self.path) from error

    @property
    def skipped(self) -> Skipped:
        return Skipped(self._skipped, self._reasons.tobytes().decode(errors="replace").split("\0")[:-1])

    def stored(self, descriptor: str) -> Matrix | InvertedFile:
        """A descriptor's data, of either kind."""
        return (self.matrices if descriptor in self.matrices else self.inverted_files)[descriptor]

    def verify(self) -> None:
        """Read everything, and raise if it is not what was written."""
        for name in self.descriptors:
            self.stored(name)

    def overview(self) -> dict[str, Any]:
        """What `cbir info` shows, as plain data. The whole file is checked for damage."""
        self.verify()
        (number, shards), (skipped, reasons) = self.scope.shard, self.skipped
        roots = sorted({*self.scope.folders, *self.catalogue.roots})
        return {
            "index": self.path,
            "format": self.version,
            "bytes": len(self._map),
            "images": len(self.catalogue),
            "roots": [
                {"root": shown_one(root), "images": sum(map(len, self.catalogue.spans_under(root)))}
                for root in roots
            ],
            "excludes": self.scope.globs,
            "forgotten": shown(self.scope.forgotten),
            "shard": f"{number or shards}/{shards}" if shards > 1 else None,
            "descriptors": [
                {
                    "descriptor": info.name,
                    "dimensions": info.dimensions if info.kind == "matrix" else None,
                    **{key: getattr(info, key) for key in ("size", "weights", "kind", "metric", "origin")},
                }
                for info in self.descriptors.values()
            ],
            "skipped": [
                {"skipped": path, "reason": why} for path, why in zip(shown(skipped), reasons, strict=True)
            ],
        }

    def _read(self, hdf: h5py.File) -> None:
        top = dict(hdf.attrs)
        if not np.array_equal(top.get("format", b""), FORMAT):
            raise _foreign(self.path)
        self.version = int(top["version"])
        if self.version > VERSION:
            raise CbirError(
                f"{self.path} has format version {self.version}, newer than this cbir reads; upgrade cbir"
            )
        files, skipped = _Group(hdf["catalogue"], self._map), _Group(hdf["skipped"], self._map)
        descriptors = {name: _Group(hdf["descriptors"][name], self._map) for name in hdf["descriptors"]}
        if self.version == 1:  # One checksum covers every array.
            extents = [
                extent for group in (files, skipped, *descriptors.values()) for extent in group.extents
            ]
            found = checksum(self._map, extents)
        else:
            attributes = [top, *(group.attributes for group in (files, skipped, *descriptors.values()))]
            found = checksum(self._map, files.extents + skipped.extents, *attributes)
        if found != int(hdf["checksum"][0]):
            raise _damaged(self.path)

        self.scope = _scope(top)
        self.catalogue, self._skipped = files.catalogue(), skipped.catalogue()
        self._reasons = skipped.arrays["reasons"]
        if self.version == 1:
            self.scope = version1.upgrade(self.catalogue, self.scope)
        for name, group in descriptors.items():
            self._add_descriptor(name, group)
        old_home, home = bytes(top["home"]), os.path.dirname(os.path.realpath(os.fsencode(self.path)))
        self.has_moved = old_home != home
        if self.has_moved:
            self._follow_move(old_home, home)

    def _add_descriptor(self, name: str, group: "_Group") -> None:
        arrays, attributes = dict(group.arrays), group.attributes
        if self.version == 1:
            info = version1.descriptor_info(name, attributes, len(arrays["matrix"]))
        else:
            texts = {key: attributes[key].decode() for key in ("name", "weights", "metric", "kind", "origin")}
            size, dimensions = int(attributes["size"]), int(attributes["dimensions"])
            signature = tuple(attributes["signature"].tolist())
            info = DescriptorInfo(size=size, dimensions=dimensions, signature=signature, **texts)
        self.descriptors[info.name] = info
        check = partial(group.verify, self.path)
        if info.kind == "matrix":
            quantized = Quantized(arrays["codes"], arrays["errors"]) if "codes" in arrays else None
            matrix = Matrix(arrays["matrix"], arrays["sums"], bool(attributes["signed"]), quantized)
            self.matrices.add(info.name, matrix, check)
        else:
            fields = {key.removeprefix("field_"): arrays[key] for key in arrays if key.startswith("field_")}
            inverted = InvertedFile(arrays["starts"], arrays["rows"], fields, arrays["counts"])
            self.inverted_files.add(info.name, inverted, check)

    def _follow_move(self, old_home: bytes, home: bytes) -> None:
        """The index has moved. Take along each root whose files are found in the same place relative to it."""

        def moved(folder: bytes) -> bytes:
            with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                folder = as_folder(os.path.normpath(os.path.join(home, os.path.relpath(folder, old_home))))
            return folder

        count_found = self.catalogue.count_found
        moves = {
            root: moved(root)
            for root in self.catalogue.roots
            if count_found(root, at=moved(root)) >= max(1, count_found(root, at=root))
        }
        # One with no files to tell by goes with the others.
        for folder in self.scope.folders if moves else ():
            is_empty = not any(self.catalogue.spans_under(folder))
            if is_empty and folder.startswith(as_folder(old_home)) and os.path.isdir(moved(folder)):
                moves[folder] = moved(folder)
        self.catalogue = self.catalogue.rerooted(moved_paths(self.catalogue.roots, moves))
        self._skipped = self._skipped.rerooted(moved_paths(self._skipped.roots, moves))
        self.scope = self.scope.moved(moves)


def open_alike(paths: Iterable[PathLike]) -> list[IndexFile]:
    """Open indexes that are to be used as one, and so must hold the same descriptors."""
    files = [IndexFile(path) for path in paths]
    if not files:
        raise UsageError("name at least one index")
    for file in files[1:]:
        ours, theirs = (sorted(each.descriptors.values()) for each in (files[0], file))
        if len(ours) != len(theirs) or not all(map(DescriptorInfo.is_compatible, ours, theirs)):
            raise CbirError(
                f"these indexes hold unlike descriptors: {files[0].path} has {', '.join(map(str, ours))}, and "
                f"{file.path} has {', '.join(map(str, theirs))}; make them alike with `cbir index -d`, `--drop` "
                "or `--size`"
            )
    return files


class _Group:
    """An HDF5 group's attributes, and its datasets as views of the mapped file."""

    def __init__(self, group: h5py.Group, data: mmap.mmap) -> None:
        self.attributes = dict(group.attrs)
        self.arrays: dict[str, Array] = {}
        self.extents: list[Extent] = []
        self._data = data
        for name in group:
            dataset = group[name]  # Unlike `items`, this raises if the dataset is damaged.
            shape, dtype, offset = dataset.shape, dataset.dtype, dataset.id.get_offset() or 0
            array = np.frombuffer(data, dtype, dataset.size, offset).reshape(shape)
            if array.nbytes and not offset:
                raise ValueError("the dataset is not contiguous")
            self.arrays[name] = array
            if name != "checksum":
                self.extents.append((offset, array.nbytes))

    def catalogue(self) -> Catalogue:
        records = self.arrays["files"]
        if records.dtype != RECORD:
            records = version1.widened(records)
        roots = list(map(bytes, self.attributes["roots"]))
        return Catalogue(roots, self.attributes["root_rows"], self.arrays["paths"], records)

    def verify(self, path: str) -> None:
        """Check the arrays against the group's own checksum. In version 1 it has none: the file's covers them."""
        if "checksum" in self.arrays and checksum(self._data, self.extents) != int(
            self.arrays["checksum"][0]
        ):
            raise _damaged(path)


class _Checked(Mapping[str, T]):
    """A mapping whose values are each checked for damage before they are first given out."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[T, Callable[[], None]]] = {}

    def add(self, name: str, value: T, check: Callable[[], None]) -> None:
        self._entries[name] = value, cache(check)

    def __getitem__(self, name: str) -> T:
        value, check = self._entries[name]
        check()
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _scope(attributes: Mapping[str, Any]) -> Scope:
    def paths(name: str) -> tuple[bytes, ...]:
        return tuple(map(bytes, attributes.get(name, ())))

    exemptions = list(zip(paths("exempt_globs"), paths("exempt_folders"), strict=True))
    excludes = tuple(
        Exclude(os.fsdecode(glob), tuple(folder for its, folder in exemptions if its == glob))
        for glob in paths("excludes")
    )
    return Scope(paths("folders"), excludes, tuple(attributes["shard"].tolist()), paths("forgotten"))


def _foreign(path: str) -> CbirError:
    return CbirError(f"{path} is not a cbir index, and is left as it is; name another file with -i")


def _damaged(path: str) -> CbirError:
    return CbirError(
        f"the index {path} is damaged, and is left as it is; restore it, or move it away and index again"
    )
