"""`cbir diff`."""

import click

from cbir.api import open_index
from cbir.cli import options, output, transfers
from cbir.copies.results import Finding
from cbir.errors import UsageError


@click.command("diff")
@click.argument("places", nargs=-1, type=click.Path(), metavar="FOLDER_OR_IMAGE...")
@options.indexes_option
@options.files_from_option
@click.option("--new", is_flag=True, help="List only the photos that the index lacks.")
@click.option("--known", is_flag=True, help="List only the photos that the index already holds.")
@click.option(
    "--copy-to",
    type=click.Path(),
    metavar="FOLDER",
    help="Copy what is new there, with its companions and times. Nothing is overwritten.",
)
@options.method_option
@options.metric_option
@options.weights_option
@options.format_option
@options.null_option
def command(
    places: tuple[str, ...],
    indexes: tuple[str, ...],
    files: list[str],
    new: bool,
    known: bool,
    copy_to: str | None,
    method: str | None,
    metric: str | None,
    weights: tuple[str, ...],
    form: str | None,
    null: bool,
) -> int:
    """Tell which of these photos and videos the index already holds. The index is not changed.

    A photo is known only if an indexed file holds its whole picture and metadata, and has the same sidecars.

    \b
    cbir diff /media/card
    cbir diff /media/card --copy-to photos/new
    """
    form = output.chosen_format(form, null)
    if new and known:
        raise UsageError("give --new or --known, not both")
    if known and copy_to is not None:
        raise UsageError("--copy-to copies what is new, so it does not go with --known")
    if not (places or options.was_given("files")):
        raise UsageError("give a folder or an image to look for")
    with open_index(indexes or None, weights=weights) as index:
        findings = index.diff(places, method, metric, files=files, progress=True)
    held = sum(finding.status == "known" for finding in findings)
    summary = f"{len(findings) - held:,} new, {held:,} known"
    if copy_to is not None:
        from cbir.copies.importing import copy_new

        output.notice(summary)
        return transfers.report(copy_new(findings, copy_to, progress=True), form, null, "copied")
    left_out = "known" if new else "new" if known else None
    listed = [finding for finding in findings if finding.status != left_out]
    if form == "paths":
        output.write_paths_to_act_on([finding.path for finding in listed], null=null)
    elif form == "jsonl":
        output.write_jsonl(finding._asdict() for finding in listed)
    elif form == "csv":
        output.write_csv(Finding._fields, listed)
    elif listed:
        rows = [(each.status, each.path, each.copy or each.reason) for each in listed]
        output.write_table(["status", "path", "copy/reason"], rows)
    output.notice(summary)
    return 0
