"""Writing a file so that a failure leaves the old one as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cbir.errors import CbirError


@contextmanager
def replacing(file: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path with the same suffix, and rename it over `file` if the block succeeds."""
    target = Path(os.path.realpath(file))
    temporary = target.parent / f".cbir-{os.getpid()}{Path(file).suffix}"
    if target.exists() and not target.is_file():
        raise CbirError(f"cannot write {os.fspath(file)}: it is not a regular file")
    try:
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise CbirError(f"cannot write {os.fspath(file)}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
