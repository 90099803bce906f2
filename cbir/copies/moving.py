"""`duplicates --move-to` and `--move-back`: setting spare files aside in a folder, and undoing that.

The folder's journal has a line of JSON for each file, with the absolute path that it came `from` and the path
below the folder that it went `to`. A line is written before its move, so it may describe one that never happened.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import PurePath

from cbir.copies.companions import folded, renamed, stem
from cbir.copies.disposable import JOURNAL
from cbir.copies.files import Disk, File
from cbir.copies.indexed import Indexed
from cbir.copies.proof import has_twin, objection, still_holds
from cbir.copies.results import Copy, Group, Transfer
from cbir.copies.transfer import is_left_over, move_file, prepare_folder
from cbir.errors import CbirError, UsageError
from cbir.files.walk import SPARE_MARKER, is_picture
from cbir.paths import PathLike, as_folder, located, shown_one
from cbir.progress import progress_bar
from cbir.search.collection import Collection


def move_spare(
    collection: Collection,
    groups: Iterable[Group],
    folder: PathLike,
    only: Iterable[PathLike] | None = None,
    progress: bool = False,
) -> list[Transfer]:
    """Move the spare files of some groups, or `only` some of them, and their companions into a folder."""
    indexed = Indexed(collection)
    mover = _Mover(
        indexed, _checked_folder(folder, indexed), [copy for group in groups for copy in group.copies]
    )
    spare, transfers = mover.spare, []
    if only is not None:
        chosen = dict.fromkeys(located(only))
        transfers = [
            _failed(path, "it is not spare") for path in chosen if path not in spare and os.path.lexists(path)
        ]
        spare = {path: keeper for path, keeper in spare.items() if path in chosen}
    families = defaultdict(list)
    for path in sorted(spare):
        families[os.path.dirname(path), folded(stem(os.path.basename(path)))].append(path)
    with progress_bar(len(spare), "files", progress) as advance:
        for paths in families.values():
            transfers += mover.move_family(paths)
            advance(len(paths))
    gone = [source for source in mover.journal.sources.values() if not os.path.lexists(source)]
    _remove_empty_folders(gone, indexed.roots)
    indexed.drop_moved(gone)
    return transfers


def move_back(folder: PathLike, *, progress: bool = False) -> list[Transfer]:
    """Put every file that was moved to this folder as spare back where it came from. Nothing is overwritten."""
    journal = _Journal(as_folder(os.path.realpath(os.fsencode(folder))))
    if not os.path.isfile(journal.path):
        raise CbirError(f"{os.fspath(folder)} has no record of files that were moved there")
    transfers, prepare = [], cache(prepare_folder)
    with progress_bar(len(journal.sources), "files", progress) as advance:
        for path, source in journal.sources.items():
            try:
                if os.path.lexists(path):
                    prepare(os.path.dirname(source))
                    transfers.append(_move(path, source))
            except FileExistsError:
                transfers.append(_failed(path, f"another file is now at {shown_one(source)}"))
            except OSError as error:
                transfers.append(_failed(path, str(error.strerror)))
            advance(1)
    for below in filter(os.path.isdir, set(map(os.path.dirname, journal.sources))):
        prepare(below)
    _remove_empty_folders(journal.sources, [journal.folder])
    if all(transfer.status == "moved" for transfer in transfers):
        with suppress(FileNotFoundError):
            os.unlink(journal.folder + SPARE_MARKER)
        os.unlink(journal.path)
    return transfers


class _Journal:
    """The record of a folder's moves.

    Attributes:
        sources: For each path in the folder, where its file came from. Both are absolute.
    """

    def __init__(self, folder: bytes) -> None:
        self.folder, self.path = folder, folder + JOURNAL
        self.sources: dict[bytes, bytes] = {}
        with suppress(FileNotFoundError, NotADirectoryError), open(self.path, "rb") as file:
            for line in file:
                with suppress(ValueError, KeyError, TypeError):  # A kill may have cut it short.
                    entry = json.loads(line)
                    if (path := os.path.normpath(folder + os.fsencode(entry["to"]))).startswith(folder):
                        self.sources[path] = os.fsencode(entry["from"])

    def record(self, moves: dict[bytes, bytes]) -> None:
        """Note where some files are about to go, and wait until that is on the disk."""
        if not os.path.exists(self.path):
            os.makedirs(self.folder, exist_ok=True)
            if not os.listdir(self.folder):
                open(self.folder + SPARE_MARKER, "ab").close()
        with open(self.path, "a+b") as file:
            file.seek(max(0, file.tell() - 1))
            lines = [] if file.read() in (b"", b"\n") else [""]
            for source, path in moves.items():
                entry = {"from": os.fsdecode(source), "to": os.fsdecode(path.removeprefix(self.folder))}
                lines.append(json.dumps(entry))
                self.sources[path] = source
            file.write("\n".join([*lines, ""]).encode())
            file.flush()
            os.fsync(file.fileno())


class _Mover:
    """Moves the spare files of one stem at a time, after a fresh look at the disk.

    Attributes:
        spare: The keeper of each file that is to move, by absolute paths.
    """

    def __init__(self, indexed: Indexed, folder: bytes, copies: list[Copy]) -> None:
        self.journal = _Journal(folder)
        self._indexed, self._disk, self._prepare = indexed, Disk(indexed.roots), cache(prepare_folder)
        self._staying = {_absolute(copy.path) for copy in copies if not copy.keeper}
        self._staying |= {_absolute(copy.keeper) for copy in copies if copy.keeper}
        pairs = {_absolute(copy.path): _absolute(copy.keeper) for copy in copies if copy.keeper}
        self.spare = {
            path: keeper
            for path, keeper in pairs.items()
            if not (path in self._staying or path.startswith(folder))
        }

    def move_family(self, paths: list[bytes]) -> list[Transfer]:
        """Move spare pictures that share a stem, and their companions."""
        keepers, failures = {}, []
        for path in paths:
            file, keeper = self._file(path), self._file(self.spare[path])
            if not (file and keeper and still_holds(file, keeper)):
                failures.append(
                    _failed(path, f"it or its keeper {shown_one(self.spare[path])} has gone or changed")
                )
            elif why_not := objection(file, keeper):
                failures.append(_failed(path, why_not))
            else:
                keepers[file] = keeper
        if not keepers:
            return failures
        # Pictures go last: one that a kill leaves behind is still spare, but a companion would not be found again.
        files = [*self._companions(keepers), *keepers]
        try:
            return failures + self._move_all(files)
        except OSError as error:
            return failures + [_failed(file.path, str(error.strerror)) for file in keepers]

    def _file(self, path: bytes) -> File | None:
        rows = self._indexed.collection.rows_of(os.fsdecode(path))
        files = self._indexed.files(rows, self._disk).values()
        return next((file for file in files if file.path == path and not file.is_link), None)

    def _companions(self, keepers: dict[File, File]) -> list[File]:
        """The companions that go too: each has a twin beside a keeper, and no file that stays relies on it."""
        candidates = {
            companion
            for file, keeper in keepers.items()
            for companion in file.companions
            if not (companion in keepers or companion.is_link or companion.path in self._staying)
            and companion.path not in self.spare
            and companion not in keeper.companions
            and has_twin(companion, keeper)
        }
        while True:
            going = {file.name for file in (*candidates, *keepers)}
            held = {
                file
                for file in candidates
                if not going.issuperset(self._disk.listing(file.folder).owners(file.name))
                or (is_picture(file.path) and not going.issuperset(each.name for each in file.companions))
            }
            if not held:
                return sorted(candidates, key=lambda file: (is_picture(file.path), file.path))
            candidates -= held

    def _move_all(self, files: list[File]) -> list[Transfer]:
        """Move all of some files of one folder, or none."""
        moves = next(filter(self._are_free, self._places(files)))
        self.journal.record(moves)
        transfers = []
        try:
            for source, target in moves.items():
                self._prepare(os.path.dirname(target))
                transfers.append(_move(source, target))
        except OSError:
            for source, target in list(moves.items())[: len(transfers)]:
                with suppress(OSError):
                    move_file(target, source)
            raise
        return transfers

    def _places(self, files: list[File]) -> Iterator[dict[bytes, bytes]]:
        """Where some files may go: under their own names, and then under numbered ones."""
        picture = files[-1]
        path = PurePath(str(picture))
        below = os.path.join(self.journal.folder, bytes(path.relative_to(path.anchor).parent))
        for number in count(1):
            start = stem(picture.name) + (f"-{number}" if number > 1 else "")
            yield {
                file.path: os.path.normpath(os.path.join(below, renamed(file.name, picture.name, start)))
                for file in files
            }

    def _are_free(self, moves: dict[bytes, bytes]) -> bool:
        return all(
            not os.path.lexists(target)
            or (self.journal.sources.get(target) == source and is_left_over(source, target))
            for source, target in moves.items()
        )


def _checked_folder(folder: PathLike, indexed: Indexed) -> bytes:
    """The absolute path of a folder to move files into. It must be no part of what is indexed."""
    path, name = as_folder(os.path.realpath(os.fsencode(folder))), os.fspath(folder)
    if not name or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise UsageError(f"cannot move files to {name!r}: it is not a folder")
    if os.path.exists(path + JOURNAL):
        return path
    has_files = os.path.isdir(path) and bool(set(os.listdir(path)) - {SPARE_MARKER})
    in_use = has_files and path.startswith(tuple(indexed.roots))
    inside = indexed.collection.under([folder]) if has_files else None
    if (
        in_use
        or any(root.startswith(path) for root in indexed.roots)
        or (inside is not None and inside.any())
    ):
        raise UsageError(
            f"{name} holds files that are indexed, or would be; move spare files to a new folder"
        )
    return path


def _move(source: bytes, target: bytes) -> Transfer:
    if is_left_over(source, target):
        os.unlink(source)
    else:
        move_file(source, target)
    return Transfer(shown_one(source), shown_one(target), "moved")


def _remove_empty_folders(gone: Iterable[bytes], tops: list[bytes]) -> None:
    """Remove the folders that these files' going has left empty, short of `tops`."""
    for folder in sorted(set(map(os.path.dirname, gone)), reverse=True):
        with suppress(OSError):
            while folder.startswith(tuple(tops)) and as_folder(folder) not in tops:
                os.rmdir(folder)
                folder = os.path.dirname(folder)


def _absolute(path: str) -> bytes:
    return os.path.abspath(os.fsencode(path))


def _failed(path: bytes, reason: str) -> Transfer:
    return Transfer(shown_one(path), None, "failed", reason)
