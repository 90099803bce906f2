"""Text files: cutting lines into cells, finding the header, and the three forms that need none."""

import csv
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from cbir.errors import CbirError
from cbir.evaluation.task import Truth
from cbir.evaluation.truth.names import Names, has_suffix, words
from cbir.evaluation.truth.tables import NO_VALUE, NUMBER, Row, Table, is_header

log = logging.getLogger("cbir")

_COLON = re.compile(r"""((?:["']?[A-Za-z]:[\\/])?[^:]*):(?!\\)(.*)""")
_COMMENT = re.compile(r"(^|\s+)#(\s|$)|\s+#[^\W\d]\w*(\s|$)")
_RULE = re.compile(r"[\s,;|=-]*")
_MOST_TITLES, _SAMPLE = 20, 5000  # Rows.


def read_text(file: str | os.PathLike[str]) -> str:
    text = Path(file).read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise CbirError(f"{os.fspath(file)} is UTF-16, a workbook or not text; save it as UTF-8 text or CSV")
    return text


def from_text(text: str, names: Names, label_column: str | None) -> list[Truth]:
    """Ground truth from a table, which may stand below some lines of titles."""
    lines = text.split("\n")

    def merit(separator: str) -> tuple[int, ...]:
        """Best is a separator that gives a header; next, the one whose cells most often name an image."""
        # Each line is cut by itself, so that an open quote cannot count against the right separator.
        pieces = [lines[:999]] if separator == ":" else ([line[:9999]] for line in lines[:999])
        sample = list(islice((c for piece in pieces for _, c in _rows(piece, separator, names) if c[1:]), 50))
        named = [list(map(names.exists, cells[:12])) for cells in sample]
        if any(map(any, named)) and any(is_header(c, names, label_column, separator) for c in sample[:9]):
            return (len(lines) + 1,)
        return sum(map(any, named)), sum(row[0] for row in named), len(named)

    separator = max("\t,;|: ", key=merit)
    rows = list(_rows(lines, separator, names))
    while rows and not any(cells[0] for _, cells in rows):  # A sheet's empty columns on the left.
        rows = [(where, cells[1:]) for where, cells in rows]
    for start, (where, cells) in enumerate(rows[:_MOST_TITLES]):
        below = [later for _, later in rows[start:_SAMPLE] if later != cells]
        # A first row that names a missing image must be reported, not passed over as a title.
        seconds = {name for later in below for name in later[1:2]}
        is_data = cells[1:] and all(name in seconds or names.exists(name) for name in names.listed(cells[1:]))
        is_named = names.exists(cells[0]) or any(map(has_suffix, cells)) or _is_qrel(cells)
        fits_the_rest = not is_named and separator not in ": " and {*map(len, below)} == {len(cells)} != {2}
        if not is_data and (fits_the_rest or is_header(cells, names, label_column, separator)):
            rows = [row for row in rows[start:] if row[1] != cells]  # Joined files repeat their header.
            return Table((where, cells), rows, names, label_column).read()
        if not cells[1:] and cells[0].isdigit():  # In-Shop starts with the number of its rows.
            continue
        if is_data or is_named:
            return without_header(rows[start:], names, label_column)
        log.warning(f"{names.source}, {where}: read as a title, since it names no image")
    raise CbirError(f"{names.source} names no indexed image; write a query and its answers on each line")


def without_header(rows: list[Row], names: Names, label_column: str | None) -> list[Truth]:
    """Qrels, labels or lists. Rows that could be read in two ways are refused."""
    where, sample = rows[0][0], [cells for _, cells in rows[:_SAMPLE]]
    if 2 * sum(map(_is_qrel, sample)) > len(sample):
        return _from_qrels(rows, names, label_column)
    titles, doubt, widths = ["query", "relevant"], "", set(map(len, sample))
    firsts, lasts = [cells[0] for cells in sample], [cells[-1] for cells in sample]
    repeats = len(set(map(tuple, sample))) > len(set(firsts))  # Pairs repeat a query; labels never do.
    if max(widths) == 2:
        seconds = Counter(name for cells in sample for name in names.listed(cells[1:]))
        shared = max(seconds.values(), default=0) > 1 and seconds.total() <= len(sample)
        named = sum(map(names.is_image, seconds))
        if 2 * named <= len(seconds) or (shared and any(map(has_suffix, firsts)) and _are_numbers(seconds)):
            titles = ["path", "label"]
            for place, (name, *_) in (row for row in rows if not any(row[1][1:])):
                names.fault(place, f"{name!r} has no label; give it one, or remove the line")
        elif shared and not repeats and not any(map(has_suffix, seconds)):
            doubt = f"{lasts[0]!r} may be a label or an image; add a header, path,label or query,relevant"
        elif repeats and not shared and _are_numbers(firsts) and any(map(has_suffix, seconds)):
            doubt = f"{firsts[0]!r} may be a query or a label; add a header, query,relevant or label,path"
    elif len(widths) == 1 and _are_numbers(lasts) and (repeats or not _are_numbers(sample[0])):
        doubt = f"{lasts[0]!r} may be an image or a number; add a header, such as query,image,grade"
    if doubt:
        raise CbirError(f"{names.source}, {where}: {doubt}")
    return Table((where, titles), rows, names, label_column).read()


