"""`cbir group`."""

from typing import TYPE_CHECKING, Any

import click

from cbir.api import open_index
from cbir.cli import options, output
from cbir.cli.answers import check_targets
from cbir.cli.columns import AskedColumns
from cbir.text import counted

if TYPE_CHECKING:
    from cbir.analysis.groups import Grouping

_FILE = click.Path(readable=False)


@click.command("group")
@click.option(
    "--by",
    type=click.Choice(["look", "time"]),
    default="look",
    show_default=True,
    help="By what the pictures show, or into events by time and place.",
)
@click.option(
    "-n",
    "n",
    type=click.IntRange(1),
    metavar="GROUPS",
    help="Make this many.  [default: as many as there are]",
)
@options.indexes_option
@options.space_option
@options.filter_options
@options.columns_option
@options.format_option
@options.null_option
@click.option(
    "--html", type=_FILE, metavar="FILE", help="Also write a page of each group's typical pictures."
)
@click.option("--link-into", type=_FILE, metavar="FOLDER", help="Also make a folder of links for each group.")
def command(
    indexes: tuple[str, ...],
    form: str | None,
    null: bool,
    html: str | None,
    link_into: str | None,
    filters: dict[str, Any],
    columns: tuple[str, ...],
    **asked: Any,
) -> None:
    """Sort the indexed pictures into groups, by what they show or by time and place.

    Group 1 is the largest. The output serves as labels for `cbir label` and `cbir eval`.

    \b
    cbir group --html groups.html
    cbir group -n 12 -f csv > groups.csv
    cbir group --by time --link-into events/
    """
    chosen = output.chosen_format(form, null)
    check_targets(html, None)
    with open_index(indexes or None) as index:
        page, shown = html and index.guarded(html), AskedColumns(index, columns)
        grouping = index.group(**asked, **filters)
    if link_into:
        from cbir.analysis.links import link_groups

        output.notice(f"made {counted(link_groups(grouping, link_into), 'link')} in {link_into}")
    if page:
        from cbir.report.groups_page import write_groups_page

        write_groups_page(grouping, page, details=shown.text)
    with output.until_reader_leaves():
        _write(grouping, chosen, null, shown)
    output.notice(grouping.summary)


def _write(grouping: "Grouping", form: str, null: bool, columns: AskedColumns) -> None:
    if form == "paths":
        output.write_paths((each.path for each in grouping), null=null)
    elif form == "jsonl":
        columns.write_jsonl(each._asdict() for each in grouping)
    elif form == "csv":
        columns.write_csv(["path", "group"], grouping)
    else:
        columns.write_table(["group", "path"], [(each.group, each.path) for each in grouping])
