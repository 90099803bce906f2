"""`diff --copy-to`: copying new photos and videos, with their companions, into one folder."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from cbir.copies.companions import folded, renamed, stem
from cbir.copies.files import Disk, File
from cbir.copies.results import Finding, Transfer
from cbir.copies.transfer import copy_file, prepare_folder
from cbir.errors import UsageError
from cbir.files.walk import is_picture
from cbir.paths import PathLike, located, shown_one
from cbir.progress import progress_bar


def copy_new(findings: Iterable[Finding], folder: PathLike, *, progress: bool = False) -> list[Transfer]:
    """Copy the files that `Index.diff` found to be new into a folder, with their companions and their times.

    Nothing is overwritten: where a name is taken, a picture and its companions get a number. A file that the folder
    already holds is not copied again, whether or not it has been indexed.
    """
    if not os.fspath(folder) or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise UsageError(f"cannot copy files to {os.fspath(folder)!r}: it is not a folder")
    paths = list(located(finding.path for finding in findings if finding.status == "new"))
    if not paths:
        return []
    disk = Disk()
    target = _Target(os.path.realpath(os.fsencode(folder)), disk)
    transfers: dict[bytes, Transfer] = {}
    with progress_bar(len(paths), "files", progress) as advance:
        for path in sorted(paths, key=lambda path: not is_picture(path)):  # A picture takes its video along.
            try:
                if path not in transfers:
                    transfers |= target.receive(_family(disk.file(path)))
            except OSError as error:
                transfers[path] = Transfer(shown_one(path), None, "failed", error.strerror)
            advance(1)
    return list(transfers.values())


def _family(file: File) -> list[File]:
    """A file, then its companions and theirs."""
    further = (each for companion in file.companions for each in companion.companions)
    return list(dict.fromkeys([file, *file.companions, *further]))


class _Target:
    """The folder that is copied into, and the files that it holds so far."""

    def __init__(self, folder: bytes, disk: Disk) -> None:
        prepare_folder(folder)
        self._folder, self._disk = folder, disk
        self._files: dict[bytes, File] = {}
        self._by_length = defaultdict[int, list[File]](list)
        self._by_start = defaultdict[str, list[bytes]](list)  # `a.jpg.xmp` is under `a`, `a.jpg` and itself.
        for name in sorted(os.listdir(folder)):
            self._add(name)

    def receive(self, family: list[File]) -> dict[bytes, Transfer]:
        """Copy those of a picture and its companions that are not here yet, all under one stem."""
        places = next(filter(None, self._plans(family)))
        transfers = {}
        for file in reversed(
            family
        ):  # The picture comes last, so that it is never seen without its companions.
            path = os.path.join(self._folder, places[file])
            try:
                if not (is_there := self._holds(places[file], file)):
                    copy_file(file.path, path)
                    self._add(places[file])
                status, reason = "present" if is_there else "copied", None
                if lost := file.attributes.missing_from(self._disk.file(path).attributes):
                    status, reason = (
                        "failed",
                        f"{shown_one(path)} has its bytes, but lacks its {', '.join(lost)}",
                    )
                transfers[file.path] = Transfer(str(file), shown_one(path), status, reason)
            except OSError as error:
                transfers[file.path] = Transfer(str(file), None, "failed", error.strerror)
        return dict(reversed(transfers.items()))

    def _plans(self, family: list[File]) -> Iterator[dict[File, bytes] | None]:
        """A name for each file, under one stem after another. None where a stem belongs to other files."""
        first = family[0]
        suffix = os.path.splitext(first.name)[1].lower()
        alike = (
            file
            for file in self._by_length.get(first.status.st_size, ())
            if file.name.lower().endswith(suffix)
        )
        equal = filter(first.has_same_bytes, alike)
        plans = filter(None, (self._plan(family, stem(file.name)) for file in equal))
        yield min(
            plans, key=lambda plan: sum(name not in self._files for name in plan.values()), default=None
        )
        for number in count(1):
            start = stem(first.name) + (f"-{number}" if number > 1 else "")
            plan = self._plan(family, start)
            # A stranger with this stem, such as another camera's RAW, would become a companion.
            yield plan if plan and set(self._by_start.get(folded(start), ())) <= set(plan.values()) else None

    def _plan(self, family: list[File], start: str) -> dict[File, bytes] | None:
        """For each file, the name with this stem that already has its bytes, or else a free one."""
        plan = {}
        for file in family:
            name = renamed(file.name, family[0].name, start)
            suffix = os.path.splitext(name)[1].lower()
            namesakes = self._by_start.get(folded(os.fsdecode(name)), [])
            alike = [*namesakes, *self._by_start.get(folded(start), ())]
            held = (each for each in alike if each.lower().endswith(suffix) and self._holds(each, file))
            if there := next(held, None):
                plan[file] = there
            elif any(folded(os.fsdecode(each)) == folded(os.fsdecode(name)) for each in namesakes):
                return None
            else:
                plan[file] = name
        return plan

    def _holds(self, name: bytes, file: File) -> bool:
        """Whether the file of this name is no link, and has another's bytes."""
        return name in self._files and self._files[name].has_same_bytes(file)

    def _add(self, name: bytes) -> None:
        parts = folded(os.fsdecode(name)).split(".")
        for length in range(1, len(parts) + 1):
            self._by_start[".".join(parts[:length])].append(name)
        if os.path.isfile(path := os.path.join(self._folder, name)) and not os.path.islink(path):
            file = self._files[name] = self._disk.file(path)
            self._by_length[file.status.st_size].append(file)
