"""`cbir blobs`."""

import click

from cbir.cli import output


@click.command("blobs")
@click.argument("image", type=click.Path(readable=False))
@click.option(
    "--draw", type=click.Path(), metavar="FILE.png", help="Also draw the regions with their numbers."
)
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
)
def command(image: str, draw: str | None, form: str) -> None:
    """List the numbered regions of IMAGE, to search by with `query --blobs`.

    Prints each region's share of the area, its mean colour, and its box in pixels. No index is needed.

    \b
    cbir blobs horse.jpg --draw regions.png
    cbir query horse.jpg --blobs '2 and (1 or 3)'
    """
    from cbir.search.blobs import Blob, segment

    found = segment(image)
    if draw:
        from cbir.report.blob_map import write_blob_map

        write_blob_map(found, image, draw)
    if form == "jsonl":
        output.write_jsonl(blob._asdict() for blob in found.blobs)
    else:
        (output.write_csv if form == "csv" else output.write_table)(Blob._fields, found.blobs)
