"""The limits that Linux's control groups put on this process, as a container or a batch system sets them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


@cache
def cpu_quota() -> float:
    """How many cores' worth of time this process may use, or infinity."""
    least = math.inf
    for folder, version in _groups("cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # Without a quota, the file is missing or says "max" or -1.
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0:
                least = min(least, quota / period)
    return least


def memory_limit() -> float:
    """How many bytes this process and its children may take, or infinity."""
    least = math.inf
    for folder, version in _groups("memory"):
        with suppress(OSError, ValueError):  # Without a limit, the file is missing or says "max".
            name = "memory.max" if version == 2 else "memory.limit_in_bytes"
            least = min(least, int((folder / name).read_text()))
    return least


def _groups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folder and version of our group and of each above it, since all their limits hold."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, path = _GROUPS / controller if controllers else _GROUPS, Path(group.lstrip("/"))
                yield from ((root / each, 1 if controllers else 2) for each in (path, *path.parents))
