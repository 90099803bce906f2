"""Walking folders for pictures. Files are chosen by suffix, in any letter case, and none is opened."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from cbir.files.scope import Scope
from cbir.files.status import status_of
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.paths import SEP, as_folder, outermost

SPARE_MARKER = b".cbir-spare"
"""A file that `duplicates --move-to` leaves in the folder that it fills. A walk passes over such a folder."""

_CLUTTER = {b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"$recycle.bin", b"recycler", b"recycled"}
_CLUTTER |= {b"__macosx", b"system volume information", b"lost+found"}
_COUNTED = UNSUPPORTED | set(b"7z bz2 cbr cbz gz rar tar tgz xz zip zst".split())
_COMMONEST = b".jpg", b".JPG", b".png", b".HEIC"  # These need no closer look at their suffix.


@dataclass(eq=False, slots=True)
class Folder:
    """A folder that has been listed. Its paths end with a separator."""

    path: bytes
    real: bytes
    """Its path with links resolved."""
    status: os.stat_result
    parent: "Folder | None"
    """None for a top: a folder that was named, or that a link leads to."""
    others: list[bytes] = field(default_factory=list)
    """The names of its files that are not pictures."""
    links: list[bytes] = field(default_factory=list)
    """The paths of its symbolic links, even hidden and excluded ones."""

    def lineage(self) -> list["Folder"]:
        """This folder and those above it, up to its top."""
        folders = [self]
        while parent := folders[-1].parent:
            folders.append(parent)
        return folders


Run = tuple[Folder, list[bytes]]
"""The paths of some pictures of one folder."""


def is_picture(name: bytes) -> bool:
    """Whether a file's suffix is that of a supported format."""
    return _suffix(name) in SUPPORTED


def names_a_picture(path: bytes) -> bool:
    """Whether a path has a picture's suffix and leads to a file. Only then is it preferred to a row of that name."""
    return is_picture(path) and os.path.isfile(path)


class Walk:
    """One pass through the folders of a scope. It leaves out hidden files, and whatever the scope excludes.

    It also passes over a system's trash and the folders of spare files, unless it is to go `everywhere`.

    Attributes:
        unreadable: The folders that could not be listed, and why.
        unsupported: How many videos, archives and pictures of other formats there were, by suffix.
    """

    def __init__(self, scope: Scope, *, everywhere: bool = False) -> None:
        self.unreadable: dict[bytes, str] = {}
        self.unsupported: Counter[str] = Counter()
        self._scope, self._everywhere = scope, everywhere
        self._visited: set[object] = set()

    def __iter__(self) -> Iterator[Run]:
        """Every run of pictures. Each folder has at least one, which may be empty."""
        return (run for runs in self.rounds() for run in runs)

    def folders(self) -> list[Folder]:
        """Every folder, once."""
        return list({folder: None for folder, _ in self})

    def rounds(self) -> Iterator[Iterator[Run]]:
        """The same runs in rounds, each of which is in path order. Finish a round before taking the next.

        The first round follows no link to a folder, and each later one follows those that the last one met.
        So a folder is listed once, and by its real name if the walk reaches that.
        """
        real = [folder for folder in self._scope.folders if as_folder(os.path.realpath(folder)) == folder]
        for waiting in real, [folder for folder in self._scope.folders if folder not in real]:
            while tops := outermost(waiting):
                waiting = list(set(waiting).difference(tops))
                yield (run for top in tops for run in self._descend(top, waiting))

    def sort_out(self, name: bytes) -> bool:
        """Whether a file is a picture. If it is of a known type that is not read, it is counted."""
        if (suffix := _suffix(name)) in _COUNTED:
            self.unsupported[suffix.decode()] += 1
        return suffix in SUPPORTED

    def _descend(self, top: bytes, linked: list[bytes]) -> Iterator[Run]:
        """The pictures below `top` in path order. A folder sorts with its closing separator."""
        stack = self._enter(top, as_folder(os.path.realpath(top)), None, linked)
        while stack:
            (folder, paths), run = stack[-1], []
            for path in paths:
                if path.endswith(SEP):
                    parent = None if path in self._scope.folders else folder
                    stack += self._enter(path, folder.real + path[len(folder.path) :], parent, linked)
                    break
                run.append(path)
            else:
                stack.pop()
            yield folder, run

    def _enter(
        self, path: bytes, real: bytes, parent: Folder | None, linked: list[bytes]
    ) -> list[tuple[Folder, Iterator[bytes]]]:
        """A folder with its sorted pictures and subfolders, unless it is to be passed over."""
        try:
            folder = Folder(path, real, os.stat(path), parent)
            if self._was_visited(folder):
                return []
            with os.scandir(path) as entries:
                paths = self._sorted_out(folder, entries, linked)
        except NotADirectoryError:
            return []
        except OSError as error:
            self.unreadable[path] = str(error.strerror)
            return []
        return [(folder, iter(sorted(paths)))]

    def _sorted_out(
        self, folder: Folder, entries: Iterator[os.DirEntry[bytes]], linked: list[bytes]
    ) -> list[bytes]:
        """A folder's pictures and subfolders. Its links to folders are added to `linked` instead."""
        scope, paths = self._scope, []
        has_rules = bool(scope.excludes or scope.forgotten)
        for entry in entries:
            name, path = entry.name, entry.path
            if is_link := entry.is_symlink():
                folder.links.append(path)
            if name.startswith(b"."):
                if name == SPARE_MARKER and folder.parent and not self._everywhere:
                    folder.others.clear()
                    return []
            elif has_rules and (
                scope.rejects(path)
                or (folder.real != folder.path and scope.rejects(folder.real + name))
                or (is_link and scope.leaves_out(path))
            ):
                continue
            elif is_link and os.path.isdir(path):
                if not _leads_up(path):
                    linked.append(path + SEP)
            elif is_link and not (os.path.exists(path) or is_picture(name)):
                linked.append(path + SEP)  # It may be a drive that is unplugged.
            elif entry.is_dir():
                if self._everywhere or name.lower() not in _CLUTTER:
                    paths.append(path + SEP)
            elif name.endswith(_COMMONEST) or self.sort_out(name):
                paths.append(path)
            else:
                folder.others.append(name)
        return paths

    def _was_visited(self, folder: Folder) -> bool:
        """Whether a folder has been listed before: through a link, or where it is mounted a second time."""
        inode = folder.status.st_dev, folder.status.st_ino, folder.status.st_mtime_ns
        if folder.real in self._visited:
            return True
        # Some file systems give every folder the same inode number, which then tells nothing.
        above = status_of(os.path.dirname(folder.real[:-1])) if inode in self._visited else None
        self._visited |= {folder.real, inode}
        return bool(above and (above.st_dev, above.st_ino) != inode[:2] and folder.status.st_ino)


def _suffix(name: bytes) -> bytes:
    stem, _, suffix = name.rpartition(b".")
    return suffix.lower() if stem else b""


def _leads_up(link: bytes) -> bool:
    """Whether a link leads to a folder above itself. Following it would loop, and would leave the indexed folders."""
    return as_folder(os.path.realpath(os.path.dirname(link))).startswith(as_folder(os.path.realpath(link)))
