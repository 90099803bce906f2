"""Indexes made without decoding: from vectors computed elsewhere, and from other indexes."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.base import WORKING_SIZE
from cbir.errors import CbirError, UsageError
from cbir.indexing.update import NOTHING
from cbir.metrics.rows import LARGEST, Rows
from cbir.paths import PathLike, located, shown_one
from cbir.spelling import split
from cbir.store.catalogue import SEP, Catalogue, merge, stamp
from cbir.store.contents import Column, Scope, Skipped
from cbir.store.reader import Store, open_alike
from cbir.store.writer import Gather, publish, writing

_log = logging.getLogger("cbir")


def write_index(
    index: PathLike, paths: Iterable[PathLike], vectors: Mapping[str, ArrayLike], *, size: int | None = None
) -> None:
    """Write an index from N paths and, for each descriptor, an N×D matrix. Rows are stored in path order.

    The paths need not exist. A name that is not one of cbir's descriptors is allowed: its vectors can be
    searched by vector or by indexed image. `size` is the working size at which the vectors were made, if it
    was not each descriptor's default. An index already at `index` is replaced; any other file is not.
    """
    given = list(located(paths))
    order = np.array(sorted(range(len(given)), key=given.__getitem__), np.int64)
    given.sort()
    for path, following in zip_longest(given, islice(given, 1, None)):
        if path == following or b"\0" in path or path.endswith(SEP):
            raise UsageError(f"each path must name a file, once, and {shown_one(path)!r} does not")
    matrices = dict(_matrix(text, np.asarray(matrix), len(given), size) for text, matrix in vectors.items())
    if not matrices or len({column.descriptor for column in matrices}) < len(vectors):
        raise UsageError("give one matrix for each descriptor, and at least one")
    catalogue = Catalogue.of({path[: path.rindex(SEP) + 1] for path in given}, given)
    del given
    _stamp_files(catalogue)
    with writing(index) as target:
        if target.exists():
            Store(index)
        gathers = {column: Gather([rows], order) for column, rows in matrices.items()}
        publish(target, catalogue, gathers, Scope(), Skipped(NOTHING, []))


def merge_indexes(sources: Iterable[PathLike], index: PathLike) -> int:
    """Write one index with the rows of several that hold the same descriptors. Gives its number of images.

    An index already at `index` must be one of the sources. Of equal paths, the first source's is kept.
    """
    with writing(index) as target:
        stores = open_alike(sources)
        if target.exists() and not any(target.samefile(store.path) for store in stores):
            Store(index)
            raise CbirError(f"{os.fspath(index)} exists; name it as a source too, or choose another output")
        for store in stores:
            store.verify()
        catalogue, origin = merge([(store.catalogue, None) for store in stores])
        gathers = {
            column: Gather([store.matrices[name] for store in stores], origin)
            for name, column in stores[0].columns.items()
        }
        skips = [store.skipped for store in stores]
        unindexed = [np.array([catalogue.find(path) is None for path in files], bool) for files, _ in skips]
        files, chosen = merge([(skip.files, mask) for skip, mask in zip(skips, unindexed, strict=True)])
        reasons = [reason for skip in skips for reason in skip.reasons]
        scope = _joint_scope([store.scope for store in stores])
        publish(target, catalogue, gathers, scope, Skipped(files, [reasons[at] for at in chosen]))
    return len(catalogue)


def _joint_scope(scopes: list[Scope]) -> Scope:
    """Every folder. A glob that only some indexes have goes on applying to their folders alone."""
    shards = {scope.shard for scope in scopes}
    total = max(total for _, total in shards)
    if missing := [f"{n}/{total}" for n in range(1, total + 1) if not shards & {(0, 1), (n % total, total)}]:
        _log.warning(
            "merging without shard %s; `cbir index` on the result adds its photos", ", ".join(missing)
        )
    excludes = set()
    for scope in scopes:
        for text in scope.excludes:
            if os.path.isabs(text) or all(text in other.excludes for other in scopes):
                excludes.add(text)
            else:
                below = text.removeprefix("./")
                excludes |= {f"{glob.escape(os.fsdecode(folder))}**/{below}" for folder in scope.folders}
    folders = {folder for scope in scopes for folder in scope.folders}
    return Scope(tuple(sorted(folders)), tuple(sorted(excludes)))


def _matrix(text: str, matrix: np.ndarray, count: int, size: int | None) -> tuple[Column, Rows]:
    if matrix.ndim != 2 or len(matrix) != count or not matrix.shape[1] or matrix.dtype.kind not in "buif":
        raise UsageError(
            f"the {text} matrix must be {count}×D numbers, a row for each path, not {matrix.shape}"
        )
    low, high = float(matrix.min(initial=0)), float(matrix.max(initial=0))
    if not -LARGEST < low <= high < LARGEST:
        raise UsageError(f"the {text} matrix must hold finite numbers, each within ±{LARGEST:g}")
    if split(text)[0] in FAMILIES:
        descriptor = Descriptor.checked(text)
        if matrix.shape[1] != descriptor.dimensions:
            raise UsageError(
                f"{descriptor.name} has {descriptor.dimensions} dimensions, not {matrix.shape[1]}"
            )
        if descriptor.form.histogram and low < 0:
            raise UsageError(f"{descriptor.name} is a histogram, so its matrix cannot hold negative numbers")
        column = Column(descriptor.name, descriptor.family.size if size is None else size, descriptor.weights)
    elif re.fullmatch(r"\w[\w.-]*", text):
        column = Column(text, WORKING_SIZE if size is None else size, "")
    else:
        raise UsageError(f"name your own vectors with letters, digits, '_', '.' and '-', not {text!r}")
    return column, Rows(matrix.astype(np.float32, copy=False).T, signed=low < 0)


def _stamp_files(catalogue: Catalogue) -> None:
    """Note the state of the files that exist, so that an update describes only those that change."""
    records = catalogue.records
    for root, rows in zip(catalogue.roots, catalogue.spans, strict=True):
        if os.path.isdir(root) and os.listdir(root):
            for row in rows:
                with suppress(OSError):
                    status = os.stat(path := catalogue.path(row))
                    records["stamp"][row], records["size"][row] = stamp(path, status), status.st_size
                    records["mtime_ns"][row] = status.st_mtime_ns
