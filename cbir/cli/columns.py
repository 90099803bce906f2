"""`--columns`: adding the index's columns to the output of any command."""

from collections.abc import Iterable, Sequence

from cbir.api import Index
from cbir.cli import output
from cbir.cli.output import Row
from cbir.report.records import NO_VALUES, Record, Values, titles, with_values
from cbir.text import as_text


class AskedColumns:
    """The columns that the user has named, which may be none."""

    def __init__(self, index: Index, typed: Sequence[str]) -> None:
        self._collection = index.collection
        self._names = index.collection.columns.all_named(typed) if typed else []

    def values(self, path: str | None) -> Values:
        """Of the picture that a result shows."""
        if not self._names:
            return NO_VALUES
        if path is None or (row := self._collection.row_of(path)) is None:
            return dict.fromkeys(self._names)
        return self._collection.columns.records([row], self._names)[0]

    def text(self, path: str) -> str:
        """The known values on one line, for a report."""
        return " · ".join(
            f"{name} {as_text(value)}" for name, value in self.values(path).items() if value is not None
        )

    def write_jsonl(self, records: Iterable[Record]) -> None:
        output.write_jsonl(with_values(record, self.values(record["path"])) for record in records)

    def write_csv(self, header: Sequence[str], rows: Iterable[Row]) -> None:
        output.write_csv(*self._widened(header, rows))

    def write_table(self, header: Sequence[str], rows: Iterable[Row]) -> None:
        output.write_table(*self._widened(header, rows))

    def _widened(self, header: Sequence[str], rows: Iterable[Row]) -> tuple[Row, Iterable[Row]]:
        """A table that has a column `path`, with these columns on its right."""
        if not self._names:
            return header, rows
        at = header.index("path")
        wider = ([*row, *output.as_cells(self.values(str(row[at])).values())] for row in rows)
        return [*header, *titles(self._names, header)], wider
