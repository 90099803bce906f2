"""What an index holds, apart from how it lies in the file. docs/index-format.md describes the file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from cbir import plugins, spec
from cbir.descriptors import FAMILIES, Descriptor
from cbir.errors import CbirError
from cbir.store.catalogue import Catalogue, merge

BUILT_IN, IMPORTED = "cbir", "imported"


class DescriptorInfo(NamedTuple):
    """How a stored descriptor was made, and how to compare its vectors."""

    name: str
    """With its parameters, such as `hist:space=lab`."""
    size: int
    """The working size in pixels."""
    weights: str
    """The identity of any learned numbers."""
    dimensions: int
    """The length of a vector or, for a variable-length descriptor, the number of visual words."""
    metric: str
    """The default metric."""
    kind: Literal["matrix", "variable-length"] = "matrix"
    origin: str = BUILT_IN
    """`cbir`, `imported`, or `plug-in NAME`."""
    signature: tuple[float, ...] = ()
    """For a plug-in's descriptor, a few numbers that change when its definition does."""

    @classmethod
    def of(cls, descriptor: Descriptor, size: int | None = None) -> "DescriptorInfo":
        """What an index stores about a descriptor that it computes. The default `size` is the descriptor's own."""
        family, plugin = descriptor.family, plugins.defining(descriptor.family)
        return cls(
            descriptor.name,
            family.size if size is None else size,
            descriptor.weights,
            family.local_features.words if family.local_features else descriptor.dimensions,
            descriptor.metric,
            "variable-length" if family.local_features else "matrix",
            f"plug-in {plugin}" if plugin else BUILT_IN,
            plugins.signature(descriptor) if plugin else (),
        )

    @property
    def is_available(self) -> bool:
        """Whether this process has the code that made the vectors."""
        if self.origin in (BUILT_IN, IMPORTED):
            return self.origin == BUILT_IN and spec.split(self.name)[0] in FAMILIES
        return plugins.is_known(self.name, FAMILIES) and not FAMILIES[spec.split(self.name)[0]].built_in

    def is_compatible(self, other: "DescriptorInfo") -> bool:
        """Whether vectors made in these two ways may share a matrix."""
        return (self.name, self.size, self.weights, self.dimensions) == (
            other.name,
            other.size,
            other.weights,
            other.dimensions,
        ) and plugins.same_signature(self.signature, other.signature)

    def describer(self, model_folders: tuple[str, ...] = ()) -> Descriptor:
        """The descriptor that makes more such vectors. It is an error if it is missing, or has changed."""
        name = self.name
        if not self.is_available:
            raise CbirError(f"cannot describe an image by {name}: {self.why_unavailable}")
        descriptor = Descriptor(name, model_folders)
        if descriptor.weights != self.weights:
            change = f"with other weights ({self.weights}, not {descriptor.weights})"
        elif self.signature and not self.is_compatible(self.of(descriptor, self.size)):
            change = f"by another version of the {self.origin}"
        else:
            return descriptor
        raise CbirError(
            f"the index's {name} vectors were made {change}; go back to that, "
            f"or describe the photos again with `cbir index --drop {name} -d {name}`"
        )

    @property
    def why_unavailable(self) -> str:
        if self.origin == IMPORTED:
            return "its vectors were computed elsewhere and imported"
        if self.origin == BUILT_IN:
            return "it belongs to a newer cbir; upgrade cbir"
        return f"it comes from the {self.origin}, which is not loaded; run `cbir --plugin FILE_OR_MODULE ...`"

    def __str__(self) -> str:
        weights = f", weights {self.weights}" if self.weights else ""
        signature = f", signature {self.signature[0]:.4g}" if self.signature else ""
        return f"{self.name} ({self.dimensions} numbers at {self.size} px{weights}{signature})"


class Exclude(NamedTuple):
    """A glob of `--exclude`."""

    glob: str
    exempt: tuple[bytes, ...] = ()
    """Folders that it does not apply to, because they were merged in from an index that did not have it."""


class Scope(NamedTuple):
    """Where an update looks for pictures. Rows outside `folders` were listed one by one."""

    folders: tuple[bytes, ...] = ()
    """In the order in which they were first indexed. They may nest."""
    excludes: tuple[Exclude, ...] = ()
    shard: tuple[int, int] = (0, 1)
    forgotten: tuple[bytes, ...] = ()
    """Folders inside `folders` that were taken out with `--forget`."""

    def innermost(self, path: bytes) -> bytes | None:
        """The innermost of `folders` that holds a path."""
        return max(filter(path.startswith, self.folders), key=len, default=None)

    def moved(self, moves: Mapping[bytes, bytes]) -> "Scope":
        """The same scope, with everything in some folders at their new places."""

        def moved_glob(glob: str) -> str:
            for old, new in moves.items():
                for start in folder_glob(old), os.fsdecode(old):
                    if glob.startswith(start):
                        return folder_glob(new) + glob.removeprefix(start)
            return glob

        excludes = tuple(
            Exclude(moved_glob(glob), moved_paths(exempt, moves)) for glob, exempt in self.excludes
        )
        return Scope(
            moved_paths(self.folders, moves), excludes, self.shard, moved_paths(self.forgotten, moves)
        )

    @property
    def globs(self) -> list[str]:
        return [exclude.glob for exclude in self.excludes]


class Skipped(NamedTuple):
    """The files that could not be described. One with a stamp of 0 is tried again on the next run."""

    files: Catalogue
    reasons: list[str]


def still_skipped(lists: Sequence[Skipped], indexed: Catalogue) -> Skipped:
    """One list from several, without the files that are now `indexed`."""
    files, origin = merge(
        [(files, np.array([indexed.find(path) is None for path in files], bool)) for files, _ in lists]
    )
    reasons = [reason for skipped in lists for reason in skipped.reasons]
    return Skipped(files, [reasons[at] for at in origin])


def moved_paths(paths: Iterable[bytes], moves: Mapping[bytes, bytes]) -> tuple[bytes, ...]:
    """Paths, with those in the folders that `moves` maps taken to the folders' new places."""

    def moved(path: bytes) -> bytes:
        old = path if path in moves else next(filter(path.startswith, moves), None)
        return path if old is None else moves[old] + path[len(old) :]

    return tuple(map(moved, paths))


def folder_glob(folder: bytes) -> str:
    """The start of an absolute glob that lies in `folder`."""
    import glob

    return glob.escape(os.fsdecode(folder))
