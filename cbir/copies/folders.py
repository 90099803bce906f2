"""`duplicates --folders`: how much of each folder is spare, and where its keepers are."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from cbir.copies.companions import Listing
from cbir.copies.results import Group, Overlap
from cbir.files.walk import is_picture


def folder_overlaps(groups: Iterable[Group]) -> list[Overlap]:
    """For each pair of folders, how much of one is spare beside the other. The largest overlap comes first."""
    lengths, listed = defaultdict(list), Counter[str]()
    for copy in (copy for group in groups for copy in group.copies):
        listed[_folder(copy.path)] += 1
        if copy.keeper:
            lengths[_folder(copy.path), _folder(copy.keeper)].append(copy.bytes)
    contents = cache(_contents)
    overlaps = []
    for (folder, keepers), some in lengths.items():
        pictures, others = contents(folder)
        overlaps.append(Overlap(folder, keepers, len(some), sum(some), max(pictures, listed[folder]), others))
    return sorted(overlaps, key=lambda overlap: (-overlap.spare, overlap))


def _folder(path: str) -> str:
    return os.path.join(os.path.dirname(path) or os.curdir, "")


def _contents(folder: str) -> tuple[int, int]:
    """How many pictures a folder holds, and how many other things that do not belong to them."""
    try:
        listing = Listing(os.fsencode(folder))
    except OSError:
        return 0, 0
    pictures = list(filter(is_picture, listing.files))
    companions = {name for picture in pictures for name in listing.companions(picture)}
    return len(pictures), len(listing.rest) + len(set(listing.files) - companions - set(pictures))
