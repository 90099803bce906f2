"""Who may read some photos, and so who may read an index that holds their thumbnails, names and places."""

import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cbir.files.status import status_of
from cbir.paths import as_folder

if TYPE_CHECKING:  # Opening an index needs this module, but walks no folder.
    from cbir.files.inventory import Inventory

EVERYONE, GROUP, OWNER = 0o777, 0o770, 0o700
"""The permission bits that an index may have."""


def audience(inventory: "Inventory", home: bytes) -> int:
    """The permission bits for a new file in the folder `home` that only those can read who can read these files.

    A folder above both the photos and the new file guards them alike, and so does not count.
    """
    if os.name == "nt":  # Windows has access lists, which a new file takes from its folder.
        return EVERYONE
    status = os.stat(home)
    our_group = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
    limits = [(mode & stat.S_IRGRP, group) for mode, group in inventory.restricted]
    limits += [
        (folder.st_mode & stat.S_IXGRP, folder.st_gid)
        for folder in _folders(inventory, as_folder(home))
        if not folder.st_mode & stat.S_IXOTH
    ]
    if not limits:
        return EVERYONE
    return GROUP if all(group_may and group == our_group for group_may, group in limits) else OWNER


def _folders(inventory: "Inventory", home: bytes) -> Iterator[os.stat_result]:
    """The status of each folder on the way to a file, other than those on the way to `home`."""
    listed = {above.real: above.status for folder in inventory.folders for above in folder.lineage()}
    targets = (os.path.realpath(link) for folder in inventory.folders for link in folder.links)
    waiting, seen = {*listed, *(as_folder(os.path.dirname(target)) for target in targets)}, set()
    while waiting:
        seen.add(path := waiting.pop())
        if not home.startswith(path) and (status := listed.get(path) or status_of(path)):
            yield status
            waiting |= {as_folder(os.path.dirname(path[:-1]))} - seen
