"""Ground truth that lies in the images' own names and folders."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable

from cbir.errors import CbirError
from cbir.evaluation.truth.cases import Truth, class_cases
from cbir.search.index import Index
from cbir.text import counted

log = logging.getLogger("cbir")


def folders(index: Index) -> Truth:
    """Images in the same folder are relevant to each other."""
    places = [os.path.dirname(os.path.abspath(path)) for path in index.paths]
    distinct = set(places)
    if len(distinct) < 2:
        raise CbirError("-g folders needs a folder for each class, but all the images are in one")
    top = os.path.commonpath(list(distinct))
    labels = {place: os.path.relpath(place, top) for place in distinct}
    return Truth("folders", class_cases({row: labels[place] for row, place in enumerate(places)}))


def corel(index: Index) -> Truth:
    """Each hundred is a class: 0 to 99 and so on, or 1 to 100 in sets that count from 1."""
    numbers = _numbers(index, "corel")
    first = _first_number({*numbers.values(), *(n for n in map(_number, index.skipped) if n is not None)})
    labels = {row: str((number - first) // 100) for row, number in numbers.items()}
    if len(set(labels.values())) < 2:
        raise CbirError("-g corel makes a class of each hundred, but all the images' numbers are in one")
    return Truth("corel", class_cases(labels))


def ukbench(index: Index) -> Truth:
    """Each four are a group, and the query counts as one of its own answers."""
    labels = {row: str(number // 4) for row, number in _numbers(index, "ukbench").items()}
    if short := sum(size < 4 for size in Counter(labels.values()).values()):
        log.warning(f"N-S cannot reach 4: images are missing from {counted(short, 'group')} of four")
    return Truth("ukbench", class_cases(labels, include_self=True), include_self=True, headline="N-S")


def holidays(index: Index) -> Truth:
    """Each hundred is a group, whose query ends in 00."""
    numbers = _numbers(index, "holidays")
    cases = class_cases({row: str(number // 100) for row, number in numbers.items()})
    asked = [case for case, number in zip(cases, numbers.values(), strict=True) if number % 100 == 0]
    if lost := len({case.label for case in cases}) - len(asked):
        log.warning(f"no query ending in 00 is indexed for {counted(lost, 'group')}")
    return Truth("holidays", asked, trapezoid=True)


PROTOCOLS: dict[str, Callable[[Index], Truth]] = {
    protocol.__name__: protocol for protocol in (corel, folders, ukbench, holidays)
}


def _number(path: str) -> int | None:
    digits = re.search(r"[0-9]+$", os.path.splitext(os.path.basename(path))[0])
    return int(digits[0]) if digits else None


def _numbers(index: Index, protocol: str) -> dict[int, int]:
    """Each row's number, in rising order of the numbers."""
    rows: dict[int, int] = {}
    advice = "index the set by itself, or give -g folders or a ground-truth file"
    for row, path in enumerate(index.paths):
        number = _number(path)
        if number is None:
            raise CbirError(f"-g {protocol} needs names that end in a number, unlike {path}; {advice}")
        if rows.setdefault(number, row) != row:
            raise CbirError(
                f"-g {protocol} finds the same number in {index.paths[rows[number]]} and {path}; {advice}"
            )
    return {rows[number]: number for number in sorted(rows)}


def _first_number(numbers: set[int]) -> int:
    """Whether a set counts from 0 or 1. Only multiples of 100 depend on it; the wrong count strands one."""
    if 0 in numbers or all(number % 100 for number in numbers):
        return 0
    from_0, from_1 = (len({(number - first) // 100 for number in numbers}) for first in (0, 1))
    if from_0 != from_1:
        return int(from_1 < from_0)
    first = int(min(numbers) % 100 == 1 and max(numbers) % 100 != 99)
    log.warning(
        f"the images' numbers may count from 0 or 1: classes are taken as {first} to {first + 99} and so on; "
        "if that is wrong, give a file of path,label rows"
    )
    return first
