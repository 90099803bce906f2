"""The folders that an index follows, and what it leaves out of them."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from cbir.paths import SEP

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Exclude(NamedTuple):
    """A glob of `--exclude`."""

    glob: str
    exempt: tuple[bytes, ...] = ()
    """Folders that it does not apply to, because they were merged in from an index that did not have it."""


class Scope(NamedTuple):
    """Where an update looks for pictures. Files outside `folders` were listed one by one."""

    folders: tuple[bytes, ...] = ()
    """In the order in which they were first indexed. They may nest."""
    excludes: tuple[Exclude, ...] = ()
    shard: tuple[int, int] = (0, 1)
    forgotten: Mapping[bytes, frozenset[int]] = MappingProxyType({})
    """The folders that `--forget` took out, each with the marks by which it is recognised after a move."""
    metadata: bool = True
    """Whether dates, places, captions and the like are read from the files."""

    @property
    def globs(self) -> list[str]:
        return [exclude.glob for exclude in self.excludes]

    def innermost(self, path: bytes) -> bytes | None:
        """The innermost of `folders` that holds a path."""
        return max(filter(path.startswith, self.folders), key=len, default=None)

    def leaves_out(self, path: bytes) -> bool:
        """Whether a path is left out, or the place that it leads to by links."""
        if not (self.excludes or self.forgotten):
            return False
        real = os.path.realpath(path)
        if real == path:
            return any(map(self.rejects, self._lineage(path)))
        # If a link leads outside the indexed folders, globs are not applied to the folders above its target.
        is_concerned = (real + SEP).startswith((*self.folders, *self.forgotten))
        typed = list(self._lineage(path))
        resolved = self._lineage(real) if is_concerned else map(os.path.realpath, typed)
        return any(map(self.rejects, [*typed, *resolved]))

    def rejects(self, path: bytes) -> bool:
        """Whether `path` itself is a forgotten folder, or matches a glob that applies there."""
        if path + SEP in self.forgotten:
            return True
        text = os.fsdecode(b"/" + path.replace(SEP, b"/"))
        for glob, exempt in self.excludes:
            if _compile_glob(glob).search(text):
                folder = self.innermost(path)
                if not (folder in exempt if folder else path.startswith(exempt)):
                    return True
        return False

    def moved(self, moves: Mapping[bytes, bytes]) -> "Scope":
        """The same scope, with everything in some folders at their new places."""

        def moved_glob(glob: str) -> str:
            for old, new in moves.items():
                for start in folder_glob(old), os.fsdecode(old):
                    if glob.startswith(start):
                        return folder_glob(new) + glob.removeprefix(start)
            return glob

        return self._replace(
            folders=moved_paths(self.folders, moves),
            excludes=tuple(Exclude(moved_glob(glob), moved_paths(its, moves)) for glob, its in self.excludes),
            forgotten=dict(zip(moved_paths(self.forgotten, moves), self.forgotten.values(), strict=True)),
        )

    def _lineage(self, path: bytes) -> Iterator[bytes]:
        """A path and the folders above it, up to but not including an indexed folder."""
        while path.rstrip(SEP) + SEP not in self.folders:
            yield path
            path, child = os.path.dirname(path), path
            if path == child:
                break


def moved_paths(paths: Iterable[bytes], moves: Mapping[bytes, bytes]) -> tuple[bytes, ...]:
    """Paths, with those in the folders that `moves` maps taken to the folders' new places."""

    def moved(path: bytes) -> bytes:
        old = path if path in moves else next(filter(path.startswith, moves), None)
        return path if old is None else moves[old] + path[len(old) :]

    return tuple(map(moved, paths))


def folder_glob(folder: bytes) -> str:
    """The start of an absolute glob that lies in `folder`."""
    import glob

    return glob.escape(os.fsdecode(folder))


@cache
def _compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to search a path for: it finds the glob in the last names of the path, in any letter case.

    Only `**` crosses folders. If `*` did, `*old*` would leave out all that lies anywhere below `/home/harold`.
    """
    glob = glob.replace(os.sep, "/").rstrip("/").removeprefix("./")
    tokens = re.findall(r"\*\*/?|\[!?.[^]]*\]|.", glob, re.DOTALL)
    # fnmatch closes each translation with a two-character anchor.
    translated = "".join(_WILDCARDS.get(token) or fnmatch.translate(token)[:-2] for token in tokens)
    return re.compile(f"/{translated}\\Z", re.IGNORECASE | re.DOTALL)
