"""What an index holds, apart from how it lies in the file. docs/index-format.md describes the file."""

from typing import NamedTuple

from xxhash import xxh3_64

from cbir.descriptors import FAMILIES, Descriptor
from cbir.errors import CbirError
from cbir.store.catalogue import Catalogue

FORMAT = b"cbir index"
VERSION = 1


class Column(NamedTuple):
    """How a matrix was made. Vectors may be mixed only where all three agree."""

    descriptor: str
    size: int
    weights: str

    def describer(self) -> Descriptor:
        """The descriptor that makes more such vectors, provided that it still would."""
        name = self.descriptor
        if name.partition(":")[0] not in FAMILIES:
            raise CbirError(
                f"the {name} vectors were computed elsewhere, so cbir cannot describe an image that way"
            )
        descriptor = Descriptor(name)
        if descriptor.weights != self.weights:
            raise CbirError(
                f"the index's {name} vectors were made with other weights ({self.weights}, not {descriptor.weights}); "
                f"use those, or describe the photos again with `cbir index --drop {name} -d {name}`"
            )
        return descriptor


class Scope(NamedTuple):
    """Where an update looks for pictures. Rows outside `folders` were listed one by one."""

    folders: tuple[bytes, ...] = ()
    excludes: tuple[str, ...] = ()
    shard: tuple[int, int] = (0, 1)


class Skipped(NamedTuple):
    """The files that could not be described. One with a stamp of 0 is tried again on the next run."""

    files: Catalogue
    reasons: list[str]


def checksum(catalogue: Catalogue) -> int:
    """A hash of a catalogue's bytes, by which damage is noticed."""
    digest = xxh3_64(catalogue.names.data)
    digest.update(catalogue.records.view("u1").data)
    return digest.intdigest()
