"""Vectors that were computed elsewhere: an index of them, adding them to an index, and writing them out."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from itertools import compress, groupby, islice, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from cbir import metrics, plugins
from cbir.arrays import Ints, Mask
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.base import WORKING_SIZE
from cbir.errors import CbirError, UnsuitableMetric, UsageError
from cbir.images.decode import MAX_MEGAPIXELS
from cbir.images.versions import DECODER_VERSION
from cbir.indexing.checkpoint import Log, imported_logs
from cbir.indexing.discovery import IS_FOLDER, Discovery, Inventory
from cbir.indexing.extraction import Settings
from cbir.indexing.update import Update, read_fingerprints
from cbir.metrics import LARGEST, Form, Matrix
from cbir.models import Weights, model_folders
from cbir.outputs import replacing
from cbir.paths import PathLike, index_path, listed, located, shown_one
from cbir.search.index import open_index
from cbir.store.catalogue import EMPTY, RECORD, SEP, Catalogue, folder_of, merge
from cbir.store.contents import IMPORTED, DescriptorInfo, Scope, Skipped, still_skipped
from cbir.store.gather import gather
from cbir.store.presence import Inspector, Presence, presence
from cbir.store.reader import IndexFile
from cbir.store.walk import Walk
from cbir.store.writer import Contents, Writer, writing
from cbir.text import counted

_log = logging.getLogger("cbir")


def write_index(
    index: PathLike, paths: Iterable[PathLike], vectors: Mapping[str, ArrayLike], *, size: int | None = None
) -> None:
    """Write an index from N paths and, for each descriptor, an N×D matrix. Rows are stored in path order.

    The paths need not exist, and no file is read. A name that is not one of cbir's descriptors is allowed: its
    vectors can be searched by vector or by indexed image. `size` is the working size at which the vectors were
    made, if it was not each descriptor's default. An index already at `index` is replaced; any other file is not.
    """
    catalogue, order = _catalogue(list(located(paths)))
    matrices = dict(_checked(name, matrix, len(order), size) for name, matrix in vectors.items())
    if not matrices or len({info.name for info in matrices}) < len(vectors):
        raise UsageError("give one matrix for each descriptor, and at least one")
    with writing(index) as writer:
        if writer.path.exists():
            IndexFile(index)
        descriptors = {info: gather([matrix], order) for info, matrix in matrices.items()}
        writer.write(Contents(catalogue, descriptors, Scope(), Skipped(EMPTY, [])))
        writer.finished_logs = imported_logs(writer.checkpoint_dir, matrices)


def import_vectors(
    name: str,
    vectors: ArrayLike,
    paths: Iterable[PathLike],
    index: PathLike | None = None,
    *,
    metric: str | None = None,
    weights: Weights = None,
    progress: bool = False,
) -> int:
    """Add an N×D matrix to an index as the descriptor `name`, or make an index of it. Gives the number of images.

    Row i belongs to the i-th path. Every image of the index needs a vector, either here or from an earlier
    import of the same name. A file that is new to the index, or has changed, also gets its other descriptors.

    Args:
        metric: The default metric of these vectors; otherwise `l2`, or what an earlier import chose.
        weights: Folders that hold pretrained models, which the other descriptors may need.
        progress: Show a progress bar on stderr, if that is a terminal.
    """
    paths = listed(paths)
    info, matrix = _checked(name, vectors, len(paths), None)
    if not paths:
        raise UsageError("there are no vectors to import")
    if metric is not None:
        info = _with_metric(info, matrix, metric)
    settings = Settings(MAX_MEGAPIXELS, model_folders(weights), progress)
    with writing(index_path(index)) as writer:
        images, left_over = _Import(writer, info, matrix, paths, settings, keeps_metric=metric is None).run()
    if left_over:
        raise CbirError(left_over)
    return images


def export_vectors(
    file: PathLike, descriptor: str | None = None, index: PathLike | Iterable[PathLike] | None = None
) -> int:
    """Write an `.npz` file with the arrays `paths` (N) and `vectors` (N×D, float32). Gives N."""
    if not os.fspath(file).lower().endswith(".npz"):
        raise UsageError(f"will not write {os.fspath(file)}: its name must end in .npz")
    if os.path.realpath(file) in map(
        os.path.realpath, [index_path(None)] if index is None else listed(index)
    ):
        raise UsageError(f"will not replace {os.fspath(file)}, which is the index")
    with open_index(index) as opened, replacing(file) as temporary, temporary.open("wb") as stream:
        np.savez(
            stream,
            paths=np.array(opened.paths, str),
            vectors=np.ascontiguousarray(opened.vectors(descriptor)),
        )
        return len(opened)


class _Import:
    """One import into an index, which need not exist yet."""

    def __init__(
        self,
        writer: Writer,
        info: DescriptorInfo,
        matrix: Matrix,
        paths: list[PathLike],
        settings: Settings,
        *,
        keeps_metric: bool,
    ) -> None:
        self._writer, self._matrix, self._settings = writer, matrix, settings
        self._old = old = IndexFile(writer.path) if writer.path.exists() else None
        self._held, self._scope = (old.catalogue, old.scope) if old else (EMPTY, Scope())
        stored = old.descriptors if old else {}
        before = stored.get(info.name)
        self._info = (
            info._replace(metric=before.metric)
            if keeps_metric and before and before.origin == IMPORTED
            else info
        )
        self._descriptors = stored | {info.name: self._info}
        self._others = [other for other in stored.values() if other.name != info.name]
        self._given, self._places, self._rows = self._match(paths)

    def run(self) -> tuple[int, str]:
        """Write the new index. Gives its number of images, and a message if some files had to be left for later."""
        sources, origin = self._vectors_of_old_rows()
        replaces_all = len(sources) == 1  # Then the vectors that were set aside may be another model's.
        is_new, left_over = self._new_or_changed(), ""
        update = self._update(is_new)
        if waiting := [other.name for other in update.needed if other.origin == IMPORTED]:
            self._set_aside(update.files, self._matrix[self._places[is_new]], replaces_all)
            left_over = (
                f"the index cannot take {counted(len(update.files), 'new or changed file')} without {waiting[0]} "
                f"vectors too; import those next, and these files' {self._info.name} vectors will be added with them"
            )
            is_new[:] = False
            update = self._update(is_new)
        update.describe(None, None)
        if update.failures:
            row, failure = min(update.failures.items())
            raise CbirError(f"cannot add {shown_one(update.files.path(row))} to the index: {failure.reason}")
        if not waiting:
            outdated = imported_logs(self._writer.checkpoint_dir, [self._info] if replaces_all else [])
            self._writer.finished_logs = update.finished_logs(()) + outdated

        catalogue, order = merge([(update.files, None), (self._held, None)])
        if self._old:
            self._join_volumes(catalogue, order < len(update.files))
        gathers = {}
        for name, info in self._descriptors.items():
            if self._old and info in self._others:
                logged, places = update.sources(info)
                both = np.concatenate([len(self._held) + places, np.arange(len(self._held))])
                gathers[info] = gather([self._old.stored(name), *logged], both[order])
            else:
                gathers[info] = gather(sources, np.concatenate([self._places[is_new], origin])[order])
        skipped = still_skipped([self._old.skipped] if self._old else [], catalogue)
        self._writer.write(Contents(catalogue, gathers, self._scope, skipped))
        return len(catalogue), left_over

    def _set_aside(self, files: Catalogue, vectors: Matrix, replaces_all: bool) -> None:
        """Log the vectors of files that cannot join the index yet, where the next import or update finds them."""
        if replaces_all:
            Log(self._writer.checkpoint_dir, self._info).files[0].unlink(missing_ok=True)
        Log(self._writer.checkpoint_dir, self._info).append(list(files), files.records, vectors.values.T)

    def _match(self, paths: list[PathLike]) -> tuple[Catalogue, Ints, Ints]:
        """The files to import and, for each, its place in the user's matrix and its old row or -1."""
        known = {path: row for row, path in enumerate(self._held)}
        names, walk = list(located(paths)), Walk(self._scope)
        taken, wanted = set(names), np.ones(len(names), bool)
        for at, name in enumerate(names):
            if self._old and name not in known:
                # The index may know it through a link, or by a link's target. Each file is taken once.
                aliases = os.path.abspath(os.fsencode(paths[at])), os.path.realpath(name)
                alias = next((alias for alias in aliases if alias in known), None)
                wanted[at] = not (alias in taken if alias else walk.is_excluded(name))
                taken.add(name := alias or name)
                names[at] = name
        if unwanted := np.count_nonzero(~wanted):
            _log.warning(
                "left out %s that the index excludes, or holds by another name",
                counted(int(unwanted), "file"),
            )
        given, order = _catalogue(list(compress(names, wanted)))
        return given, np.flatnonzero(wanted)[order], np.array([known.get(path, -1) for path in given], int)

    def _vectors_of_old_rows(self) -> tuple[list[Matrix], Ints]:
        """The user's matrix, then the stored one if some row keeps its vector, and each old row's place in the two."""
        name, sources, origin = self._info.name, [self._matrix], np.full(len(self._held), -1)
        origin[self._rows[self._rows >= 0]] = self._places[self._rows >= 0]
        if self._old and len(lacking := np.flatnonzero(origin < 0)):
            if name not in self._old.descriptors:
                raise CbirError(
                    f"the list gives no vector for {counted(len(lacking), 'indexed image')}, such as "
                    f"{shown_one(self._held.path(int(lacking[0])))}; a relative path starts from the current folder"
                )
            if not (before := self._old.descriptors[name]).is_compatible(self._info):
                raise CbirError(f"the index holds {before}, so it cannot take some rows of {self._info}")
            sources.append(self._old.matrices[name])
            origin[lacking] = len(self._matrix) + lacking
        return sources, origin

    def _new_or_changed(self) -> Mask:
        """Which of the given files need a new record, and their other descriptors."""
        is_new = self._rows < 0
        if self._old:
            held = np.flatnonzero(~is_new)
            states = presence(self._old, self._rows[held], trust_mtime=True)
            exists = self._given.records["stamp"][held] != 0
            is_new[held] = [
                state is Presence.CHANGED or (state is Presence.NO_FILE and is_there)
                for state, is_there in zip(states, exists, strict=True)
            ]
        return is_new

    def _update(self, is_new: Mask) -> Update:
        """The work of giving the new files the index's other descriptors."""
        new = self._given.select(is_new)
        files = np.flatnonzero(new.records["stamp"])
        if len(files) < len(new):
            missing = shown_one(new.path(int(new.records["stamp"].argmin())))
            if self._others:
                raise CbirError(f"cannot add {missing} to the index: there is no such file")
            _log.warning(
                "there is no file for %s, such as %s", counted(len(new) - len(files), "path"), missing
            )
        new.records["fingerprint"][files] = read_fingerprints(new, files, self._settings.progress)
        nowhere = np.full(len(new), -1)
        found = Discovery(new, nowhere, nowhere, {}, {}, {})
        return Update(self._writer.checkpoint_dir, None, found, self._others, (), self._settings)

    def _join_volumes(self, catalogue: Catalogue, is_new: Mask) -> None:
        """Put each new file in the volume of an old one that is still there in the same folder, if there is one."""
        inspector, volumes = Inspector(catalogue, self._scope, trust_mtime=True), catalogue.records["volume"]
        for folder, rows in groupby(
            np.flatnonzero(is_new).tolist(), lambda row: folder_of(catalogue.path(row))
        ):
            old = [row for span in self._held.spans_under(folder) for row in (*span[:2], *span[-2:])]
            beside = (path for path in map(self._held.path, old) if folder_of(path) == folder)
            for row in map(catalogue.find, beside):
                if row is not None and not is_new[row] and inspector.presence(row) is Presence.CURRENT:
                    volumes[list(rows)] = volumes[row]
                    break


