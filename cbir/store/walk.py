"""Listing the picture files below some folders, by name alone. Every command that takes a folder uses this."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator

from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.store.catalogue import SEP, as_folder, outermost
from cbir.store.contents import Scope

_CLUTTER = {b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"$recycle.bin", b"recycler", b"recycled"}
_CLUTTER |= {b"__macosx", b"system volume information", b"lost+found"}
_COMMONEST = b".jpg", b".JPG", b".png", b".HEIC"  # These need no closer look at their suffix.
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Walk:
    """One pass through the folders of a scope. It leaves out hidden files, and whatever the scope excludes.

    Attributes:
        tops: The folders from which it has descended: the scope's outermost ones, and links to others.
        unreadable: The folders that could not be listed, and why.
        unsupported: How many files there were of each known type that is not read.
    """

    def __init__(self, scope: Scope) -> None:
        self.tops: list[bytes] = []
        self.unreadable: dict[bytes, str] = {}
        self.unsupported: Counter[str] = Counter()
        self._scope = scope
        self._patterns = [(_compile_glob(glob), exempt) for glob, exempt in scope.excludes]
        self._leaves_out = bool(scope.excludes or scope.forgotten)
        self._visited: set[tuple[int, int]] = set()

    def rounds(self) -> Iterator[Iterator[list[bytes]]]:
        """The pictures' paths, in rounds. Each round gives lists of paths, and is in path order as a whole.

        The first round follows no link to a folder, and each later one follows those that the last one met.
        So a folder is listed once, and by its real name if the walk reaches that. Finish a round before the next.
        """
        real = [folder for folder in self._scope.folders if as_folder(os.path.realpath(folder)) == folder]
        for waiting in real, [folder for folder in self._scope.folders if folder not in real]:
            while tops := outermost(waiting):
                waiting = list(set(waiting).difference(tops))
                self.tops += tops
                yield (paths for top in tops for paths in self._descend(top, waiting))

    def is_excluded(self, path: bytes) -> bool:
        """Whether the scope leaves out a path, or the place in its folders that the path leads to by links."""
        if not self._leaves_out:
            return False
        real = os.path.realpath(path)
        return self._is_below_left_out(path) or (
            real != path and real.startswith(self._scope.folders) and self._is_below_left_out(real)
        )

    def is_picture(self, name: bytes) -> bool:
        """Whether a file's suffix is that of a supported format. Those of unsupported ones are counted."""
        stem, _, suffix = name.rpartition(b".")
        suffix = suffix.lower()
        if stem and suffix in UNSUPPORTED:
            self.unsupported[suffix.decode()] += 1
        return bool(stem) and suffix in SUPPORTED

    def _descend(self, top: bytes, linked: list[bytes]) -> Iterator[list[bytes]]:
        """The pictures below `top` in path order, a list at a time. A folder sorts with its closing separator."""
        stack = [self._list(top, linked)]
        while stack:
            run: list[bytes] = []
            for path in stack[-1]:
                if path.endswith(SEP):
                    stack.append(self._list(path, linked))
                    break
                run.append(path)
            else:
                stack.pop()
            yield run

    def _list(self, folder: bytes, linked: list[bytes]) -> Iterator[bytes]:
        """A folder's pictures and subfolders, sorted. Links to folders are added to `linked` instead."""
        paths = []
        try:
            status = os.stat(folder)
            if status.st_ino and (status.st_dev, status.st_ino) in self._visited:
                return iter(())
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as entries:
                for entry in entries:
                    name, path = entry.name, entry.path
                    if name.startswith(b".") or (self._leaves_out and self._is_left_out(path)):
                        continue
                    is_link = entry.is_symlink()
                    if is_link and self.is_excluded(path):
                        continue
                    if is_link and not os.path.isfile(path):
                        if not os.path.isdir(path) and self.is_picture(name):
                            paths.append(path)  # It dangles, and will be named as unreadable.
                        elif not _leads_up(path):
                            linked.append(path + SEP)
                    elif entry.is_dir():
                        if name.lower() not in _CLUTTER:
                            paths.append(path + SEP)
                    elif name.endswith(_COMMONEST) or self.is_picture(name):
                        paths.append(path)
        except NotADirectoryError:
            return iter(())
        except OSError as error:
            self.unreadable[folder] = str(error.strerror)
            return iter(())
        return iter(sorted(paths))

    def _is_below_left_out(self, path: bytes) -> bool:
        """Whether the scope leaves out `path` or a folder above it, short of the folders that were named."""
        while path.rstrip(SEP) + SEP not in self._scope.folders:
            if self._is_left_out(path):
                return True
            path, child = os.path.dirname(path), path
            if path == child:
                break
        return False

    def _is_left_out(self, path: bytes) -> bool:
        """Whether `path` itself is a forgotten folder, or matches a glob that applies there."""
        if path + SEP in self._scope.forgotten:
            return True
        text = os.fsdecode(b"/" + path.replace(SEP, b"/"))
        for pattern, exempt in self._patterns:
            if pattern.search(text):
                folder = self._scope.innermost(path)
                if not (folder in exempt if folder else path.startswith(exempt)):
                    return True
        return False


def _leads_up(link: bytes) -> bool:
    """Whether a link leads to a folder above itself. That is a loop, and a way to everything beside the roots."""
    return as_folder(os.path.realpath(os.path.dirname(link))).startswith(as_folder(os.path.realpath(link)))


def _compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to search a path for: it finds the glob in the last names of the path, in any letter case.

    Only `**` crosses folders. If `*` did, `*old*` would leave out all that lies anywhere below `/home/harold`.
    """
    glob = glob.replace(os.sep, "/").rstrip("/").removeprefix("./")
    tokens = re.findall(r"\*\*/?|\[!?.[^]]*\]|.", glob, re.DOTALL)
    # fnmatch closes each translation with a two-character anchor.
    translated = "".join(_WILDCARDS.get(token) or fnmatch.translate(token)[:-2] for token in tokens)
    return re.compile(f"/{translated}\\Z", re.IGNORECASE | re.DOTALL)
