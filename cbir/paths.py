"""Converting between the paths that users type and see, and the absolute bytes that an index keeps."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar, cast

PathLike = str | os.PathLike[str]
T = TypeVar("T", bound=PathLike)

DEFAULT_INDEX = "cbir.h5"
SEP = os.fsencode(os.sep)
NAMES = b"<name>" + SEP
"""The prefix of a name: a row with no file, such as the imported ID `sku-1`. No absolute path starts with it."""


def index_path(given: PathLike | None) -> str:
    """The index that was named, or else the default one."""
    return os.fspath(given) if given is not None else os.environ.get("CBIR_INDEX") or DEFAULT_INDEX


def index_to_read(given: PathLike | None) -> str:
    """`index_path` for a command that only reads: the default is also looked for in the folders above."""
    if (path := index_path(given)) != DEFAULT_INDEX or given is not None or os.path.exists(path):
        return path
    return next((str(found) for folder in Path.cwd().parents if (found := folder / path).is_file()), path)


def as_list(one_or_many: T | Iterable[T]) -> list[T]:
    """A list, from an argument that takes one name or several."""
    return [cast(T, one_or_many)] if isinstance(one_or_many, str | os.PathLike) else list(one_or_many)


def located(paths: Iterable[PathLike]) -> Iterator[bytes]:
    """Absolute paths with their folders' links resolved. A file that is itself a link keeps its name."""
    real: dict[bytes, bytes] = {}
    for path in map(os.fsencode, paths):
        folder, slash, name = path.replace(b"/", SEP).rpartition(SEP)  # Windows takes both.
        folder += slash
        if folder not in real:
            real[folder] = os.path.join(os.path.realpath(folder), b"")
        yield real[folder] + name


def as_folder(path: bytes) -> bytes:
    """`path` with a closing separator, so that it is a prefix of what lies in it and of nothing else."""
    return os.path.join(path, b"")


def folder_of(path: bytes) -> bytes:
    """The folder that holds an absolute path, with its closing separator."""
    return path[: path.rindex(SEP) + 1]


def outermost(folders: Iterable[bytes]) -> list[bytes]:
    """The folders that lie inside no other, sorted."""
    kept: list[bytes] = []
    for folder in sorted(set(folders)):
        if not (kept and folder.startswith(kept[-1])):
            kept.append(folder)
    return kept


def spellings(name: bytes) -> list[bytes]:
    """The keys that a typed name may be stored under: as typed, or as a path, which is how format 2 stored names."""
    return [NAMES + each for each in dict.fromkeys([name, os.path.normpath(name), os.path.abspath(name)])]


def shown(paths: Iterable[bytes]) -> list[str]:
    """Rows as results give them: a path relative if it lies below the current folder, and a name as it is."""
    here = as_folder(os.getcwdb())
    # Decoding them all at once is quicker than one by one. A path that starts with a dash would be taken for an
    # option by the next command.
    joined = b"\0".join([b"", *(path.removeprefix(here) or b"." for path in paths)])
    joined = joined.replace(b"\0-", b"\0." + SEP + b"-").replace(b"\0" + NAMES, b"\0")
    return os.fsdecode(joined).split("\0")[1:]


def shown_one(path: bytes) -> str:
    return shown([path])[0]