def _catalogue(paths: list[bytes]) -> tuple[Catalogue, Ints]:
    """The catalogue of some absolute paths, with the state of the files that exist, and each row's place in `paths`."""
    order = np.array(sorted(range(len(paths)), key=paths.__getitem__), np.int64)
    paths.sort()
    for path, following in zip_longest(paths, islice(paths, 1, None)):
        if path == following or b"\0" in path or path.endswith(SEP):
            raise UsageError(f"each path must name a file, once, and {shown_one(path)!r} does not")
    folders = set(map(folder_of, paths))
    # The paths may be millions of mere names, so none is looked for in a folder that is missing or empty.
    occupied = {folder for folder in folders if os.path.isdir(folder) and os.listdir(folder)}
    inventory, records = Inventory(Scope()), np.zeros(len(paths), RECORD)
    if occupied:
        inventory.add(path for path in paths if folder_of(path) in occupied)
        for path, reason in inventory.unreadable.items():
            if reason == IS_FOLDER:
                raise UsageError(f"each path must name a file, and {shown_one(path)} is a folder")
        exists = [folder_of(path) in occupied and path not in inventory.unreadable for path in paths]
        records[exists] = inventory.files().records
    records["decoder"] = DECODER_VERSION
    return Catalogue.of(folders, paths, records), order


