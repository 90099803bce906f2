"""Whether an indexed file is still there: the one rule that tells a deleted file from an unplugged drive.

A missing file is **gone** only if the place where it was can be seen, which takes two things:

- Its volume is there. A volume is the files that were last seen together, on one file system and below one
  named folder. It is there if one of them is untouched or, as after a move or a restore, if half of them have
  their indexed size and one its content. A folder with fewer may be another drive. A file that was named by
  itself and is alone in its volume skips this test, which it could never pass.
- The nearest folder above it can be listed, and is not empty, as a mount point is without its drive.

Any other missing file is **out of reach**. Its row is kept until the file comes back or the user drops it.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbir.arrays import Ints
from cbir.store.catalogue import Catalogue, as_folder, fingerprint, mtime, stamp
from cbir.store.contents import Scope

if TYPE_CHECKING:
    from cbir.store.reader import IndexFile

ABSENT = os.strerror(errno.ENOENT)
OTHER_DRIVE = "it holds few or none of its indexed pictures, so it may be another drive"
_EMPTY = "it is empty, like a drive that is not mounted; if you deleted its photos, delete it too"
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
    """The row's vectors were imported under a name that was no file."""


class Obstacle(NamedTuple):
    """Why a file is out of reach: the file or folder that is in the way, and what is wrong with it."""

    place: bytes
    reason: str


def presence(index: "IndexFile", rows: Iterable[int], *, trust_mtime: bool = False) -> list[Presence]:
    """What has become of the files of some rows.

    A file whose size is the same, but which has been touched, moved or copied, is read to learn whether it has
    changed. With `trust_mtime`, it is not read if its modification time is the same too.
    """
    inspector = Inspector(index.catalogue, index.scope, trust_mtime=trust_mtime)
    return [inspector.presence(int(row)) for row in rows]


class Inspector:
    """One look at the disk, for any number of rows. Each folder and volume is examined once."""

    def __init__(self, catalogue: Catalogue, scope: Scope, *, trust_mtime: bool = False) -> None:
        self._catalogue, self._scope, self._trust_mtime = catalogue, scope, trust_mtime
        self._stamp_of = catalogue.records["stamp"].item
        self._folders: dict[bytes, Obstacle | None] = {}
        self._volumes: dict[int, Obstacle | None] = {}
        self.obstacles: dict[int, Obstacle] = {}
        """For each row that was found to be out of reach, why."""

    def presence(self, row: int) -> Presence:
        if not (indexed_stamp := self._stamp_of(row)):
            return Presence.NO_FILE
        path = self._catalogue.path(row)
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            obstacle = self._volume_obstacle(row) or self._link_obstacle(path)
            obstacle = obstacle or self._folder_obstacle(os.path.dirname(path))
        except OSError as error:
            obstacle = Obstacle(as_folder(os.path.dirname(path)), str(error.strerror))
        else:
            is_same = stamp(path, status) == indexed_stamp or _has_same_content(
                self._catalogue.records[row], path, status, self._trust_mtime
            )
            return Presence.CURRENT if is_same else Presence.CHANGED
        if obstacle is None:
            return Presence.GONE
        self.obstacles[row] = obstacle
        return Presence.OUT_OF_REACH

    def _link_obstacle(self, path: bytes) -> Obstacle | None:
        return Obstacle(path, "it is a link that leads nowhere") if os.path.islink(path) else None

    def _folder_obstacle(self, folder: bytes) -> Obstacle | None:
        """What is wrong with the nearest existing folder at or above `folder`, if anything."""
        if folder not in self._folders:
            place = as_folder(folder)
            try:
                with os.scandir(folder) as entries:
                    is_empty = all(entry.name.startswith(b".") for entry in entries)
                obstacle = Obstacle(place, _EMPTY) if is_empty else None
            except (FileNotFoundError, NotADirectoryError):
                if self._scope.innermost(place) in (None, place):  # No walk would notice that it was deleted.
                    obstacle = Obstacle(place, ABSENT)
                else:
                    obstacle = self._link_obstacle(folder) or self._folder_obstacle(os.path.dirname(folder))
            except OSError as error:
                obstacle = Obstacle(place, str(error.strerror))
            self._folders[folder] = obstacle
        return self._folders[folder]

    def _volume_obstacle(self, row: int) -> Obstacle | None:
        """Why a row's volume is not there, or None if it is."""
        volumes = self._catalogue.records["volume"]
        volume = int(volumes[row])
        if volume not in self._volumes:
            nearby = range(max(0, row - _NEIGHBORS), min(len(volumes), row + _NEIGHBORS + 1))
            is_there = _any_untouched(self._existing(each for each in nearby if volumes[each] == volume))
            self._volumes[volume] = (
                None if is_there else self._search_volume(np.flatnonzero(volumes == volume))
            )
        return self._volumes[volume]

    def _search_volume(self, rows: Ints) -> Obstacle | None:
        """The same, from a sample of all of the volume's rows."""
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
            with suppress(OSError):
                if (status := os.stat(path)).st_size == record["size"]:
                    yield record, path, status


def _any_untouched(files: Iterable[_Found]) -> bool:
    return any(stamp(path, status) == record["stamp"] for record, path, status in files)


def _any_unchanged(files: list[_Found]) -> bool:
    """Whether a file has its indexed modification time, or one of the first few has its indexed content."""
    return any(mtime(status) == record["mtime_ns"] for record, _, status in files) or any(
        _has_same_content(*file, trust_mtime=True) for file in files[:_MOST_READ]
    )


def _has_same_content(record: np.void, path: bytes, status: os.stat_result, trust_mtime: bool) -> bool:
    if record["size"] != status.st_size:
        return False
    same_time, known = bool(record["mtime_ns"] == mtime(status)), tuple(record["fingerprint"].tolist())
    return same_time if not any(known) or (same_time and trust_mtime) else fingerprint(path) == known
