"""Reading an index: h5py finds where each array lies, and the arrays are then mapped from the file."""

import mmap
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from cbir.errors import CbirError, UsageError
from cbir.files.scope import moved_paths
from cbir.metrics import Matrix
from cbir.metrics.product_quantization import ARRAYS, Quantizer
from cbir.paths import NAMES, PathLike, as_folder
from cbir.store.columns import Column
from cbir.store.contents import Contents, Coverage, Lazy, Skipped, Stored, Table
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.layout import FORMAT, VERSION, Group, damaged, group_name
from cbir.store.lists import StoredLists

_HDF5 = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True)
class IndexFile(Contents):
    """One published index file. It stays as it was opened, even if an update replaces the file.

    The list of rows is checked for damage on opening, and the columns and each descriptor when they are first used.
    """

    path: str = ""
    version: int = VERSION
    size: int = 0
    """In bytes."""
    has_moved: bool = False
    """Whether it lies in another folder than it was written in."""

    def verify(self) -> None:
        """Read everything, and raise if it is not what was written."""
        for table in self, self.set_aside:
            [*table.stored.values(), *table.columns.values()]
        for lists in self.lists.values():
            lists.verify()


def read_index(index: PathLike) -> IndexFile:
    """Open an index file of any released version."""
    path = os.fspath(index)
    if not os.path.exists(path):
        raise CbirError(
            f"there is no index at {path}; make one with `cbir index FOLDER`, or name another with -i or $CBIR_INDEX"
        )
    if not os.path.isfile(path):
        raise _foreign(path)
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise CbirError(f"cannot read the index {path}: {error.strerror}") from None
    with file:
        if file.read(len(_HDF5)) != _HDF5:
            raise _foreign(path)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            with h5py.File(file) as hdf:
                return _read(hdf, data, path)
        except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise damaged(path) from error


def read_alike(paths: Iterable[PathLike]) -> list[IndexFile]:
    """Open indexes that are to be used as one, and so must hold the same descriptors."""
    files = list(map(read_index, paths))
    if not files:
        raise UsageError("name at least one index")
    for file in files[1:]:
        ours, theirs = (sorted(each.descriptors.values()) for each in (files[0], file))
        if len(ours) != len(theirs) or not all(map(DescriptorInfo.is_compatible, ours, theirs)):
            raise CbirError(
                f"these indexes hold different descriptors: {files[0].path} has {', '.join(map(str, ours))}, and "
                f"{file.path} has {', '.join(map(str, theirs))}; make them alike with `cbir index -d`, `--drop` "
                "or `--size`"
            )
    return files


def _read(hdf: h5py.File, data: mmap.mmap, path: str) -> IndexFile:
    if not np.array_equal(hdf.attrs.get("format", b""), FORMAT):
        raise _foreign(path)
    if (version := int(hdf.attrs["version"])) > VERSION:
        raise CbirError(f"{path} has format version {version}, newer than this cbir reads; upgrade cbir")

    def group(name: str) -> Group:
        return Group(hdf[name], data, path)

    top = group("/")
    if version < VERSION:
        from cbir.store import legacy

        descriptors = {name: group(f"descriptors/{name}") for name in hdf["descriptors"]}
        contents = legacy.read(data, path, top, group("catalogue"), group("skipped"), descriptors)
    else:
        skipped = group("skipped").verified()
        coverage = Coverage(
            top.verified().scope(),
            Skipped(skipped.catalogue(), skipped.reasons()),
            top.arrays["folder_identities"],
            int(top.attributes["audience"]),
        )
        set_aside = _table(group, "set_aside/") if "set_aside" in hdf else Table()
        contents = Contents(**vars(_table(group, "")), coverage=coverage, set_aside=set_aside)
    old_home, home = bytes(top.attributes["home"]), os.path.dirname(os.path.realpath(os.fsencode(path)))
    if old_home != home:
        contents = _after_move(contents, old_home, home)
    return IndexFile(**vars(contents), path=path, version=version, size=len(data), has_moved=old_home != home)


