"""Text files: cutting lines into cells, finding the header, and the three forms that need none."""

import csv
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from cbir.errors import CbirError
from cbir.evaluation.task import Image, Truth
from cbir.evaluation.truth.names import Names, has_suffix, words
from cbir.evaluation.truth.tables import NO_VALUE, NUMBER, Row, Table, is_header

log = logging.getLogger("cbir")

_COLON = re.compile(r"""((?:["']?[A-Za-z]:[\\/])?[^:]*):(?!\\)(.*)""")  # Not the one in C:\photos.
_COMMENT = re.compile(r"[\s,;|]#(\s|$)|(?<![\s,;|]) +#[^\W\d]\w*(\s|$)")  # Not in `#2.jpg` or `a.jpg,#sky`.
_RULE = re.compile(r"[\s,;|=-]*")
_MOST_TITLES, _SAMPLE = 20, 5000  # Rows.


def read_text(file: str | os.PathLike[str]) -> str:
    try:
        text = Path(file).read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise CbirError(f"cannot read {os.fspath(file)}: {error.strerror}") from None
    if "\0" in text:
        raise CbirError(f"{os.fspath(file)} is UTF-16, a workbook or not text; save it as UTF-8 text or CSV")
    return text


def from_text(lines: list[str], names: Names, label_column: str | None) -> list[Truth]:
    """Ground truth from a table, which may stand below some lines of titles."""

    def merit(separator: str) -> tuple[int, ...]:
        """Best is a separator that gives a header; next, the one whose cells most often name an image."""
        cut = (_rows([line[:9999]], separator, names) for line in lines[:999] if separator in line.strip())
        sample = list(islice((cells for rows in cut for _, cells in rows), 50))
        named = [list(map(names.exists, cells[:12])) for cells in sample]
        is_table = any(map(any, named)) or (separator not in ": " and len(sample) > 1)
        has_header = is_table and any(is_header(row, names, label_column, separator) for row in sample[:9])
        return has_header, sum(map(any, named)), sum(n[0] for n in named), len(named)

    separator = max("\t,;|: ", key=merit)
    rows = list(_rows(lines, separator, names))
    while rows and not any(cells[0] for _, cells in rows):  # A sheet's empty columns on the left.
        rows = [(where, cells[1:]) for where, cells in rows]
    for start, (where, cells) in enumerate(rows[:_MOST_TITLES]):
        below = [later for _, later in rows[start:_SAMPLE] if later != cells]
        # A first row that names a missing image must be reported, not passed over as a title.
        seconds = {later[1] for later in below if later[1:]}
        is_data = cells[1:] and all(name in seconds or names.exists(name) for name in names.listed(cells[1:]))
        is_named = any(map(has_suffix, cells)) or (cells[1:] and names.exists(cells[0])) or _is_qrel(cells)
        heads_columns = not is_named and separator not in ": " and {*map(len, below)} == {len(cells)} != {2}
        if not is_data and (heads_columns or is_header(cells, names, label_column, separator)):
            rows = [row for row in rows[start:] if row[1] != cells]  # Joined files repeat their header.
            return Table((where, cells), rows, names, label_column).read()
        if is_data or is_named:
            return without_header(rows[start:], names, label_column)
        if not "".join(cells).isdigit():  # In-Shop starts with the number of its rows.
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
        seconds = names.listed(cell for cells in sample for cell in cells[1:])
        shared = len(set(seconds)) < len(seconds) <= len(sample)  # As the images of a class share its label.
        are_images = 2 * sum(map(names.is_image, set(seconds))) > len(set(seconds))
        if not are_images or (shared and any(map(has_suffix, firsts)) and _are_numbers(seconds)):
            titles = ["path", "label"]
        elif shared and not repeats and not any(map(has_suffix, seconds)):
            doubt = f"{lasts[0]!r} may be a label or an image; add a header, path,label or query,relevant"
        elif repeats and not shared and _are_numbers(firsts) and any(map(has_suffix, seconds)):
            doubt = f"{firsts[0]!r} may be a query or a label; add a header, query,relevant or label,path"
    elif len(widths) == 1 and _are_numbers(lasts) and (repeats or not _are_numbers(sample[0])):
        doubt = f"{lasts[0]!r} may be an image or a number; add a header, such as query,image,grade"
    if doubt:
        raise names.error(where, doubt)
    return Table((where, titles), rows, names, label_column).read()


