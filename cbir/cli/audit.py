"""`cbir audit`."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from cbir.analysis.kinds import KINDS
from cbir.api import open_index
from cbir.cli import options, output
from cbir.cli.answers import check_targets
from cbir.cli.columns import AskedColumns
from cbir.errors import UsageError, unknown
from cbir.text import counted

if TYPE_CHECKING:
    from cbir.analysis.audit import Audit

_FILE = click.Path(readable=False)
_FAILED = 3


def _kinds(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> set[str]:
    kinds = {kind.strip().lower() for text in typed for kind in text.split(",")}
    if wrong := kinds - {*KINDS, "any"}:
        raise unknown("kind", min(wrong), [*KINDS, "any"])
    return kinds


@click.command("audit")
@click.option(
    "-g",
    "--ground-truth",
    "labels",
    multiple=True,
    callback=options.only_once("put all the labels in one file"),
    type=_FILE,
    metavar="LABELS",
    help="Also check these labels: a file of paths and labels, a column, or `folders`.",
)
@click.option("--label", "label_column", metavar="COLUMN", help="The column of LABELS that holds the labels.")
@click.option(
    "--train", multiple=True, type=_FILE, metavar="FOLDER", help="The training pictures. Repeatable."
)
@click.option("--test", multiple=True, type=_FILE, metavar="FOLDER", help="The test pictures. Repeatable.")
@click.option(
    "--split",
    metavar="COLUMN",
    help="Take the split from this column of the index or of LABELS. --train and --test may then give its values.",
)
@click.option(
    "--fail-on",
    multiple=True,
    callback=_kinds,
    metavar="KIND,...",
    help=f"Exit with 3 if there is a finding of these kinds: {', '.join(KINDS)}, or any.",
)
@options.indexes_option
@options.space_option
@options.filter_options
@options.columns_option
@options.format_option
@options.null_option
@click.option("--html", type=_FILE, metavar="FILE", help="Also write a page that shows each finding.")
def command(
    indexes: tuple[str, ...],
    fail_on: set[str],
    form: str | None,
    null: bool,
    html: str | None,
    filters: dict[str, Any],
    columns: tuple[str, ...],
    **asked: Any,
) -> int:
    """List what would spoil a benchmark or a training set: leaks, copies, wrong labels, outliers and bad files.

    Folders or a `split` column with names such as train, val and test give the split by themselves.

    \b
    cbir audit -g folders --html audit.html
    cbir audit --train data/a --test data/b --fail-on leak,unreadable
    cbir audit -g labels.csv -f jsonl
    """
    chosen = output.chosen_format(form, null)
    check_targets(html, None)
    with open_index(indexes or None) as index:
        page, shown = html and index.guarded(html), AskedColumns(index, columns)
        adding = index.collection.command("index", "-d", "dinov2")
        audit = index.audit(progress=True, **asked, **filters)
    _check_gate(audit, fail_on)
    if page:
        from cbir.report.audit_page import write_audit_page

        write_audit_page(audit, page, details=shown.text)
    with output.until_reader_leaves():
        _write(audit, chosen, null, shown)
    _summarise(audit)
    if not (asked["method"] or audit.unseen or audit.method.startswith(("dinov2/", "siglip2/"))):
        output.notice(f"dinov2 would find more wrong labels and outliers, with fewer false alarms: {adding}")
    return _FAILED * any(each.kind in fail_on or "any" in fail_on for each in audit)


def _check_gate(audit: "Audit", fail_on: set[str]) -> None:
    """A check that could not be made must not pass."""
    if fail_on and not (audit or audit.pictures):
        raise UsageError("--fail-on has no picture to check")
    if "leak" in fail_on and not audit.has_split:
        raise UsageError(
            "--fail-on leak needs training and test pictures; give --train and --test, or --split"
        )
    if not audit.has_labels and (needs := fail_on & {"conflict", "mislabel"}):
        raise UsageError(f"--fail-on {min(needs)} needs labels; give -g folders, or -g FILE")
    if 0 < audit.unseen == audit.pictures and (needs := fail_on & {"blank", "blurred", "dark", "bright"}):
        raise UsageError(f"--fail-on {min(needs)} needs the pictures' files, and none could be read")
    if audit.unplaced and fail_on & {"unreadable", "any"}:
        raise UsageError(
            f"the filters cannot judge {counted(audit.unplaced, 'unreadable file')}, which --fail-on would miss; "
            "narrow the audit with --under or --among alone"
        )


def _write(audit: "Audit", form: str, null: bool, columns: AskedColumns) -> None:
    from cbir.analysis.audit import Problem

    if form == "paths":
        output.write_paths_to_act_on(list(dict.fromkeys(each.path for each in audit)), null=null)
    elif form == "jsonl":
        columns.write_jsonl(each._asdict() for each in audit)
    elif form == "csv":
        columns.write_csv(Problem._fields, audit)
    elif audit:
        rows = [(each.kind, each.score, each.path, each.other, each.remark) for each in audit]
        columns.write_table(["kind", "score", "path", "other", "remark"], rows)


def _summarise(audit: "Audit") -> None:
    counts = ", ".join(f"{kind} {count:,}" for kind, count in Counter(each.kind for each in audit).items())
    output.notice(
        f"audited {counted(audit.pictures, 'picture')} by {audit.method}: {counts or 'no findings'}"
    )
    for sentence in audit.unchecked:
        output.notice(sentence)
