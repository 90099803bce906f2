"""Thumbnails, and the cache of them on the disk.

`cbir/thumbnails/INDEX/KEY.jpg` in the user's cache folder holds one. INDEX is a hash of the index files' paths, which
the file `index` beside it lists. KEY comes from the picture's content, so it outlasts a move or a new row number.
"""

import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from xxhash import xxh3_64_hexdigest

from cbir.api import Index
from cbir.arrays import Array
from cbir.images.pixels import reduced
from cbir.search.collection import KEYPOINTS, Collection
from cbir.server.answers import encoded, jpeg

SIZE = 320
"""A phone's HEIC holds a thumbnail of this size, which decodes fifty times as fast as the picture."""
MOST_BYTES = 500 << 20
"""For all indexes together. That is about 25,000 thumbnails."""
_QUALITY = 80

_log = logging.getLogger("cbir")


def made(_: Index, file: str) -> bytes:
    """The thumbnail of a file. This runs in a worker."""
    return jpeg(file, SIZE, _QUALITY)


def stored(collection: Collection, row: int) -> bytes | None:
    """The 32×32 picture that `keypoints` keeps for a row, in its true proportions, or None if it has none."""
    if not (collection.has_keypoints and collection.has(KEYPOINTS, row)):
        return None
    part, own = collection.numbering.place(row)
    thumbnail, record = (
        collection.files[part].inverted_file(KEYPOINTS).thumbnails[own],
        collection.record(row),
    )
    size = reduced((int(record["width"]) or SIZE, int(record["height"]) or SIZE), SIZE)
    planes = thumbnail["luma"], *np.moveaxis(thumbnail["chroma"], 2, 0)
    bands = [Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC) for plane in planes]
    return encoded(Image.merge("YCbCr", bands), _QUALITY)


def keys_of(records: Array | np.void) -> Array:
    """The cache's key for some rows' records. It is 0 for a row whose file the index knows nothing about."""
    content = records["fingerprint"][..., 0]
    return np.where(content, content, records["stamp"])


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cbir", "thumbnails")


class Cache:
    """It is only an aid: if the folder cannot be written, every thumbnail is made afresh. Threads may share it."""

    def __init__(self, index_files: Iterable[str], most_bytes: int = MOST_BYTES) -> None:
        listing = b"\0".join(sorted(os.path.realpath(os.fsencode(file)) for file in index_files))
        self._top = folder()
        self._folder = self._top / xxh3_64_hexdigest(listing)
        self._most_bytes, self._bytes, self._lock = most_bytes, 0, threading.Lock()
        try:
            for each in self._top, self._folder:
                each.mkdir(0o700, parents=True, exist_ok=True)
                each.chmod(0o700)
            _write(self._folder / "index", listing)
        except OSError as error:
            _log.warning("cannot keep thumbnails in %s: %s", self._top, error.strerror)

    def get(self, key: int) -> bytes | None:
        with suppress(OSError):
            data = self._file(key).read_bytes()
            os.utime(self._file(key))
            return data
        return None

    def put(self, key: int, data: bytes) -> None:
        with self._lock, suppress(OSError):
            _write(self._file(key), data)
            self._bytes += len(data)
            if self._bytes > self._most_bytes:
                self._shrink()

    def keep_only(self, collection: Collection) -> None:
        """Drop the thumbnails of pictures that have left the index, and those of indexes that no longer exist."""
        with self._lock, suppress(OSError):
            files = list(self._folder.glob("?" * 16 + ".jpg"))
            keys = np.array([int(file.stem, 16) for file in files], np.uint64)
            for at in np.flatnonzero(~np.isin(keys, keys_of(collection.records))) if files else ():
                files[at].unlink(missing_ok=True)
            for listing in self._top.glob("*/index"):
                if not all(map(os.path.exists, listing.read_bytes().split(b"\0"))):
                    shutil.rmtree(listing.parent, ignore_errors=True)
            self._shrink()

    def _shrink(self) -> None:
        """Count the bytes and, if they are too many, drop the least recently used tenth."""
        files = sorted(self._files())
        self._bytes = sum(size for _, size, _ in files)
        goal = self._most_bytes * (0.9 if self._bytes > self._most_bytes else 1)
        for _, size, file in files:
            if self._bytes <= goal:
                break
            file.unlink(missing_ok=True)
            self._bytes -= size

    def _files(self) -> Iterator[tuple[int, int, Path]]:
        for file in self._top.glob("*/*.jpg"):
            with suppress(FileNotFoundError):  # Another server has just dropped it.
                status = file.stat()
                yield status.st_mtime_ns, status.st_size, file

    def _file(self, key: int) -> Path:
        return self._folder / f"{key:016x}.jpg"


def _write(file: Path, data: bytes) -> None:
    """Write a file whole or not at all, for its owner alone."""
    descriptor, temporary = tempfile.mkstemp(".part.jpg", dir=file.parent)
    with open(descriptor, "wb") as stream:
        stream.write(data)
    os.replace(temporary, file)
