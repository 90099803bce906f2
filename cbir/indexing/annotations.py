"""Reading a user's table: which picture each row is about, and the type and values of each column."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cbir.errors import CbirError, unknown
from cbir.indexing.cells import DATE_ORDERS, DECIMAL_MARKS, NO_VALUE, read_date, read_number
from cbir.paths import PathLike, shown_one
from cbir.search.names import rows_named
from cbir.search.rows import Rows
from cbir.store.columns import Kind
from cbir.tables import Row, Table, read_table
from cbir.text import counted

Values = Mapping[PathLike, Mapping[str, Any]]
"""For each path or name, the value of each column."""

_KEY_TITLE = re.compile("path|file|image|img|photo|picture", re.IGNORECASE)
_SAMPLE = 200  # Rows.
_READERS: Mapping[Kind, Callable[[str, str], object]] = {"number": read_number, "date": read_date}
_ADVICE = {"number": "--decimal . or --decimal ,", "date": "--dates dmy, mdy or ymd"}
_log = logging.getLogger("cbir")


class Reading(NamedTuple):
    """One column, understood."""

    kind: Kind
    values: dict[str, Any]
    """The value of each distinct cell that has one."""


class Annotations:
    """A table whose rows have been matched with an index's.

    Attributes:
        titles: The titles of the columns, other than the one that names the pictures.
        pictures: The rows of the index that the table is about.
        kinds: The types that are known without looking at the cells.
    """

    def __init__(
        self, source: PathLike | Values, rows: Rows, key: str | None, decimal: str | None, dates: str | None
    ) -> None:
        self.kinds: dict[str, Kind] = {}
        if isinstance(source, Mapping):
            self._source, folder, decimal, key = "the mapping", "", ".", ""
            (header, self._lines), self.kinds = _as_table(source)
        else:
            self._source, folder = os.fspath(source), os.path.dirname(source)
            header, self._lines = read_table(source)
        self._conventions: dict[Kind, Sequence[str]] = {
            "number": [decimal] if decimal else DECIMAL_MARKS,
            "date": [dates] if dates else DATE_ORDERS,
        }
        self._header = [" ".join(title.split()) for title in header.cells]
        for line, cells in self._lines:
            if len(cells) > len(self._header) and not cells[0].startswith("#"):
                raise self._error(
                    line, "there are more cells than titles; put a cell with a separator in quotes"
                )
        key_at = self._key_column(rows, folder) if key is None else self._place(key)
        if rows_named(rows, [self._header[key_at]], folder)[0]:
            raise self._error(header.line, "this names a picture; add a first row with the columns' titles")
        self.titles = [title for at, title in enumerate(self._header) if title and at != key_at]
        self._about = self._match(rows, key_at, folder)
        self.pictures = list(self._about)

    def title(self, typed: str) -> str:
        """A column's title as the table writes it."""
        return self._header[self._place(typed)]

    def column(self, title: str, kind: Kind | None) -> tuple[Kind, list[Any]]:
        """A column's type, which is worked out if it is not given, and its value for each of `pictures`."""
        at = self._place(title)
        cells = {_cell(row, at): row.line for row in reversed(self._lines) if row.line in self._used}
        cells.pop("", None)
        kind, values = self._read(title, dict(reversed(cells.items())), kind)
        column = []
        for first, *others in self._about.values():
            column.append(value := values.get(_cell(first, at)))
            for other in others:
                if values.get(_cell(other, at)) != value:
                    raise self._error(other.line, f"line {first.line} gives the same picture another {title}")
        return kind, column

    def _read(self, title: str, cells: dict[str, int], wanted: Kind | None) -> Reading:
        """From a column's distinct cells, each with its first line."""
        filled = [cell for cell in cells if not NO_VALUE.fullmatch(cell)]
        for kind, read in _READERS.items():
            if wanted != kind and (wanted or not filled):
                continue
            conventions, sample = self._conventions[kind], filled[:_SAMPLE]
            readable = sum(any(read(cell, each) is not None for each in conventions) for cell in sample)
            if not wanted and 2 * readable <= len(sample):
                continue
            readings = {each: [read(cell, each) for cell in filled] for each in conventions}
            if whole := {each: values for each, values in readings.items() if None not in values}:
                self._check_agreement(title, kind, whole, filled, cells)
                return Reading(kind, dict(zip(filled, next(iter(whole.values())), strict=True)))
            odd = filled[min(readings.values(), key=lambda values: values.count(None)).index(None)]
            if wanted:
                raise self._error(cells[odd], f"{title} holds {kind}s, and {odd!r} is not written like one")
            _log.warning("%s is taken as text, because of %r on line %d", title, odd, cells[odd])
        for cell, line in cells.items():
            if re.search("[\udc80-\udcff]", title + cell):
                raise self._error(line, f"{title + ' ' + cell!r} is not UTF-8; save the table as UTF-8")
        return Reading(
            "text", {cell: unicodedata.normalize("NFC", cell.replace("\xa0", " ")) for cell in cells}
        )

    def _check_agreement(
        self,
        title: str,
        kind: Kind,
        readings: dict[str, list[object]],
        filled: list[str],
        lines: dict[str, int],
    ) -> None:
        """Refuse a column that several conventions can read, with different results."""
        for cell, *values in zip(filled, *readings.values(), strict=True):
            if len(set(values)) > 1:
                meanings = " or ".join(
                    str(value).removesuffix(" 00:00:00") for value in dict.fromkeys(values)
                )
                advice = f"say which with {_ADVICE[kind]}; or keep it as it is with --type '{title}=text'"
                raise self._error(lines[cell], f"the {title} {cell!r} may be {meanings}; {advice}")

    def _key_column(self, rows: Rows, folder: str) -> int:
        """The column that names the most pictures. One titled like `file` comes before any other that names some."""
        sample, width = self._lines[:: len(self._lines) // _SAMPLE + 1], len(self._header)
        found = rows_named(rows, [_cell(row, at) for row in sample for at in range(width)], folder)
        counts = [len({row for some in found[at::width] for row in some}) for at in range(width)]
        if not any(counts):
            raise CbirError(f"no column of {self._source} holds the paths or names of indexed pictures")
        return max(
            range(width),
            key=lambda at: (bool(counts[at] and _KEY_TITLE.search(self._header[at])), counts[at]),
        )

    def _match(self, rows: Rows, key_at: int, folder: str) -> dict[int, list[Row]]:
        """For each picture, the table's rows about it."""
        about: dict[int, list[Row]] = {}
        absent, names = [], [_cell(line, key_at) for line in self._lines]
        for line, name, found in zip(self._lines, names, rows_named(rows, names, folder), strict=True):
            # A name without an extension may mean a RAW file and its JPEG.
            paths = {os.path.splitext(path := rows.path(row))[0]: path for row in found[1:] and found}
            if len(paths) > 1:
                one, other, *_ = map(shown_one, paths.values())
                raise self._error(line.line, f"{name!r} may be {one} or {other}; write more of its path")
            for row in found:
                about.setdefault(row, []).append(line)
            if not found and not line.cells[0].startswith("#"):
                absent.append(f"{name!r} on line {line.line}")
        if not about:
            raise CbirError(f"{self._source} names no indexed picture")
        if absent:
            _log.warning(
                "passed over %s with no indexed picture, such as %s", counted(len(absent), "row"), absent[0]
            )
        self._used = {row.line for some in about.values() for row in some}
        return about

    def _place(self, typed: str) -> int:
        places = [at for at, title in enumerate(self._header) if title.casefold() == typed.strip().casefold()]
        if not places:
            raise unknown(f"column of {self._source}", typed, filter(None, self._header))
        if len(places) > 1:
            raise CbirError(f"{self._source} has two columns titled {typed!r}; rename one")
        return places[0]

    def _error(self, line: int, fault: str) -> CbirError:
        return CbirError(f"{self._source}, line {line}: {fault}")


def _cell(row: Row, at: int) -> str:
    return row.cells[at] if at < len(row.cells) else ""


def _as_table(pictures: Values) -> tuple[Table, dict[str, Kind]]:
    """Python's values as cells, and the type of each column. The column of paths has no title."""
    titles = list(dict.fromkeys(title for values in pictures.values() for title in values))
    kinds: dict[str, Kind] = {}
    rows = []
    for line, (path, values) in enumerate(pictures.items(), 1):
        cells = [os.fspath(path)]
        for title in titles:
            if (value := values.get(title)) is None or value != value:
                cells.append("")
                continue
            if isinstance(value, Collection) and not isinstance(value, str):
                raise CbirError(
                    f"the {title} of {os.fspath(path)} must be one text, number or date, not {value!r}"
                )
            if isinstance(value, np.datetime64):
                value = value.astype("M8[s]").item()
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            kind: Kind = "date" if isinstance(value, date) else "number" if is_number else "text"
            kinds[title] = kind if kinds.get(title, kind) == kind else "text"
            cells.append(str(value))
        rows.append(Row(line, cells))
    return Table(Row(0, ["", *titles]), rows), kinds
