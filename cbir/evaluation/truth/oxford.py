"""The ground truth of the Oxford and Paris buildings: a query, good, ok and junk file for each query."""

import logging
import math
import re
from pathlib import Path

import numpy as np

from cbir.errors import CbirError
from cbir.evaluation.truth.cases import Case, Truth
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.rows import read_text
from cbir.search.query import Query

log = logging.getLogger("cbir")


def from_folder(folder: Path, names: Names) -> Truth:
    """As the official scorer has it, the query's own picture stays in the ranking of its cropped box."""
    files = {file.name.lower(): file for file in sorted(folder.glob("[!.]*"))}
    topics = [name.removesuffix("_query.txt") for name in files if name.endswith("_query.txt")]
    if not topics:
        raise CbirError(f"{folder} holds no *_query.txt files; for classes by folder, write -g folders")
    lists = [f"{topic}_{kind}.txt" for topic in topics for kind in ("good", "ok", "junk")]
    if absent := [name for name in lists if name not in files]:
        if fatal := [name for name in absent if name.endswith("_good.txt")]:
            raise CbirError(f"{folder} has no {fatal[0]}; each query needs one")
        log.warning(
            f"{folder} lacks {len(absent)} of its ok and junk files, such as {absent[0]}: read as empty"
        )

    def rows(name: str) -> set[int]:
        lines = _lines(files[name]) if name in files else []
        return {row for where, line in lines for row in names.rows([line], where)}

    cases = []
    for topic in topics:
        junk = rows(f"{topic}_junk.txt")
        relevant = np.array(sorted((rows(f"{topic}_good.txt") | rows(f"{topic}_ok.txt")) - junk), int)
        query = _query(files[f"{topic}_query.txt"], names)
        landmark = re.sub(r"_[0-9]+$", "", topic)
        cases.append(Case(query, relevant, len(relevant), landmark, tuple(junk), topic=topic))
    names.check()
    return Truth("oxford", cases, include_self=True, trapezoid=True)


def _lines(file: Path) -> list[tuple[str, str]]:
    lines = enumerate(map(str.strip, read_text(file).split("\n")), 1)
    return [(f"{file.name}, line {number}", line) for number, line in lines if line and line[0] != "#"]


def _query(file: Path, names: Names) -> Query:
    try:
        ((where, line),) = _lines(file)
        name, *corners = line.rsplit(maxsplit=4)
        left, top, right, bottom = (math.floor(float(corner) + 0.5) for corner in corners)
        if right <= left or bottom <= top:
            raise ValueError("an empty box")
    except (ValueError, OverflowError):
        raise CbirError(
            f"{file} must be one line: the query's name, then its box as left top right bottom"
        ) from None
    # Oxford's query files, and only they, put this before the name.
    name = name if names.exists(name) else name.removeprefix("oxc1_")
    return Query(names.query(name, where), (left, top, right - left, bottom - top))