def _from_qrels(rows: list[Row], names: Names, label_column: str | None) -> list[Truth]:
    """TREC's `query 0 image grade`, in which a name may be percent-encoded."""
    if wrong := next((where for where, cells in rows if len(cells) != 4), None):
        raise names.error(wrong, "a line of qrels must be `query 0 image grade`")
    topics, images = ({cells[at] for _, cells in rows} for at in (0, 2))
    decoded = {name: unquote(name, errors="surrogateescape") for name in topics | images if "%" in name}
    plain = {name: decoded[name] for name in decoded if names.exists(decoded[name])}
    rows = [(where, [plain.get(q, q), plain.get(a, a), grade]) for where, (q, _, a, grade) in rows]
    (truth,) = Table((rows[0][0], ["topic", "image", "grade"]), rows, names, label_column).read("qrels")
    if truth.include_self:
        log.warning(f"{names.source} calls queries relevant to themselves: they count, as in trec_eval")
    ids: dict[Image, str] = {names.row(plain.get(name, name), ""): name for name in sorted(images)}
    return [truth._replace(ids=ids | {names.query(plain.get(q, q), ""): q for q in sorted(topics)})]


def _is_qrel(cells: list[str]) -> bool:
    """Whether a row is `query 0 image grade`. Any number may stand for the 0 if the image is not a number."""
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells[1:5]]
    return numbers[2:] == [True] and (cells[1].upper() in ("0", "Q0") or numbers[:2] == [True, False])


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(map(NUMBER.fullmatch, cells))


def _rows(lines: list[str], separator: str, names: Names) -> Iterator[Row]:
    """The rows that are not blank or comments."""
    uncommented = (_uncommented(line, separator, names) if "#" in line else line for line in lines)
    kept = ("" if _RULE.fullmatch(line) else line for line in uncommented)
    records = enumerate(map(words, kept) if separator == " " else _at_colons(kept), 1)
    for number, record in records if separator in ": " else _csv(kept, separator, names):
        cells = list(map(sys.intern, map(str.strip, record)))  # Lists repeat each name many times.
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield f"line {number}", cells


def _uncommented(line: str, separator: str, names: Names) -> str:
    """`#` starts a comment first in a line, or after a name or a grade. In a label or a caption it is text."""
    first = re.split(f'["{separator}]', line.lstrip().removeprefix('"'))[0]
    if first.startswith("#") and not (NO_VALUE.match(first) or names.exists(first)):
        return ""
    before = _COMMENT.split(line)[0]
    last = names.listed([before.rstrip(f"{separator} ").rpartition(separator)[2].strip()])
    return before if separator == " " or _are_numbers(last) or all(map(names.is_image, last)) else line


def _csv(lines: Iterable[str], separator: str, names: Names) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            # A quoted cell may run over several lines, but not over lines that look like rows.
            for line in (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]):
                if separator in line and any(map(names.exists, line.split(separator))):
                    raise csv.Error("a quote is not closed")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise names.error(f"line {number}", str(error)) from None


def _at_colons(lines: Iterable[str]) -> Iterator[list[str]]:
    """`query: images`. Where nothing follows the colon, the images are on the next lines, as in UCID."""
    heading: list[str] = []
    for line in map(str.strip, lines):
        if match := _COLON.fullmatch(line):
            heading = [] if match[2] else [match[1].strip('" ')]
        yield [match[1].strip('" '), match[2]] if match else [*heading, line] if line else []
