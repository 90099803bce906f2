"""Finding an update's files without opening any, and matching them with the rows of the old index by name."""

import errno
import os
import stat
import struct
import time
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cbir.arrays import Ints, Mask, lookup
from cbir.paths import PathLike, located
from cbir.store.catalogue import (
    COARSE_TICK_NS,
    EMPTY,
    RECORD,
    SEP,
    Catalogue,
    CatalogueBuilder,
    as_folder,
    changed_at,
    fingerprint,
    folder_of,
    merge,
    mtime,
    outermost,
    stamp,
)
from cbir.store.contents import IMPORTED, Scope
from cbir.store.presence import ABSENT, Inspector, Obstacle, Presence
from cbir.store.reader import IndexFile
from cbir.store.walk import Walk

IS_FOLDER = os.strerror(errno.EISDIR)
_pack_record = struct.Struct(f"<8xQqq{RECORD.itemsize - 32}x").pack  # A record's stamp, size and mtime.
_SECOND = 10**9


class Discovery(NamedTuple):
    """The files that an update found, and how they relate to the rows of the old index."""

    files: Catalogue
    untouched: Ints
    """For each file, its old row if it has not been touched since, or -1."""
    same_path: Ints
    """For each file, the old row with its path, or -1."""
    out_of_reach: dict[Obstacle, list[int]]
    """The old rows whose files were not found, but are not known to be gone."""
    unreadable: dict[bytes, str]
    """Files and folders that could not be looked at, and why."""
    unsupported: dict[str, int]
    """How many files there are of each type of picture or video that is not read."""


def find_pictures(places: Iterable[PathLike], files: Iterable[PathLike] = ()) -> list[str]:
    """The pictures that a command is asked about, in the order given.

    A folder among `places` is walked as `cbir index` walks it, and its pictures are named below it as it was
    typed. Any other place is kept as it is. Of the listed `files`, those with a picture's suffix are kept.
    """
    found: list[str] = []
    for place in (os.fspath(place) for place in places):
        if os.path.isdir(place):
            folder = as_folder(os.path.realpath(os.fsencode(place)))
            inventory = Inventory(Scope((folder,)))
            # What cannot be looked at is kept too, so that the command says why it cannot read it.
            paths = sorted([*inventory.distinct(), *filter(_is_worth_naming, inventory.unreadable)])
            found += [os.path.join(place, os.fsdecode(path.removeprefix(folder))) for path in paths]
        else:
            found.append(place)
    is_picture = Walk(Scope()).is_picture
    return found + [os.fspath(file) for file in files if is_picture(os.fsencode(file))]


def discover(
    scope: Scope,
    index: IndexFile | None,
    named: Iterable[PathLike],
    listed: Iterable[PathLike],
    forgotten: Sequence[bytes],
) -> Discovery:
    """Find an update's files, and work out what has become of each old row whose file is not among them.

    Args:
        scope: The folders to walk.
        index: The old index. Its single files, and those that it skipped, are looked at again.
        named: Single files to add.
        listed: More of them, from a list. Those in the scope's folders are left to the walk.
        forgotten: Folders whose old rows are dropped without being looked for.
    """
    old, skipped = (index.catalogue, index.skipped.files) if index else (EMPTY, EMPTY)
    has_imported = bool(index and any(info.origin == IMPORTED for info in index.descriptors.values()))
    named_again = [folder for folder in scope.folders if folder.startswith(tuple(forgotten))]
    wanted = ~old.under(*forgotten) | old.under(*named_again)

    inventory = Inventory(scope)
    outside = (path for path in located(listed) if not path.startswith(scope.folders))
    new_singles = set(filter(inventory.walk.is_picture, {*located(named), *outside}))
    old_singles = old.paths(wanted & ~old.under(*scope.folders) & (old.records["stamp"] != 0))
    skipped_singles = skipped.paths(~skipped.under(*scope.folders, *forgotten))

    def add_and_match(singles: Iterable[bytes]) -> tuple[Catalogue, Ints, Ints]:
        inventory.add(singles, old.roots)
        # Each indexed name of one file may have an imported vector of its own.
        found = _share(inventory.distinct(also=old if has_imported else EMPTY), scope, old)
        return found, *_match(found, old)

    found, untouched, same_path = add_and_match(new_singles.union(old_singles, skipped_singles))
    wanted[same_path[same_path >= 0]] = False
    out_of_reach, passed_over, gone = _look_for(old, wanted, scope, inventory.walk)
    if has_imported:
        passed_over += _renamed(old, [row for row in gone if not old.path(row).startswith(scope.folders)])
    if passed_over:
        found, untouched, same_path = add_and_match(passed_over)
    inventory.wait_for_clock()

    # A single file of the old index that is simply missing has been dealt with above, and is not "skipped".
    unreadable = {
        path.rstrip(SEP): why
        for path, why in inventory.unreadable.items()
        if _is_worth_naming(path)
        and (why != ABSENT or path in new_singles or path.startswith(scope.folders) or os.path.islink(path))
    }
    return Discovery(found, untouched, same_path, out_of_reach, unreadable, dict(inventory.walk.unsupported))


