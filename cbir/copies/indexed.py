"""The indexed files, as `duplicates` and `diff` need them."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from cbir.copies.files import Disk, File
from cbir.search.collection import Collection
from cbir.store.catalogue import merge
from cbir.store.gather import gather
from cbir.store.presence import Presence
from cbir.store.reader import IndexFile
from cbir.store.writer import Contents, writing


class Indexed:
    """The rows of one or several indexes, and their files.

    Attributes:
        roots: The indexed folders, in the order in which they were first indexed.
        fingerprints: (N, 2). Zeros stand for a file that was never read.
        lengths: Each file's length in bytes.
        has_file: False for a vector that was imported under a name that was no file.
    """

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.roots = list(dict.fromkeys(folder for file in collection.files for folder in file.scope.folders))
        self.fingerprints, self.lengths, stamps = (
            np.concatenate([file.catalogue.records[column] for file in collection.files])
            for column in ("fingerprint", "size", "stamp")
        )
        self.has_file = stamps != 0

    def files(self, rows: Iterable[int], disk: Disk) -> dict[int, File]:
        """The files of some rows, by row. One that is gone, changed or out of reach is left out.

        Rows of several indexes that have one path share one `File`.
        """
        found = {}
        for row in rows:
            with suppress(OSError):
                found[row] = disk.file(self.collection.path(row))
        # Asked after the look above, so that a file replaced in between is not taken for the indexed one.
        states = self.collection.presence(list(found), trust_mtime=False)
        files = {row: file for row, file in found.items() if states[row] is Presence.CURRENT}
        for row, file in files.items():
            if file.row < 0:
                record, (high, low) = self.collection.record(row), self.fingerprints[row].tolist()
                file.row, file.size = row, (int(record["width"]), int(record["height"]))
                file.fingerprint = (high, low) if high or low else None
        return files

    def drop_moved(self, paths: Iterable[bytes]) -> None:
        """Take out the rows of those moved files that `cbir index` would not know to be gone.

        It keeps the rows of a folder that is empty or has lost all its pictures, as a drive that is unplugged has.
        """
        paths = list(paths)
        for opened in self.collection.files:
            if self._out_of_reach(opened, paths):
                with writing(opened.path) as writer:
                    index = IndexFile(opened.path)  # It may have been updated since it was opened.
                    kept = np.ones(len(index.catalogue), bool)
                    kept[self._out_of_reach(index, paths)] = False
                    catalogue, origin = merge([(index.catalogue, kept)])
                    vectors = {
                        info: gather([index.stored(name)], origin) for name, info in index.descriptors.items()
                    }
                    writer.write(Contents(catalogue, vectors, index.scope, index.skipped))

    @staticmethod
    def _out_of_reach(index: IndexFile, paths: list[bytes]) -> list[int]:
        rows = [row for row in map(index.catalogue.find, paths) if row is not None]
        states = Collection([index]).presence(rows)
        return [row for row in rows if states[row] is Presence.OUT_OF_REACH]
