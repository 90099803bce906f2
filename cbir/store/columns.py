"""Typed columns: a number, a date or a text for each row, which may be unknown."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from cbir.arrays import Array, Bytes, Ints, Mask, pick

Kind = Literal["number", "date", "text", "list"]
"""A `list` holds several texts, such as keywords."""

METADATA: Mapping[str, Kind] = {
    "taken": "date",
    "camera": "text",
    "lens": "text",
    "latitude": "number",
    "longitude": "number",
    "caption": "text",
    "keywords": "list",
    "people": "list",
    "rating": "number",
    "format": "text",
}
"""The columns that are read from the files. Any other column is the user's own."""

_UNKNOWN: Mapping[Kind, Any] = {
    "number": np.float64("nan"),
    "date": np.datetime64("NaT", "s"),
    "text": np.uint32(0),
    "list": np.uint32(0),
}
_NO_TEXTS = np.zeros(1, np.uint8)
_BETWEEN_ITEMS = "\n"


class Column:
    """The values of N rows.

    Attributes:
        values: (N,) float64 numbers, in which NaN is unknown; datetime64[s] dates, in which NaT is; or uint32
            places in `texts`, whose first is the empty text and stands for unknown.
        encoded: The distinct texts in UTF-8, each followed by a NUL.
    """

    def __init__(self, kind: Kind, values: Array, encoded: Bytes = _NO_TEXTS) -> None:
        self.kind, self.values, self.encoded = kind, values, encoded

    @classmethod
    def unknown(cls, kind: Kind, length: int) -> "Column":
        return cls(kind, np.full(length, _UNKNOWN[kind]))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_texts(self) -> bool:
        return self.kind in ("text", "list")

    @cached_property
    def texts(self) -> list[str]:
        """The distinct texts. The items of a list are lines."""
        return self.encoded.tobytes().decode(errors="surrogatepass").split("\0")[:-1]

    @property
    def known(self) -> Mask:
        return np.asarray(self.values != 0 if self.has_texts else ~np.isnan(self.values))

    def tolist(self, rows: Ints) -> list[Any]:
        """The values of some rows as Python's: a float or int, a datetime, a str or a list; None if unknown."""
        values = self.values[rows].tolist()
        if self.kind == "number":
            return [
                None if value != value else int(value) if value.is_integer() else value for value in values
            ]
        if not self.has_texts:
            return list(values)
        texts = [self.texts[place] or None for place in values]
        return texts if self.kind == "text" else [text and text.split(_BETWEEN_ITEMS) for text in texts]

    def take(self, rows: Ints) -> "Column":
        """The column of some rows, with an unknown value for each -1."""
        return Column(self.kind, pick(self.values, rows, _UNKNOWN[self.kind]), self.encoded)

    def compacted(self) -> "Column":
        """The same values, without the texts that no row has."""
        if not self.has_texts:
            return self
        used = np.bincount(self.values, minlength=len(self.texts)) > 0
        used[0] = True
        if used.all():
            return self
        places = (used.cumsum() - 1).astype(np.uint32)
        return Column(self.kind, places[self.values], _encoded(np.array(self.texts, object)[used]))


class ColumnBuilder:
    """Changes the values of some rows of a column, a batch at a time."""

    def __init__(self, column: Column) -> None:
        self._kind, self._values = column.kind, column.values.copy()
        self._places = {text: at for at, text in enumerate(column.texts)} if column.has_texts else None

    def put(self, rows: Sequence[int] | Ints | slice, values: Iterable[Any]) -> None:
        """Set rows to Python values, such as `Column.tolist` gives."""
        if self._places is None:
            self._values[rows] = np.array(list(values), self._values.dtype)
        else:
            self._values[rows] = self._placed(map(self._text, values))

    def copy(self, rows: Ints | slice, column: Column) -> None:
        """Set rows to the values of a column of the same kind, which has one for each."""
        self._values[rows] = self._placed(column.texts)[column.values] if column.has_texts else column.values

    def finish(self) -> Column:
        return Column(self._kind, self._values, _encoded(self._places or [""]))

    def _text(self, value: Any) -> str:
        if value and self._kind == "list":
            value = _BETWEEN_ITEMS.join(" ".join(item.split()) for item in value)
        return value.replace("\0", "") if value else ""

    def _placed(self, texts: Iterable[str]) -> Ints:
        places = self._places
        assert places is not None
        return np.array([places.setdefault(text, len(places)) for text in texts], np.uint32)


def joined(kind: Kind, parts: Sequence[Column | int]) -> Column:
    """One column from several, one after another. A number stands for that many unknown values."""
    lengths = [part if isinstance(part, int) else len(part) for part in parts]
    builder, start = ColumnBuilder(Column.unknown(kind, sum(lengths))), 0
    for part, length in zip(parts, lengths, strict=True):
        if isinstance(part, Column):
            if length == sum(lengths):
                return part
            builder.copy(slice(start, start + length), part)
        start += length
    return builder.finish()


def _encoded(texts: Iterable[str]) -> Bytes:
    return np.frombuffer("\0".join([*texts, ""]).encode(errors="surrogatepass"), np.uint8)
