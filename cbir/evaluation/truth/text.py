"""Ground truth as text: its comments, its header, and the three forms that need none."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from urllib.parse import unquote

from cbir import tables
from cbir.errors import CbirError
from cbir.evaluation.task import Image, Truth
from cbir.evaluation.truth.columns import FORMS, Layout, Unclear, in_words, role_of
from cbir.evaluation.truth.names import Names, has_suffix
from cbir.evaluation.truth.rows import FLAGS, NO_VALUE, NUMBER, SAMPLE, Row, Table

log = logging.getLogger("cbir")

_MOST_COLONS = 8  # In a query's name.
_COMMENT = re.compile(r"(^|\s)#(\s|$)|\s#[^\W\d]\w*(\s|$)")  # Not in `#2.jpg` or `a.jpg,#sky`.


def from_text(lines: list[str], names: Names, layout: Layout) -> list[Truth]:
    """Ground truth from a table. Of the lines above its first row, one may be the header and the rest are titles."""
    separator, written = _cut(lines, names)
    is_spaced = separator == tables.SPACES
    rows = [(f"line {line}", _uncommented(cells, is_spaced, names)) for line, cells in written]
    sample = [cells for _, cells in rows[:SAMPLE]]
    first = _first_row(sample, is_spaced, names)
    above, widths = range(first), {len(cells) for cells in sample[first:] if cells}
    known = [at for at in above if is_header(sample[at], layout, is_spaced)]
    headers = known or [at for at in reversed(above) if _may_head(written[at].cells, widths, is_spaced)]
    if not known and (not widths or sum(map(bool, sample[:first])) > tables.MOST_TITLES):
        raise CbirError(
            f"{names.source} names no indexed image in its first lines; write an image's name on each line"
        )
    start = headers[0] if headers else first
    for where, cells in rows[:start]:
        if cells and not "".join(cells).isdigit():  # In-Shop starts with the number of its rows.
            log.warning(f"{names.source}, {where}: read as a title, since it names no image")
    if not headers:
        return without_header([row for row in rows[start:] if row[1]], names, layout)
    where, header = rows[start]
    below = [row for row in rows[start:] if row[1] and row[1] != header]  # Joined files repeat their header.
    if len(header) < 2:
        where, header = f"{where}, taken as the header", _titles_in(written[start].cells, max(widths))
    return Table((where, header), below, names, layout).read()


def is_header(cells: list[str], layout: Layout, is_spaced: bool = False) -> bool:
    """Whether a row is a header: two of its cells are known titles, and not both of an image or a note.

    A space-separated row could be a sentence, so there every cell must be a known title.
    """
    roles = [layout.columns_by_title.get(in_words(cell)) or role_of(cell) for cell in cells[:SAMPLE]]
    if is_spaced:
        return len(roles) > 1 and all(roles) and bool({*roles} - {"image", "relevant", "note"})
    return sum(map(bool, roles)) > 1 and bool({*roles} - {"image", "note", ""})


def _may_head(cells: list[str], widths: set[int], is_spaced: bool) -> bool:
    """Whether a comment, or a line of unknown titles, is to be taken as the header of rows of these lengths."""
    width = max(widths, default=0)
    titles = _titles_in(cells, width)
    roles = {*map(role_of, titles)}
    if "query" in roles and roles & {"negative", "junk"}:
        return True
    if not is_spaced and not cells[0].startswith("#"):
        return len(cells) > 2 or len(cells) == width > 1
    # A comment may have as many words by chance, but three columns are what triplets and graded pairs have.
    fits_unknown = widths == {3} if cells[0].startswith("#") else len(widths) == 1 and width > 2
    return len(titles) == width and (fits_unknown or is_header(titles, Layout(), is_spaced=True))


def _titles_in(comment: list[str], width: int) -> list[str]:
    """A comment's cells or, if they are not as many as the columns, its words."""
    titles = [cell for at, cell in enumerate([comment[0].lstrip("# "), *comment[1:]]) if cell or at]
    return titles if len(titles) == width else re.findall(r"[^\s,;|]+", " ".join(titles))


def _first_row(lines: list[list[str]], is_spaced: bool, names: Names) -> int:
    """The first line that names an image, or has another line's label. A sentence may hold a number by chance."""
    labels = Counter(cells[1] for cells in {*map(tuple, lines)} if len(cells) == 2)
    for at, cells in enumerate(lines):
        found = [names.exists(cell) for cell in cells[:20]] if cells[1:] else [False]
        is_named = (found[0] or all(found[1:] or [False])) if is_spaced else any(found)
        if (
            is_named
            or any(map(has_suffix, cells))
            or _is_qrel(cells)
            or (len(cells) == 2 and labels[cells[1]] > 1)
        ):
            return at
    return len(lines)


def without_header(rows: Sequence[Row], names: Names, layout: Layout) -> list[Truth]:
    """Rows in the form or with the columns that the user names, or else in the only form that they fit."""
    where, widest = rows[0][0], max(len(cells) for _, cells in rows)
    if layout.columns and not layout.form:
        return Table((where, [str(at + 1) for at in range(widest)]), rows, names, layout).read()
    forms = [layout.form] if layout.form else _forms_that_fit([cells for _, cells in rows[:SAMPLE]], names)
    if layout.wants_labels and "labels" in forms:
        forms = ["labels"]
    if len(forms) != 1:
        doubt = f"may be {' or '.join(forms)}" if forms else "fits no form"
        headers = "path,label" + " or query,relevant or query,image,grade" * (not layout.wants_labels)
        raise Unclear(
            f"{names.source}, {where}: this {doubt}; add a header such as {headers}", "--truth-form"
        )
    if forms == ["qrels"]:
        return _from_qrels(rows, names, layout)
    titles = FORMS[forms[0]]
    if forms == ["lists"] and not layout.form and all(len(cells) == 3 for _, cells in rows):
        log.warning(
            f"{names.source} is read as lists; if each row ends in a negative, give --truth-form triplets"
        )
    if layout.form == "lists":  # Then even a column of 0 and 1 holds names.
        titles = titles + ["relevant"] * (widest - 2)
    return Table((where, titles), rows, names, layout._replace(form=None)).read()


