"""A folder of symbolic links for each group."""

import os
from itertools import count
from pathlib import Path

from cbir.analysis.groups import Grouping
from cbir.errors import CbirError
from cbir.paths import PathLike

_NUMBERED = "[0-9][0-9][0-9]*"


def link_groups(grouping: Grouping, folder: PathLike) -> int:
    """Link each picture into `folder/001`, `folder/002` and so on, and give the number of new links.

    An event's folder also has its date, as in `001 2015-06-20`. Nothing is overwritten: where a name is taken, the
    link gets a number. A folder with the links of other groups is refused, since the two would mix.
    """
    groups, top = grouping.groups, Path(folder)
    digits = max(3, len(str(len(groups))))
    wanted = {
        top / f"{number:0{digits}} {grouping.periods.get(number, [''])[0][:10]}".strip(): [
            os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)) for path in paths
        ]
        for number, paths in groups.items()
    }
    if absent := next(
        (path for paths in wanted.values() for path in paths if not os.path.isfile(path)), None
    ):
        raise CbirError(f"cannot link to {absent}: there is no such file")
    for place in top, *wanted:
        if os.path.lexists(place) and (not place.is_dir() or (place != top and place.is_symlink())):
            raise CbirError(f"cannot make the folder {place}: a file or a link has that name")
    linked = {place: _targets(place) for place in top.glob(_NUMBERED) if place.is_dir()}
    for place, targets in sorted(linked.items()):
        if targets.difference(wanted.get(place, ())):
            raise CbirError(f"{place} holds the links of other groups; remove them, or choose another folder")
    made = 0
    for place, paths in wanted.items():
        place.mkdir(parents=True, exist_ok=True)
        numbers: dict[str, int] = {}
        for path in paths:
            if path not in linked.get(place, ()):
                name = os.path.basename(path)
                numbers[name] = _link(path, place / name, numbers.get(name, 0) + 1)
                made += 1
    return made


def _targets(folder: Path) -> set[str]:
    return {os.readlink(entry) for entry in folder.iterdir() if entry.is_symlink()}


def _link(target: str, link: Path, first: int) -> int:
    """Make a link under the first free name of `a.jpg`, `a-2.jpg` and so on, and give its number."""
    for number in count(first):
        try:
            os.symlink(target, link if number == 1 else link.with_stem(f"{link.stem}-{number}"))
            break
        except FileExistsError:
            continue
    return number
