"""Between the paths that users type and see, and the absolute bytes that an index keeps."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar, cast

PathLike = str | os.PathLike[str]
T = TypeVar("T", bound=PathLike)


def index_path(given: PathLike | None) -> str:
    """The index that was named, or else the default one."""
    return os.fspath(given) if given is not None else os.environ.get("CBIR_INDEX") or "cbir.h5"


def listed(one_or_many: T | Iterable[T]) -> list[T]:
    """A list, from an argument that takes one name or several."""
    return [cast(T, one_or_many)] if isinstance(one_or_many, str | os.PathLike) else list(one_or_many)


def located(paths: Iterable[PathLike]) -> Iterator[bytes]:
    """Absolute paths with their folders' links resolved. A file that is itself a link keeps its name."""
    separator = os.fsencode(os.sep)
    real: dict[bytes, bytes] = {}
    for path in map(os.fsencode, paths):
        folder, slash, name = path.replace(b"/", separator).rpartition(separator)  # Windows takes both.
        folder += slash
        if folder not in real:
            real[folder] = os.path.join(os.path.realpath(folder), b"")
        yield real[folder] + name


def shown(paths: Iterable[bytes]) -> list[str]:
    """Absolute paths as results give them: relative where they lie below the current folder."""
    here = os.path.join(os.getcwdb(), b"")
    # Decoding them all at once is quicker than one by one.
    joined = b"\0".join([path.removeprefix(here) or b"." for path in paths])
    names = os.fsdecode(joined).split("\0") if joined else []
    # A name that starts with a dash would be taken for an option by the next command.
    return [os.path.join(os.curdir, name) if name[0] == "-" else name for name in names]


def shown_one(path: bytes) -> str:
    return shown([path])[0]
