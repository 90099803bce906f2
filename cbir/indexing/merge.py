"""`merge_indexes`: one index from several, without decoding anything."""

import logging
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_

import numpy as np

from cbir.arrays import Ints, Mask, Numbering, lookup, pick
from cbir.errors import CbirError
from cbir.files.audience import audience_of
from cbir.files.catalogue import Catalogue, hashes, merge, nameless
from cbir.files.scope import Exclude, Scope
from cbir.paths import PathLike
from cbir.store.columns import METADATA
from cbir.store.contents import Coverage, Table, joined_column, still_skipped
from cbir.store.gather import Supply
from cbir.store.publishing import Publisher, publishing
from cbir.store.reader import IndexFile, read_alike
from cbir.store.writer import Draft

_log = logging.getLogger("cbir")


def merge_indexes(sources: Iterable[PathLike], index: PathLike) -> int:
    """Write one index with the rows of several that hold the same descriptors. Gives its number of images.

    An index already at `index` must be one of the sources. Of equal paths, the first source's row is kept, and
    takes from the others any vector or value that it lacks.
    """
    with publishing(index) as publisher:
        return _merge(sources, publisher)


def _merge(sources: Iterable[PathLike], publisher: Publisher) -> int:
    exists, parts = bool(publisher.read().descriptors), read_alike(sources)
    if exists and not any(publisher.path.samefile(part.path) for part in parts):
        raise CbirError(f"{publisher.name} exists; name it as a source too, or choose another output")
    for info in parts[0].descriptors.values():
        info.check_plugin()
    scope = _joint_scope(parts)
    rows, set_aside = _joint_rows(parts, scope), _joint_set_aside([part.set_aside for part in parts])
    coverage = Coverage(
        scope,
        still_skipped([part.coverage.skipped for part in parts], rows.catalogue),
        np.unique(np.concatenate([part.coverage.folders for part in parts])),
        reduce(and_, (part.coverage.audience for part in parts))
        & audience_of([part.path for part in parts], publisher.path),
    )
    publisher.write(rows, set_aside, coverage)
    return len(rows.catalogue)


def _joint_rows(parts: Sequence[IndexFile], scope: Scope) -> Draft:
    catalogue, origin = merge([(part.catalogue, None) for part in parts])
    same_path, same_content = _repeats(parts, catalogue) if len(origin) < sum(map(len, parts)) else ([], [])

    def first_with(has: Mask, others: list[Ints]) -> Ints:
        chosen = origin
        for rows in others:
            chosen = np.where(~has[chosen] & pick(has, rows, False), rows, chosen)
        return chosen

    supplies = [Supply.of(info, parts) for info in parts[0].descriptors.values()]
    names = dict.fromkeys(
        name for part in parts for name in part.columns if scope.metadata or name not in METADATA
    )
    columns = {name: joined_column(parts, name) for name in names}
    if not scope.metadata:
        catalogue.records["tags_stamp"] = 0
    return Draft(
        catalogue,
        [supply.take(first_with(supply.present, same_content)) for supply in supplies],
        {
            name: column.take(first_with(column.known, [] if name in METADATA else same_path))
            for name, column in columns.items()
        },
    )


def _repeats(parts: Sequence[IndexFile], merged: Catalogue) -> tuple[list[Ints], list[Ints]]:
    """For each part, its row with the path of each merged row, or -1; and the same where the content agrees too."""
    same_path, same_content, paths = [], [], hashes(merged)
    for part, first in zip(parts, Numbering(parts).firsts, strict=True):
        rows = lookup(paths, hashes(part.catalogue))
        agrees = (
            pick(part.catalogue.records["fingerprint"][:, 0], rows, 0) == merged.records["fingerprint"][:, 0]
        )
        same_path.append(np.where(rows < 0, -1, first + rows))
        same_content.append(np.where(agrees, same_path[-1], -1))
    return same_path, same_content


def _joint_set_aside(tables: Sequence[Table]) -> Draft:
    infos = {name: info for table in tables for name, info in table.descriptors.items()}
    return Draft(
        nameless(np.concatenate([table.catalogue.records for table in tables])),
        [Supply.of(info, tables) for info in infos.values()],
        {name: joined_column(tables, name) for table in tables for name in table.columns},
    )


def _joint_scope(parts: Sequence[IndexFile]) -> Scope:
    """Every folder. What only some indexes leave out is still indexed in the folders of the others."""
    shards = {part.scope.shard for part in parts}
    total = max(total for _, total in shards)
    if missing := [f"{n}/{total}" for n in range(1, total + 1) if not shards & {(0, 1), (n % total, total)}]:
        named = ", ".join(missing[:10]) + (f" and {len(missing) - 10:,} more" if len(missing) > 10 else "")
        _log.warning("merging without shard %s; `cbir index` on the result adds its photos", named)

    folders = tuple(dict.fromkeys(folder for part in parts for folder in part.scope.folders))
    excludes = []
    for glob in sorted({glob for part in parts for glob in part.scope.globs}):
        applies, exempt = set[bytes](), set[bytes]()
        for part in parts:
            places = {*part.scope.folders, *part.catalogue.roots}
            its_exempt = dict(part.scope.excludes).get(glob, places)
            applies |= places.difference(its_exempt)
            exempt.update(its_exempt)
        excludes.append(Exclude(glob, tuple(sorted(exempt - applies))))
    forgotten = {
        folder: marks
        for part in parts
        for folder, marks in part.scope.forgotten.items()
        if folder not in folders
        and not any(
            any(other.catalogue.spans_under(folder)) for other in parts if folder not in other.scope.forgotten
        )
    }
    metadata = all(part.scope.metadata for part in parts)
    return Scope(folders, tuple(excludes), (0, 1), dict(sorted(forgotten.items())), metadata)
