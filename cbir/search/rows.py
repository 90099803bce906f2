"""The rows of one or several index files as one list: their paths, their records and their files on the disk."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from cbir.arrays import Array, Ints, Mask, Numbering
from cbir.errors import CbirError, UsageError
from cbir.files.catalogue import hashes
from cbir.files.presence import Presence
from cbir.files.scope import Scope
from cbir.files.status import mtime, status_of
from cbir.paths import NAMES, SEP, PathLike, as_folder, located, shown, spellings
from cbir.store.reader import IndexFile
from cbir.text import shell_line

_FOLDERS_KEPT = 256  # Looking through a folder for links takes longer than a search.


class Rows:
    """The N rows of some index files, numbered one file after another."""

    def __init__(self, files: Sequence[IndexFile]) -> None:
        self.files, self.numbering = files, Numbering(files)
        self._shown: dict[str, list[str]] = {}
        self._links: dict[bytes, Ints] = {}

    def __len__(self) -> int:
        return len(self.numbering)

    def command(self, name: str, *options: str) -> str:
        """A `cbir` command for each of these files. Advice without their `-i` could change another index."""
        return " && ".join(shell_line(["cbir", name, "-i", file.path, *options]) for file in self.files)

    @property
    def update_advice(self) -> str:
        return f"`{self.command('index')}` brings the index up to date"

    def path(self, row: int) -> bytes:
        """A row's absolute path, or its name with the prefix `NAMES`."""
        part, row = self.numbering.place(row)
        return self.files[part].catalogue.path(row)

    def paths(self) -> Iterator[bytes]:
        return chain.from_iterable(file.catalogue for file in self.files)

    @property
    def shown_paths(self) -> list[str]:
        """Every row as results give it, from the current folder."""
        if (here := os.getcwd()) not in self._shown:
            self._shown = {here: shown(self.paths())}
        return self._shown[here]

    @property
    def roots(self) -> list[str]:
        """The absolute folders below which the files lie."""
        roots = {root for file in self.files for root in file.catalogue.roots} - {NAMES}
        return [os.path.normpath(os.fsdecode(root)) for root in sorted(roots)]

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be indexed, and why."""
        skips = (file.coverage.skipped for file in self.files)
        return {
            path: why for files, reasons in skips for path, why in zip(shown(files), reasons, strict=True)
        }

    @cached_property
    def records(self) -> Array:
        """Each row's `catalogue.RECORD`."""
        records = [file.catalogue.records for file in self.files]
        return records[0] if len(records) == 1 else np.concatenate(records)

    def record(self, row: int) -> np.void:
        part, row = self.numbering.place(row)
        record: np.void = self.files[part].catalogue.records[row]
        return record

    @property
    def is_file(self) -> Mask:
        """Which rows are files, and not names."""
        return ~self._below(NAMES)

    @cached_property
    def distinct(self) -> Mask | None:
        """Which rows have a path that no earlier file holds, or None if all do."""
        if len(self.files) == 1:
            return None
        distinct = np.zeros(len(self), bool)
        distinct[np.unique(hashes(self.paths()), return_index=True)[1]] = True
        return None if distinct.all() else distinct

    def same_path(self, row: int) -> list[int]:
        """The rows that have the same path as this one, in order. Each file may hold one."""
        return [row] if len(self.files) == 1 else self.with_path(self.path(row))

    def rows_of(self, path: PathLike) -> list[int]:
        """The rows of the file that `path` leads to, under any of its names; or else the rows of that name."""
        typed, name = os.fsencode(path), next(located([path]))
        return (
            self.with_path(name)
            or self.with_path(os.path.realpath(name))
            or self.with_path(os.path.abspath(typed))
            or self._same_files([name])
            or next(filter(None, map(self.with_path, spellings(typed))), [])
        )

    def is_name(self, text: str | bytes) -> bool:
        """Whether some text means an imported name. A picture file at that path takes precedence."""
        if not any(NAMES in file.catalogue.roots for file in self.files):
            return False
        from cbir.files.walk import names_a_picture

        typed = os.fsencode(text)
        return any(map(self.with_path, spellings(typed))) and not names_a_picture(typed)

    def row_of(self, path: PathLike) -> int | None:
        return next(iter(self.rows_of(path)), None)

    def under(self, folders: Iterable[PathLike]) -> Mask:
        """Which rows lie in any of these folders or are linked from there.

        A folder that holds no indexed file stands for the names that start with it, such as `s3://bucket/2019`.
        """
        chosen = np.zeros(len(self), bool)
        for folder in folders:
            typed = os.fsencode(folder)
            real, absolute = as_folder(os.path.realpath(typed)), as_folder(os.path.abspath(typed))
            if not typed:
                raise UsageError("the folder to search in is empty text; name one")
            if not (inside := self._below(real, absolute)).any():
                inside = self._below(*map(as_folder, spellings(typed.rstrip(SEP))))
            if not inside.any() and not os.path.isdir(folder):
                raise CbirError(f"there is no folder {os.fspath(folder)}, on the disk or in the index")
            chosen |= inside
            if not chosen.all() and os.path.isdir(real):
                if (links := self._links.get(real)) is None:
                    if len(self._links) >= _FOLDERS_KEPT:
                        self._links.clear()
                    links = self._links[real] = self._linked_from(real)
                chosen[links] = True
        return chosen

    def presence(self, rows: Iterable[int], *, trust_mtime: bool = True) -> dict[int, Presence]:
        """What has become of the files of some rows. This looks at the disk."""
        inspectors = [file.inspector(trust_mtime=trust_mtime) for file in self.files]
        places = ((row, *self.numbering.place(row)) for row in rows)
        return {row: inspectors[part].presence(own) for row, part, own in places}

    def is_current(self, row: int) -> bool:
        """Whether a row's vectors may stand for its file, which is either unchanged or cannot be read."""
        state = self.presence([row], trust_mtime=False)[row]
        if state is Presence.NO_FILE:
            return self.is_name(self.path(row).removeprefix(NAMES))
        return state is not Presence.CHANGED

    def _below(self, *folders: bytes) -> Mask:
        return np.concatenate([file.catalogue.under(*folders) for file in self.files])

    def _linked_from(self, top: bytes) -> Ints:
        """The rows of the pictures in a folder that the index holds under another name, because of links."""
        from cbir.files.walk import Walk

        own = {path for file in self.files for path in file.catalogue.paths(file.catalogue.under(top))}
        # A folder above the indexed ones may be a whole disk, so only the indexed ones are walked.
        roots = tuple(root for file in self.files for root in file.catalogue.roots if root.startswith(top))
        others = [path for _, paths in Walk(Scope(roots or (top,))) for path in paths if path not in own]
        rows = self._same_files(others)
        # A file that has changed since it was indexed can only be found by the name that its links lead to.
        targets = {
            os.path.realpath(path) if os.path.islink(path) else path
            for path in located(map(os.fsdecode, others))
        }
        rows += chain.from_iterable(map(self.with_path, targets.difference(map(self.path, rows))))
        return np.array(rows, np.intp)

    def _same_files(self, paths: Iterable[bytes]) -> list[int]:
        """The rows whose files are unchanged, and are the very files that these paths lead to."""
        statuses = [status for status in map(status_of, paths) if status]
        if not statuses:
            return []
        times, inodes = {mtime(each) for each in statuses}, {(each.st_dev, each.st_ino) for each in statuses}
        sizes = np.array([each.st_size for each in statuses]).astype(np.uint32)
        same_size = np.isin(self._sizes, sizes, kind="sort")  # A table of all sizes would be far larger.
        return [
            row
            for row in np.flatnonzero(same_size).tolist()
            if int(self.record(row)["mtime_ns"]) in times
            and (status := status_of(self.path(row)))
            and (status.st_dev, status.st_ino) in inodes
        ]

    @cached_property
    def _sizes(self) -> Ints:
        return np.concatenate([file.catalogue.records["size"].astype(np.uint32) for file in self.files])

    def with_path(self, path: bytes) -> list[int]:
        """The rows whose `path` is exactly this."""
        found = (file.catalogue.find(path) for file in self.files)
        return [
            first + row for first, row in zip(self.numbering.firsts, found, strict=True) if row is not None
        ]
