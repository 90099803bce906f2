"""Whether an indexed file is still there: the one rule that tells a deleted file from an unplugged drive.

A missing file is **gone** only if the place where it was can be seen. Either of these shows that:

- The nearest existing folder above it has the drive and inode number that it had when the file was indexed.
- That folder is not empty (a mount point without its drive is), and the file's volume is present. A volume is the
  set of files that were indexed on one drive, below one folder that the user named. It is present if one of its files
  is untouched or, as after a move or a restore, if half have their indexed size and one has its indexed content.
  Otherwise the folder may hold another drive. A file that was added singly and is its volume's only file skips this
  test, which it could never pass.

Any other missing file is **out of reach**. Its row is kept until the file comes back or the user drops it.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Ints
from cbir.files.catalogue import Catalogue
from cbir.files.scope import Scope
from cbir.files.status import is_unchanged, mtime, stamp, status_of
from cbir.files.volumes import folder_identity
from cbir.paths import NAMES, as_folder, folder_of

ABSENT = os.strerror(errno.ENOENT)
OTHER_DRIVE = "it holds few or none of its indexed pictures, so it may be another drive"
_EMPTY = "it is empty, like the mount point of a drive that is not mounted"
_NEIGHBORS = 4  # Rows on each side of a missing file that are looked for first.
_SAMPLE = 2000  # Rows of the whole volume that are looked for next.
_MOST_READ = 8  # Files of one volume that are hashed to learn whether it is there.

_Found = tuple[np.void, bytes, os.stat_result]
"""A row's record and path, and the status of the file that is there now."""


class Presence(Enum):
    CURRENT = "current"
    CHANGED = "changed"
    GONE = "gone"
    OUT_OF_REACH = "out of reach"
    NO_FILE = "no file"
    """The row is an imported name, such as `sku-1`."""

    @property
    def status(self) -> str:
        """The value for `Hit.status`. A name is always current."""
        return "current" if self is Presence.NO_FILE else str(self.value)


class Obstacle(NamedTuple):
    """Why a file is out of reach: the file or folder that is in the way, and what is wrong with it."""

    place: bytes
    reason: str


class Inspector:
    """Finds the `Presence` of any number of rows. Each folder and volume is examined once, and the result is cached.

    `folders` is the index's list of `volumes.FOLDER`, and `trust_mtime` is that of `status.is_unchanged`.
    """

    def __init__(self, catalogue: Catalogue, scope: Scope, folders: Array, *, trust_mtime: bool) -> None:
        self._catalogue, self._scope, self._folders, self._trust_mtime = (
            catalogue,
            scope,
            folders,
            trust_mtime,
        )
        self._stamp_of = catalogue.records["stamp"].item
        self._places: dict[tuple[bytes, int], Obstacle | None] = {}
        self._volumes: dict[int, Obstacle | None] = {}
        self.obstacles: dict[int, Obstacle] = {}
        """For each row that was found to be out of reach, why."""

    def presence(self, row: int) -> Presence:
        if (path := self._catalogue.path(row)).startswith(NAMES):
            return Presence.NO_FILE
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            obstacle = _placeholder(path) or self._place_obstacle(row, folder_of(path))
        except OSError as error:
            obstacle = Obstacle(folder_of(path), str(error.strerror))
        else:
            is_same = stamp(path, status) == self._stamp_of(row) or is_unchanged(
                self._catalogue.records[row], path, status, trust_mtime=self._trust_mtime
            )
            return Presence.CURRENT if is_same else Presence.CHANGED
        if obstacle is None:
            return Presence.GONE
        self.obstacles[row] = obstacle
        return Presence.OUT_OF_REACH

    def _place_obstacle(self, row: int, folder: bytes) -> Obstacle | None:
        """Why the place of a missing row cannot be seen, judged by the nearest existing folder from `folder` up."""
        key = folder, int(self._catalogue.records["volume"][row])
        if key not in self._places:
            self._places[key] = self._examine(row, *key)
        return self._places[key]

    def _examine(self, row: int, folder: bytes, volume: int) -> Obstacle | None:
        try:
            with os.scandir(folder) as entries:
                is_empty = all(entry.name.startswith(b".") for entry in entries)
            identity = folder_identity(folder, os.stat(folder))
        except (FileNotFoundError, NotADirectoryError):
            if self._scope.innermost(folder) in (None, folder):  # No walk would notice that it was deleted.
                return self._volume_obstacle(row, volume) or Obstacle(folder, ABSENT)
            return _placeholder(folder[:-1]) or self._place_obstacle(row, folder_of(folder[:-1]))
        except OSError as error:
            return Obstacle(folder, str(error.strerror))
        if volume in self._folders["volume"][self._folders["identity"] == identity]:
            return None
        return Obstacle(folder, _EMPTY) if is_empty else self._volume_obstacle(row, volume)

    def _volume_obstacle(self, row: int, volume: int) -> Obstacle | None:
        """Why a row's volume is not there, or None if it is."""
        if volume not in self._volumes:
            volumes = self._catalogue.records["volume"]
            nearby = range(max(0, row - _NEIGHBORS), min(len(volumes), row + _NEIGHBORS + 1))
            is_there = _any_untouched(self._existing(each for each in nearby if volumes[each] == volume))
            rows = None if is_there else np.flatnonzero((volumes == volume) & self._catalogue.is_file)
            self._volumes[volume] = None if rows is None else self._search_volume(rows)
        return self._volumes[volume]

    def _search_volume(self, rows: Ints) -> Obstacle | None:
        """Why a volume is not there, or None if it is, judged from a sample of all its rows."""
        ends = [os.path.dirname(self._catalogue.path(int(end))) for end in (rows[0], rows[-1])]
        place = as_folder(os.path.commonpath(ends))
        if not os.path.isdir(place):
            return Obstacle(place, ABSENT)
        if len(rows) == 1 and not self._scope.innermost(place):
            return None
        sample = rows[:: len(rows) // _SAMPLE + 1].tolist()
        found = list(self._existing(sample))
        if _any_untouched(found) or (2 * len(found) >= len(sample) and _any_unchanged(found)):
            return None
        return Obstacle(place, OTHER_DRIVE)

    def _existing(self, rows: Iterable[int]) -> Iterator[_Found]:
        """Those of some rows whose files exist and have their indexed size."""
        for row in rows:
            record, path = self._catalogue.records[row], self._catalogue.path(row)
            if (status := status_of(path)) and status.st_size == record["size"]:
                yield record, path, status


def _placeholder(path: bytes) -> Obstacle | None:
    """The obstacle if a dangling link or an iCloud stub stands in place of a missing file or folder."""
    folder, name = os.path.split(path)
    if os.path.islink(path):
        return Obstacle(path, "it is a link that leads nowhere")
    if os.path.lexists(os.path.join(folder, b".%b.icloud" % name)):
        return Obstacle(as_folder(folder), "some of its photos are only in iCloud")
    return None


def _any_untouched(files: Iterable[_Found]) -> bool:
    return any(stamp(path, status) == record["stamp"] for record, path, status in files)


def _any_unchanged(files: list[_Found]) -> bool:
    """Whether a file has its indexed modification time, or one of the first few has its indexed content."""
    return any(mtime(status) == record["mtime_ns"] for record, _, status in files) or any(
        is_unchanged(*file, trust_mtime=True) for file in files[:_MOST_READ]
    )
