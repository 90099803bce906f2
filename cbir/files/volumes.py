"""Volumes: the files that were last seen together, on one drive and below one named folder.

An index also remembers the identity of each volume's folders. `presence` uses both to tell a deleted file from an
unplugged drive.
"""

import os
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from cbir.arrays import Array, Ints
from cbir.files.status import lasting_inode

if TYPE_CHECKING:  # Opening an index needs this module, but walks no folder.
    from cbir.files.inventory import Inventory

FOLDER = np.dtype([("volume", "<u8"), ("identity", "<u8")])
NO_FOLDERS = np.empty(0, FOLDER)


def folder_identity(path: bytes, status: os.stat_result) -> int:
    """A number that tells this folder from a bare mount point or another drive's folder at its path; 0 if unknown."""
    if not (inode := lasting_inode(status)):
        return 0
    try:
        drive = os.statvfs(path).f_fsid if hasattr(os, "statvfs") else ~status.st_dev
    except OSError:
        return 0
    # Every drive's top folder has the same inode number, so it takes the drive's own ID to tell two apart. Some
    # file systems have none, and report the number of the device instead.
    if drive in (0, status.st_dev) and os.path.ismount(path):
        return 0
    return xxh3_64_intdigest(b"%b %x %x" % (path, drive, inode))


def number_volumes(inventory: "Inventory", records: Array, inherited: Ints) -> Array:
    """Replace the group numbers in an inventory's `records` by volume numbers. Gives the volumes' `FOLDER` list.

    `inherited` is the old volume of each unchanged file, or -1. A group keeps its files' old number, so that it
    still shares a volume with the old rows that are out of reach.
    """
    groups = records["volume"]
    numbers: dict[int, int] = {}
    for group, volume in _first_of_each(groups[inherited >= 0], inherited[inherited >= 0]):
        if volume not in numbers.values():
            numbers[group] = volume
    for group, stamp in _first_of_each(groups, records["stamp"]):
        # New numbers are hashes, so that indexes which are merged later have none in common.
        numbers.setdefault(group, xxh32_intdigest(b"%x %x" % (stamp, group)))
    records["volume"] = np.array([numbers.get(group, 0) for group in inventory.drives.values()])[groups]

    devices = [device for _, device in inventory.drives]
    seen = {
        (numbers[group], above)
        for folder, its_groups in inventory.folders.items()
        for above in folder.lineage()
        for group in its_groups
        if group in numbers and above.status.st_dev == devices[group]
    }
    pairs = {(volume, folder_identity(folder.path, folder.status)) for volume, folder in seen}
    return np.array(sorted(pair for pair in pairs if pair[1]), FOLDER)


def _first_of_each(groups: Ints, values: Ints) -> list[tuple[int, int]]:
    """Each group, and the value at its first place."""
    changes = np.flatnonzero(np.diff(groups, prepend=-1))  # Neighbours nearly always share a group.
    distinct, first = np.unique(groups[changes], return_index=True)
    return list(zip(distinct.tolist(), values[changes[first]].tolist(), strict=True))
