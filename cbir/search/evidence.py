"""What the files themselves say about candidate duplicates."""

import os

import numpy as np
from PIL import Image

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints, Mask
from cbir.errors import ImageError
from cbir.images.decode import load
from cbir.store.catalogue import Catalogue

_SIDE = 48
_NOISE = 4.0  # Grey levels. A flat picture's noise is not stretched into a pattern.


class Evidence:
    """Looks at each file once, and only when asked."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._fresh: dict[int, bool] = {}
        self._thumbnails: dict[int, Bytes] = {}

    @property
    def stale(self) -> int:
        """How many of the files looked at have gone, changed or become unreadable since they were indexed."""
        return list(self._fresh.values()).count(False)

    def fresh(self, rows: Ints) -> Mask:
        distinct, places = np.unique(rows, return_inverse=True)
        for row in set(distinct.tolist()).difference(self._fresh):
            self._fresh[row] = self._is_as_indexed(row)
        return np.array([self._fresh[row] for row in distinct.tolist()], bool)[places]

    def gaps(self, pairs: Ints) -> Floats:
        """The squared distances between the `patterns` of (2, n) pairs: 0, unread, for equal bytes."""
        one, other = self._catalogue.records["fingerprint"][pairs]
        gaps = np.zeros(pairs.shape[1])
        unequal = np.flatnonzero((one != other).any(axis=1) | ~one.any(axis=1))
        for block in threads.slices(len(unequal), 256):
            rows, places = np.unique(pairs[:, unequal[block]], return_inverse=True)
            differences = np.subtract(*self.patterns(rows)[places])
            gaps[unequal[block]] = np.einsum("np,np->n", differences, differences)
        return gaps

    def patterns(self, rows: Ints) -> Floats:
        """Grey thumbnails without their brightness and contrast. Two lie at about 2 − 2 × their correlation."""
        pixels = np.array([self._thumbnail(row) for row in rows.tolist()], np.float32)
        pixels -= pixels.mean(axis=1, keepdims=True)
        return np.asarray(
            pixels / np.sqrt((pixels * pixels).sum(axis=1, keepdims=True) + (_NOISE * _SIDE) ** 2)
        )

    def _thumbnail(self, row: int) -> Bytes:
        if row not in self._thumbnails:
            try:
                grey = load(os.fsdecode(self._catalogue.path(row)), 2 * _SIDE).image.convert("L")
            except ImageError:
                self._fresh[row], grey = False, Image.new("L", (1, 1))
            self._thumbnails[row] = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)).ravel()
        return self._thumbnails[row]

    def _is_as_indexed(self, row: int) -> bool:
        record = self._catalogue.records[row]
        if not record["stamp"]:
            return True  # `write_index` takes paths that name no file.
        try:
            status = os.stat(self._catalogue.path(row))
        except OSError:
            return False
        return (status.st_size, status.st_mtime_ns) == (record["size"], record["mtime_ns"])
