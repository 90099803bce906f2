"""Writing a file so that a failure leaves the old one as it was, and so that it is no more readable than it was."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cbir.errors import CbirError

_log = logging.getLogger("cbir")


@dataclass(frozen=True)
class Guarded(os.PathLike[str]):
    """An output path with a limit on its permissions: `replacing` gives the file only bits that are in `audience`."""

    path: str
    audience: int

    def __fspath__(self) -> str:
        return self.path


@contextmanager
def replacing(file: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path with the same suffix, and rename it over `file` if the block succeeds."""
    target = Path(os.path.realpath(file))
    temporary = target.parent / f".cbir-{os.getpid()}{Path(file).suffix}"
    if target.exists() and not target.is_file():
        raise CbirError(f"cannot write {os.fspath(file)}: it is not a regular file")
    audience = file.audience if isinstance(file, Guarded) else 0o777
    try:
        earlier = target.stat().st_mode if target.exists() else 0o666
        temporary.unlink(missing_ok=True)
        temporary.touch(0o600 | (0o066 & earlier & audience), exist_ok=False)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise CbirError(f"cannot write {os.fspath(file)}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    if earlier & ~audience & (stat.S_IRGRP | stat.S_IROTH):
        whom = "you and your group" if audience & stat.S_IRGRP else "you"
        _log.warning("not everyone may read the index, so only %s may read %s", whom, os.fspath(file))
