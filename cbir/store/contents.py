"""What an index holds, independent of the file's layout."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from cbir.arrays import Array, Ints, Mask, mask_of
from cbir.errors import CbirError
from cbir.files.audience import EVERYONE
from cbir.files.catalogue import EMPTY, Catalogue, merge
from cbir.files.presence import Inspector
from cbir.files.scope import Scope
from cbir.files.volumes import NO_FOLDERS
from cbir.metrics import Matrix
from cbir.store.columns import METADATA, Column, joined
from cbir.store.descriptor_info import IMPORTED, DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.lists import StoredLists

T = TypeVar("T")


class Lazy(Mapping[str, T]):
    """A mapping whose values are made, and checked for damage, when they are first asked for."""

    def __init__(self, makers: Mapping[str, Callable[[], T]]) -> None:
        self._makers = {name: cache(make) for name, make in makers.items()}

    def __getitem__(self, name: str) -> T:
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


class Stored(NamedTuple):
    """One descriptor's vectors, or local features, for the rows of a table."""

    data: Matrix | InvertedFile
    missing: Ints = np.empty(0, np.uint32)
    """The rows that have no vector, in order. Their places in `data` are blank."""

    @property
    def present(self) -> Mask:
        return ~mask_of(self.missing, len(self.data))


@dataclass(frozen=True)
class Table:
    """Rows, with their vectors and columns."""

    catalogue: Catalogue = EMPTY
    descriptors: Mapping[str, DescriptorInfo] = field(default_factory=dict)
    stored: Mapping[str, Stored] = field(default_factory=dict)
    columns: Mapping[str, Column] = field(default_factory=dict)
    lists: Mapping[str, StoredLists] = field(default_factory=dict)
    """The inverted lists of the descriptors that can be searched approximately."""

    def __len__(self) -> int:
        return len(self.catalogue)

    def matrix(self, descriptor: str) -> Matrix:
        data = self.stored[descriptor].data
        assert isinstance(data, Matrix)
        return data

    def inverted_file(self, descriptor: str) -> InvertedFile:
        data = self.stored[descriptor].data
        assert isinstance(data, InvertedFile)
        return data


class Skipped(NamedTuple):
    """The files that could not be described. One whose `decoder` is not the current one is tried again."""

    files: Catalogue
    reasons: list[str]


class Coverage(NamedTuple):
    """What an index knows about the disk, apart from its rows."""

    scope: Scope = Scope()
    skipped: Skipped = Skipped(EMPTY, [])
    folders: Array = NO_FOLDERS
    """A `volumes.FOLDER` for each folder that has held indexed files."""
    audience: int = EVERYONE
    """The permission bits of those who may read every indexed file."""


@dataclass(frozen=True)
class Contents(Table):
    """All that an index holds. The default is that of an index which does not exist yet."""

    coverage: Coverage = field(default_factory=Coverage)
    set_aside: Table = field(default_factory=Table)
    """Imported vectors and the user's columns of files that have left the index, in case they turn up again.

    These rows have records, but no paths.
    """

    @property
    def scope(self) -> Scope:
        return self.coverage.scope

    @property
    def own_columns(self) -> list[str]:
        """The names of the user's columns."""
        return [name for name in self.columns if name not in METADATA]

    @property
    def has_own_data(self) -> bool:
        """Whether it holds what cbir cannot compute again: imported vectors, or the user's columns."""
        return bool(self.own_columns) or any(info.origin == IMPORTED for info in self.descriptors.values())

    def inspector(self, *, trust_mtime: bool, scope: Scope | None = None) -> Inspector:
        """A new `Inspector`, which tells whether each row's file is current, changed, gone or out of reach."""
        return Inspector(self.catalogue, scope or self.scope, self.coverage.folders, trust_mtime=trust_mtime)


def joined_column(tables: Sequence[Table], name: str) -> Column:
    """A column of several tables, one after another. It is unknown in those that lack it."""
    kind, *others = dict.fromkeys(table.columns[name].kind for table in tables if name in table.columns)
    if others:
        raise CbirError(
            f"the column {name!r} is of type {kind} in one index and {others[0]} in another; "
            "annotate one of them again"
        )
    return joined(kind, [table.columns.get(name, len(table)) for table in tables])


def still_skipped(lists: Sequence[Skipped], indexed: Catalogue) -> Skipped:
    """One list from several, without the files that are now `indexed`."""
    files, origin = merge(
        [(files, np.array([indexed.find(path) is None for path in files], bool)) for files, _ in lists]
    )
    reasons = [reason for skipped in lists for reason in skipped.reasons]
    return Skipped(files, [reasons[at] for at in origin])
