"""Format versions 1 and 2, which are converted as they are opened. The next update writes them as version 3."""

import mmap
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cbir import spec
from cbir.arrays import Array, Ints
from cbir.descriptors import Descriptor
from cbir.files.catalogue import RECORD, Catalogue, nameless
from cbir.files.scope import Exclude, Scope, folder_glob
from cbir.metrics import Matrix
from cbir.paths import NAMES, as_folder
from cbir.store.contents import Contents, Coverage, Lazy, Skipped, Stored, Table
from cbir.store.descriptor_info import BUILT_IN, IMPORTED, DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.layout import Group, checksum, damaged

# In version 1, any other name was given to `write_index`, even if cbir has since gained a descriptor of that name.
_BUILT_IN = """
    ab blend ccv color-regions correlogram dinov2 gch generalized-moments gist hist hsv166 hue iccv layout lbp lch
    moment-invariants moments neighbors o1o2 opponent pyramid ratio regions rg rgb spread tiny transformed wavelet
"""
# Version 2 stores each `keypoints` thumbnail in pieces, as the postings of this many extra visual words.
_THUMBNAIL_WORDS = 73


def read(
    data: mmap.mmap, path: str, top: Group, files: Group, skipped: Group, groups: Mapping[str, Group]
) -> Contents:
    """The contents of an old index, from its top group and those of its files, skipped files and descriptors."""
    every, version = [files, skipped, *groups.values()], int(top.attributes["version"])
    if version == 1:
        found = checksum(data, [extent for group in every for extent in group.extents])
    else:
        found = checksum(
            data, files.extents + skipped.extents, *(group.attributes for group in [top, *every])
        )
    if found != int(top.arrays["checksum"][0]):
        raise damaged(path)

    catalogue, scope = files.catalogue(_widened(files.arrays["files"])), top.scope()
    if version == 1:
        scope = _with_exemptions(scope)
        # Inner folders sort later, so a file gets the number of its innermost folder.
        for number, folder in enumerate(sorted({*catalogue.roots, *scope.folders})):
            catalogue.records["volume"][catalogue.under(folder)] = number
    # A row with no width was imported, and has never been decoded.
    catalogue.records["decoder"][catalogue.records["width"] == 0] = 0
    catalogue.records["volume"] += np.uint32(found % 2**32)  # So that it shares no volume with another index.
    catalogue, order = _with_names(catalogue, bytes(top.attributes["home"]))
    infos = [_info(name, group, version) for name, group in groups.items()]
    skips = Skipped(skipped.catalogue(_widened(skipped.arrays["files"])), skipped.reasons())
    return Contents(
        catalogue,
        {info.name: info for info in infos},
        Lazy(
            {
                info.name: partial(_stored, info, group, order)
                for info, group in zip(infos, groups.values(), strict=True)
            }
        ),
        coverage=Coverage(scope, skips),
        set_aside=_set_aside(
            Path(os.path.realpath(path) + ".checkpoint"), infos, files.arrays["files"].dtype
        ),
    )


def _widened(records: Array) -> Array:
    wide = np.zeros(len(records), RECORD)
    wide["decoder"] = 1
    for name in records.dtype.names or ():
        wide[name] = records[name]
    return wide


def _with_exemptions(scope: Scope) -> Scope:
    """Convert the globs that version 1's `merge` prefixed with a folder into plain globs with exempt folders."""
    applies_to: dict[str, set[bytes]] = {}
    for glob in scope.globs:
        starts = {folder: folder_glob(folder) + "**/" for folder in scope.folders}
        folder = next((folder for folder, start in starts.items() if glob.startswith(start)), None)
        if folder is None:
            applies_to.setdefault(glob, set()).update(scope.folders)
        else:
            applies_to.setdefault(glob.removeprefix(starts[folder]), set()).add(folder)
    return scope._replace(
        excludes=tuple(
            Exclude(glob, tuple(folder for folder in scope.folders if folder not in folders))
            for glob, folders in sorted(applies_to.items())
        )
    )


