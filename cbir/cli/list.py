"""`cbir list`."""

from itertools import chain
from typing import Any

import click

from cbir import threads
from cbir.api import open_index
from cbir.cli import options, output

_IN_TABLE = ("taken", "camera", "width", "height", "keywords", "people")
_ROWS_AT_ONCE = 1 << 14


@click.command("list")
@options.indexes_option
@options.filter_options
@click.option(
    "--sort",
    multiple=True,
    metavar="COLUMN",
    help="Order by this column, or by `modified`; -COLUMN puts the largest first. Repeatable.  [default: path]",
)
@click.option("--columns", multiple=True, metavar="A,B,...", help="Print only the path and these columns.")
@click.option("-k", type=click.IntRange(1), metavar="N", help="At most this many pictures.  [default: all]")
@options.format_option
@options.null_option
def command(
    indexes: tuple[str, ...],
    filters: Any,
    sort: tuple[str, ...],
    columns: tuple[str, ...],
    k: int | None,
    form: str | None,
    null: bool,
) -> None:
    """List pictures and their columns: when, where, with what camera, and your own.

    A table shows the main columns. CSV and JSON hold them all.

    \b
    cbir list --taken 2015-06..2015-08 --where camera~canon
    cbir list --tag anna --sort -taken -k 20
    cbir list --near 43.5,16.4,20km -f csv
    """
    chosen = output.chosen_format(form, null)
    index = open_index(indexes or None)
    table = index.collection.columns
    names = table.record_keys(columns or None)
    rows = index.rows(sort=sort, **filters)[:k]
    if table.awaits_metadata:
        output.notice(table.why_no_metadata)
    blocks = (rows[block] for block in threads.slices(len(rows), _ROWS_AT_ONCE))
    if chosen == "paths":
        output.write_paths(chain.from_iterable(table.values("path", some) for some in blocks), null=null)
    elif chosen == "jsonl":
        output.write_jsonl(record for some in blocks for record in table.records(some, names))
    elif chosen == "csv":
        records = (record for some in blocks for record in table.records(some, names))
        output.write_csv(names, ([*record.values()] for record in records))
    elif not len(rows):
        output.notice("no pictures found")
    else:
        if not columns:
            names = ["path", *(name for name in (*_IN_TABLE, *table.own) if table[name].known[rows].any())]
        output.write_table(
            names, zip(*(output.as_cells(table.values(name, rows)) for name in names), strict=True)
        )