def _forms_that_fit(rows: list[list[str]], names: Names) -> list[str]:
    """The forms that a table without a header could be. docs/ground-truth.md gives the rules."""
    if 2 * sum(map(_is_qrel, rows)) > len(rows):
        return ["qrels"]
    widths, firsts = {*map(len, rows)}, {cells[0] for cells in rows}
    rest = names.listed(cell for cells in rows for cell in cells[1:])
    repeats = len({*map(tuple, rows)}) > len(firsts)  # Some first cell starts several rows.
    is_mixed = any(map(NUMBER.fullmatch, {*firsts, *rest})) and any(map(has_suffix, {*firsts, *rest}))
    lists = 2 * sum(map(names.is_image, {*rest})) > len({*rest}) and not is_mixed
    are_classes = not repeats and len({*rest}) < len(rest) <= len(rows)
    fits = {
        "lists": lists,
        "labels": max(widths) == 2 and not any(map(has_suffix, rest)) and (are_classes or not lists),
        "pairs": lists and widths == {3} and all(cells[2].lower() in FLAGS for cells in rows),
        "triplets": lists and widths == {3} and _overlap(rows),
    }
    return [form for form in fits if fits[form]]


def _overlap(rows: list[list[str]]) -> bool:
    """Whether two rows share some cells but not all. Lists of whole classes never do, and triplets nearly always."""
    members = [cell for group in {*map(frozenset, rows)} for cell in group]
    return len(members) > len({*members})


def _is_qrel(cells: list[str]) -> bool:
    """Whether a row is `query 0 image grade`. Any number may stand for the 0 if the image is not a number."""
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells[1:5]]
    return numbers[2:] == [True] and (cells[1].upper() in ("0", "Q0") or numbers[:2] == [True, False])


def _from_qrels(rows: Sequence[Row], names: Names, layout: Layout) -> list[Truth]:
    """TREC's `query 0 image grade`, in which a name may be percent-encoded."""
    if wrong := next((where for where, cells in rows if len(cells) != 4), None):
        raise names.error(wrong, "a line of qrels must be `query 0 image grade`")
    topics, images = ({cells[at] for _, cells in rows} for at in (0, 2))
    decoded = {name: unquote(name, errors="surrogateescape") for name in topics | images if "%" in name}
    plain = {name: decoded[name] for name in decoded if names.exists(decoded[name])}
    rows = [(where, [plain.get(q, q), plain.get(a, a), grade]) for where, (q, _, a, grade) in rows]
    header = rows[0][0], ["topic", "image", "grade"]
    (truth,) = Table(header, rows, names, layout._replace(form=None)).read("qrels")
    if truth.include_self:
        log.warning(f"{names.source} calls queries relevant to themselves: they count, as in trec_eval")
    ids: dict[Image, str] = {names.row(plain.get(name, name), ""): name for name in sorted(images)}
    return [truth._replace(ids=ids | {names.query(plain.get(q, q), ""): q for q in sorted(topics)})]


def _cut(lines: list[str], names: Names) -> tuple[str, list[tables.Row]]:
    """The separator and the rows. Where a line starts with an image's name and a colon, they are cut at colons."""
    if any((cells := _at_colon(line, names)) and names.exists(cells[0]) for line in lines[:SAMPLE]):
        return tables.SPACES, list(_at_colons(lines, names))
    separator = tables.separator_of(lines)
    return separator, tables.read_rows(lines, separator, names.source)


def _uncommented(cells: list[str], is_spaced: bool, names: Names) -> list[str]:
    """`#` starts a comment first in a line, or after a name or a grade. In a label or a caption it is text."""
    for at, cell in enumerate(cells):
        if "#" in cell and not (NO_VALUE.match(cell) or names.exists(cell)):
            if cell[0] == "#" and (not at or (is_spaced and not has_suffix(cell))):
                return cells[:at]
            kept = [*cells[:at], *filter(None, [before := _COMMENT.split(cell)[0].strip()])]
            if before != cell and (
                NUMBER.fullmatch(kept[-1]) or all(map(names.is_image, names.listed(kept[-1:])))
            ):
                return kept
    return cells


def _at_colons(lines: list[str], names: Names) -> Iterator[tables.Row]:
    """`query: images`. Where nothing follows the colon, the images are on the next lines, as in UCID."""
    heading: list[str] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("#"):
            yield tables.Row(number, [line])
        elif cells := _at_colon(line, names):
            heading = [] if cells[1:] else cells
            yield tables.Row(number, cells)
        elif not tables.is_blank(line):
            yield tables.Row(number, [*heading, line])


def _at_colon(line: str, names: Names) -> list[str]:
    """The cells of `query: images`, if the line has a colon that is not in a name, as in `C:\\` or `sku-1:back`."""
    line, cuts = line.strip(), []
    for colon in islice(re.finditer(r":(?![\\/])(?=([^\s,;|]*))", line), _MOST_COLONS):
        if not (colon[1] and names.exists(line[: colon.end(1)].removesuffix(":"))):
            cuts.append([line[: colon.start()].strip('" '), *filter(None, [line[colon.end() :].strip()])])
    return next((cut for cut in reversed(cuts) if names.exists(cut[0])), cuts[0] if cuts else [])
