"""What an index holds, apart from how it lies in the file. docs/index-format.md describes the file."""

import mmap
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from cbir import threads
from cbir.descriptors import FAMILIES, Descriptor
from cbir.errors import CbirError
from cbir.store.catalogue import Catalogue

FORMAT = b"cbir index"
VERSION = 1
_PIECE = 32 << 20

Extent = tuple[int, int]
"""The offset and length of an array in the file."""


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
    """Where an update looks for pictures. Rows outside `folders`, which may nest, were listed one by one."""

    folders: tuple[bytes, ...] = ()
    excludes: tuple[str, ...] = ()
    shard: tuple[int, int] = (0, 1)


class Skipped(NamedTuple):
    """The files that could not be described. One with a stamp of 0 is tried again on the next run."""

    files: Catalogue
    reasons: list[str]


def checksum(data: mmap.mmap, extents: Iterable[Extent]) -> int:
    """A hash of a file's arrays, by which damage is noticed."""
    pieces = [
        memoryview(data)[start : min(start + _PIECE, offset + length)]
        for offset, length in sorted(extents)
        for start in range(offset, offset + length, _PIECE)
    ]
    digests = threads.spread(xxh3_64_digest, pieces) if len(data) > _PIECE else map(xxh3_64_digest, pieces)
    return xxh3_64_intdigest(b"".join(digests))
