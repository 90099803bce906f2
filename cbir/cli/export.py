"""`cbir export`."""

import click

from cbir.cli import options, output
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
def command(file: str, indexes: tuple[str, ...], descriptor: str | None) -> None:
    """Write a descriptor's vectors to a NumPy file, as the arrays `paths` and `vectors`.

    \b
    cbir export -d hsv166 histograms.npz
    """
    from cbir.api import export_vectors

    output.notice(f"{counted(export_vectors(file, descriptor, indexes or None), 'vector')} in {file}")
