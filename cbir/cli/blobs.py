"""`cbir blobs`."""

import click

from cbir.cli import records


@click.command("blobs")
@click.argument("image", type=click.Path(readable=False))
@click.option(
    "--draw", type=click.Path(), metavar="FILE.png", help="Also draw the regions with their numbers."
)
@records.format_option
def command(image: str, draw: str | None, form: str) -> None:
    """List the numbered regions of IMAGE, to search by with `query --blobs`.

    Prints each region's share of the area, its mean colour, and its box in pixels. No index is needed.

    \b
    cbir blobs horse.jpg --draw regions.png
    cbir query horse.jpg --blobs '2 and (1 or 3)'
    """
    from cbir.search.blobs import segment

    found = segment(image)
    if draw:
        from cbir.report.blob_map import write_blob_map

        write_blob_map(found, image, draw)
    records.write([blob._asdict() for blob in found.blobs], form)
