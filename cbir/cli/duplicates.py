"""`cbir duplicates`."""

import click

from cbir.cli import options, output
from cbir.copies.results import Copy, Group
from cbir.search.index import open_index
from cbir.text import counted


@click.command("duplicates")
@options.index_option
@click.option("--spare", is_flag=True, help="Print only the spare files, as paths unless -f says otherwise.")
@click.option(
    "--keep",
    type=click.Path(),
    multiple=True,
    metavar="FOLDER",
    help="Call nothing in this folder spare. Repeatable.",
)
@click.option("--similar", is_flag=True, help="Also group edits and bursts. They are never spare.")
@click.option(
    "-t",
    "--threshold",
    type=float,
    metavar="D",
    help="Also group pictures whose vectors are within D. That makes none of them spare.",
)
@options.method_option
@options.metric_option
@options.format_option
@click.option(
    "-0",
    "--null",
    is_flag=True,
    help="Print paths, each ended by NUL. Without --spare, an empty one ends each group.",
)
@click.option("--html", type=click.Path(), metavar="FILE", help="Also write a page of thumbnails to tick.")
def command(
    index_path: str,
    spare: bool,
    keep: tuple[str, ...],
    similar: bool,
    threshold: float | None,
    method: str | None,
    metric: str | None,
    form: str | None,
    null: bool,
    html: str | None,
) -> None:
    """List groups of copies, the file to keep first. Nothing is deleted.

    A file is spare only if another file, which stays, shows everything that it shows.

    \b
    cbir duplicates --html duplicates.html
    cbir duplicates --spare --keep originals -0 | xargs -0 rm
    """
    form = output.chosen_format(form or ("paths" if spare else None), null)
    if html:
        from cbir.report import duplicates_page, targets

        targets.check_target(html, targets.PAGE)
    with open_index(index_path) as index:
        groups = index.duplicates(
            method, metric, threshold=threshold, similar=similar, keep=keep, progress=True
        )
    if html:
        duplicates_page.write_duplicates_page(groups, html)
    _write(groups, form, null, spare)
    output.notice(_summary(groups, listed_similar=not spare))


def _write(groups: list[Group], form: str, null: bool, only_spare: bool) -> None:
    numbered = [
        (number, copy)
        for number, group in enumerate(groups, 1)
        for copy in group.copies
        if copy.status == "spare" or not only_spare
    ]
    if form == "paths":
        paths = [path for group in groups for path in (group.spare if only_spare else [*group.paths, ""])]
        output.write_paths_to_act_on(paths, null=null)
    elif form == "jsonl" and only_spare:
        output.write_jsonl(copy._asdict() for _, copy in numbered)
    elif form == "jsonl":
        output.write_jsonl(
            {"paths": group.paths, "spare": group.spare, "copies": [copy._asdict() for copy in group.copies]}
            for group in groups
        )
    elif form == "csv":
        output.write_csv(["group", *Copy._fields], [(number, *copy) for number, copy in numbered])
    elif numbered:
        rows = [
            (number, copy.status, f"{copy.width}×{copy.height}", copy.bytes, copy.path)
            for number, copy in numbered
        ]
        output.write_table(["group", "status", "pixels", "bytes", "path"], rows)


def _summary(groups: list[Group], *, listed_similar: bool) -> str:
    copies = [copy for group in groups for copy in group.copies]
    sizes = [copy.bytes for copy in copies if copy.status == "spare"]
    text = f"{counted(len(groups), 'group')}, with {counted(len(sizes), 'spare file')}"
    if sizes:
        text += f" taking {sum(sizes) / 1e6:,.1f} MB"
    if similar := sum(copy.status == "similar" for copy in copies):
        text += f", and {counted(similar, 'similar file')} that must not be taken for spare"
        text += "; --spare prints only what can go" * listed_similar
    return text
