"""The page of duplicate groups, whose tick boxes compose a list of files to set aside."""

import os
from collections.abc import Sequence

from cbir.copies.folders import folder_overlaps
from cbir.copies.results import Group
from cbir.paths import PathLike
from cbir.report.page import MAX_PICTURES, write_page
from cbir.report.thumbnails import Details, kept_counts, left_out


def write_duplicates_page(
    groups: Sequence[Group], file: PathLike, *, bursts: bool = False, details: Details = None
) -> None:
    """Write one self-contained HTML page with the files of each group side by side, the one to keep first.

    With `bursts`, the groups are shown as shots of one moment.
    """
    sizes = [len(group.copies) for group in groups]
    kept = kept_counts(sizes, MAX_PICTURES)
    shown = [Group(group.copies[:count]) for group, count in zip(groups, kept, strict=False)]
    copies = [copy for group in groups for copy in group.copies]
    write_page(
        "duplicates.html",
        file,
        [path for group in shown for path in group.paths],
        groups=shown,
        total=len(groups),
        bursts=bursts,
        details=details,
        overlaps=folder_overlaps(groups),
        spare=[copy for copy in copies if copy.status == "spare"],
        similar=[copy for copy in copies if copy.status == "similar"],
        path_bytes=_path_bytes,
        note=left_out([("groups", len(shown), len(groups)), ("files", sum(kept), sum(sizes))], MAX_PICTURES),
    )


def _path_bytes(path: str) -> str:
    """An absolute path in hexadecimal, which HTML carries exactly, whatever bytes the name has."""
    return os.fsencode(os.path.join(os.getcwd(), path)).hex()
