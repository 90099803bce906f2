"""`cbir locate`."""

import click

from cbir.cli import records


@click.command("locate")
@click.argument("model", type=click.Path(readable=False))
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--heat-map",
    "--heatmap",
    type=click.Path(),
    metavar="FILE.png",
    help="Also draw where the colours are, in the last scene.",
)
@records.format_option
def command(model: str, scenes: tuple[str, ...], heat_map: str | None, form: str) -> None:
    """Find the object pictured in MODEL within SCENE, by its colours. No index is needed.

    Prints the centre and the box in the scene's pixels, and a score from 0 to 1 for how well the colours agree.

    Several scenes are the frames of a sequence, in the order given. The object is followed from each to the next, and
    each line ends with its frame's path.

    \b
    cbir locate mug.png kitchen.jpg --heat-map where.png
    cbir locate ball.png frames/*.jpg -f csv
    """
    from cbir.search.tracking import track

    lines = []
    for scene, location in zip(scenes, track(model, scenes), strict=True):
        fields = {name: value for name, value in location._asdict().items() if name != "heat"}
        lines.append(fields | {"path": scene} if len(scenes) > 1 else fields)
    if heat_map:
        from cbir.report.heat_map import write_heat_map

        write_heat_map(location, scenes[-1], heat_map)
    records.write(lines, form)