def _with_names(catalogue: Catalogue, home: bytes) -> tuple[Catalogue, Ints | slice]:
    """Turn the rows with no file (their stamp is 0) into names. Gives the new catalogue, and the rows' old order.

    Old formats store such rows as absolute paths. One below the index's folder is named by its relative path.
    """
    if catalogue.records["stamp"].all():
        return catalogue, slice(0, len(catalogue))
    paths = [
        path if stamp else NAMES + path.removeprefix(as_folder(home))
        for path, stamp in zip(catalogue, catalogue.records["stamp"].tolist(), strict=True)
    ]
    order = np.array(sorted(range(len(paths)), key=paths.__getitem__))
    has_moved = (np.diff(order) != 1).any()
    named = Catalogue.of([*catalogue.roots, NAMES], sorted(paths), catalogue.records[order])
    return named, order if has_moved else slice(0, len(order))


def _info(name: str, group: Group, version: int) -> DescriptorInfo:
    if version == 2:
        info = group.descriptor_info()
        return info._replace(dimensions=info.dimensions - _THUMBNAIL_WORDS * _has_thumbnails(info))
    size, weights = int(group.attributes["size"]), group.attributes["weights"].decode()
    info = DescriptorInfo(name, size, weights, len(group.arrays["matrix"]), "l2")
    if spec.split(name)[0] in _BUILT_IN.split():
        return info._replace(metric=Descriptor(name).metric)
    return info._replace(origin=IMPORTED)


def _has_thumbnails(info: DescriptorInfo) -> bool:
    return info.kind == "variable-length" and info.origin == BUILT_IN


def _stored(info: DescriptorInfo, group: Group, order: Ints | slice) -> Stored:
    data = (group.verified(attributes=False) if "checksum" in group.arrays else group).descriptor_data()
    if isinstance(data, Matrix):
        return Stored(data[order])
    if not _has_thumbnails(info):
        return Stored(data)
    # Each of the `_THUMBNAIL_WORDS` had one posting for each picture, whose fields held 16 bytes of the thumbnail.
    from cbir.descriptors.keypoints.records import THUMBNAIL

    end = data.starts[info.dimensions]
    pieces = np.empty((len(data), _THUMBNAIL_WORDS), [("frame", "u1", 4), ("head", "<u8"), ("tail", "<u4")])
    for name, values in data.fields.items():
        pieces[name] = values[end:].reshape(_THUMBNAIL_WORDS, len(data), *values.shape[1:]).swapaxes(0, 1)
    thumbnails = np.frombuffer(pieces.view("u1")[:, : THUMBNAIL.itemsize].tobytes(), THUMBNAIL)
    fields = {name: values[:end] for name, values in data.fields.items()}
    starts = data.starts[: info.dimensions + 1]
    return Stored(InvertedFile(starts, data.rows[:end], fields, data.counts - _THUMBNAIL_WORDS, thumbnails))


def _set_aside(checkpoint: Path, infos: list[DescriptorInfo], record: np.dtype) -> Table:
    """The imported vectors of removed files, which version 2 kept in logs beside the index. The latest come first."""
    logs = {}
    for info in infos:
        key = xxh3_64_hexdigest(ascii((2, info.name, info.size, info.weights, info.dimensions)).encode())
        for log in checkpoint.glob(f"{key}-*.log") if info.origin == IMPORTED else ():
            entry = np.dtype(
                [("check", "<u8"), ("file", record), ("folder", "<u8"), ("vector", "<f4", (info.dimensions,))]
            )
            entries = np.fromfile(log, entry, log.stat().st_size // entry.itemsize)[::-1]
            logs[info] = entries[[xxh3_64_intdigest(each.tobytes()[8:]) == each["check"] for each in entries]]
    row_of: dict[object, tuple[int, np.void]] = {}
    rows = {
        info: [row_of.setdefault(_content(file), (len(row_of), file))[0] for file in entries["file"]]
        for info, entries in logs.items()
    }
    stored = {}
    for info, entries in logs.items():
        values = np.zeros((info.dimensions, len(row_of)), np.float32)
        present, latest = np.unique(np.array(rows[info], np.intp), return_index=True)
        values[:, present] = entries["vector"][latest].T
        stored[info.name] = Stored(Matrix(values), np.setdiff1d(np.arange(len(row_of)), present))
    records = _widened(np.array([file for _, file in row_of.values()], record))
    return Table(nameless(records), {info.name: info for info in logs}, stored)


def _content(file: np.void) -> object:
    return file["fingerprint"].tobytes() if file["fingerprint"].any() else int(file["stamp"])
