"""Tables as spreadsheets and people save them: from a file to rows of cells, each with the number of its line."""

import csv
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cbir.errors import CbirError
from cbir.paths import PathLike

SPACES = " "
MOST_TITLES = 20
"""How many rows may stand above a table."""
_BLANK = re.compile(r"[\s,;|=-]*|```\w*")
_WORD = re.compile(r""""([^"]*)"|“([^”]*)”|'([^']*)'(?!\S)|(\S+)""")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the spaces around them, and without empty cells at the end."""


class Table(NamedTuple):
    header: Row
    rows: list[Row]


def read_table(file: PathLike, is_header: Callable[[list[str]], bool] | None = None) -> Table:
    """A file's header, and the rows below it. The rows above it are titles, and are passed over.

    The header is the first row that `is_header` accepts: by default the first of the widest, `#` comments aside.
    """
    lines = read_text(file).split("\n")
    rows = read_rows(lines, separator_of(lines), os.fspath(file))
    top = rows[:MOST_TITLES]
    widest = max((sum(map(bool, cells)) for _, cells in top if not cells[0].startswith("#")), default=0)
    accepts = is_header or (lambda cells: sum(map(bool, cells)) == widest and not cells[0].startswith("#"))
    for at, header in enumerate(top):
        if accepts(header.cells):
            return Table(header, [row for row in rows[at + 1 :] if row.cells != header.cells])
    raise CbirError(f"{os.fspath(file)} has no header; give its columns titles")


def read_text(file: PathLike) -> str:
    """A UTF-8 file's text. Other bytes are kept as `os.fsdecode` keeps them, since file names may hold them."""
    try:
        text = Path(file).read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise CbirError(f"cannot read {os.fspath(file)}: {error.strerror}") from None
    if "\0" in text:
        raise CbirError(f"{os.fspath(file)} is UTF-16, a workbook or not text; save it as UTF-8 text or CSV")
    return text


def separator_of(lines: Sequence[str]) -> str:
    """What Excel's `sep=` line names; or whichever of tab, comma, semicolon and bar is in the most lines.

    Of two that are in equally many, it is the one that comes first. If none is in half of the lines, it is `SPACES`.
    """
    if named := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return named[1]
    filled = (line for line in lines if not is_blank(line) and not line.startswith("#"))
    sample = [re.sub(r'"[^"]*"|\s#\s.*', "", line) for line in islice(filled, 200)]
    marks = dict.fromkeys(re.findall("[\t,;|]", "".join(sample)))
    counts = {mark: sum(mark in line for line in sample) for mark in marks}
    return max(
        (mark for mark in marks if 2 * counts[mark] >= len(sample)), key=counts.__getitem__, default=SPACES
    )


def read_rows(lines: Sequence[str], separator: str, source: str) -> list[Row]:
    """The rows that are not blank, without a sheet's empty columns on the left. `#` comments are rows too."""
    kept = ("" if is_blank(line) or re.match('"?sep=', line) else line for line in lines)
    rows = []
    for line, record in (
        enumerate(map(words, kept), 1) if separator == SPACES else _csv(kept, separator, source)
    ):
        cells = [sys.intern(cell.strip()) for cell in record]  # A name may recur thousands of times.
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    while rows and not any(cells[0] for _, cells in rows):
        rows = [Row(line, cells[1:]) for line, cells in rows]
    return rows


def is_blank(line: str) -> bool:
    """Whether a line holds only spaces, separators, a rule or a Markdown code fence."""
    return bool(_BLANK.fullmatch(line))


def words(line: str) -> list[str]:
    """`line` cut at the spaces that are not in quotes."""
    return ["".join(groups) for groups in _WORD.findall(line)] if re.search("[\"'“]", line) else line.split()


def _csv(lines: Iterator[str], separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each record and its first line. A quote that is never closed would swallow the rest of the file."""
    end = "\0"  # No text holds it, so it is a record of its own unless a quote is open.
    ended = (f"{line}\n" for part in (lines, [end]) for line in part)
    reader, line = csv.reader(ended, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if cells != [end]:
                if cells and end in cells[-1]:
                    raise csv.Error("a quote is not closed")
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise CbirError(f"{source}, line {line}: {error}") from None
