"""`cbir export`."""

import click

from cbir.api import open_index
from cbir.cli import options, output
from cbir.search.filters import Filters
from cbir.text import counted


@click.command("export")
@click.argument("file", metavar="FILE.npz", type=click.Path(readable=False))
@options.indexes_option
@click.option(
    "-d",
    "--descriptor",
    multiple=True,
    callback=options.only_once("a file holds one descriptor"),
    shell_complete=options.complete_methods,
    help="[default: blend, or else the first stored]",
)
@options.filter_options
@options.columns_option
def command(
    file: str, indexes: tuple[str, ...], descriptor: str | None, filters: Filters, columns: tuple[str, ...]
) -> None:
    """Write a descriptor's vectors to a NumPy file, as the arrays `paths` and `vectors`.

    It holds no dates, places or names unless --columns asks for them, each as an array `column_NAME`.

    \b
    cbir export -d hsv166 histograms.npz
    """
    with open_index(indexes or None) as index:
        count = index.export(file, descriptor, columns=columns, **filters)
    output.notice(f"{counted(count, 'vector')} in {file}")
