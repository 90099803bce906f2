"""An index that follows its files as `cbir index` replaces them."""

import logging
import os
import threading
from typing import NamedTuple

from cbir.api import Index, open_index
from cbir.errors import CbirError
from cbir.paths import shown
from cbir.server.refusals import Refusal

_log = logging.getLogger("cbir")


class Source(NamedTuple):
    """What to open, by absolute paths."""

    files: tuple[str, ...]
    weights: tuple[str, ...] = ()


class _Version(NamedTuple):
    inode: int
    size: int
    mtime_ns: int


class LiveIndex:
    """A request takes one snapshot from `current` and uses no other, since row numbers differ between them."""

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.Lock()
        self._seen = self._opened = self._versions()
        self._index = self._open()

    def current(self) -> Index:
        """The newest index that could be opened. A snapshot is let go when its last request ends."""
        with self._lock:
            if (versions := self._versions()) != self._seen:
                self._seen = versions
                try:
                    self._index = self._open()
                    self._opened = versions
                except CbirError as error:
                    _log.warning("cannot open the new index: %s", error)
            for old, new in zip(self._opened, versions, strict=True):
                # A file that is overwritten in place, as by `cp`, takes the mapped snapshot with it.
                if old and new and old.inode == new.inode and old != new:
                    raise Refusal(503, "the index file is being overwritten, or is damaged; try again")
            return self._index

    def _open(self) -> Index:
        # Messages and commands name the files as they were opened, so the shorter paths are used.
        return open_index(shown(map(os.fsencode, self._source.files)), weights=self._source.weights)

    def _versions(self) -> list[_Version | None]:
        return [_version(file) for file in self._source.files]


def _version(file: str) -> _Version | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return _Version(status.st_ino, status.st_size, status.st_mtime_ns)