def _from_qrels(rows: list[Row], names: Names, label_column: str | None) -> list[Truth]:
    """TREC's `query 0 image grade`, in which a name may be percent-encoded."""
    if wrong := next((where for where, cells in rows if len(cells) != 4), None):
        raise CbirError(f"{names.source}, {wrong}: a line of qrels must be `query 0 image grade`")
    plain = {name: unquote(name, errors="surrogateescape") for _, cells in rows for name in cells[::2]}
    decoded = {name: plain[name] if "%" in name and names.exists(plain[name]) else name for name in plain}
    rows = [(where, [decoded[topic], decoded[image], grade]) for where, (topic, _, image, grade) in rows]
    (truth,) = Table((rows[0][0], ["topic", "image", "grade"]), rows, names, label_column).read("qrels")
    if truth.include_self:
        log.warning(f"{names.source} calls queries relevant to themselves: they count, as in trec_eval")
    topics = {cells[0] for _, cells in rows}
    ids = {names.query(n, "") if n in topics else names.row(n): written for written, n in decoded.items()}
    return [truth._replace(ids=ids)]


def _is_qrel(cells: list[str]) -> bool:
    """Whether a row is `query 0 image grade`. Any number may stand for the 0 if the image is not a number."""
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells[1:5]]
    return numbers[2:] == [True] and (cells[1].upper() in ("0", "Q0") or numbers[:2] == [True, False])


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(map(NUMBER.fullmatch, cells))


def _rows(lines: list[str], separator: str, names: Names) -> Iterator[Row]:
    """The rows that are not blank or comments, without any comment at their end."""

    def is_passed_over(line: str) -> bool:
        if not (start := line.lstrip().removeprefix('"')).startswith(("#", "// ")):
            return bool(_RULE.fullmatch(line))
        return not (NO_VALUE.match(start) or names.exists(re.split(f'["{separator}]', start)[0]))

    kept = ("" if is_passed_over(line) else line for line in lines)
    split = (words(_COMMENT.split(line)[0] if "#" in line else line) for line in kept)
    records = enumerate(split if separator == " " else _at_colons(kept), 1)
    for number, record in records if separator in ": " else _csv(kept, separator, names):
        # Interned, since lists repeat each name once for every query that it answers.
        cells = list(map(sys.intern, map(str.strip, record)))
        for at, cell in enumerate(cells if "#" in lines[number - 1] else ()):
            # After a name or a grade, # starts a comment. In a label or a caption, it is part of the text.
            before = _COMMENT.split(cell)[0]
            is_comment = NUMBER.fullmatch(before) or all(map(names.is_image, names.listed([before])))
            if at and before != cell and is_comment and not names.exists(cell):
                cells[at:] = [before]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield f"line {number}", cells


def _csv(lines: Iterable[str], separator: str, names: Names) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            # A quoted cell may run over several lines, but not over lines that look like rows.
            later = (
                [line for cell in cells for line in cell.split("\n")[1:]] if reader.line_num > number else []
            )
            if any(separator in line and any(map(names.exists, line.split(separator))) for line in later):
                raise csv.Error("a quote is not closed")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise CbirError(f"{names.source}, line {number}: {error}") from None


def _at_colons(lines: Iterable[str]) -> Iterator[list[str]]:
    """`query: images`. Where nothing follows the colon, the images are on the next lines, as in UCID."""
    heading: list[str] = []
    for line in map(str.strip, lines):
        if match := _COLON.fullmatch(line):
            heading = [] if match[2] else [match[1].strip('" ')]
        yield [match[1].strip('" '), match[2]] if match else [*heading, line] if line else []
