"""`cbir duplicates`."""

from collections import Counter
from collections.abc import Iterable

import click

from cbir.api import open_index
from cbir.cli import options, output, transfers
from cbir.cli.columns import AskedColumns
from cbir.copies.results import Copy, Group, Overlap
from cbir.errors import UsageError
from cbir.report.records import group_record
from cbir.search.filters import Filters
from cbir.text import counted, printable, shell_line


@click.command("duplicates")
@options.indexes_option
@click.option("--spare", is_flag=True, help="Print only the spare files, as paths unless -f says otherwise.")
@click.option(
    "--folders", is_flag=True, help="Print how many of each folder's pictures have copies in another."
)
@click.option(
    "--move-to", type=click.Path(), metavar="FOLDER", help="Move the spare files and their companions there."
)
@click.option(
    "--files-from",
    "files",
    type=click.File("rb"),
    callback=lambda ctx, param, listing: options.read_names(listing) if listing else None,
    metavar="FILE",
    help="With --move-to, move only the spare files that are listed here; - is stdin.",
)
@click.option("--move-back", type=click.Path(), metavar="FOLDER", help="Undo every --move-to this folder.")
@click.option(
    "--keep",
    type=click.Path(),
    multiple=True,
    metavar="PLACE",
    help="Call nothing spare in this folder, or in this Lightroom or Capture One catalogue. Repeatable.",
)
@options.filter_options
@options.columns_option
@click.option("--similar", is_flag=True, help="Also group edits and other shots. They are never spare.")
@click.option("--bursts", is_flag=True, help="List shots of one moment instead, the sharpest first.")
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
    help="Print paths, each ended by NUL. In a list of groups, an empty one ends each group.",
)
@click.option("--html", type=click.Path(), metavar="FILE", help="Also write a page of thumbnails to tick.")
def command(
    indexes: tuple[str, ...],
    spare: bool,
    folders: bool,
    move_to: str | None,
    files: list[str] | None,
    move_back: str | None,
    keep: tuple[str, ...],
    filters: Filters,
    columns: tuple[str, ...],
    similar: bool,
    bursts: bool,
    threshold: float | None,
    method: str | None,
    metric: str | None,
    form: str | None,
    null: bool,
    html: str | None,
) -> int:
    """List groups of copies, the file to keep first. Nothing is deleted.

    A file is spare, and safe to remove, only if another file that stays holds its whole picture and metadata, and
    has the same sidecars.

    \b
    cbir duplicates --folders
    cbir duplicates --html duplicates.html
    cbir duplicates --keep originals --move-to spare
    cbir duplicates --move-back spare
    """
    _check_together()
    form = output.chosen_format(form or ("paths" if spare and move_to is None else None), null)
    if move_back is not None:
        from cbir.copies import moving

        moved = moving.move_back(move_back, progress=True)
        updates = " && ".join(shell_line(["cbir", "index", "-i", each]) for each in indexes) or "cbir index"
        return transfers.report(moved, form, null, "moved back", f"`{updates}` brings the index up to date")
    if html:
        from cbir.report import duplicates_page, targets

        targets.check_target(html, targets.PAGE)
    with open_index(indexes or None) as index:
        asked = AskedColumns(index, columns)
        if move_to is not None:
            index.move_spare([], move_to)  # A wrong folder is refused before the long search.
        groups = index.duplicates(
            method,
            metric,
            threshold=threshold,
            similar=similar,
            bursts=bursts,
            keep=keep,
            progress=True,
            **filters,
        )
        if html:
            page = index.guarded(html)
            duplicates_page.write_duplicates_page(groups, page, bursts=bursts, details=asked.text)
        if move_to is not None:
            moved = index.move_spare(groups, move_to, files=files, progress=True)
            named = [word for each in indexes for word in ("-i", each)]
            undo = shell_line(["cbir", "duplicates", "--move-back", move_to, *named])
            return transfers.report(moved, form, null, "moved", f"to undo that: {undo}")
        if folders:
            from cbir.copies.folders import folder_overlaps

            _write_folders(folder_overlaps(groups), form, null)
        else:
            _write_groups(groups, form, null, spare, asked)
    output.notice(_burst_summary(groups) if bursts else _summary(groups, listed_similar=not spare))
    return 0


def _check_together() -> None:
    """Refuse an option that another would make meaningless, since it may have been meant to limit a move."""
    given = {
        param.opts[-1]
        for param in click.get_current_context().command.params
        if param.name and options.was_given(param.name)
    }
    excluded: dict[str, Iterable[str]] = {
        "--move-back": given - {"--move-back", "--index", "--format", "--null"},
        "--move-to": ("--folders", "--bursts", "--html", "--columns"),
        "--folders": ("--spare", "--bursts"),
    }
    for option, others in excluded.items():
        if option in given and (clash := given.intersection(others)):
            raise UsageError(f"{option} does not go with {min(clash)}")
    if "--files-from" in given and "--move-to" not in given:
        raise UsageError("--files-from goes with --move-to")


def _write_groups(
    groups: list[Group], form: str, null: bool, only_spare: bool, columns: AskedColumns
) -> None:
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
        columns.write_jsonl(copy._asdict() for _, copy in numbered)
    elif form == "jsonl":
        output.write_jsonl(group_record(group, columns.values) for group in groups)
    elif form == "csv":
        columns.write_csv(["group", *Copy._fields], [(number, *copy) for number, copy in numbered])
    elif numbered:
        rows = [
            (number, copy.status, f"{copy.width}×{copy.height}", copy.bytes, copy.path, copy.reason)
            for number, copy in numbered
        ]
        columns.write_table(["group", "status", "pixels", "bytes", "path", "reason"], rows)


def _write_folders(overlaps: list[Overlap], form: str, null: bool) -> None:
    if form == "paths":
        # A script may remove these, so a folder is printed only if nothing in it has to stay.
        spare = Counter[str]()
        for overlap in overlaps:
            spare[overlap.folder] += overlap.spare
        whole = (each.folder for each in overlaps if spare[each.folder] == each.pictures and not each.others)
        output.write_paths_to_act_on(list(dict.fromkeys(whole)), null=null)
    elif form == "jsonl":
        output.write_jsonl(overlap._asdict() for overlap in overlaps)
    elif form == "csv":
        output.write_csv(Overlap._fields, overlaps)
    else:
        for overlap in overlaps:
            print(printable(str(overlap)))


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


def _burst_summary(groups: list[Group]) -> str:
    shots = sum(len(group.copies) for group in groups)
    return f"{counted(len(groups), 'burst')}, with {counted(shots, 'shot')}; no shot is spare"
