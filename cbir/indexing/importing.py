"""Vectors that were computed elsewhere: adding them to an index, or making an index of them."""

import logging
import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from cbir import metrics, plugins
from cbir.arrays import Ints, lookup
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.base import WORKING_SIZE
from cbir.errors import CbirError, UsageError
from cbir.files.catalogue import hashes
from cbir.images.decode import MAX_MEGAPIXELS
from cbir.indexing.checkpoint import Checkpoint
from cbir.indexing.describing import describe, undescribed
from cbir.indexing.extraction import Settings
from cbir.indexing.given import list_given
from cbir.indexing.plan import Plan, make_plan
from cbir.indexing.writing import next_index
from cbir.metrics import LARGEST, Form, Matrix
from cbir.models import Weights, model_folders
from cbir.paths import PathLike, as_list, index_path
from cbir.store.contents import Contents
from cbir.store.descriptor_info import IMPORTED, DescriptorInfo
from cbir.store.publishing import Publisher, publishing
from cbir.text import counted

_COMPARED = 256  # Rows that are compared to learn whether two imports come from one model.
_log = logging.getLogger("cbir")


def write_index(
    index: PathLike, paths: Iterable[PathLike], vectors: Mapping[str, ArrayLike], *, size: int | None = None
) -> None:
    """Write an index from N paths or names and, for each descriptor, an N×D matrix. Rows are stored sorted.

    No file is read. The vectors under one of cbir's own descriptors' names are taken to be that descriptor's, made
    at the working `size` or else at its default. An index already at `index` is replaced; any other file is not.
    """
    paths = as_list(paths)
    matrices = [(name, _matrix(name, array, len(paths))) for name, array in vectors.items()]
    infos = [
        _own_info(name, matrix, size)
        if plugins.is_known(name, FAMILIES)
        else _imported_info(name, matrix, size)
        for name, matrix in matrices
    ]
    if not infos or len({info.name for info in infos}) < len(infos):
        raise UsageError("give one matrix for each descriptor, and at least one")
    with publishing(index) as publisher:
        publisher.read()
        listing, keys = list_given(Contents(), paths)
        plan = make_plan(Contents(), listing, infos, (), publisher.home)
        for info, (_, matrix) in zip(infos, matrices, strict=True):
            plan = _with_matrix(plan, info.name, matrix, keys)
        result = next_index(plan, undescribed(plan))
        publisher.write(result.rows, result.set_aside, result.coverage)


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

    Row i belongs to the i-th path; a relative one starts from the current folder. A path that names no file, such as
    `sku-1`, is kept as a name, exactly as it is given. In an index of files, a missing picture is an error instead.
    A file that is new to the index, or has changed, also gets its other descriptors. `name` may hold letters, digits,
    `_`, `.`, `-` and `/`, and may not be that of a built-in or plug-in descriptor.

    Args:
        metric: The default metric of these vectors; otherwise `l2`, or what an earlier import chose.
        weights: Folders that hold pretrained models, which the other descriptors may need.
        progress: Show a progress bar on stderr, if that is a terminal.
    """
    paths = as_list(paths)
    matrix = _matrix(name, vectors, len(paths))
    if not paths:
        raise UsageError("there are no vectors to import")
    with publishing(index_path(index)) as publisher:
        return _import(
            publisher, name, matrix, paths, metric, Settings(MAX_MEGAPIXELS, model_folders(weights), progress)
        )


def _import(
    publisher: Publisher,
    name: str,
    matrix: Matrix,
    paths: list[PathLike],
    metric: str | None,
    settings: Settings,
) -> int:
    """Plan, describe and write, as an update does. The old index is released on return, so it can be replaced."""
    old = publisher.read()
    before = old.descriptors.get(name)
    if plugins.is_known(name, FAMILIES) if before is None else before.origin != IMPORTED:
        raise UsageError(
            f"{name} is the name of a descriptor of cbir or a plug-in; give your vectors another name"
        )
    info = _imported_info(name, matrix, before.size if before else None)
    if metric is not None:
        metrics.suitable(metric, Form(histogram=not matrix.signed), name, [matrix[:1]])
    info = info._replace(metric=metrics.canonical(metric) if metric else (before or info).metric)
    listing, keys = list_given(old, paths)
    publisher.lock()

    descriptors = list({**old.descriptors, name: info}.values())
    checkpoint = Checkpoint(publisher.checkpoint_dir, descriptors)
    plan = make_plan(old, listing, descriptors, (), publisher.home, checkpoint.records, settings.progress)
    if before:
        plan = _without_other_model(plan, before, matrix, keys)
    plan = _with_matrix(plan, name, matrix, keys)
    result = next_index(plan, describe(plan, checkpoint, settings)).with_lists(old.lists)

    result.report()
    if not (metric or before):
        _log.warning(
            "%s is compared by l2; for a neural network's embeddings, import them with -m cosine", name
        )
    publisher.write(result.rows, result.set_aside, result.coverage)
    publisher.afterwards = checkpoint.tidying(result.rows.catalogue.records, (), ())
    return len(result.rows.catalogue)


def _with_matrix(plan: Plan, name: str, matrix: Matrix, keys: Ints) -> Plan:
    """The plan, with the user's vectors for the rows whose paths have the hashes `keys`."""
    places = lookup(hashes(plan.rows), keys)
    (rows,) = (places >= 0).nonzero()
    return plan._replace(
        vectors=plan.vectors | {name: plan.vectors[name].with_vectors(rows, [matrix], places[rows])}
    )


