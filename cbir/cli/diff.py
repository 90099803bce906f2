"""`cbir diff`."""

import click

from cbir.cli import options, output
from cbir.copies.results import Finding
from cbir.errors import UsageError
from cbir.search.index import open_index


@click.command("diff")
@click.argument("places", nargs=-1, type=click.Path(), metavar="FOLDER_OR_IMAGE...")
@options.index_option
@options.files_from_option
@click.option("--new", is_flag=True, help="List only the photos that the index lacks.")
@click.option("--known", is_flag=True, help="List only the photos that the index already holds.")
@options.method_option
@options.metric_option
@options.weights_option
@options.format_option
@options.null_option
def command(
    places: tuple[str, ...],
    index_path: str,
    files: list[str],
    new: bool,
    known: bool,
    method: str | None,
    metric: str | None,
    weights: tuple[str, ...],
    form: str | None,
    null: bool,
) -> None:
    """Tell which of these photos the index already holds. The index is not changed.

    A photo is known only if an indexed file shows everything that it shows. Any other is new.

    \b
    cbir diff /media/card
    cbir diff /media/card --new -0 | xargs -0 cp -p --backup=numbered -t photos
    """
    form = output.chosen_format(form, null)
    if new and known:
        raise UsageError("give --new or --known, not both")
    if not (places or options.was_given("files")):
        raise UsageError("give a folder or an image to look for")
    with open_index(index_path, weights=weights) as index:
        findings = index.diff(places, method, metric, files=files, progress=True)
    left_out = "known" if new else "new" if known else None
    listed = [finding for finding in findings if finding.status != left_out]
    if form == "paths":
        output.write_paths_to_act_on([finding.path for finding in listed], null=null)
    elif form == "jsonl":
        output.write_jsonl(finding._asdict() for finding in listed)
    elif form == "csv":
        output.write_csv(Finding._fields, listed)
    elif listed:
        output.write_table(
            ["status", "path", "copy"], [(status, path, copy) for path, status, copy in listed]
        )
    held = sum(finding.status == "known" for finding in findings)
    output.notice(f"{len(findings) - held:,} new, {held:,} known")
