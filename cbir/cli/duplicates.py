"""`cbir duplicates`."""

import click

from cbir.cli import options, output
from cbir.search.index import open_index
from cbir.search.results import Copy, Group
from cbir.text import counted


@click.command("duplicates")
@options.index_option
@options.method_option
@options.metric_option
@click.option(
    "-t",
    "--threshold",
    type=float,
    metavar="D",
    help="The greatest distance within a group.  [default: by descriptor]",
)
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "paths", "jsonl", "csv"]), help="[default: table]"
)
@click.option(
    "-0", "--null", is_flag=True, help="Print paths, each ended by NUL. An empty one ends each group."
)
@click.option("--html", type=click.Path(), metavar="FILE", help="Also write a page of thumbnails.")
def command(
    index_path: str,
    method: str | None,
    metric: str | None,
    threshold: float | None,
    form: str | None,
    null: bool,
    html: str | None,
) -> None:
    """List groups of identical and near-identical photos, the best copy first. Nothing is deleted.

    \b
    cbir duplicates --html duplicates.html
    cbir duplicates -f jsonl | jq -r '.paths[1:][]'
    """
    form = output.chosen_format(form, null)
    if html:
        from cbir.report import duplicates_page, targets

        targets.check_target(html, targets.PAGE)
    with open_index(index_path) as index:
        groups = index.duplicates(method, metric, threshold=threshold)
    if html:
        duplicates_page.write_duplicates_page(groups, html)
    _write(groups, form, null)
    spare = sum(len(group.copies) - 1 for group in groups)
    output.notice(
        f"{counted(len(groups), 'group')}, with {counted(spare, 'further file')} beside the best copies"
    )


def _write(groups: list[Group], form: str, null: bool) -> None:
    numbered = [(number, copy) for number, group in enumerate(groups, 1) for copy in group.copies]
    if form == "paths":
        output.write_paths((path for group in groups for path in [*group.paths, ""]), null=null)
    elif form == "jsonl":
        output.write_jsonl(
            {"paths": group.paths, "copies": [copy._asdict() for copy in group.copies]} for group in groups
        )
    elif form == "csv":
        output.write_csv(["group", *Copy._fields], [(number, *copy) for number, copy in numbered])
    elif groups:
        rows = [
            (number, copy.distance, f"{copy.width}×{copy.height}", copy.bytes, copy.path)
            for number, copy in numbered
        ]
        output.write_table(["group", "distance", "pixels", "bytes", "path"], rows)
