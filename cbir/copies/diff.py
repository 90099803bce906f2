"""`cbir diff`: which of some files does an index already hold?"""

import logging
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Floats
from cbir.copies.candidates import Shortlist, Space, cached_reader, linked_sets, map_sets
from cbir.copies.files import File, Photo, indexed_files, is_preview, is_spare, keeper_of, photos_of
from cbir.copies.results import Finding
from cbir.copies.unread import unread_findings
from cbir.errors import CbirError, ImageError
from cbir.images.decode import load_sizes
from cbir.indexing.discovery import find_pictures
from cbir.paths import PathLike, shown_one
from cbir.progress import progress_bar
from cbir.search.collection import Collection
from cbir.store.catalogue import fingerprint
from cbir.text import counted

_BATCH = 16

_log = logging.getLogger("cbir")


def diff(
    collection: Collection,
    places: Sequence[PathLike],
    listed: Iterable[PathLike],
    method: str | None,
    metric: str | None,
    *,
    progress: bool = False,
) -> list[Finding]:
    """For each picture in `places`, or `listed` by name, an indexed file beside which it is spare, if there is one.

    Files with equal bytes are found first, which takes no decoding. The others are described, and checked against
    their nearest indexed look-alikes. Videos come last, and are looked for beside the copies that were found.
    """
    names = [os.fspath(name) for name in listed]
    space, paths = Space(collection, method, metric), find_pictures(places, names)
    for place in places:
        if not os.path.lexists(place):
            raise CbirError(f"there is no file or folder {os.fspath(place)}")
    sizes = set(collection.files[0].catalogue.records["size"].tolist())
    with progress_bar(4 * len(paths), "steps", progress) as advance:
        files = []
        for file in threads.parallel_map(lambda path: _file(path, sizes), paths):
            files.append(file)
            advance(1)
        given = [file for file in files if file]
        library = _Library(collection, given)
        keepers = _equal_copies(given, library)
        photos = photos_of(file for file in given if file not in keepers)
        advance(3 * (len(paths) - len(photos)))
        keepers |= _other_copies(photos, library, space, advance)
    library.report()
    copies = {file: shown_one(keeper.path) for file, keeper in keepers.items() if is_spare(file, keeper)}
    findings = [
        Finding(path, "known", copies[file]) if file in copies else Finding(path, "new", None)
        for path, file in zip(paths, files, strict=True)
    ]
    findings += unread_findings(places, names, {os.path.dirname(keepers[file].path) for file in copies})
    if places and not findings:  # A card that is not mounted must not look like one with nothing new.
        raise CbirError(f"there are no pictures in {', '.join(os.fspath(place) for place in places)}")
    return findings


class _Library:
    """The indexed files that can count as copies: those that are on the disk, and are not the given files."""

    def __init__(self, collection: Collection, given: list[File]) -> None:
        self.collection = collection
        self._given: dict[tuple[int, int], list[File]] = {}
        for file in given:
            self._given.setdefault(file.last_change, []).append(file)
        self._unavailable: set[int] = set()
        self._themselves: set[int] = set()

    def files(self, rows: Sequence[int]) -> dict[int, File]:
        found = indexed_files(self.collection, rows)
        self._unavailable.update(row for row in rows if row not in found)
        self._themselves.update(
            row
            for row, file in found.items()
            if any(map(file.is_alias_of, self._given.get(file.last_change, ())))
        )
        return {row: file for row, file in found.items() if not (row in self._themselves or is_preview(file))}

    def report(self) -> None:
        if self._unavailable:
            _log.warning(
                "%s that may be copies could not be checked: missing, changed or out of reach",
                counted(len(self._unavailable), "indexed file"),
            )
        if self._themselves:
            _log.warning(
                "the index holds %s of these themselves; a file does not count as its own copy",
                f"{len(self._themselves):,}",
            )