def _table(group: Callable[[str], Group], prefix: str) -> Table:
    top = group(prefix + "descriptors").verified()
    paths = {
        name: f"{prefix}descriptors/{group_name(name)}" for name in map(bytes.decode, top.strings("names"))
    }
    descriptors = {name: group(path) for name, path in paths.items()}
    lists = {
        name: partial(
            _lists, descriptors[name], group(f"{paths[name]}/quantizer"), group(f"{paths[name]}/lists")
        )
        for name in map(bytes.decode, top.strings("approximate"))
    }
    columns = group(prefix + "columns")
    titles = map(os.fsdecode, columns.strings("names"))
    return Table(
        group(prefix + "catalogue").verified().catalogue(),
        {name: each.descriptor_info() for name, each in descriptors.items()},
        Lazy({name: partial(_stored, each) for name, each in descriptors.items()}),
        Lazy({title: partial(_column, columns, number) for number, title in enumerate(titles)}),
        Lazy(lists),
    )


def _stored(group: Group) -> Stored:
    return Stored(group.verified().descriptor_data(), group.arrays["missing"])


def _lists(descriptor: Group, small: Group, large: Group) -> StoredLists:
    """A descriptor's inverted lists. Only `small`, the quantizer's group, is read and verified on opening."""
    arrays, attributes, info = small.verified().arrays, small.attributes, descriptor.descriptor_info()
    matrix = descriptor.descriptor_data()
    assert isinstance(matrix, Matrix)
    if (info, matrix.signed) != (small.descriptor_info(), attributes["signed"]):
        raise descriptor.damaged()
    return StoredLists(
        Quantizer(info.metric, *(arrays[name] for name in ARRAYS)),
        arrays["starts"],
        large.arrays["rows"],
        large.arrays["codes"],
        int(attributes["trained"]),
        int(attributes["added"]),
        arrays["list_checks"],
        descriptor.arrays["row_checks"],
        arrays["missing"],
        matrix,
        descriptor.damaged,
        large.verified,
    )


def _column(group: Group, number: int) -> Column:
    kind: Any = group.verified().strings("kinds")[number].decode()
    values = group.arrays[f"values_{number}"]
    if kind in ("number", "date"):
        return Column(kind, values.view("<M8[s]") if kind == "date" else values)
    return Column(kind, values, group.arrays[f"texts_{number}"])


def _after_move(contents: Contents, old_home: bytes, home: bytes) -> Contents:
    """Update the paths of a moved index: a root moves too if its files are at the same place relative to the index."""

    def moved(folder: bytes) -> bytes:
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            folder = as_folder(os.path.normpath(os.path.join(home, os.path.relpath(folder, old_home))))
        return folder

    catalogue, (scope, skipped, *_) = contents.catalogue, contents.coverage
    moves = {
        root: moved(root)
        for root in catalogue.roots
        if root != NAMES
        and catalogue.count_found(root, at=moved(root)) >= max(1, catalogue.count_found(root, at=root))
    }
    # A folder with no indexed files cannot be checked, so it moves if other roots did and it exists at the new place.
    for folder in (*scope.folders, *scope.forgotten) if moves else ():
        is_empty = not any(catalogue.spans_under(folder))
        if is_empty and folder.startswith(as_folder(old_home)) and os.path.isdir(moved(folder)):
            moves[folder] = moved(folder)
    skipped = skipped._replace(files=skipped.files.rerooted(moved_paths(skipped.files.roots, moves)))
    return replace(
        contents,
        catalogue=catalogue.rerooted(moved_paths(catalogue.roots, moves)),
        coverage=contents.coverage._replace(scope=scope.moved(moves), skipped=skipped),
    )


def _foreign(path: str) -> CbirError:
    return CbirError(f"{path} is not a cbir index, and is left as it is; name another file with -i")
