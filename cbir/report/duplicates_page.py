"""The page of duplicate groups."""

from collections.abc import Sequence

from cbir.report.page import MAX_PICTURES, write_page
from cbir.report.targets import File
from cbir.report.thumbnails import kept_counts, left_out
from cbir.search.results import Group


def write_duplicates_page(groups: Sequence[Group], file: File) -> None:
    """Write one self-contained HTML page with the copies of each group side by side, the best first."""
    sizes = [len(group.copies) for group in groups]
    kept = kept_counts(sizes, MAX_PICTURES)
    shown = [Group(group.copies[:count]) for group, count in zip(groups, kept, strict=False)]
    write_page(
        "duplicates.html",
        file,
        [path for group in shown for path in group.paths],
        groups=shown,
        total=len(groups),
        spare=[copy for group in groups for copy in group.copies[1:]],
        note=left_out([("groups", len(shown), len(groups)), ("files", sum(kept), sum(sizes))], MAX_PICTURES),
    )
