"""Cutting a text file into rows of cells, however they are separated."""

import csv
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cbir.errors import CbirError
from cbir.evaluation.truth.names import Names, has_suffix

NO_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|nan|null)")
"""What spreadsheets and data frames write in a cell that has no value."""

_SEPARATORS = "\t,;|: "
_WORD = re.compile(r""""([^"]*)"|“([^”]*)”|'([^']*)'(?!\S)|(\S+)""")
_RULE = re.compile(r"[\s,;|=-]*")
_COLON = re.compile(r"""((?:["']?[A-Za-z]:[\\/])?[^:]*):(.*)""")


class Row(NamedTuple):
    where: str
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_text(file: str | os.PathLike[str]) -> str:
    try:
        text = Path(file).read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise CbirError(f"cannot read {os.fspath(file)}: {error.strerror}") from None
    if "\0" in text:
        raise CbirError(f"{os.fspath(file)} is UTF-16, a workbook or not text; save it as UTF-8 text or CSV")
    return text


def read_rows(text: str, names: Names) -> tuple[list[Row], str]:
    """The rows that are not blank or comments, and the separator: the one that leaves most names whole."""
    lines = text.split("\n")

    def merit(separator: str) -> tuple[int, ...]:
        alone = (row for line in lines for row in _rows([line], separator, names))
        try:
            sample = [row.cells for row in islice(alone, 50) if len(row.cells) > 1]
        except CbirError:
            return ()
        named = [list(map(names.exists, cells[:4])) for cells in sample]
        return sum(row[0] for row in named), sum(map(any, named)), len(named)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    separator = max(merits, key=merits.__getitem__)
    rows = list(_rows(lines, separator, names))
    margin = min((next(at for at, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(where, cells[margin:]) for where, cells in rows] if margin else rows, separator


def listed(cells: list[str], names: Names) -> list[str]:
    """The names in `cells`, of which one may hold several: `a.jpg, b.jpg` or `['a.jpg', 'b.jpg']`."""
    if all(map(names.exists, cells)):
        return cells
    return [name for cell in cells for name in _pieces(cell, names)]


def is_image(cell: str, names: Names) -> bool:
    """Whether `cell` was meant as an image's name, even if there is no such image."""
    return names.exists(cell) or has_suffix(cell)


def _pieces(cell: str, names: Names) -> list[str]:
    if names.exists(cell):
        return [cell]
    inside = cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell
    splits = [[piece.strip() for piece in re.split("[,;|\n]", inside)], _words(inside)]
    splits.append(_words(re.sub("[,;|]", " ", inside)))
    best = max(splits, key=lambda pieces: sum(map(names.exists, pieces)))
    pieces = [sys.intern(piece) for piece in best if piece]
    return (
        pieces if not pieces or 2 * sum(is_image(piece, names) for piece in pieces) > len(pieces) else [cell]
    )


def _rows(lines: list[str], separator: str, names: Names) -> Iterator[Row]:
    def is_comment(line: str) -> bool:
        start = line.lstrip().removeprefix('"')
        if not start.startswith(("#", "// ")):
            return bool(_RULE.fullmatch(line))
        return not (NO_VALUE.match(start) or names.exists(re.split(f'["{separator}]', start)[0]))

    kept = ("" if is_comment(line) else line for line in lines)
    splitters: dict[str, Callable[[str], list[str]]] = {" ": _words, ":": _at_colon}
    records = (
        enumerate(map(splitters[separator], kept), 1)
        if separator in splitters
        else _csv(kept, separator, names)
    )
    for number, record in records:
        # Interned, since lists repeat each name once for every query that it answers.
        cells = list(map(sys.intern, map(str.strip, record)))
        if "#" in lines[number - 1]:
            cells = _before_comment(cells, names)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(f"line {number}", cells)


def _csv(lines: Iterable[str], separator: str, names: Names) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(_swallows_rows(cell, separator, names) for cell in cells):
                raise csv.Error("a quote is not closed")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise CbirError(f"{names.source}, line {number}: {error}") from None


def _swallows_rows(cell: str, separator: str, names: Names) -> bool:
    later = cell.split("\n")[1:]
    return any(separator in line and names.exists(line.split(separator)[0]) for line in later)


def _words(line: str) -> list[str]:
    return ["".join(groups) for groups in _WORD.findall(line)] if re.search("[\"'“]", line) else line.split()


def _at_colon(line: str) -> list[str]:
    match = _COLON.fullmatch(line.strip())
    return [match[1].strip('" '), match[2]] if match else [line]


def _before_comment(cells: list[str], names: Names) -> list[str]:
    """A `#` starts a comment after an image's name or after the second cell, unless it may be data."""
    for at, cell in enumerate(cells):
        mark = re.search(r"(^|\s)#", cell)
        if not mark or names.exists(cell):
            continue
        before, comment = cell[: mark.start()].strip(), cell[mark.end() - 1 :]
        if NO_VALUE.match(comment) or has_suffix(comment.split()[0]):
            continue
        after_name = any(is_image(name, names) for name in _pieces(before, names))
        if after_name or (not before and (at > 1 or comment == "#")):
            return [*cells[:at], before]
    return cells
