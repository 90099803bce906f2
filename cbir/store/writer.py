"""Writing an index file.

h5py only lays out the file. The arrays are then written to their places a piece at a time, so memory
stays flat, and a full disk is an ordinary `OSError`.
"""

import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from cbir.arrays import Array
from cbir.files.catalogue import EMPTY, Catalogue
from cbir.metrics.product_quantization import ARRAYS
from cbir.paths import NAMES
from cbir.store.columns import Column
from cbir.store.contents import Coverage, Table
from cbir.store.gather import Gather, Piece, Supply, gather
from cbir.store.layout import FORMAT, VERSION, Extent, checksum, group_name
from cbir.store.lists import Lists, list_check
from cbir.store.next_lists import next_lists

_LIBVER = ("v108", "v108")  # The oldest HDF5 layout with checksums on its own structures.


class Draft(NamedTuple):
    """A table to be written."""

    catalogue: Catalogue = EMPTY
    vectors: Sequence[Supply] = ()
    columns: Mapping[str, Column] = MappingProxyType({})

    @classmethod
    def of(cls, table: Table) -> "Draft":
        """A table as it is."""
        return cls(
            table.catalogue, [Supply.of(info, [table]) for info in table.descriptors.values()], table.columns
        )


class _Group(NamedTuple):
    """An HDF5 group to be written."""

    path: str
    attributes: Mapping[str, Any]
    arrays: Mapping[str, Array] = MappingProxyType({})
    gathered: Gather | None = None
    """More datasets, which are too large to hold in memory."""

    def shapes(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        shapes = {name: (array.shape, array.dtype) for name, array in self.arrays.items()}
        return (
            shapes | (self.gathered.shapes if self.gathered else {}) | {"checksum": ((1,), np.dtype("<u8"))}
        )

    def pieces(self) -> Iterator[Piece]:
        yield from ((name, 0, array) for name, array in self.arrays.items())
        yield from self.gathered.pieces() if self.gathered else ()


def write_file(file: IO[bytes], home: bytes, rows: Draft, set_aside: Draft, coverage: Coverage) -> None:
    """Write an index that is to lie in the folder `home`."""
    reasons = np.frombuffer("\0".join([*coverage.skipped.reasons, ""]).encode(errors="replace"), "u1")
    groups = [
        _top_group(home, coverage),
        _catalogue_group("skipped", coverage.skipped.files, reasons=reasons),
        *_table_groups("", rows),
        *(_table_groups("set_aside/", set_aside) if len(set_aside.catalogue) else ()),
    ]
    with h5py.File(file, "w", libver=_LIBVER, alignment_threshold=1, alignment_interval=64) as hdf:
        extents, attributes = [], []
        for group in groups:
            made = hdf if group.path == "/" else hdf.create_group(group.path, track_order=True)
            made.attrs.update(group.attributes)
            extents.append({name: _reserve(made, name, *shape) for name, shape in group.shapes().items()})
            attributes.append(dict(made.attrs))
    for group, places in zip(groups, extents, strict=True):
        for name, offset, piece in group.pieces():
            _write_array(file, places[name][0] + offset, piece)
    file.flush()
    written = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for places, its_attributes in zip(extents, attributes, strict=True):
        place, _ = places.pop("checksum")
        _write_array(file, place, np.array([checksum(written, places.values(), its_attributes)], "<u8"))


def _top_group(home: bytes, coverage: Coverage) -> _Group:
    scope = coverage.scope
    exemptions = [(glob, folder) for glob, exempt in scope.excludes for folder in exempt]
    marks = [(at, mark) for at, its in enumerate(scope.forgotten.values()) for mark in sorted(its)]
    attributes = {
        "format": np.bytes_(FORMAT),
        "version": VERSION,
        "home": np.bytes_(home),
        "folders": _strings(scope.folders),
        "forgotten": _strings(scope.forgotten),
        "excludes": _strings(scope.globs),
        "exempt_globs": _strings(glob for glob, _ in exemptions),
        "exempt_folders": _strings(folder for _, folder in exemptions),
        "shard": scope.shard,
        "metadata": np.uint8(scope.metadata),
        "audience": coverage.audience,
    }
    arrays = {"folder_identities": coverage.folders, "forgotten_marks": np.array(marks, "<u8").reshape(-1, 2)}
    return _Group("/", attributes, arrays)


def _table_groups(prefix: str, draft: Draft) -> Iterator[_Group]:
    yield _catalogue_group(prefix + "catalogue", draft.catalogue)
    arrays: dict[str, Array] = {}
    for number, column in enumerate(map(Column.compacted, draft.columns.values())):
        arrays[f"values_{number}"] = column.values.view("<i8") if column.kind == "date" else column.values
        if column.has_texts:
            arrays[f"texts_{number}"] = column.encoded
    kinds = _strings(column.kind for column in draft.columns.values())
    yield _Group(prefix + "columns", {"names": _strings(draft.columns), "kinds": kinds}, arrays)
    wanted = [each for each in draft.vectors if each.approximate and not prefix]
    lists = {each.info.name: its for each in wanted if (its := next_lists(each))}
    names = {"names": _strings(each.info.name for each in draft.vectors), "approximate": _strings(lists)}
    yield _Group(prefix + "descriptors", names)
    for supply in draft.vectors:
        gathered = gather(supply._replace(approximate=supply.info.name in lists))
        missing = np.flatnonzero(~supply.present).astype("<u4")
        attributes = {
            key: np.bytes_(value.encode(errors="replace")) if isinstance(value, str) else value
            for key, value in supply.info._asdict().items()
        }
        path = f"{prefix}descriptors/{group_name(supply.info.name)}"
        yield _Group(path, attributes | gathered.attributes, {"missing": missing}, gathered)
        if supply.info.name in lists:
            yield from _list_groups(path, lists[supply.info.name], attributes | gathered.attributes, missing)


def _list_groups(path: str, lists: Lists, attributes: dict[str, Any], missing: Array) -> Iterator[_Group]:
    """The `quantizer` group repeats the descriptor's attributes and `missing`, so that its checksum covers them."""
    arrays = {name: getattr(lists.quantizer, name) for name in ARRAYS}
    checks = np.array([list_check(*lists.entries(number)) for number in range(len(lists))], "<u8")
    arrays |= {"starts": lists.starts, "list_checks": checks, "missing": missing}
    yield _Group(f"{path}/quantizer", attributes | {"trained": lists.trained, "added": lists.added}, arrays)
    yield _Group(f"{path}/lists", {}, {"rows": lists.rows, "codes": lists.codes})


def _catalogue_group(path: str, catalogue: Catalogue, **more: Array) -> _Group:
    attributes = {
        "roots": _strings(b"" if root == NAMES else root for root in catalogue.roots),
        "root_rows": np.array([len(span) for span in catalogue.spans], "<i8"),
    }
    return _Group(path, attributes, {"paths": catalogue.names, "files": catalogue.records, **more})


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
