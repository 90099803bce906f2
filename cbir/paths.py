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
        folder, slash, name = path.rpartition(separator)
        folder += slash
        if folder not in real:
            real[folder] = os.path.join(os.path.realpath(folder), b"")
        yield real[folder] + name


def shown(paths: Iterable[bytes]) -> list[str]:
    """Absolute paths as results give them: relative where they lie below the current folder."""
    here = os.path.join(os.getcwdb(), b"")
    joined = b"\0".join(
        [path.removeprefix(here) or b"." for path in paths]
    )  # One decoding is quicker than many.
    names = os.fsdecode(joined).split("\0") if joined else []
    return [os.path.join(os.curdir, name) if name[0] == "-" else name for name in names]  # Never an option.


def shown_one(path: bytes) -> str:
    return shown([path])[0]