def _file(path: str, indexed_sizes: set[int]) -> File | None:
    """The file at a path, hashed if an indexed file is as long. None if it is not there."""
    name = os.path.join(os.getcwdb(), os.fsencode(path))
    try:
        status = os.stat(name)
    except OSError as error:
        _log.warning("%s: %s", path, error.strerror)
        return None
    return File(name, status, fingerprint(name) if status.st_size in indexed_sizes else (0, 0))


def _equal_copies(given: list[File], library: _Library) -> dict[File, File]:
    """The given files that an indexed one equals byte for byte, each with that file."""
    hashed = [file for file in given if any(file.fingerprint)]
    halves = np.array([file.fingerprint[0] for file in hashed], np.uint64)
    rows = np.flatnonzero(np.isin(library.collection.files[0].catalogue.records["fingerprint"][:, 0], halves))
    return {
        file: photo.file
        for photo in photos_of([*library.files(rows.tolist()).values(), *hashed])
        for file in photo.files
        if photo.file.is_indexed and not file.is_indexed
    }


def _other_copies(
    photos: list[Photo], library: _Library, space: Space, advance: Callable[[int], object]
) -> dict[File, File]:
    """The files of those photos that an indexed one shows as well or better, each with that file."""
    collection = library.collection
    if not (described := _described(photos, collection, space.descriptor, advance)):
        return {}
    photos, vectors, count = list(described), np.array(list(described.values()), np.float32), len(described)
    sizes = np.array([(*photo.file.size, photo.file.status.st_size) for photo in photos], np.float32).T
    links = ((first, second + count) for first, second in space.links_from(vectors, sizes))
    sets = linked_sets(count + len(collection), links)  # The given photos are numbered before the rows.
    files = library.files([at - count for members in sets for at in members.tolist() if at >= count])

    def check(given: list[Photo], indexed: list[Photo]) -> dict[File, File]:
        everything = [*indexed, *given]
        shortlist = Shortlist(everything, lambda steps: None)
        read = cached_reader(everything)

        def keeper(at: int) -> Photo | None:
            likely = (indexed[other] for other in shortlist.nearest(at, np.arange(len(indexed))))
            return next((other for other in likely if keeper_of(other, everything[at], read) is other), None)

        found: dict[File, File] = {}
        for photo, copy in zip(
            given, threads.parallel_map(keeper, range(len(indexed), len(everything))), strict=True
        ):
            found |= dict.fromkeys(photo.files, copy.file) if copy else {}
            advance(2)
        return found

    jobs = [
        (
            [photos[at] for at in members[members < count].tolist()],
            photos_of(files[row] for row in (members[members >= count] - count).tolist() if row in files),
        )
        for members in sets
    ]
    advance(2 * (count - sum(len(given) for given, _ in jobs)))
    results = map_sets(lambda at: check(*jobs[at]), [[*given, *indexed] for given, indexed in jobs])
    return {file: keeper for found in results for file, keeper in found.items()}


def _described(
    photos: list[Photo], collection: Collection, name: str, advance: Callable[[int], object]
) -> dict[Photo, Floats]:
    """The vector of each photo that can be decoded. Its file learns its width and height."""
    if not photos:
        return {}
    descriptor, size = collection.describer(name), collection.descriptors[name].size

    def describe(batch: slice) -> dict[Photo, Floats]:
        started = {}
        for photo in photos[batch]:
            try:
                decoded = load_sizes(os.fsdecode(photo.file.path), [size])
            except ImageError as error:
                _log.warning(
                    "cannot read %s, so it counts as new: %s", shown_one(photo.file.path), error.reason
                )
            else:
                started[photo], photo.file.size = descriptor.start(decoded.pictures[size]), decoded.full_size
        advance(batch.stop - batch.start)
        return dict(zip(started, descriptor.finish(list(started.values())), strict=True)) if started else {}

    batches = threads.slices(len(photos), min(_BATCH, len(photos) // threads.count()))
    return {
        photo: vector for found in threads.parallel_map(describe, batches) for photo, vector in found.items()
    }