def _share(found: Catalogue, scope: Scope, old: Catalogue) -> Catalogue:
    """The files of the scope's shard, and any others that its index already holds.

    A file's shard follows from its path below the named folder or, for a single file, from its name.
    """
    number, shards = scope.shard
    if shards == 1:
        return found
    cuts = np.zeros(len(found), int)
    for folder in outermost(scope.folders):
        cuts[found.under(folder)] = len(folder)
    keys = (path[cut:] if cut else os.path.basename(path) for path, cut in zip(found, cuts, strict=True))
    return found.select((_hashes(keys) % shards == number) | (lookup(_hashes(found), _hashes(old)) >= 0))


def _look_for(
    old: Catalogue, missing: Mask, scope: Scope, walk: Walk
) -> tuple[dict[Obstacle, list[int]], list[bytes], list[int]]:
    """What has become of the `missing` old rows, whose files the walk did not find.

    Gives the rows that are out of reach, the paths that are there but were passed over, and the rows that are
    gone. A walk passes over hidden files, files without a picture's suffix, and further names of a file.
    """
    inspector = Inspector(old, scope, trust_mtime=True)
    out_of_reach: dict[Obstacle, list[int]] = {}
    passed_over, gone, no_file = [], [], None
    for row, path in zip(np.flatnonzero(missing).tolist(), old.paths(missing), strict=True):
        if walk.is_excluded(path):
            continue
        presence = inspector.presence(row)
        if presence is Presence.OUT_OF_REACH:
            out_of_reach.setdefault(inspector.obstacles.pop(row), []).append(row)
        elif presence is Presence.NO_FILE:
            no_file = no_file or Obstacle(folder_of(path), "rows were imported for paths that named no file")
            out_of_reach.setdefault(no_file, []).append(row)
        elif presence is Presence.GONE:
            gone.append(row)
        elif path.startswith(scope.folders):
            passed_over.append(path)
    return out_of_reach, passed_over, gone


def _renamed(old: Catalogue, gone: list[int]) -> list[bytes]:
    """The new paths of single files that were renamed or moved below their roots, where no walk would look."""
    is_gone = np.isin(np.arange(len(old)), gone)
    roots = [
        root for root, rows in zip(old.roots, old.spans, strict=True) if is_gone[rows.start : rows.stop].any()
    ]
    nearby, lost = Inventory(Scope(tuple(roots))).distinct(), old.records[is_gone]
    known = set(lost[["size", "mtime_ns"]].tolist())
    contents = set(map(tuple, lost["fingerprint"].tolist()))  # Zeros stand for files that were never read.
    return [
        path
        for path, key in zip(nearby, nearby.records[["size", "mtime_ns"]].tolist(), strict=True)
        if key in known and old.find(path) is None and ((0, 0) in contents or fingerprint(path) in contents)
    ]


def _match(found: Catalogue, old: Catalogue) -> tuple[Ints, Ints]:
    """For each file, the old row with its stamp and the old row with its path. A stamp includes the path."""
    untouched = lookup(*(np.ascontiguousarray(files.records["stamp"]) for files in (found, old)))
    touched, unclaimed = untouched < 0, np.ones(len(old), bool)
    unclaimed[untouched[~touched]] = False
    if not (touched.any() and unclaimed.any()):
        return untouched, untouched
    same_path = untouched.copy()
    places = lookup(_hashes(found.paths(touched)), _hashes(old.paths(unclaimed)))
    same_path[touched] = np.append(np.flatnonzero(unclaimed), -1)[places]
    return untouched, same_path


def _hashes(paths: Iterable[bytes]) -> Ints:
    return np.fromiter(map(xxh3_64_intdigest, paths), np.uint64)


