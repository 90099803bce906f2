"""`cbir reconstruct`."""

import click

from cbir.api import open_index
from cbir.cli import options, records


@click.command("reconstruct")
@click.argument("image", type=click.Path(readable=False))
@options.indexes_option
@click.option(
    "-n", "--axes", type=click.IntRange(1), default=40, show_default=True, help="How many eigenimages to use."
)
@click.option(
    "--sheet",
    type=click.Path(readable=False),
    metavar="FILE.png",
    help="Draw the result and the eigenimages.",
)
@records.format_option
def command(image: str, indexes: tuple[str, ...], axes: int, sheet: str | None, form: str) -> None:
    """Rebuild IMAGE from the collection's eigenimages. Needs eigenimage in the index.

    Prints how many were used, and the error: 0 if the picture is rebuilt exactly, and about 1 if nothing of it is.
    With -f jsonl, it also prints the coefficients.

    \b
    cbir index faces -d eigenimage
    cbir reconstruct portrait.jpg -n 20 --sheet rebuilt.png
    """
    with open_index(indexes or None) as index:
        found, target = index.reconstruct(image, axes), sheet and index.guarded(sheet)
    if target:
        from cbir.report.eigenimages import write_reconstruction

        write_reconstruction(found, target)
    fields = {"path": image, "axes": len(found.coefficients), "error": found.error}
    if form == "jsonl":
        fields["coefficients"] = found.coefficients.tolist()
    records.write([fields], form)
