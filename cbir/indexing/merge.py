"""`merge_indexes`: one index from several, without decoding anything."""

import logging
import os
from collections.abc import Iterable, Sequence

from cbir.errors import CbirError
from cbir.paths import PathLike
from cbir.store.catalogue import merge
from cbir.store.contents import Exclude, Scope, still_skipped
from cbir.store.gather import gather
from cbir.store.reader import IndexFile, open_alike
from cbir.store.writer import Contents, Writer, writing

_log = logging.getLogger("cbir")


def merge_indexes(sources: Iterable[PathLike], index: PathLike) -> int:
    """Write one index with the rows of several that hold the same descriptors. Gives its number of images.

    An index already at `index` must be one of the sources. Of equal paths, the first source's is kept.
    """
    with writing(index) as writer:
        return _merge(sources, index, writer)


def _merge(sources: Iterable[PathLike], index: PathLike, writer: Writer) -> int:
    parts = open_alike(sources)
    if writer.path.exists() and not any(writer.path.samefile(part.path) for part in parts):
        IndexFile(index)
        raise CbirError(f"{os.fspath(index)} exists; name it as a source too, or choose another output")
    catalogue, origin = merge([(part.catalogue, None) for part in parts])
    descriptors = {
        info: gather([part.stored(name) for part in parts], origin)
        for name, info in parts[0].descriptors.items()
    }
    skipped = still_skipped([part.skipped for part in parts], catalogue)
    writer.write(Contents(catalogue, descriptors, _joint_scope(parts), skipped))
    return len(catalogue)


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
        folder
        for part in parts
        for folder in part.scope.forgotten
        if folder not in folders
        and not any(
            any(other.catalogue.spans_under(folder)) for other in parts if folder not in other.scope.forgotten
        )
    }
    return Scope(folders, tuple(excludes), forgotten=tuple(sorted(forgotten)))
