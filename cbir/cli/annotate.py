"""`cbir annotate`."""

from typing import Any

import click

from cbir.cli import options, output
from cbir.indexing.cells import DATE_ORDERS, DECIMAL_MARKS
from cbir.text import counted


def _split(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name for value in values for name in value.split(",") if name.strip()]


def _types(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("give a column and a type, as in sku=text")
    return {column: kind.strip() for column, _, kind in (value.rpartition("=") for value in values)}


@click.command("annotate")
@click.argument("table", required=False, type=click.Path(readable=False))
@options.index_option
@click.option("--key", metavar="COLUMN", help="The column of paths or names.  [default: the one that fits]")
@click.option("--columns", multiple=True, callback=_split, metavar="A,B,...", help="Take only these columns.")
@click.option(
    "--type",
    "types",
    multiple=True,
    callback=_types,
    metavar="COLUMN=TYPE",
    help="Read a column as text, number or date. Repeatable.",
)
@click.option(
    "--decimal", type=click.Choice(DECIMAL_MARKS), help="The decimal mark, where 1,234 leaves it open."
)
@click.option("--dates", type=click.Choice(DATE_ORDERS), help="The order, where 01/02/2024 leaves it open.")
@click.option("--replace", is_flag=True, help="Empty these columns first, also for pictures not in TABLE.")
@click.option("--drop", multiple=True, metavar="COLUMN", help="Remove a column of yours. Repeatable.")
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["table", "jsonl", "csv"]),
    help="Also print the columns that were filled.",
)
def command(table: str | None, index_path: str, form: str | None, **asked: Any) -> None:
    """Add your own columns, from a table with a header and a column of paths or names.

    They follow the pictures through updates, moves and merges. The photos themselves are not changed.

    \b
    cbir annotate products.csv
    cbir query shoe.jpg --where 'price<50' --one-per product --columns product,price
    cbir annotate --drop price
    """
    from cbir.indexing.annotating import annotate

    pictures, columns, dropped = annotate(table, index_path, **asked)
    if dropped:
        output.notice(f"dropped {', '.join(dropped)}")
    if columns:
        filled = ", ".join(f"{name} ({kind})" for name, kind in columns.items())
        output.notice(f"annotated {counted(pictures, 'picture')} with {filled}")
    header, rows = ("column", "type", "pictures"), [(*each, pictures) for each in columns.items()]
    if form == "jsonl":
        output.write_jsonl(dict(zip(header, row, strict=True)) for row in rows)
    elif form:
        (output.write_csv if form == "csv" else output.write_table)(header, rows)