def _without_other_model(plan: Plan, before: DescriptorInfo, matrix: Matrix, keys: Ints) -> Plan:
    """If an import changes every vector, those that were set aside come from another model, and are dropped."""
    old, name = plan.old, before.name
    places, has_vector = lookup(hashes(old.catalogue), keys), old.stored[name].present
    same_length = before.dimensions == len(matrix.values)
    if (has_vector & (places < 0) & np.isin(np.arange(len(old)), plan.same_content)).any():
        if not same_length:
            raise CbirError(
                f"the index's {name} vectors have {before.dimensions} numbers, and these have {len(matrix.values)}; "
                "import one for every image, or give them another name"
            )
        return plan
    rows = np.flatnonzero(has_vector & (places >= 0))[:_COMPARED]
    if same_length:
        stored, given = old.matrix(name).values[:, rows], matrix.values[:, places[rows]]
        # Running a model again, on other hardware, moves its vectors a little.
        if (
            not len(rows)
            or (np.linalg.norm(stored - given, axis=0) <= 0.01 * np.linalg.norm(stored, axis=0)).any()
        ):
            return plan
    if (aside := old.set_aside.stored.get(name)) and aside.present.any():
        _log.warning(
            "every %s vector has changed, so dropping the old ones that were kept for %s",
            *(name, counted(int(aside.present.sum()), "removed image")),
        )
    emptied = plan.vectors[name]._replace(sources=[], origin=np.full(len(plan.rows), -1))
    return plan._replace(vectors=plan.vectors | {name: emptied}, reused=set(plan.reused) - {name})


def _matrix(name: str, vectors: ArrayLike, count: int) -> Matrix:
    """A user's N×D array, provided that it can be stored."""
    try:
        array = np.asarray(vectors)
    except ValueError:
        raise UsageError(f"the {name} vectors must all have the same length") from None
    if array.ndim != 2 or len(array) != count or not array.shape[1] or array.dtype.kind not in "buif":
        raise UsageError(
            f"the {name} matrix must be {count}×D numbers, a row for each path, not {array.dtype} {array.shape}"
        )
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    if not -LARGEST < low <= high < LARGEST:
        raise UsageError(f"the {name} matrix must hold finite numbers, each within ±{LARGEST:g}")
    return Matrix(array.astype(np.float32, copy=False).T, signed=low < 0)


def _imported_info(name: str, matrix: Matrix, size: int | None) -> DescriptorInfo:
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)*", name):
        raise UsageError(f"name your own vectors with letters, digits, '_', '.', '-' and '/', not {name!r}")
    return DescriptorInfo(
        name, WORKING_SIZE if size is None else size, "", len(matrix.values), "l2", origin=IMPORTED
    )


def _own_info(name: str, matrix: Matrix, size: int | None) -> DescriptorInfo:
    descriptor, length = Descriptor.checked(name), len(matrix.values)
    if length != descriptor.dimensions:
        raise UsageError(
            f"cbir's {descriptor.name} is not a vector of {length} numbers; give yours another name"
        )
    if descriptor.form.histogram and matrix.signed:
        raise UsageError(f"{descriptor.name} is a histogram, so its matrix cannot hold negative numbers")
    return DescriptorInfo.of(descriptor, size)