def _is_worth_naming(path: bytes) -> bool:
    """Whether to report an unreadable path as skipped: a file always, and a folder only if it is there."""
    return not path.endswith(SEP) or os.path.isdir(path)


class Inventory:
    """The status of files on the disk: first of the pictures in a scope's folders, and then of any that are added.

    Attributes:
        walk: The walk through the folders.
        unreadable: Files and folders that could not be looked at, and why.
    """

    def __init__(self, scope: Scope) -> None:
        self.walk, self._folders = Walk(scope), scope.folders
        self.unreadable: dict[bytes, str] = {}
        self._newest_change = 0
        self._parts: list[Catalogue] = []
        self._inodes, self._devices = array("q"), array("Q")  # Of each file of the parts, in turn.
        self._links = array("q")  # Which of those files are symbolic links.
        for lists in self.walk.rounds():
            self._read_status(lists, scope.folders)
        self.unreadable |= self.walk.unreadable

    def add(self, paths: Iterable[bytes], roots: Iterable[bytes] = ()) -> None:
        """Look at single files. Each gets its own folder as its root, unless it lies below the scope's or `roots`."""
        if paths := sorted(path for path in paths if not self.walk.is_excluded(path)):
            self._read_status([paths], {*roots, *self._folders, *map(folder_of, paths)})

    def files(self) -> Catalogue:
        """Every path that could be looked at."""
        return self._joined()[0]

    def distinct(self, also: Catalogue = EMPTY) -> Catalogue:
        """Each file under one name, preferably no symbolic link, and under any further names that `also` holds."""
        found, origin = self._joined()
        inodes = np.array(self._inodes)[origin]
        if np.diff(np.sort(inodes)).all():
            return found
        order = np.lexsort((origin, np.isin(origin, self._links), inodes))
        further = order[1 + np.flatnonzero(np.diff(inodes[order]) == 0)].tolist()
        chosen = np.ones(len(found), bool)
        chosen[[row for row in further if also.find(found.path(row)) is None]] = False
        return found.select(chosen)

    def wait_for_clock(self) -> None:
        """Wait out the clock tick of the newest change: a second change within it would give the same stamp."""
        tick = _SECOND // 50 if self._newest_change % COARSE_TICK_NS else 2 * _SECOND
        time.sleep(min(tick, max(0, self._newest_change + tick - time.time_ns())) / _SECOND)

    def _read_status(self, lists: Iterable[list[bytes]], roots: Iterable[bytes]) -> None:
        """Take the status of each of some sorted paths, and add a catalogue of them to the parts."""
        builder, records = CatalogueBuilder(roots), bytearray()
        newest, devices, inodes = self._newest_change, self._devices, self._inodes
        found: list[bytes] = []
        for paths in lists:
            for path in paths:
                try:
                    status = os.lstat(path)
                    if not stat.S_ISREG(status.st_mode):
                        status = self._follow(path, status)
                except OSError as error:
                    self.unreadable[path] = str(error.strerror)
                    continue
                devices.append(device := status.st_dev)
                inodes.append(hash((device, status.st_ino or path)))
                if (changed := changed_at(status)) > newest:
                    newest = changed
                records += _pack_record(stamp(path, status), status.st_size, mtime(status))
                found.append(path)
            if len(found) > 4096:
                builder.extend(found)
                found.clear()
        builder.extend(found)
        self._parts.append(builder.finish(np.frombuffer(records, RECORD)))
        self._newest_change = newest

    def _follow(self, path: bytes, own_status: os.stat_result) -> os.stat_result:
        """The status of what the next path leads to, which must not be a folder."""
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, IS_FOLDER)
        if stat.S_ISLNK(own_status.st_mode):
            self._links.append(len(self._inodes))
        return status

    def _joined(self) -> tuple[Catalogue, Ints]:
        """One catalogue of all parts, with a volume for each device and folder, and each row's place in the parts."""
        parts = [part for part in self._parts if len(part)]
        origin: Ints
        if len(parts) == 1:
            found, origin = parts[0], np.arange(len(parts[0]))
        else:
            found, origin = merge([(part, None) for part in parts])
        devices = np.array(self._devices)[origin]
        # Neighbours nearly always share a device, so only the changes need sorting.
        distinct = np.unique(np.append(devices[:1], devices[1:][devices[1:] != devices[:-1]]))
        found.records["volume"] = np.searchsorted(distinct, devices)
        found.number_volumes(self.walk.tops)
        return found, origin
