"""The status of the pictures in some folders, and of single files, as a catalogue."""

import errno
import os
import stat
import struct
import time
from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from cbir.arrays import Ints
from cbir.files.catalogue import EMPTY, RECORD, Catalogue, CatalogueBuilder, merge
from cbir.files.scope import Scope
from cbir.files.status import COARSE_TICK_NS, changed_at, mtime, stamp
from cbir.files.walk import Folder, Run, Walk, is_picture
from cbir.paths import PathLike, as_folder, folder_of

_pack_record = struct.Struct(f"<8xQqq8xI{RECORD.itemsize - 44}x").pack  # Stamp, size, mtime and volume.
_SECOND = 10**9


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
            paths = sorted([*inventory.distinct(), *inventory.unreadable])
            found += [os.path.join(place, os.fsdecode(path.removeprefix(folder))) for path in paths]
        else:
            found.append(place)
    return found + [os.fspath(file) for file in files if is_picture(os.fsencode(file))]


class Inventory:
    """Files on the disk: first the pictures in a scope's folders, and then any that are added.

    Attributes:
        walk: The walk through the folders.
        unreadable: Files, and folders that exist, that could not be looked at, and why.
        drives: The top folder and the device of each group of files. A record's `volume` is its group's place here.
        folders: The folders that hold files, each with the groups of those files.
        restricted: The mode and group of the files that not everyone may read.
    """

    def __init__(self, scope: Scope, *, walk: bool = True) -> None:
        self.walk, self._scope = Walk(scope), scope
        self.unreadable: dict[bytes, str] = {}
        self.drives: dict[tuple[bytes, int], int] = {}
        self.folders: dict[Folder, set[int]] = {}
        self.restricted: set[tuple[int, int]] = set()
        self._newest_change = 0
        self._parts: list[Catalogue] = []
        self._identities = array("q")  # A hash for each path in `_parts`. Links to one file share it.
        self._links = array("q")  # Which of those files are symbolic links.
        for runs in self.walk.rounds() if walk else ():
            self._read_status(runs, scope.folders)
        self.unreadable |= {path: why for path, why in self.walk.unreadable.items() if os.path.isdir(path)}

    def add(self, paths: Iterable[bytes], roots: Iterable[bytes] = ()) -> None:
        """Look at single files. Each gets its own folder as its root, unless it lies below the scope's or `roots`."""
        if paths := sorted(paths):
            self._read_status(self._runs(paths), {*roots, *self._scope.folders, *map(folder_of, paths)})

    def files(self) -> Catalogue:
        """Every path that could be looked at."""
        return self._joined()[0]

    def distinct(self, also: Catalogue = EMPTY) -> Catalogue:
        """Each file under one name, preferably no symbolic link, and under any further names that `also` holds."""
        found, origin = self._joined()
        identities = np.array(self._identities)[origin]
        if np.diff(np.sort(identities)).all():
            return found
        order = np.lexsort((origin, np.isin(origin, self._links), identities))
        further = order[1 + np.flatnonzero(np.diff(identities[order]) == 0)].tolist()
        chosen = np.ones(len(found), bool)
        chosen[[row for row in further if also.find(found.path(row)) is None]] = False
        return found.select(chosen)

    def wait_for_clock(self) -> None:
        """Wait out the clock tick of the newest change: a second change within it would give the same stamp."""
        tick = _SECOND // 50 if self._newest_change % COARSE_TICK_NS else 2 * _SECOND
        time.sleep(min(tick, max(0, self._newest_change + tick - time.time_ns())) / _SECOND)

    def _runs(self, paths: list[bytes]) -> Iterator[Run]:
        """Sorted single files, with their folders."""
        folders: dict[bytes, Folder] = {}
        for path, group in groupby(paths, folder_of):
            same_folder = list(group)
            try:
                if path not in folders:
                    folders[path] = Folder(path, as_folder(os.path.realpath(path)), os.stat(path), None)
                    folders[path].others = _others(path)
            except OSError as error:
                self.unreadable |= dict.fromkeys(same_folder, str(error.strerror))
            else:
                yield folders[path], same_folder

    def _read_status(self, runs: Iterable[Run], roots: Iterable[bytes]) -> None:
        """Take the status of each of some sorted paths, and add a catalogue of them to the parts."""
        builder, records = CatalogueBuilder(roots), bytearray()
        newest, identities = self._newest_change, self._identities
        found: list[bytes] = []
        for folder, paths in runs:
            device, group, is_real = None, 0, folder.path == folder.real
            for path in paths:
                try:
                    status = os.lstat(path)
                    real = path if is_real else folder.real + path[len(folder.path) :]
                    if not stat.S_ISREG(status.st_mode):
                        status, real = self._follow(path, status), os.path.realpath(path)
                except OSError as error:
                    self.unreadable[path] = str(error.strerror)
                    continue
                if status.st_dev != device:
                    group = self._group(folder, device := status.st_dev)
                # Inode numbers are used only for hard links, since some file systems have no true ones.
                is_linked = status.st_nlink > 1 and status.st_ino
                identities.append(hash((device, status.st_ino, status.st_mtime_ns) if is_linked else real))
                if not status.st_mode & stat.S_IROTH:
                    self.restricted.add((status.st_mode, status.st_gid))
                if (changed := changed_at(status)) > newest:
                    newest = changed
                records += _pack_record(stamp(path, status), status.st_size, mtime(status), group)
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
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if stat.S_ISLNK(own_status.st_mode):
            self._links.append(len(self._identities))
        return status

    def _group(self, folder: Folder, device: int) -> int:
        """The group of a folder's files on a device. A folder that a link leads to starts a group of its own."""
        top = folder.lineage()[-1]
        named = self._scope.innermost(top.path) if top.path == top.real else None
        group = self.drives.setdefault((named or top.path, device), len(self.drives))
        self.folders.setdefault(folder, set()).add(group)
        return group

    def _joined(self) -> tuple[Catalogue, Ints]:
        """One catalogue of all parts, and each row's place in the parts."""
        parts = [part for part in self._parts if len(part)]
        if len(parts) == 1:
            return parts[0], np.arange(len(parts[0]))
        return merge([(part, None) for part in parts])


def _others(folder: bytes) -> list[bytes]:
    """The names in a folder other than those of pictures, or none if the folder cannot be listed."""
    try:
        return [name for name in os.listdir(folder) if not is_picture(name)]
    except OSError:
        return []
