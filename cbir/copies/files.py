"""Files as they are on the disk now. What is costly to learn about one is read when it is first needed."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from typing import Generic, TypeVar

from cbir.copies.companions import Listing
from cbir.copies.disposable import disposable_folder
from cbir.copies.mounts import Mounts
from cbir.copies.pixels import same_shape
from cbir.errors import ImageError
from cbir.files.status import Fingerprint, fingerprint, stamp, status_of
from cbir.images.decode import open_file
from cbir.images.frames import Header, read_header
from cbir.images.tags import Inventory, read_attributes, read_facts, read_inventory
from cbir.paths import shown_one

T = TypeVar("T")


class _Lazy(Generic[T]):
    """A `cached_property` without the lock that, before Python 3.12, lets only one file be read at a time."""

    def __init__(self, compute: "Callable[[File], T]") -> None:
        self._compute = compute

    def __get__(self, file: "File", _: type) -> T:
        value: T = vars(file).setdefault(self._compute.__name__, self._compute(file))
        return value


class Disk:
    """One look at the disk, in which each folder is listed once and each file is read once.

    `roots` are the indexed folders, with closing separators, in the order in which they were first indexed.
    """

    def __init__(self, roots: Sequence[bytes] = ()) -> None:
        self.roots, self.mounts = roots, Mounts()
        self.listing = cache(Listing)
        self.disposable_folder = cache(
            lambda folder: (
                disposable_folder(folder, roots) or disposable_folder(os.path.realpath(folder), roots)
            )
        )
        self._files: dict[bytes, File] = {}

    def file(self, path: bytes) -> "File":
        """The file at an absolute path. Raises `OSError` if there is none."""
        return self._files.get(path) or self._files.setdefault(path, File(self, path, os.stat(path)))


@dataclass(eq=False)
class File:
    """One name of a file."""

    disk: Disk = field(repr=False)
    path: bytes
    status: os.stat_result = field(repr=False)
    row: int = -1
    """Its row, if it is in the index."""
    fingerprint: Fingerprint | None = None
    """That of its bytes when it was indexed, if they were read then."""
    size: tuple[int, int] = (0, 0)
    """Its width and height, once they are known."""
    protection: str | None = None
    """Why it must stay, whatever copies it has."""

    def __str__(self) -> str:
        return shown_one(self.path)

    @property
    def folder(self) -> bytes:
        return os.path.dirname(self.path)

    @property
    def name(self) -> bytes:
        return os.path.basename(self.path)

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    @property
    def is_link(self) -> bool:
        return os.path.islink(self.path)

    @property
    def disposable_folder(self) -> bytes | None:
        """The innermost trash, snapshot, download or cache folder that holds it, by its path or through a link."""
        return self.disk.disposable_folder(self.folder)

    @_Lazy
    def content(self) -> Fingerprint | None:
        """The fingerprint of its bytes as they are now, or None if they cannot be read."""
        return found if any(found := fingerprint(self.path)) else None

    @_Lazy
    def companions(self) -> "list[File]":
        """Raises `OSError` if they cannot all be looked at."""
        paths = [
            os.path.join(self.folder, name) for name in self.disk.listing(self.folder).companions(self.name)
        ]
        return [self.disk.file(path) for path in paths if os.path.exists(path)]

    @_Lazy
    def attributes(self) -> Inventory:
        """The tags that the file system keeps for it, which two files with equal bytes need not share."""
        return read_attributes(self.path)

    @_Lazy
    def inventory(self) -> Inventory:
        """All that it holds besides its pixels. Raises `OSError` if it cannot be read."""
        return read_inventory(self.path)

    @_Lazy
    def taken(self) -> datetime | None:
        """When the picture was taken, or None if it does not record that."""
        try:
            with open_file(self.path) as file:
                return read_facts(file, b"").taken
        except (OSError, ValueError):
            return None

    @property
    def is_intact(self) -> bool:
        """Whether its bytes can be read, and are those that were indexed. A file can rot and keep its times."""
        return self.content is not None and self.fingerprint in (None, self.content)

    @property
    def is_untouched(self) -> bool:
        """Whether the name still leads to the same file, with the same times, as when it was first looked at."""
        now = status_of(self.path)
        return now is not None and stamp(self.path, now) == stamp(self.path, self.status)

    def has_same_bytes(self, other: "File") -> bool:
        """Whether both files, as they are read now, hold the same bytes."""
        same_length = self.status.st_size == other.status.st_size
        return same_length and self.content is not None and self.content == other.content

    def is_another_shot(self, other: "File") -> bool:
        """Whether both pictures record when they were taken, and the times differ."""
        return None not in (self.taken, other.taken) and self.taken != other.taken

    def may_be(self, other: "File") -> bool:
        """Whether the two names may lead to one file."""
        return not self.disk.mounts.are_two_files(self.path, self.status, other.path, other.status)


class Photo:
    """A file, with others that have the same bytes and so need no comparison of their own."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.equals: list[File] = []

    @cached_property
    def header(self) -> Header | None:
        """None for a file that can be compared only by its bytes: a RAW, or one that cannot be read now."""
        with suppress(ImageError):
            header = read_header(os.fsdecode(self.file.path))
            return None if header.is_raw else header
        return None


def may_match(one: Photo, other: Photo) -> bool:
    """Whether the headers allow two photos to be copies."""
    ours, theirs = one.header, other.header
    if not (ours and theirs) or one.file.is_another_shot(other.file):
        return False
    return ours.frames == theirs.frames and same_shape(ours.size, theirs.size)
