"""`cbir annotate`: adding, replacing and dropping the user's own columns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from cbir.arrays import mask_of
from cbir.errors import UsageError, unknown
from cbir.indexing.annotations import Annotations, Values
from cbir.indexing.cells import DATE_ORDERS, DECIMAL_MARKS
from cbir.paths import PathLike, as_list, index_path
from cbir.search.columns import BUILT_IN, Columns
from cbir.search.rows import Rows
from cbir.store.columns import Column, ColumnBuilder, Kind
from cbir.store.publishing import Publisher, publishing
from cbir.store.reader import IndexFile, read_index
from cbir.store.writer import Draft

_KINDS: Mapping[str, Kind] = {"text": "text", "number": "number", "date": "date"}


class Annotated(NamedTuple):
    """What `annotate` did."""

    pictures: int
    """How many indexed pictures the table named."""
    columns: dict[str, str]
    """The columns that it filled, with their types."""
    dropped: list[str]


class _Request(NamedTuple):
    table: PathLike | Values | None
    key: str | None
    columns: list[str]
    types: Mapping[str, str]
    decimal: str | None
    dates: str | None
    replace: bool
    drop: list[str]


def annotate(
    table: PathLike | Values | None = None,
    index: PathLike | None = None,
    *,
    key: str | None = None,
    columns: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    replace: bool = False,
    drop: str | Iterable[str] = (),
) -> Annotated:
    """Give indexed pictures the values in a table. Pictures that it does not name keep theirs.

    Args:
        table: A CSV or TSV file with a header, or a mapping such as `{"a.jpg": {"price": 3}}`.
        key: The table's column of paths or names. By default, the one that names the most pictures.
        columns: The table's columns to take. By default, all the others.
        types: `text`, `number` or `date` for some columns, in place of the type that their cells suggest.
        decimal: `.` or `,`, where a number such as 1,234 leaves it open.
        dates: `dmy`, `mdy` or `ymd`, where a date such as 01/02/2024 leaves it open.
        replace: Empty the table's columns first, for every picture.
        drop: Columns to remove from the index.
    """
    request = _Request(table, key, as_list(columns), types or {}, decimal, dates, replace, as_list(drop))
    if table is None and not request.drop:
        raise UsageError("give a table, or a column to --drop")
    choices = [("decimal mark", decimal, DECIMAL_MARKS), ("order of dates", dates, DATE_ORDERS)]
    for what, given, known in [*choices, *(("type", kind, tuple(_KINDS)) for kind in request.types.values())]:
        if given is not None and given not in known:
            raise unknown(what, given, known)
    with publishing(index_path(index)) as publisher:
        return _annotate(publisher, request)


def _annotate(publisher: Publisher, request: _Request) -> Annotated:
    old = publisher.read()
    old = old if isinstance(old, IndexFile) else read_index(publisher.name)  # Which says that there is none.
    known = Columns(rows := Rows([old]))
    dropped = [known.named(name) for name in _unless_built_in(request.drop, "it cannot be dropped")]
    columns, aside = (
        {name: column for name, column in table.columns.items() if name not in dropped}
        for table in (old, old.set_aside)
    )
    pictures: list[int] = []
    filled: dict[str, str] = {}
    if request.table is not None:
        table = Annotations(request.table, rows, request.key, request.decimal, request.dates)
        kinds = table.kinds | {table.title(title): _KINDS[kind] for title, kind in request.types.items()}
        pictures, titles = table.pictures, [*map(table.title, request.columns)] or table.titles
        if not titles:
            raise UsageError("the table has no column besides the pictures' paths or names")
        others = ~mask_of(np.array(pictures), len(old))
        for title in _unless_built_in(titles, "give it another title, or choose the others with --columns"):
            name = known.find(title) or title
            stays = (
                name in columns
                and not request.replace
                and (columns[name].known[others].any() or (name in aside and aside[name].known.any()))
            )
            kind, values = table.column(title, kinds.get(title, columns[name].kind if stays else None))
            if stays and kind != columns[name].kind:
                raise UsageError(
                    f"other pictures have a {name} of type {columns[name].kind}; --replace drops those"
                )
            if not stays:
                columns[name] = Column.unknown(kind, len(old))
                aside.pop(name, None)
            builder = ColumnBuilder(columns[name])
            builder.put(pictures, values)
            columns[name], filled[name] = builder.finish(), kind
    set_aside = Draft.of(old.set_aside)._replace(columns=aside)
    if not (set_aside.vectors or aside):
        set_aside = Draft()
    publisher.write(Draft.of(old)._replace(columns=columns), set_aside, old.coverage)
    return Annotated(len(pictures), filled, dropped)


def _unless_built_in(names: list[str], advice: str) -> list[str]:
    for name in names:
        if name.strip().casefold() in BUILT_IN:
            raise UsageError(f"{name!r} is a column that cbir reads from the files; {advice}")
    return names
