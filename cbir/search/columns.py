"""The columns of an open index: the files' metadata, the pictures' sizes, and the user's own."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from cbir.arrays import Array, Ints, Mask
from cbir.errors import CbirError, UsageError
from cbir.paths import NAMES, as_list, shown
from cbir.search.rows import Rows
from cbir.search.texts import Texts, folded
from cbir.store.columns import METADATA, Column, Kind
from cbir.store.contents import joined_column
from cbir.text import as_text

SIZES = {"width": "width", "height": "height", "bytes": "size"}
"""The columns that are fields of the catalogue's records."""
BUILT_IN: dict[str, Kind] = {"path": "text", **METADATA, **dict.fromkeys(SIZES, "number")}
_TAGS = ("keywords", "people", "caption")

Names = str | Iterable[str]
"""Names of columns, in a list or separated by commas."""


class Columns:
    """The columns of some rows. Each is read when it is first used, and a name may be typed in any letter case."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._stored = dict.fromkeys(name for file in rows.files for name in file.columns)
        self.names = list(BUILT_IN | self._stored)
        self.own = [name for name in self.names if name not in BUILT_IN]
        """The names of the user's columns."""
        self._read: dict[str, Column] = {}
        self._texts: dict[str, Texts] = {}
        self._unknown: dict[str, Mask | None] = {}
        self._has_times: dict[str, bool] = {}

    def __getitem__(self, name: str) -> Column:
        """A column by its exact name. Metadata that the index does not hold is unknown."""
        if name not in self._read:
            self._read[name] = self._column(name)
        return self._read[name]

    def kind(self, name: str) -> Kind:
        return BUILT_IN.get(name) or self[name].kind

    def find(self, typed: str) -> str | None:
        """The exact name of a column, if there is such a column."""
        names = {name.casefold(): name for name in self.names} | {name: name for name in self.names}
        return names.get(typed) or names.get(typed.strip().casefold())

    def named(self, typed: str) -> str:
        """The exact name of a column that the user needs."""
        if (name := self.find(typed)) is None:
            raise self.error(f"unknown column {typed.strip()!r}")
        if name in METADATA and name not in self._stored:
            raise CbirError(f"cannot use the column {name}: {self.why_no_metadata}")
        return name

    def all_named(self, typed: Names | None) -> list[str]:
        return list(dict.fromkeys(map(self.named, self._split(typed))))

    def record_keys(self, typed: Names | None) -> list[str]:
        """The keys of a picture's record: its path, and then some columns or else all."""
        return self.names if typed is None else list(dict.fromkeys(["path", *self.all_named(typed)]))

    def error(self, fault: str) -> UsageError:
        """The error for a wrong column or value, with the list of columns."""
        known = ", ".join(f"{name} ({self.kind(name)})" for name in self.names)
        return UsageError(f"{fault}; the columns are {known}")

    @property
    def awaits_metadata(self) -> bool:
        """Whether an update would add the metadata columns."""
        return not self._stored.keys() & METADATA and any(
            file.scope.metadata and file.catalogue.is_file.any() for file in self._rows.files
        )

    @property
    def why_no_metadata(self) -> str:
        if self.awaits_metadata:
            update = self._rows.command("index")
            return f"the index has no dates, places or tags yet; run `{update}`, which adds them quickly"
        if self._rows.is_file.any():
            return f"the index was made with --no-metadata; `{self._rows.command('index', '--metadata')}` adds it"
        return "the index holds no files to read it from"

    def unknown(self, name: str) -> Mask | None:
        """Which rows have no value in a column, or None if all have one."""
        if name not in self._unknown:
            known = self[name].known
            self._unknown[name] = None if known.all() else ~known
        return self._unknown[name]

    def texts(self, name: str) -> Texts:
        """The distinct texts of a column, ready for searching."""
        if name not in self._texts:
            self._texts[name] = Texts(self[name].encoded)
        return self._texts[name]

    def tagged(self, words: Iterable[bytes]) -> Mask:
        """Which rows hold all these folded words among their keywords, people, caption and path.

        A path counts from the indexed folder's own name down.
        """
        passing = np.ones(len(self._rows), bool)
        for word in words:
            if not passing.any():
                break
            holding = np.concatenate(
                [
                    names.with_word(word) | roots.with_word(word).repeat(counts)
                    for roots, counts, names in self._path_texts
                ]
            )
            for name in _TAGS:
                if name in self._stored and (texts := self.texts(name).with_word(word)).any():
                    holding |= texts.take(self[name].values)
            passing &= holding
        return passing

    def sorted(self, rows: Ints, by: Names | None) -> Ints:
        """Rows in the order of some columns, falling if a name starts with `-`. Unknown values come last.

        Unless a column has that name, `modified` is the time at which the file was last changed.
        """
        keys = []
        for typed in self._split(by):
            falls = typed.strip().startswith("-") and self.find(typed) is None
            name = typed.strip()[1:] if falls else typed
            if name.strip().casefold() == "modified" and self.find(name) is None:
                key = self._rows.records["mtime_ns"][rows]
            else:
                key = self._sort_key(self.named(name), rows)
            keys.append(-key if falls else key)
        return rows[np.lexsort(keys[::-1])] if keys else rows

    def records(self, rows: Sequence[int] | Ints, names: Sequence[str]) -> list[dict[str, Any]]:
        """For each row, its values in these exactly named columns, as JSON holds them."""
        rows = np.asarray(rows, np.intp)
        if not names:
            return [{} for _ in rows]
        values = [self.values(name, rows) for name in names]
        return [dict(zip(names, each, strict=True)) for each in zip(*values, strict=True)]

    def values(self, name: str, rows: Ints) -> list[Any]:
        """A column's values as JSON holds them. A date of the user's has no time of day if none has."""
        if name == "path":
            return shown(map(self._rows.path, rows.tolist()))
        column = self[name]
        if column.kind != "date":
            return column.tolist(rows)
        if name not in self._has_times:
            seconds = column.values.view(np.int64)
            self._has_times[name] = name in METADATA or bool((seconds[column.known] % 86_400).any())
        has_times = self._has_times[name]
        dates: list[datetime | None] = column.tolist(rows)
        return [date and (date if has_times else date.date()).isoformat() for date in dates]

    def labels(self, typed: str) -> dict[int, list[str]]:
        """A column as ground truth: the value of each row that has one, or the items of its list."""
        rows = np.flatnonzero(self[name := self.named(typed)].known)
        if not len(rows):
            raise CbirError(f"no picture has a value in the column {name}")
        values = (value if isinstance(value, list) else [str(value)] for value in self.values(name, rows))
        return dict(zip(rows.tolist(), values, strict=True))

    def array(self, name: str, rows: Ints) -> Array:
        """A column's values for NumPy: floats with NaN, dates with NaT, or texts that are empty if unknown."""
        if not self[name].has_texts:
            return np.asarray(self[name].values[rows])
        return np.array([as_text(value) for value in self.values(name, rows)], str)

    def _split(self, typed: Names | None) -> list[str]:
        texts = [] if typed is None else as_list(typed)
        return [
            name
            for text in texts
            for name in ([text] if self.find(text) else text.split(","))
            if name.strip()
        ]

    def _column(self, name: str) -> Column:
        if name in self._stored:
            return joined_column(self._rows.files, name)
        if name in SIZES:
            sizes = self._rows.records[SIZES[name]].astype(np.float64)
            sizes[sizes <= 0] = np.nan
            return Column("number", sizes)
        if name == "path":
            encoded = "\0".join(["", *self._rows.shown_paths, ""]).encode(errors="surrogatepass")
            return Column("text", np.arange(1, len(self._rows) + 1), np.frombuffer(encoded, np.uint8))
        return Column.unknown(METADATA[name], len(self._rows))

    def _sort_key(self, name: str, rows: Ints) -> Array:
        """Floats, with NaN for unknown."""
        column = self[name]
        values = column.values[rows]
        if column.has_texts:
            used = np.flatnonzero(np.bincount(values))
            ranks = np.empty(len(column.texts))
            ranks[sorted(used.tolist(), key=lambda place: folded(column.texts[place]))] = range(len(used))
            values = ranks[values]
        return np.where(column.known[rows], values.astype(np.float64), np.nan)

    @cached_property
    def _path_texts(self) -> list[tuple[Texts, Ints, Texts]]:
        """For each file: its roots' own names, their numbers of rows, and the paths below them."""
        parts: list[tuple[Texts, Ints, Texts]] = []
        for catalogue in (file.catalogue for file in self._rows.files):
            roots = (b"" if root == NAMES else os.path.basename(root[:-1]) for root in catalogue.roots)
            own_names = np.frombuffer(b"\0".join([*roots, b""]), np.uint8)
            counts = np.array([len(span) for span in catalogue.spans], np.intp)
            parts.append((Texts(own_names), counts, Texts(catalogue.names)))
        return parts
