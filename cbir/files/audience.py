"""Permissions for an index, report or export, which must be no more readable than the photos that it describes."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from cbir.files.status import status_of
from cbir.paths import PathLike, as_folder

if TYPE_CHECKING:  # Opening an index needs this module, but walks no folder.
    from cbir.files.inventory import Inventory

EVERYONE, GROUP, OWNER = 0o777, 0o770, 0o700
"""The permission bits that an index may have."""


def audience(inventory: "Inventory", home: bytes) -> int:
    """The permission bits that make a new file in the folder `home` no more readable than an inventory's files.

    A folder above both the photos and the new file restricts both equally, and so is ignored.
    """
    listed = {above.real: above.status for folder in inventory.folders for above in folder.lineage()}
    targets = (os.path.realpath(link) for folder in inventory.folders for link in folder.links)
    folders = {*listed, *(as_folder(os.path.dirname(target)) for target in targets)}
    return _allowed(inventory.restricted, _on_the_way(folders, home, listed), home)


def audience_of(files: Sequence[PathLike], new: PathLike) -> int:
    """`audience` for a `new` file that is made from some others, such as indexes."""
    home, *folders = (
        as_folder(os.path.dirname(os.path.realpath(os.fsencode(each)))) for each in (new, *files)
    )
    statuses = [status_of(os.fsencode(file)) for file in files]
    if not all(statuses):
        return OWNER
    restricted = [
        (each.st_mode, each.st_gid) for each in statuses if each and not each.st_mode & stat.S_IROTH
    ]
    return _allowed(restricted, _on_the_way(set(folders), home, {}), home)


def _allowed(restricted: Iterable[tuple[int, int]], folders: Iterable[os.stat_result], home: bytes) -> int:
    """The bits allowed, given the mode and group of each file that is not world-readable, and the folders above."""
    if os.name == "nt":  # Windows has access lists, which a new file takes from its folder.
        return EVERYONE
    status = status_of(home)
    our_group = status.st_gid if status and status.st_mode & stat.S_ISGID else os.getegid()
    limits = [(mode & stat.S_IRGRP, group) for mode, group in restricted]
    limits += [
        (each.st_mode & stat.S_IXGRP, each.st_gid) for each in folders if not each.st_mode & stat.S_IXOTH
    ]
    if not limits:
        return EVERYONE
    return GROUP if all(group_may and group == our_group for group_may, group in limits) else OWNER


def _on_the_way(
    folders: set[bytes], home: bytes, known: Mapping[bytes, os.stat_result | None]
) -> Iterator[os.stat_result]:
    """The status of some folders and of those above them, other than those on the way to `home`."""
    waiting, seen, home = set(folders), set(), as_folder(home)
    while waiting:
        seen.add(path := waiting.pop())
        if not home.startswith(path) and (status := known.get(path) or status_of(path)):
            yield status
            waiting |= {as_folder(os.path.dirname(path[:-1]))} - seen
