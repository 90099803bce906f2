"""Whether two paths lead to two files, or may be one file seen twice: by a link, or through a second mount."""

import os
from functools import cached_property
from typing import NamedTuple

from cbir.copies.companions import folded

_DISKS = frozenset(
    "apfs bcachefs btrfs cd9660 exfat ext2 ext3 ext4 f2fs fat fat32 fuseblk hfs hfsplus iso9660 jfs msdos ntfs "  # noqa: SIM905
    "ntfs3 refs tmpfs udf ufs vfat xfs zfs".split()
)
"""File systems that hold their files themselves, and so are no view of another."""
_TRUE_CHANGE_TIMES = _DISKS | {"9p", "cifs", "nfs", "nfs4", "overlay", "smb3", "smbfs", "virtiofs"}
"""Those that report a file's own change time. sshfs and rclone give its modification time in its place."""

_SECOND = 10**9
_COARSEST_CLOCK = 2 * _SECOND  # FAT's.
_TIME_ZONE_STEP = 15 * 60 * _SECOND


class _Mount(NamedTuple):
    point: bytes
    kind: str


class Mounts:
    """The file systems of this machine. They are listed only once two files lie on different ones."""

    def __init__(self) -> None:
        self._of_folder: dict[bytes, _Mount] = {}

    def are_two_files(self, one: bytes, ours: os.stat_result, other: bytes, theirs: os.stat_result) -> bool:
        """Whether something proves that two paths, each given with its status, lead to different files."""
        if ours.st_size != theirs.st_size:
            return True
        if ours.st_dev == theirs.st_dev and ours.st_ino:
            return ours.st_ino != theirs.st_ino
        if _differ_in_any_time_zone(ours.st_mtime_ns, theirs.st_mtime_ns):
            return True
        here, there = self._mount(one, ours), self._mount(other, theirs)
        kinds = {here.kind, there.kind}
        if kinds <= _DISKS and here != there:
            return True
        if kinds <= _TRUE_CHANGE_TIMES:  # No copy inherits a file's change time.
            return _differ(ours.st_ctime_ns, theirs.st_ctime_ns)
        # A mount shows some folder of another file system, so one file's path below it ends its other path.
        first, second = _below(one, here.point), _below(other, there.point)
        return not (first.endswith(second) or second.endswith(first))

    def _mount(self, path: bytes, status: os.stat_result) -> _Mount:
        folder = os.path.dirname(path)
        if folder not in self._of_folder:
            point = os.path.realpath(folder)
            while point not in self._kinds and _device(parent := os.path.dirname(point)) == status.st_dev:
                if parent == point:
                    break
                point = parent
            # Each subvolume of Btrfs has a device number of its own, and counts as a file system of unknown kind.
            self._of_folder[folder] = _Mount(point, self._kinds.get(point, ""))
        return self._of_folder[folder]

    @cached_property
    def _kinds(self) -> dict[bytes, str]:
        import psutil

        return {
            os.fsencode(each.mountpoint): each.fstype.lower() for each in psutil.disk_partitions(all=True)
        }


def _device(folder: bytes) -> int | None:
    try:
        return os.stat(folder).st_dev
    except OSError:
        return None


def _below(path: bytes, point: bytes) -> str:
    """A file's path below its mount point, with a separator in front."""
    return os.sep + folded(os.fsdecode(os.path.relpath(os.path.realpath(path), point)))


def _differ(one: int, other: int) -> bool:
    """Whether two times in nanoseconds differ by more than a protocol or a coarse clock would round them."""
    is_precise = one % (_SECOND // 100) and other % (_SECOND // 100)
    return abs(one - other) > (1000 if is_precise else _COARSEST_CLOCK)


def _differ_in_any_time_zone(one: int, other: int) -> bool:
    gap = abs(one - other)
    return (
        gap > 26 * 3600 * _SECOND
        or _COARSEST_CLOCK < gap % _TIME_ZONE_STEP < _TIME_ZONE_STEP - _COARSEST_CLOCK
    )
