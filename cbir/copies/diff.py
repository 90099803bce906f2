"""`cbir diff`: which of some files does an index already hold?"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from cbir import threads
from cbir.arrays import Floats
from cbir.copies.candidates import Shortlist, Space, linked_sets, map_sets
from cbir.copies.companions import is_video
from cbir.copies.files import Disk, File, Photo
from cbir.copies.indexed import Indexed
from cbir.copies.keepers import Verdict, judge_equal
from cbir.copies.preference import best_first
from cbir.copies.proof import objection, relation, still_holds
from cbir.copies.protection import is_preview
from cbir.copies.results import Finding
from cbir.copies.sameness import Relation
from cbir.copies.videos import judge_videos
from cbir.errors import CbirError, ImageError
from cbir.files.inventory import find_pictures
from cbir.files.scope import Scope
from cbir.files.status import Fingerprint
from cbir.files.walk import Walk, is_picture
from cbir.images.decode import load_sizes
from cbir.paths import PathLike, as_folder, located, shown_one
from cbir.progress import progress_bar
from cbir.search.collection import Collection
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
    """For each picture and video in `places`, or `listed` by name, an indexed file beside which it is spare.

    Files with equal bytes are found first, which takes no decoding. The other pictures are described, and checked
    against their nearest indexed look-alikes. Videos come last.
    """
    space, indexed = Space(collection, method, metric), Indexed(collection)
    disk = Disk(indexed.roots)
    paths = _pictures_and_videos(places, [os.fspath(name) for name in listed], disk)
    files, unreadable = {}, {}
    for path, name in zip(paths, located(paths), strict=True):
        try:
            files[path] = disk.file(name)
        except OSError as error:
            _log.warning("%s: %s", path, error.strerror)
            unreadable[path] = f"it cannot be read: {error.strerror}"

    search = _Search(indexed, disk, list(dict.fromkeys(files.values())))
    pictures = [file for file in search.given if not is_video(file.path)]
    with progress_bar(4 * len(pictures), "steps", progress) as advance:
        search.by_bytes(pictures, advance)
        others = [file for file in pictures if file not in search.keepers]
        advance(3 * (len(pictures) - len(others)))
        search.by_look(others, space, advance)
    videos = [file for file in search.given if is_video(file.path)]
    scopes = [file.scope for file in collection.files]
    for verdict in judge_videos(videos, scopes, disk, search.is_given, progress).values():
        search.note(verdict)
    search.report()
    return [
        search.finding(path, files[path]) if path in files else Finding(path, "new", None, unreadable[path])
        for path in paths
    ]


def _pictures_and_videos(places: Sequence[PathLike], listed: list[str], disk: Disk) -> list[str]:
    """The paths to ask about. Files of other types are counted in a notice, unless they are companions."""
    for place in places:
        if not os.path.lexists(place):
            raise CbirError(f"there is no file or folder {os.fspath(place)}")
    rest = [path for place in places if os.path.isdir(place) for path in _other_files(os.fsencode(place))]
    rest += map(os.fsencode, listed)
    paths = [*find_pictures(places, listed), *map(os.fsdecode, filter(is_video, rest))]
    if places and not paths:  # A card that is not mounted must not look like one with nothing new.
        raise CbirError(f"there are no pictures in {', '.join(os.fspath(place) for place in places)}")
    others = Counter[str]()
    for path in located(os.fsdecode(path) for path in rest if not (is_picture(path) or is_video(path))):
        with suppress(OSError):
            if disk.listing(os.path.dirname(path)).owners(os.path.basename(path)):
                continue
        others[os.fsdecode(os.path.splitext(path)[1].lower()) or "no suffix"] += 1
    if others:
        kinds = ", ".join(suffix for suffix, _ in others.most_common(8))
        _log.warning("did not look at %s of other types: %s", counted(others.total(), "file"), kinds)
    return list(dict.fromkeys(paths))


def _other_files(place: bytes) -> list[bytes]:
    """The files below a folder that are not pictures, named below it as it was typed."""
    top = as_folder(os.path.realpath(place))
    paths = (folder.path + name for folder in Walk(Scope((top,))).folders() for name in folder.others)
    return sorted(os.path.join(place, path.removeprefix(top)) for path in paths)


class _Search:
    """The search for a keeper of each given file.

    Attributes:
        keepers: The keeper of each given file that has one so far.
    """

    def __init__(self, indexed: Indexed, disk: Disk, given: list[File]) -> None:
        self.given = given
        self.keepers: dict[File, File] = {}
        self._indexed, self._disk = indexed, disk
        self._reasons: dict[File, str] = {}
        self._unavailable: set[int] = set()
        self._themselves: set[File] = set()
        self._given_by_length = defaultdict(list)
        for file in given:
            self._given_by_length[file.status.st_size].append(file)
        self._given_by_content: dict[Fingerprint, list[File]] = defaultdict(list)
        self._identities = {file.identity for file in given}
        self._devices = {file.status.st_dev for file in given}

    def note(self, verdict: Verdict) -> bool:
        """Record a verdict on a given file, and tell whether the file is known."""
        if verdict.is_spare:
            self.keepers[verdict.copy] = verdict.keeper
        else:
            self._reasons.setdefault(verdict.copy, verdict.reason)
        return verdict.is_spare

    def finding(self, path: str, file: File) -> Finding:
        if not (keeper := self.keepers.get(file)):
            nothing = "no other file in the indexed folders has its bytes" if is_video(file.path) else None
            other = "other " if file in self._themselves else ""
            reason = self._reasons.get(file, nothing or f"no {other}indexed file has the same picture")
            return Finding(path, "new", None, reason)
        if still_holds(file, keeper):
            return Finding(path, "known", str(keeper))
        return Finding(path, "new", None, f"it or {keeper} has changed, or cannot be read")

    def is_given(self, file: File) -> bool:
        """Whether a file in the indexed folders is, or may be, one of those that were asked about."""
        if file.identity in self._identities:
            return True
        if self._devices == {file.status.st_dev}:
            return False
        alike = self._given_by_length.get(file.status.st_size, [])
        if file.fingerprint:  # The frames of an uncompressed film all have one length.
            alike = self._given_by_content.get(file.fingerprint, [])
        return any(file.may_be(given) and file.has_same_bytes(given) for given in alike)

    def by_bytes(self, pictures: list[File], advance: Callable[[int], object]) -> None:
        """Look for indexed files with the same bytes. A picture is read only if an indexed file is as long."""
        lengths, hashed = set(self._indexed.lengths.tolist()), self._given_by_content
        contents = threads.parallel_map(
            lambda file: file.status.st_size in lengths and file.content, pictures
        )
        for file, content in zip(pictures, contents, strict=True):
            if content:
                hashed[content].append(file)
            advance(1)
        halves = np.array([high for high, _ in hashed], np.uint64)
        rows = defaultdict(list)
        for row in np.flatnonzero(np.isin(self._indexed.fingerprints[:, 0], halves)).tolist():
            rows[tuple(self._indexed.fingerprints[row].tolist())].append(row)
        found = self._files([row for some in rows.values() for row in some])

        def check(content: Fingerprint) -> None:
            equal = sorted({found[row] for row in rows.get(content, ()) if row in found}, key=best_first)
            for file in hashed[content]:
                for other in equal:
                    if not other.is_intact:
                        self._reasons.setdefault(file, f"{other} no longer has the bytes that were indexed")
                    elif self.note(judge_equal(file, other)):
                        break
                else:
                    self._explain(file, rows.get(content, []))

        threads.parallel_each(check, list(hashed))

    def by_look(self, pictures: list[File], space: Space, advance: Callable[[int], object]) -> None:
        """Look for indexed files that show the same picture as well or better."""
        if not (described := self._describe(pictures, space.descriptor, advance)):
            return
        pictures, vectors, count = (
            list(described),
            np.array(list(described.values()), np.float32),
            len(described),
        )
        sizes = np.array([(*file.size, file.status.st_size) for file in pictures], np.float32).T
        links = ((first, second + count) for first, second in space.links_from(vectors, sizes))
        sets = linked_sets(count + len(self._indexed.collection), links)  # The pictures come before the rows.
        found = self._files([at - count for members in sets for at in members.tolist() if at >= count])
        jobs = []
        for members in sets:
            given = [Photo(pictures[at]) for at in members[members < count].tolist()]
            rows = (members[members >= count] - count).tolist()
            jobs.append((given, _by_content({found[row]: None for row in rows if row in found})))
        advance(2 * (count - sum(len(given) for given, _ in jobs)))
        everything = [[*indexed, *given] for given, indexed in jobs]
        for _ in map_sets(lambda at: self._check_set(*jobs[at], advance), everything):
            pass

    def _check_set(self, given: list[Photo], indexed: list[Photo], advance: Callable[[int], object]) -> None:
        shortlist = Shortlist([*indexed, *given], lambda steps: None) if indexed else None

        def check(at: int) -> None:
            nearest = shortlist.nearest(len(indexed) + at, np.arange(len(indexed))) if shortlist else []
            any(self._check(given[at].file, indexed[other]) for other in nearest)
            advance(2)

        threads.parallel_each(check, range(len(given)))

    def _check(self, file: File, photo: Photo) -> bool:
        """Whether a file is known beside any of some indexed files that have equal bytes."""
        if not (keepers := [keeper for keeper in (photo.file, *photo.equals) if keeper.is_intact]):
            self._reasons.setdefault(file, f"{photo.file} no longer has the bytes that were indexed")
            return False
        found = relation(keepers[0], file)
        if found in (Relation.SOURCE, Relation.EQUAL):
            objections = ((keeper, objection(file, keeper)) for keeper in keepers)
            return any(self.note(Verdict(file, keeper, not why, why or "")) for keeper, why in objections)
        if found is not Relation.DIFFERENT:
            reasons = {
                None: f"it cannot be compared with {keepers[0]}",
                Relation.COPY: f"{keepers[0]} is only a poorer copy of it",
                Relation.SIMILAR: f"it is not plain whether it or {keepers[0]} is the original",
            }
            self._reasons.setdefault(file, reasons[found])
        elif file.is_another_shot(keepers[0]):
            self._reasons.setdefault(file, f"{keepers[0]} is like it, but was taken at another time")
        return False

    def _describe(
        self, pictures: list[File], name: str, advance: Callable[[int], object]
    ) -> dict[File, Floats]:
        """The vector of each picture that can be decoded. Its file learns its width and height."""
        if not pictures:
            return {}
        collection = self._indexed.collection
        describer = collection.describer([name])

        def describe(batch: slice) -> dict[File, Floats]:
            started = {}
            for file in pictures[batch]:
                try:
                    decoded, reduced = describer.decode(partial(load_sizes, os.fsdecode(file.path)))
                except ImageError as error:
                    _log.warning("cannot read %s, so it counts as new: %s", file, error.reason)
                    self._reasons.setdefault(file, f"it cannot be read: {error.reason}")
                else:
                    started[file], file.size = describer.start(reduced, file.__str__), decoded.full_size
            advance(batch.stop - batch.start)
            return dict(zip(started, describer.finish(list(started.values())).get(name, ()), strict=True))

        batches = threads.slices(len(pictures), min(_BATCH, len(pictures) // threads.count()))
        return {
            file: vector for some in threads.parallel_map(describe, batches) for file, vector in some.items()
        }

    def _files(self, rows: list[int]) -> dict[int, File]:
        """The files of those rows that can count as copies: they are on the disk, and were not asked about."""
        found = self._indexed.files(rows, self._disk)
        self._unavailable.update(row for row in rows if row not in found)
        self._themselves.update(filter(self.is_given, found.values()))
        return {
            row: file for row, file in found.items() if not (file in self._themselves or is_preview(file))
        }

    def _explain(self, file: File, rows: list[int]) -> None:
        """Record why some rows with a file's bytes did not count as its copies."""
        for row in rows:
            other = shown_one(self._indexed.collection.path(row))
            if row in self._unavailable:
                self._reasons.setdefault(file, f"its copy {other} is missing, changed or out of reach")
            elif self._indexed.collection.path(row) != file.path:
                self._reasons.setdefault(
                    file, f"the indexed {other} may be this very file, or another given one"
                )

    def report(self) -> None:
        self._indexed.report_left_out(sorted(self._unavailable))
        if self._themselves:
            _log.warning(
                "the index holds %s of these themselves; a file does not count as its own copy",
                f"{len(self._themselves):,}",
            )


def _by_content(files: Iterable[File]) -> list[Photo]:
    """One photo for each content, so that a picture is compared once with all the files that have it."""
    photos: dict[object, Photo] = {}
    for file in files:
        if (photo := photos.setdefault(file.fingerprint or file.path, Photo(file))).file is not file:
            photo.equals.append(file)
    return list(photos.values())
