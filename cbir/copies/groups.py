"""The groups of `cbir duplicates`: each file to keep, with the files that it makes spare."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from cbir import threads
from cbir.arrays import Ints
from cbir.copies.candidates import LARGE_SET, Shortlist, Space, cached_reader, linked_sets, map_sets
from cbir.copies.files import (
    File,
    Photo,
    indexed_files,
    is_link,
    is_preview,
    is_spare,
    keeper_of,
    photos_of,
    protect,
)
from cbir.copies.results import Copy, Group
from cbir.copies.similar import similar_sets
from cbir.paths import PathLike, shown
from cbir.progress import progress_bar
from cbir.search.collection import Collection
from cbir.search.scan import measure
from cbir.text import counted

_log = logging.getLogger("cbir")


def find_groups(
    collection: Collection,
    method: str | None = None,
    metric: str | None = None,
    *,
    threshold: float | None = None,
    similar: bool = False,
    keep: Sequence[PathLike] = (),
    progress: bool = False,
) -> list[Group]:
    """The groups of copies in an index. With `similar` or a `threshold`, look-alikes join them."""
    space = Space(collection, method, metric, threshold)
    wants_similar = similar or threshold is not None
    sets = _look_alikes(collection, space, progress)
    rows = np.arange(len(collection)) if wants_similar else np.concatenate([np.arange(0), *sets])
    has_file = collection.files[0].catalogue.records["stamp"][rows] != 0
    files = _usable_files(collection, rows[has_file].tolist(), keep)
    copies = _copies_by_keeper(sets, files, progress)
    heads: list[list[int]] = []  # For each group, the rows that stay.
    if wants_similar:
        going = {file for some in copies.values() for file in some}
        staying = {file.identity: row for row, file in files.items() if file not in going}
        others = np.union1d(np.fromiter(staying.values(), np.intp), rows[~has_file])
        heads = [some.tolist() for some in similar_sets(collection, space, similar, others, progress)]
    elif unchecked := int((~has_file).sum()):
        _log.warning("left out %s with no file to check; try --threshold", counted(unchecked, "row"))

    spares = {
        keeper.row: [file.row for file in some if is_spare(file, keeper)] for keeper, some in copies.items()
    }
    grouped = {row for some in heads for row in some}
    heads += [[row] for row, some in spares.items() if some and row not in grouped]
    protected = {row for row, file in files.items() if file.protected}
    return [_group(collection, space, some, spares, protected) for some in sorted(heads)]


def _look_alikes(collection: Collection, space: Space, progress: bool) -> list[Ints]:
    """Sets of rows joined by equal bytes, or by near vectors and one shape."""
    fingerprints, rows = collection.files[0].catalogue.records["fingerprint"], np.arange(len(collection))
    contents = np.ascontiguousarray(fingerprints).view("V16").ravel()
    _, firsts, content = np.unique(contents, return_index=True, return_inverse=True)
    first_equal = np.where(fingerprints.any(axis=1), firsts[content], rows)
    distinct = rows[first_equal == rows]
    with progress_bar(len(distinct), "vectors", progress) as advance:
        return linked_sets(len(rows), chain([(rows, first_equal)], space.links_among(distinct, advance)))


def _usable_files(collection: Collection, rows: list[int], keep: Sequence[PathLike]) -> dict[int, File]:
    """The files of those rows that can be kept or removed, by row."""
    found = indexed_files(collection, rows)
    if stale := len(rows) - len(found):
        _log.warning("left out %s now missing or changed; run `cbir index`", counted(stale, "file"))
    protect(found.values(), collection, keep)
    return {row: file for row, file in found.items() if not (is_link(file) or is_preview(file))}


def _copies_by_keeper(sets: list[Ints], files: dict[int, File], progress: bool) -> dict[File, list[File]]:
    """Each file to keep, with the files that show no more than it does: those with the same bytes first."""
    photos = [
        some for rows in sets if (some := photos_of(files[row] for row in rows.tolist() if row in files))
    ]
    with progress_bar(2 * sum(map(len, photos)), "steps", progress) as advance:
        return {
            keeper.file: [*keeper.files[1:], *(file for photo in copies for file in photo.files)]
            for keepers in map_sets(lambda at: _keepers(photos[at], advance), photos)
            for keeper, copies in keepers.items()
        }


def _keepers(photos: list[Photo], advance: Callable[[int], object]) -> dict[Photo, list[Photo]]:
    """The photos to keep of a set of look-alikes, each with those that were checked directly against it.

    Photos are taken in turn, the likeliest keepers first. Each becomes spare beside a keeper, or a keeper itself.
    When it displaces a keeper, that one's copies are checked again, so that none is spare through a chain.
    """
    if len(photos) == 1:
        advance(2)
        return {photos[0]: []}
    photos = sorted(
        photos, key=lambda photo: (-sum(photo.file.size), -photo.file.status.st_size, photo.file.preference)
    )
    shortlist = Shortlist(photos, advance)
    read = cached_reader(photos)
    better = cache(lambda keeper, at: keeper_of(photos[keeper], photos[at], read))
    copies: dict[int, list[int]] = {}
    is_keeper = np.zeros(len(photos), bool)

    def place(at: int, may_displace: bool) -> list[int]:
        """Make a photo spare or a keeper. Gives the copies of the keepers that it displaced."""
        displaced: list[int] = []
        for keeper in shortlist.nearest(at, np.flatnonzero(is_keeper)):
            winner = better(keeper, at)
            if winner is photos[keeper] and not (photos[at].file.protected or displaced):
                copies[keeper].append(at)
                return []
            if winner is photos[at] and may_displace and not photos[keeper].file.protected:
                displaced.append(keeper)
        is_keeper[at], is_keeper[displaced], copies[at] = True, False, displaced
        return [copy for keeper in displaced for copy in copies.pop(keeper)]

    def look_ahead(at: int) -> None:
        for keeper in shortlist.nearest(at, np.flatnonzero(is_keeper))[:1]:
            better(keeper, at)

    for batch in threads.slices(len(photos), LARGE_SET):
        if batch.start:  # Most of a batch's checks are known beforehand.
            threads.parallel_each(look_ahead, range(batch.start, batch.stop))
        for at in range(batch.start, batch.stop):
            for orphan in place(at, may_displace=True):
                place(orphan, may_displace=False)
            advance(1)
    return {photos[keeper]: [photos[at] for at in sorted(some)] for keeper, some in copies.items()}


def _group(
    collection: Collection, space: Space, heads: list[int], spares: dict[int, list[int]], protected: set[int]
) -> Group:
    """The group of some files that stay, each followed by the files that it makes spare."""
    rows = [row for head in heads for row in (head, *spares.get(head, ()))]
    paths = dict(zip(rows, shown(map(collection.path, rows)), strict=True))
    keepers = {row: paths[head] for head in heads for row in spares.get(head, ())}
    records = collection.files[0].catalogue.records[rows]
    vectors = space.matrix[np.array(rows)]
    distances = measure(space.metric, vectors.values.T[:1], vectors)[0]
    contents = records["fingerprint"]
    identical = (contents == contents[0]).all(axis=1) & contents.any()
    distances[identical] = 0  # Without rounding errors.
    copies = []
    for at, row in enumerate(rows):
        status = "spare" if row in keepers else "similar" if at else "keep"
        width, height, size = (int(records[field][at]) for field in ("width", "height", "size"))
        facts = width, height, size, float(distances[at]), bool(identical[at])
        copies.append(Copy(paths[row], *facts, status, keepers.get(row), row in protected))
    return Group(copies)
