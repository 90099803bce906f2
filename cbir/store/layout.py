"""What the reader and the writer of an index file must agree on: its version, groups and checksums."""

import mmap
import os
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from cbir import threads
from cbir.arrays import Array
from cbir.errors import CbirError
from cbir.files.catalogue import Catalogue
from cbir.files.scope import Exclude, Scope
from cbir.metrics import Matrix
from cbir.metrics.quantization import Quantized
from cbir.paths import NAMES
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.inverted import InvertedFile

FORMAT = b"cbir index"
VERSION = 3
_PIECE = 32 << 20

Extent = tuple[int, int]
"""The offset and length of an array in the file."""


def group_name(descriptor: str) -> str:
    """The name of a descriptor's HDF5 group, in which a slash would start another group."""
    return descriptor.replace("/", "%2F")


def checksum(data: mmap.mmap, extents: Iterable[Extent], *attributes: Mapping[str, Any]) -> int:
    """A hash of some arrays of a file, and of some groups' attributes, by which damage is noticed."""
    pieces = [
        memoryview(data)[start : min(start + _PIECE, offset + length)]
        for offset, length in sorted(extents)
        for start in range(offset, offset + length, _PIECE)
    ]
    is_large = sum(map(len, pieces)) > _PIECE
    digests = [*(threads.parallel_map(xxh3_64_digest, pieces) if is_large else map(xxh3_64_digest, pieces))]
    digests += [
        xxh3_64_digest(np.asarray(group[name]).tobytes()) for group in attributes for name in sorted(group)
    ]
    return xxh3_64_intdigest(b"".join(digests))


def damaged(path: str) -> CbirError:
    return CbirError(
        f"the index {path} is damaged, and is left as it is; restore it, or move it away and index again"
    )


class Group:
    """An HDF5 group's attributes, and its datasets as views of the mapped file, which is at `path`."""

    def __init__(self, group: h5py.Group, data: mmap.mmap, path: str) -> None:
        self.attributes = dict(group.attrs)
        self.arrays: dict[str, Array] = {}
        self.extents: list[Extent] = []
        self._data, self._path, self._is_sound = data, path, False
        for name in group:
            # h5py's own objects take several times as long to make. Unlike `items`, this raises on damage.
            if isinstance(dataset := h5py.h5o.open(group.id, name.encode()), h5py.h5d.DatasetID):
                shape, offset = dataset.shape, dataset.get_offset() or 0
                array = np.frombuffer(data, dataset.dtype, np.prod(shape, dtype=int), offset).reshape(shape)
                if array.nbytes and not offset:
                    raise ValueError("the dataset is not contiguous")
                self.arrays[name] = array
                if name != "checksum":
                    self.extents.append((offset, array.nbytes))

    def verified(self, *, attributes: bool = True) -> "Group":
        """This group, provided that it fits its checksum, which covers the attributes since version 3."""
        if not self._is_sound:
            found = checksum(self._data, self.extents, *[self.attributes] * attributes)
            if found != int(self.arrays["checksum"][0]):
                raise self.damaged()
            self._is_sound = True
        return self

    def damaged(self) -> CbirError:
        return damaged(self._path)

    def strings(self, attribute: str) -> tuple[bytes, ...]:
        return tuple(map(bytes, self.attributes.get(attribute, ())))

    def scope(self) -> Scope:
        """The scope that the top group records."""
        exemptions = list(zip(self.strings("exempt_globs"), self.strings("exempt_folders"), strict=True))
        excludes = tuple(
            Exclude(os.fsdecode(glob), tuple(folder for its, folder in exemptions if its == glob))
            for glob in self.strings("excludes")
        )
        owners, marks = self.arrays.get("forgotten_marks", np.empty((0, 2))).T
        forgotten = {
            folder: frozenset(marks[owners == at].tolist())
            for at, folder in enumerate(self.strings("forgotten"))
        }
        shard, metadata = self.attributes["shard"].tolist(), bool(self.attributes.get("metadata", True))
        return Scope(self.strings("folders"), excludes, tuple(shard), forgotten, metadata)

    def catalogue(self, records: Array | None = None) -> Catalogue:
        roots = [root or NAMES for root in self.strings("roots")]
        records = self.arrays["files"] if records is None else records
        return Catalogue(roots, self.attributes["root_rows"].tolist(), self.arrays["paths"], records)

    def reasons(self) -> list[str]:
        """Why each skipped file was skipped."""
        return self.arrays["reasons"].tobytes().decode(errors="replace").split("\0")[:-1]

    def descriptor_info(self) -> DescriptorInfo:
        texts = {
            key: self.attributes[key].decode() for key in ("name", "weights", "metric", "kind", "origin")
        }
        size, dimensions = int(self.attributes["size"]), int(self.attributes["dimensions"])
        signature = tuple(self.attributes["signature"].tolist())
        return DescriptorInfo(size=size, dimensions=dimensions, signature=signature, **texts)

    def descriptor_data(self) -> Matrix | InvertedFile:
        arrays = self.arrays
        if "matrix" in arrays:
            quantized = Quantized(arrays["codes"], arrays["errors"]) if "codes" in arrays else None
            return Matrix(arrays["matrix"], arrays["sums"], bool(self.attributes["signed"]), quantized)
        fields = {key.removeprefix("field_"): arrays[key] for key in arrays if key.startswith("field_")}
        return InvertedFile(
            arrays["starts"], arrays["rows"], fields, arrays["counts"], arrays.get("thumbnails")
        )
