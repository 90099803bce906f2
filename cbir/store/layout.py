"""What the reader and the writer of an index file must agree on: its version, names and checksums."""

import mmap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from cbir import threads

FORMAT = b"cbir index"
VERSION = 2
_PIECE = 32 << 20

Extent = tuple[int, int]
"""The offset and length of an array in the file."""


def group_name(descriptor: str) -> str:
    """The name of a descriptor's HDF5 group, in which a slash would start another group."""
    return descriptor.replace("/", "%2F")


def checksum(data: mmap.mmap, extents: Iterable[Extent], *attributes: Mapping[str, Any]) -> int:
    """A hash of some arrays of a file, and of some groups' attributes, by which damage is noticed."""
    pieces = [
        memoryview(data)[start : min(start + _PIECE, offset + length)]
        for offset, length in sorted(extents)
        for start in range(offset, offset + length, _PIECE)
    ]
    is_large = sum(map(len, pieces)) > _PIECE
    digests = [*(threads.parallel_map(xxh3_64_digest, pieces) if is_large else map(xxh3_64_digest, pieces))]
    digests += [
        xxh3_64_digest(np.asarray(group[name]).tobytes()) for group in attributes for name in sorted(group)
    ]
    return xxh3_64_intdigest(b"".join(digests))
