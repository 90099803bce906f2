"""The `-f` option and the output of the commands that print measurements: `locate`, `blobs` and `reconstruct`."""

from collections.abc import Mapping, Sequence

import click

from cbir.cli import output

format_option = click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
)


def write(records: Sequence[Mapping[str, object]], form: str) -> None:
    """Print one or more records that have the same keys."""
    if form == "jsonl":
        output.write_jsonl(records)
    else:
        write_rows = output.write_csv if form == "csv" else output.write_table
        write_rows(list(records[0]), [list(record.values()) for record in records])
