"""The page of a grouping: each group's most typical pictures, or pictures from all through each event."""

from typing import NamedTuple

from cbir.analysis.groups import Grouping
from cbir.paths import PathLike
from cbir.report.page import MAX_PICTURES, fair_share, write_page
from cbir.report.thumbnails import Details

_FEWEST, _MOST = 4, 21  # Pictures for each group.


class Section(NamedTuple):
    number: int
    period: str
    shown: list[str]
    total: int


def write_groups_page(grouping: Grouping, file: PathLike, *, details: Details = None) -> None:
    """Write one self-contained HTML page. If it cannot hold every group, it keeps the largest."""
    groups = grouping.groups
    kept = dict(list(groups.items())[: MAX_PICTURES // _FEWEST])
    most = min(_MOST, fair_share([len(paths) for paths in kept.values()], MAX_PICTURES))
    sections = []
    for number, paths in kept.items():
        count = min(most, len(paths))
        if period := grouping.periods.get(number):
            spread = [paths[at * (len(paths) - 1) // max(1, count - 1)] for at in range(count)]
            sections.append(Section(number, _period(*period), spread, len(paths)))
        else:
            sections.append(Section(number, "", paths[:count], len(paths)))
    sections.sort(key=lambda section: section.period)
    write_page(
        "groups.html",
        file,
        [path for section in sections for path in section.shown],
        grouping=grouping,
        details=details,
        sections=sections,
        note=f"Showing the {len(kept):,} largest of {len(groups):,} groups." * (len(kept) < len(groups)),
    )


def _period(first: str, last: str) -> str:
    """`2015-06-20 14:03 to 18:40`."""
    start, end = (time[:16].replace("T", " ") for time in (first, last))
    return start if start == end else f"{start} to {end.removeprefix(start[:11])}"
