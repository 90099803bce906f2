"""Replacing an index whole: lock it, write a new file, sync that, and rename it over the old one."""

import errno
import gc
import logging
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cbir.errors import CbirError
from cbir.files.audience import EVERYONE, OWNER
from cbir.files.status import last_change, status_of
from cbir.paths import PathLike
from cbir.store.contents import Contents, Coverage
from cbir.store.reader import read_index
from cbir.store.writer import Draft, write_file

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL
_READER_SECONDS = 10  # How long to wait, on Windows, for other programs to close the index.
_DRAFTS = "next-index"
_log = logging.getLogger("cbir")


class Publisher:
    """The only writer of an index. Get one from `publishing`.

    Attributes:
        path: The index, with links resolved.
        checkpoint_dir: The folder beside it that holds unfinished work.
        afterwards: What to do once the new index is in place.
    """

    def __init__(self, index: PathLike, held: ExitStack) -> None:
        self.name, self.path, self._held = os.fspath(index), Path(os.path.realpath(index)), held
        self.checkpoint_dir = self.path.with_name(self.path.name + ".checkpoint")
        self.afterwards: Callable[[], None] = lambda: None
        # The lock file is never deleted, or two writers could each lock a different one.
        self._lock_file = self.path.with_name(f".{self.path.name}.lock")
        self._draft = self.checkpoint_dir / f"{_DRAFTS}-{os.urandom(4).hex()}"
        self._is_locked, self._has_draft = False, False
        self._version_read, self._audience = self._version(), EVERYONE

    @property
    def home(self) -> bytes:
        return os.fsencode(self.path.parent)

    def read(self) -> Contents:
        """What the index holds now, which is nothing if it does not exist. Any other file is an error."""
        if self._lock_file.exists():
            self.lock()
        if not self.path.exists():
            return Contents()
        contents = read_index(self.name)
        self._audience = contents.coverage.audience
        return contents

    def lock(self) -> None:
        """Keep other writers out. Call it after checking the input, so that a refused command leaves no lock file."""
        from filelock import FileLock, Timeout

        if self._is_locked:
            return
        is_first = not self._lock_file.exists()
        try:
            # Wait a second, since the workers of a writer that was just killed may still hold the lock.
            self._held.enter_context(FileLock(self._lock_file, timeout=1, fallback_to_soft=False))
        except Timeout:
            raise self._busy() from None
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            _log.warning("the file system of %s has no locks, so run one cbir at a time on it", self.name)
        else:
            for abandoned in self.checkpoint_dir.glob(f"{_DRAFTS}*"):
                abandoned.unlink()
        if is_first and self._version() != self._version_read:
            raise self._busy()
        self._is_locked = True

    def write(self, rows: Draft, set_aside: Draft, coverage: Coverage) -> None:
        """Write the next index beside the old one. It replaces the old one when the `publishing` block ends."""
        self.lock()
        self.checkpoint_dir.mkdir(OWNER, exist_ok=True)
        with open(self._draft, "w+b") as file:
            write_file(file, self.home, rows, set_aside, coverage)
            file.flush()
            sync(file.fileno())
        self._set_permissions(coverage.audience)
        self._has_draft = True

    def _set_permissions(self, audience: int) -> None:
        """Give the draft the old file's permissions, narrowed if the photos have become more private since then."""
        mode = stat.S_IMODE((self.path if self.path.exists() else self._draft).stat().st_mode)
        if (allowed := mode & ~(self._audience & ~audience)) != mode:
            whom = "you" if audience == OWNER else "you and your group"
            _log.warning("not everyone may read these photos, so only %s may read %s", whom, self.name)
        with suppress(PermissionError):  # FAT and some network drives have no permissions to set.
            self._draft.chmod(allowed)

    def _publish(self) -> None:
        if os.name == "nt":
            gc.collect()  # Windows neither replaces nor deletes a file that any array still maps.
        if self._has_draft:
            self._rename()
            with suppress(OSError):  # Not every system can sync a folder.
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    sync(folder)
                finally:
                    os.close(folder)
        self.afterwards()

    def _rename(self) -> None:
        deadline = time.monotonic() + _READER_SECONDS
        while True:
            try:
                self._draft.replace(self.path)
                return
            except PermissionError as error:
                if getattr(error, "winerror", None) is None:
                    raise
                if time.monotonic() > deadline:
                    raise CbirError(
                        f"cannot replace {self.name} while another program has it open; "
                        "finished work is kept, so close that program and run this again"
                    ) from error
                time.sleep(0.1)

    def _tidy(self) -> None:
        if self._is_locked:
            with suppress(OSError):
                self._draft.unlink(missing_ok=True)
                self.checkpoint_dir.rmdir()

    def _version(self) -> tuple[int, int, int] | None:
        return (status := status_of(os.fsencode(self.path))) and last_change(status)

    def _busy(self) -> CbirError:
        return CbirError(f"another cbir is writing {self.name} and holds its lock; try again when it ends")


@contextmanager
def publishing(index: PathLike) -> Iterator[Publisher]:
    """Publish what the block writes. Before it ends, the block must drop its references to the old index."""
    try:
        with ExitStack() as held:
            publisher = Publisher(index, held)
            name, path = publisher.name, publisher.path
            if not path.parent.is_dir():
                raise CbirError(f"cannot write {name}: there is no folder {path.parent}")
            if path.exists() and not os.access(path, os.W_OK):  # A rename would ignore the permissions.
                raise CbirError(f"cannot write {name}: it is read-only; allow writing, or work on a copy")
            try:
                yield publisher
                publisher._publish()
            finally:
                publisher._tidy()
    except OSError as error:
        raise CbirError(
            f"cannot write {os.fspath(index)}: {error.strerror or error}; "
            "finished work is kept, so fix that and run this again"
        ) from error


def sync(descriptor: int) -> None:
    """Get what has been written to a file onto the disk itself."""
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Network drives lack the stronger call.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
