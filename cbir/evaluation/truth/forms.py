"""Telling what a file's rows are: lists, pairs, labels or TREC qrels. What is unclear is refused."""

import logging
from collections import Counter
from functools import cache
from urllib.parse import unquote

from cbir.errors import CbirError
from cbir.evaluation.truth.cases import Judgement, Truth, from_judgements, from_labels
from cbir.evaluation.truth.headers import from_columns, is_header, is_number, read_grade
from cbir.evaluation.truth.names import Names, has_suffix
from cbir.evaluation.truth.rows import Row, is_image, listed, read_rows

log = logging.getLogger("cbir")

_MOST_TITLES = 20


def from_text(text: str, names: Names) -> Truth:
    """Ground truth from any of the text forms, under any titles and header."""
    rows, separator = read_rows(text, names)
    for start, row in enumerate(rows[:_MOST_TITLES]):
        below = [later for later in rows[start + 1 :] if later.cells != row.cells]
        is_data = _is_data(row, below, names)
        if is_data or is_header(row.cells, prose=separator in ": "):
            for title in rows[:start]:
                log.warning(f"{names.source}, {title.where}: read as a title, since it names no image")
            return from_rows(rows[start:], names) if is_data else from_columns(row, below, names)
    raise CbirError(
        f"{names.source} names no indexed image; write a query and its relevant images on each line"
    )


def from_rows(rows: list[Row], names: Names) -> Truth:
    """Ground truth from rows that have no header."""
    if 2 * sum(map(_is_qrel, rows)) > len(rows):
        return _from_qrels(rows, names)
    lists = [_as_list(row, names) for row in rows]
    widths = {len(row.cells) for row in lists}
    if max(len(row.cells) for row in rows) == 2 and _are_labels(lists, names):
        return from_labels([(row.where, row.cell(0), row.cell(1)) for row in rows], names)
    if len(widths) == 1 and min(widths) > 2 and _may_be_grades(lists):
        raise _ambiguous(rows[0], -1, "an image or a number", "such as query,image,grade", names)
    return from_judgements("lists", (Judgement(where, cells[0], cells[1:]) for where, cells in lists), names)


def _as_list(row: Row, names: Names) -> Row:
    """A cell for each name. A row that already has that is not copied, since lists can be long."""
    cells = [row.cells[0], *listed(list(filter(None, row.cells[1:])), names)]
    return row if cells == row.cells else Row(row.where, cells)


def _is_data(row: Row, below: list[Row], names: Names) -> bool:
    """A first row that names a missing image must be reported, not passed over as a title."""
    first, *rest = row.cells
    if names.exists(first) or any(map(has_suffix, row.cells)) or _is_qrel(row):
        return True
    seconds = {later.cell(1) for later in below}
    return bool(rest) and all(cell in seconds or names.exists(cell) for cell in listed(rest, names))


def _is_qrel(row: Row) -> bool:
    """`query 0 image grade`. The 0 may be another number, where that cannot be a list of four numbers."""
    if len(row.cells) != 4 or not is_number(row.cells[3]):
        return False
    _, iteration, image, _ = row.cells
    return iteration.upper() in ("0", "Q0") or (is_number(iteration) and not is_number(image))


def _from_qrels(rows: list[Row], names: Names) -> Truth:
    ids: dict[int | str, str] = {}

    @cache
    def name_of(written: str) -> str:
        name = unquote(written, errors="surrogateescape")
        name = name if names.exists(name) else written
        if (image := names.find(name)) is not None:
            ids.setdefault(image, written)
        return name

    judgements = []
    for row in rows:
        if len(row.cells) != 4:
            raise CbirError(f"{names.source}, {row.where}: a line of qrels must be `query 0 image grade`")
        query, _, image, grade = row.cells
        judgements.append(
            Judgement(row.where, name_of(query), [name_of(image)], read_grade(grade, row.where, names))
        )
    return from_judgements("qrels", judgements, names)._replace(ids=ids)


def _are_labels(rows: list[Row], names: Names) -> bool:
    """Whether the second of two columns holds labels, and not relevant images."""
    firsts = [row.cell(0) for row in rows]
    seconds = Counter(cell for row in rows for cell in row.cells[1:])
    repeats = len({(row.cell(0), row.cell(1)) for row in rows}) > len(set(firsts))
    if 2 * sum(map(has_suffix, seconds)) > len(seconds):
        if repeats and all(map(is_number, firsts)) and max(seconds.values()) == 1:
            raise _ambiguous(rows[0], 0, "a query or a label", "query,relevant or label,path", names)
        return False
    if 2 * sum(is_image(cell, names) for cell in seconds) <= len(seconds):
        return True
    if any(len(row.cells) > 2 for row in rows) or max(seconds.values()) == 1:
        return False  # Lists, or classes of one image each.
    if any(map(has_suffix, firsts)) and all(map(is_number, seconds)):
        return True
    if repeats:
        return False  # An image has only one label.
    raise _ambiguous(
        next(row for row in rows if row.cell(1)),
        1,
        "a label or an image",
        "path,label or query,relevant",
        names,
    )


def _may_be_grades(rows: list[Row]) -> bool:
    """Whether a last column of numbers is unlike the names beside it, or the rows are one judgement each."""
    if not all(is_number(row.cells[-1]) for row in rows):
        return False
    if len({row.cells[0] for row in rows}) < len({tuple(row.cells) for row in rows}):
        return True
    return not all(is_number(cell) for row in rows for cell in row.cells[:2])


def _ambiguous(row: Row, column: int, readings: str, headers: str, names: Names) -> CbirError:
    return CbirError(
        f"{names.source}, {row.where}: {row.cells[column]!r} may be {readings}; add a header, {headers}"
    )
