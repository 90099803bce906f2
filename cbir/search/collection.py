"""One or several index files, seen as one list of rows."""

import os
import shlex
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from cbir.arrays import Floats, Ints, Mask
from cbir.descriptors import Descriptor
from cbir.errors import CbirError
from cbir.metrics import Matrix
from cbir.paths import PathLike, located
from cbir.store.catalogue import as_folder, mtime
from cbir.store.contents import Scope
from cbir.store.presence import Presence, presence
from cbir.store.reader import IndexFile

Spans = list[list[range]]
"""For each file, some runs of its own rows."""

TEXT_DESCRIPTOR = "siglip2"
_FOLDERS_KEPT = 256  # Looking through a folder for links takes longer than a search.
_SAMPLE = 512  # Rows. They give a standard deviation to within a few percent.


class Collection:
    """The N rows of some index files that hold the same descriptors, numbered one file after another."""

    def __init__(self, files: Sequence[IndexFile], model_folders: tuple[str, ...] = ()) -> None:
        self.files, self.model_folders = files, model_folders
        self.descriptors = files[0].descriptors
        self.vector_descriptors = [name for name, info in self.descriptors.items() if info.kind == "matrix"]
        """The names of those that are a matrix, unlike `keypoints`."""
        *self.firsts, self._length = 0, *accumulate(len(file.catalogue) for file in files)
        self._describers: dict[str, Descriptor] = {}
        self._samples: dict[str, Floats] = {}
        self._links: dict[bytes, Ints] = {}

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> tuple[IndexFile, int]:
        """The file that holds a row, and the row's number in that file."""
        number = bisect_right(self.firsts, row) - 1
        return self.files[number], row - self.firsts[number]

    def path(self, row: int) -> bytes:
        file, row = self.place(row)
        return file.catalogue.path(row)

    def paths(self) -> Iterator[bytes]:
        return chain.from_iterable(file.catalogue for file in self.files)

    def record(self, row: int) -> np.void:
        """What the catalogue knows of a row's picture: a `RECORD`."""
        file, row = self.place(row)
        record: np.void = file.catalogue.records[row]
        return record

    def describer(self, name: str) -> Descriptor:
        """The descriptor that describes new pictures in the way that the stored ones were."""
        if name not in self._describers:
            self._describers[name] = self.descriptors[name].describer(self.model_folders)
        return self._describers[name]

    def reads_text(self, name: str) -> bool:
        """Whether a stored descriptor can search by words."""
        return self.descriptors[name].is_available and Descriptor(name).reads_text

    def text_descriptor(self) -> str:
        """The first stored descriptor that can search by words."""
        for name in filter(self.reads_text, self.descriptors):
            return name
        raise CbirError(f"cannot search by words: {self.lacks(TEXT_DESCRIPTOR)}")

    def lacks(self, name: str) -> str:
        """A message that a descriptor is not stored, with the command that adds it."""
        commands = (shlex.join(["cbir", "index", "-i", file.path, "-d", name]) for file in self.files)
        return f"{name} is not in the index, which has {', '.join(self.descriptors)}; add it: {' && '.join(commands)}"

    def dimensions(self, name: str) -> int:
        return self.descriptors[name].dimensions

    def of_length(self, dimensions: int) -> list[str]:
        """The stored descriptors whose vectors have this length."""
        return [name for name in self.vector_descriptors if self.dimensions(name) == dimensions]

    def matrices(self, name: str) -> list[Matrix]:
        """A descriptor's matrix in each file."""
        return [file.matrices[name] for file in self.files]

    def vectors(self, name: str, rows: Sequence[int] | Ints) -> Floats:
        """The (n, D) vectors of some rows."""
        matrices, rows = self.matrices(name), np.asarray(rows, np.intp)
        if len(matrices) == 1:
            return matrices[0].values.take(rows, axis=1).T
        vectors = np.empty((len(rows), self.dimensions(name)), np.float32)
        for first, matrix in zip(self.firsts, matrices, strict=True):
            inside = (first <= rows) & (rows < first + len(matrix))
            vectors[inside] = matrix.values.take(rows[inside] - first, axis=1).T
        return vectors

    def sample(self, name: str) -> Floats:
        """The (n, D) vectors of a few hundred evenly spaced rows, or one of zeros if there are no rows."""
        if not len(self):
            return np.zeros((1, self.dimensions(name)), np.float32)
        if name not in self._samples:
            self._samples[name] = self.vectors(name, np.arange(0, len(self), -(-len(self) // _SAMPLE)))
        return self._samples[name]

    def under(self, folders: Sequence[PathLike]) -> Mask | None:
        """Which of the N rows lie in any of these folders, or are linked from there. Without folders, None."""
        if not folders:
            return None
        chosen = np.zeros(len(self), bool)
        for folder in folders:
            real = as_folder(os.path.realpath(os.fsencode(folder)))
            inside = self._below(real) | self._below(as_folder(os.path.abspath(os.fsencode(folder))))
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

    def spans(self, chosen: Mask | None = None) -> Spans:
        """The runs of chosen rows, or of all rows, in each file."""
        if chosen is None:
            return [[range(len(file.catalogue))] for file in self.files]
        parts = np.split(chosen, self.firsts[1:])
        edges = [np.flatnonzero(np.diff(part, prepend=False, append=False)).reshape(-1, 2) for part in parts]
        return [[range(*pair) for pair in pairs.tolist()] for pairs in edges]

    @cached_property
    def distinct(self) -> Mask | None:
        """Which rows have a path that no earlier file holds, or None if all do."""
        if len(self.files) == 1:
            return None
        hashes = np.fromiter(map(hash, self.paths()), np.int64, len(self))
        distinct = np.zeros(len(self), bool)
        distinct[np.unique(hashes, return_index=True)[1]] = True
        return None if distinct.all() else distinct

    def same_path(self, row: int) -> list[int]:
        """The rows that have the same path as this one, in order. Each file may hold one."""
        return [row] if len(self.files) == 1 else self._named(self.path(row))

    def rows_of(self, path: PathLike) -> list[int]:
        """The rows of the file that `path` leads to, under any of its names."""
        name = next(located([path]))
        if (
            rows := self._named(name)
            or self._named(os.path.realpath(name))
            or self._named(os.path.abspath(os.fsencode(path)))
        ):
            return rows
        return self._same_files([name])

    def presence(self, rows: Sequence[int], *, trust_mtime: bool = True) -> dict[int, Presence]:
        """What has become of the files of some rows. This looks at the disk."""
        found: dict[int, Presence] = {}
        for first, file in zip(self.firsts, self.files, strict=True):
            inside = [row for row in rows if 0 <= row - first < len(file.catalogue)]
            states = presence(file, [row - first for row in inside], trust_mtime=trust_mtime)
            found.update(zip(inside, states, strict=True))
        return found

    def is_current(self, row: int) -> bool:
        """Whether a row's vectors may stand for its file, which is either unchanged or cannot be read."""
        state = self.presence([row], trust_mtime=False)[row]
        return (
            not os.path.isfile(self.path(row)) if state is Presence.NO_FILE else state is not Presence.CHANGED
        )

    def _below(self, folder: bytes) -> Mask:
        return np.concatenate([file.catalogue.under(folder) for file in self.files])

    def _linked_from(self, top: bytes) -> Ints:
        """The rows of the pictures in a folder that the index holds under another name, because of links."""
        from cbir.store.walk import Walk

        own = {path for file in self.files for path in file.catalogue.paths(file.catalogue.under(top))}
        # A folder above the indexed ones may be a whole disk, so only those are looked through.
        roots = tuple(root for file in self.files for root in file.catalogue.roots if root.startswith(top))
        rounds = Walk(Scope(roots or (top,))).rounds()
        others = [path for lists in rounds for paths in lists for path in paths if path not in own]
        rows = self._same_files(others)
        # A file that has changed since it was indexed can only be found by the name that its links lead to.
        targets = {
            os.path.realpath(path) if os.path.islink(path) else path
            for path in located(map(os.fsdecode, others))
        }
        rows += chain.from_iterable(map(self._named, targets.difference(map(self.path, rows))))
        return np.array(rows, np.intp)

    def _same_files(self, paths: Iterable[bytes]) -> list[int]:
        """The rows whose files are unchanged, and are the very files that these paths lead to."""
        statuses = [status for status in map(_status, paths) if status]
        if not statuses:
            return []
        times, inodes = {mtime(each) for each in statuses}, {(each.st_dev, each.st_ino) for each in statuses}
        sizes = np.array([each.st_size for each in statuses]).astype(np.uint32)
        same_size = np.isin(self._sizes, sizes, kind="sort")  # A table of all sizes would be far larger.
        return [
            row
            for row in np.flatnonzero(same_size).tolist()
            if int(self.record(row)["mtime_ns"]) in times
            and (status := _status(self.path(row)))
            and (status.st_dev, status.st_ino) in inodes
        ]

    @cached_property
    def _sizes(self) -> Ints:
        return np.concatenate([file.catalogue.records["size"].astype(np.uint32) for file in self.files])

    def _named(self, path: bytes) -> list[int]:
        found = (file.catalogue.find(path) for file in self.files)
        return [first + row for first, row in zip(self.firsts, found, strict=True) if row is not None]


def _status(path: bytes) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None
