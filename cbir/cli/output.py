"""The output formats. Results go to stdout and everything else to stderr."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Number

from cbir.errors import UsageError
from cbir.text import as_text, printable

Row = Sequence[object]


def notice(text: str) -> None:
    """Tell the user something, on one line of stderr."""
    print(printable(text), file=sys.stderr)


@contextmanager
def until_reader_leaves() -> Iterator[None]:
    """End the block quietly if the reader of stdout has had what it wanted, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        abandon()


def abandon() -> None:
    """Keep Python from complaining, as it exits, that what is still buffered cannot be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def chosen_format(form: str | None, null: bool) -> str:
    """The format that `-f` and `-0` ask for together."""
    if null and form not in (None, "paths"):
        raise UsageError("-0 goes with -f paths")
    return "paths" if null else form or "table"


def write_table(header: Row, rows: Iterable[Row]) -> None:
    """Aligned columns for people: text to the left, and numbers to the right, with four decimals."""
    body = list(rows)
    cells = [[_cell(value) for value in row] for row in [header, *body]]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if numeric else str.ljust for numeric in _numeric(header, body)]
    for row in cells:
        columns = zip(pads, row, widths, strict=True)
        print("  ".join(pad(cell, width + len(cell) - _width(cell)) for pad, cell, width in columns).rstrip())


def as_cells(values: Iterable[object]) -> list[object]:
    """Values of the index's columns for a table, in which a number is to keep its own decimals."""
    from decimal import Decimal

    return [Decimal(f"{value:.12g}") if isinstance(value, float) else value for value in values]


def _width(text: str) -> int:
    """The columns that text takes in a terminal, where a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def write_markdown(header: Row, rows: Iterable[Row]) -> None:
    """A GitHub table, with nothing in a cell read as markup."""
    body = list(rows)
    rule = ["---:" if numeric else "---" for numeric in _numeric(header, body)]
    cells = [
        [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _cell(value)) for value in row] for row in [header, *body]
    ]
    for row in [cells[0], rule, *cells[1:]]:
        print(f"| {' | '.join(row)} |")


def write_csv(header: Row, rows: Iterable[Row]) -> None:
    """CSV in which no text starts a spreadsheet formula."""
    import csv

    writer = csv.writer(sys.stdout)
    writer.writerow(map(_inert, header))
    writer.writerows(
        [_inert(value) if isinstance(value, str | list) else value for value in row] for row in rows
    )


def write_jsonl(objects: Iterable[Mapping[str, object]]) -> None:
    """One ASCII JSON object a line. A byte that is not UTF-8 becomes the escape that `os.fsencode` undoes."""
    import json

    for item in objects:
        print(json.dumps(item))


def write_paths(paths: Iterable[str], *, null: bool = False) -> None:
    """Paths exactly as they are, unless they are lines on a terminal."""
    if not null and sys.stdout.isatty():
        paths = map(printable, paths)
    sys.stdout.flush()
    sys.stdout.buffer.writelines(os.fsencode(path) + (b"\0" if null else b"\n") for path in paths)


def write_paths_to_act_on(paths: list[str], *, null: bool) -> None:
    """Print paths that a script may remove. A name that would be read as two is refused."""
    if not null and (broken := next((path for path in paths if "\n" in path), None)):
        raise UsageError(f"{broken!r} has a line break, so as lines it would name other files; use -0")
    write_paths(paths, null=null)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return printable(as_text(value))


def _numeric(header: Row, body: list[Row]) -> list[bool]:
    return [any(isinstance(row[column], Number) for row in body) for column in range(len(header))]


def _inert(value: object) -> str:
    """Text that a spreadsheet will not run. If it starts like a formula, a path gets `./` and other text `'`."""
    text = as_text(value)
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = ("./" if os.path.lexists(text) else "'") + text
    return printable(text) if sys.stdout.isatty() else text
