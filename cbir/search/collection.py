"""The vectors of one or several index files that hold the same descriptors."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import numpy as np

from cbir import plugins, spec
from cbir.arrays import Floats, Ints, Mask, both
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.describer import Describer
from cbir.errors import CbirError, unknown
from cbir.metrics import Matrix
from cbir.paths import shown_one
from cbir.search.rows import Rows
from cbir.store.descriptor_info import IMPORTED
from cbir.store.reader import IndexFile
from cbir.text import counted

if TYPE_CHECKING:
    from cbir.search.columns import Columns

KEYPOINTS, TEXT_DESCRIPTOR = "keypoints", "siglip2"
_SAMPLE = 512  # Rows. They give a standard deviation to within a few percent.
_log = logging.getLogger("cbir")


class Collection(Rows):
    """Rows with their vectors."""

    def __init__(self, files: Sequence[IndexFile], model_folders: tuple[str, ...] = ()) -> None:
        super().__init__(files)
        self.model_folders, self.descriptors = model_folders, files[0].descriptors
        self.vector_descriptors = [name for name, info in self.descriptors.items() if info.kind == "matrix"]
        """The descriptors that are stored as a matrix, unlike `keypoints`."""
        self._computed: dict[str, Descriptor] = {}
        self._matrices: dict[str, list[Matrix]] = {}
        self._samples: dict[str, Floats] = {}

    @property
    def has_keypoints(self) -> bool:
        """Whether it stores cbir's local features, and not imported vectors of that name."""
        return KEYPOINTS in self.descriptors and KEYPOINTS not in self.vector_descriptors

    @cached_property
    def columns(self) -> "Columns":
        from cbir.search.columns import Columns

        return Columns(self)

    def stored_name(self, text: str) -> str:
        """The name under which the index stores a descriptor, however it is spelt."""
        if text.strip() in self.descriptors:
            return text.strip()
        if not plugins.is_known(text, FAMILIES):
            raise unknown("descriptor", spec.split(text)[0], {*FAMILIES, *self.descriptors})
        name = Descriptor(text).name
        if name not in self.descriptors:
            Descriptor.checked(text)  # Raise if it is invalid, rather than suggest a command that fails.
            raise CbirError(self.lacks(name))
        return name

    def descriptor(self, name: str) -> Descriptor:
        """The descriptor that describes new pictures in the way that the stored ones were."""
        if name not in self._computed:
            self._computed[name] = self.descriptors[name].describer(self.model_folders)
        return self._computed[name]

    def describer(self, names: Iterable[str]) -> Describer:
        """A `Describer` for some stored descriptors, each at its stored working size."""
        return Describer((self.descriptor(name), self.descriptors[name].size) for name in names)

    def reads_text(self, name: str) -> bool:
        """Whether a stored descriptor can search by words."""
        return self.descriptors[name].is_available and Descriptor(name).reads_text

    def text_descriptor(self) -> str:
        """The first stored descriptor that can search by words."""
        for name in filter(self.reads_text, self.descriptors):
            return name
        raise CbirError(f"cannot search by words: {self.lacks(TEXT_DESCRIPTOR)}")

    def lacks(self, name: str) -> str:
        """A message that one of cbir's descriptors is not stored, with the command that adds it."""
        is_taken = name in self.descriptors and self.descriptors[name].origin == IMPORTED
        options = ["--drop", name] * is_taken + ["-d", name]
        commands = self.command("index", *options)
        if is_taken:
            return f"the index's {name} vectors were imported, and are not cbir's; replace them: {commands}"
        return f"{name} is not in the index, which has {', '.join(self.descriptors)}; add it: {commands}"

    def dimensions(self, name: str) -> int:
        return self.descriptors[name].dimensions

    def of_length(self, dimensions: int) -> list[str]:
        """The stored descriptors whose vectors have this length."""
        return [name for name in self.vector_descriptors if self.dimensions(name) == dimensions]

    @property
    def approximate(self) -> list[str]:
        """The descriptors that can be searched approximately."""
        return [name for name in self.descriptors if all(name in file.lists for file in self.files)]

    def missing(self, file: IndexFile, name: str) -> Ints:
        """The rows of one file that lack a descriptor's vector."""
        return file.stored[name].missing

    def has(self, name: str, row: int) -> bool:
        """Whether a row has a descriptor's vector."""
        part, own = self.numbering.place(row)
        missing = self.missing(self.files[part], name)
        return not len(missing) or own not in missing

    def having(self, names: Iterable[str]) -> Mask | None:
        """Which rows have all these descriptors, or None if all do."""
        parts = list(zip(self.numbering.firsts, self.files, strict=True))
        missing = [first + self.missing(file, name) for name in names for first, file in parts]
        if not any(map(len, missing)):
            return None
        having = np.ones(len(self), bool)
        having[np.concatenate(missing)] = False
        return having

    def searched(self, names: Sequence[str], among: Mask | None) -> Mask | None:
        """The rows of `among` that have these descriptors. A notice counts the others."""
        having = self.having(names)
        if having is not None and (count := np.count_nonzero(~having if among is None else among & ~having)):
            lacking = " or ".join(name for name in names if self.having([name]) is not None)
            example = shown_one(self.path(int(np.argmin(having if among is None else having | ~among))))
            _log.warning("left out %s without %s, such as %s", counted(int(count), "image"), lacking, example)
        return both(among, having)

    def matrices(self, name: str) -> list[Matrix]:
        """A descriptor's matrix in each file. A row that lacks the vector has zeros."""
        if name not in self._matrices:
            self.descriptors[name].check_plugin(self.model_folders)
            self._matrices[name] = [file.matrix(name) for file in self.files]
        return self._matrices[name]

    def population(self, name: str) -> list[Matrix]:
        """The stored vectors without the rows that lack one, in one or more pieces, for fitting a metric."""
        pieces = []
        for file, matrix in zip(self.files, self.matrices(name), strict=True):
            edges = [-1, *file.stored[name].missing.tolist(), len(matrix)]
            pieces += [matrix[before + 1 : after] for before, after in pairwise(edges) if after > before + 1]
        return pieces or [self.matrices(name)[0][:0]]

    def vectors(self, name: str, rows: Sequence[int] | Ints) -> Floats:
        """The (n, D) vectors of some rows."""
        matrices, rows = self.matrices(name), np.asarray(rows, np.intp)
        if len(matrices) == 1:
            return matrices[0].values.take(rows, axis=1).T
        vectors = np.empty((len(rows), self.dimensions(name)), np.float32)
        for part, places, own in self.numbering.split(rows):
            vectors[places] = matrices[part].values.take(own, axis=1).T
        return vectors

    def sample(self, name: str) -> Floats:
        """The (n, D) vectors of a few hundred evenly spaced rows, or one of zeros if no row has a vector."""
        if name not in self._samples:
            having = self.having([name])
            rows = range(len(self)) if having is None else np.flatnonzero(having)
            some = self.vectors(name, np.asarray(rows[:: -(-len(rows) // _SAMPLE) or 1]))
            self._samples[name] = some if len(some) else np.zeros((1, self.dimensions(name)), np.float32)
        return self._samples[name]


class Opened(Protocol):
    """An open index, as `cbir.open_index` gives it."""

    @property
    def collection(self) -> Collection: ...
