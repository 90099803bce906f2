"""`cbir locate`."""

import click

from cbir.cli import output


@click.command("locate")
@click.argument("model", type=click.Path(readable=False))
@click.argument("scene", type=click.Path(readable=False))
@click.option(
    "--heat-map", "--heatmap", type=click.Path(), metavar="FILE.png", help="Also draw where the colours are."
)
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
)
def command(model: str, scene: str, heat_map: str | None, form: str) -> None:
    """Find the object pictured in MODEL within SCENE, by its colours. No index is needed.

    Prints the centre and the box in the scene's pixels, and a score from 0 to 1 for how well the colours agree.

    \b
    cbir locate mug.png kitchen.jpg --heat-map where.png
    """
    from cbir.search.backprojection import locate

    location = locate(model, scene)
    if heat_map:
        from cbir.report.heat_map import write_heat_map

        write_heat_map(location, scene, heat_map)
    fields = {name: value for name, value in location._asdict().items() if name != "heat"}
    if form == "jsonl":
        output.write_jsonl([fields])
    else:
        (output.write_csv if form == "csv" else output.write_table)(list(fields), [list(fields.values())])