def _checked(name: str, vectors: ArrayLike, count: int, size: int | None) -> tuple[DescriptorInfo, Matrix]:
    """How to store a user's N×D matrix, provided that it can be."""
    try:
        matrix = np.asarray(vectors)
    except ValueError:
        raise UsageError(f"the {name} vectors must all have the same length") from None
    if matrix.ndim != 2 or len(matrix) != count or not matrix.shape[1] or matrix.dtype.kind not in "buif":
        raise UsageError(
            f"the {name} matrix must be {count}×D numbers, a row for each path, not {matrix.dtype} {matrix.shape}"
        )
    low, high = float(matrix.min(initial=0)), float(matrix.max(initial=0))
    if not -LARGEST < low <= high < LARGEST:
        raise UsageError(f"the {name} matrix must hold finite numbers, each within ±{LARGEST:g}")
    if plugins.is_known(name, FAMILIES):
        descriptor = Descriptor.checked(name)
        if matrix.shape[1] != descriptor.dimensions:
            raise UsageError(
                f"cbir's {descriptor.name} is not a vector of {matrix.shape[1]} numbers; give yours another name"
            )
        if descriptor.form.histogram and low < 0:
            raise UsageError(f"{descriptor.name} is a histogram, so its matrix cannot hold negative numbers")
        info = DescriptorInfo.of(descriptor, size)
    elif re.fullmatch(r"\w[\w.-]*(/[\w.-]+)*", name):
        info = DescriptorInfo(
            name, WORKING_SIZE if size is None else size, "", matrix.shape[1], "l2", origin=IMPORTED
        )
    else:
        raise UsageError(f"name your own vectors with letters, digits, '_', '.', '-' and '/', not {name!r}")
    return info, Matrix(matrix.astype(np.float32, copy=False).T, signed=low < 0)


def _with_metric(info: DescriptorInfo, matrix: Matrix, metric: str) -> DescriptorInfo:
    if info.origin != IMPORTED and metrics.canonical(metric) != metrics.canonical(info.metric):
        raise UnsuitableMetric(
            f"{info.name} has its own default metric, {info.metric}; give yours another name"
        )
    if info.origin == IMPORTED:
        metrics.suitable(metric, Form(histogram=not matrix.signed), info.name, [matrix[:1]])
    return info._replace(metric=metrics.canonical(metric))
