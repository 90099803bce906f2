"""The indexed files, as `duplicates` and `diff` need them."""

import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from cbir.copies.files import Disk, File
from cbir.files.presence import Obstacle, Presence
from cbir.paths import shown_one
from cbir.search.collection import Collection
from cbir.text import counted

_log = logging.getLogger("cbir")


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
        self.fingerprints, self.lengths = collection.records["fingerprint"], collection.records["size"]
        self.has_file = collection.is_file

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

    def report_left_out(self, rows: Iterable[int]) -> None:
        """Say why the files of some rows cannot be used. A drive that is not there is named."""
        inspectors = [file.inspector(trust_mtime=False) for file in self.collection.files]
        obstacles = Counter[Obstacle | None]()
        for part, own in map(self.collection.numbering.place, rows):
            inspectors[part].presence(own)
            obstacles[inspectors[part].obstacles.get(own)] += 1
        for obstacle, count in obstacles.items():
            files = counted(count, "indexed file")
            if obstacle:
                place = shown_one(obstacle.place)
                _log.warning("%s is out of reach (%s): left out %s there", place, obstacle.reason, files)
            else:
                _log.warning(
                    "left out %s now missing or changed; run `%s`", files, self.collection.command("index")
                )

    def drop_moved(self, paths: Iterable[bytes]) -> None:
        """Take out the rows of those moved files that `cbir index` would not know to be gone.

        On a drive whose folders have no lasting identity, it takes an emptied folder for an unplugged drive.
        """
        paths = list(paths)
        for opened in self.collection.files:
            rows = [row for row in map(opened.catalogue.find, paths) if row is not None]
            if Presence.OUT_OF_REACH in map(opened.inspector(trust_mtime=True).presence, rows):
                from cbir.indexing.editing import drop_rows

                drop_rows(opened.path, paths)
