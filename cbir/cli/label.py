"""`cbir label`."""

from collections import Counter
from typing import Any

import click

from cbir.analysis.labels import Label, Labelling
from cbir.analysis.ratings import Rating, Ratings
from cbir.api import open_index
from cbir.cli import options, output
from cbir.cli.answers import check_targets
from cbir.cli.columns import AskedColumns
from cbir.errors import UsageError
from cbir.text import counted

_FILE = click.Path(readable=False)
_MOST_CONFUSIONS = 5


@click.command("label")
@click.option(
    "-g",
    "--ground-truth",
    "examples",
    multiple=True,
    callback=options.only_once("put all the examples in one file"),
    type=_FILE,
    metavar="LABELS",
    help="Labelled examples: a file of paths and labels, a column of the index, or `folders`.",
)
@click.option(
    "--label",
    "label_column",
    metavar="COLUMN",
    help="The column of LABELS, or else of the index, that holds the labels.",
)
@click.option("--names", multiple=True, metavar="A,B,...", help="Label by these words alone. Needs siglip2.")
@click.option(
    "--numbers", is_flag=True, help="The labels are ratings: estimate one for every picture, and rank by it."
)
@options.indexes_option
@click.option(
    "-d",
    "--descriptor",
    "method",
    metavar="METHOD",
    multiple=True,
    callback=options.only_once("descriptors that are joined by + are fused"),
    shell_complete=options.complete_methods,
    help="DESCRIPTOR[/METRIC][@WEIGHT], joined by +.  [default: dinov2, siglip2 or blend, as stored]",
)
@options.metric_option
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="P",
    help="Leave a picture unlabelled if its confidence is below this.",
)
@options.filter_options
@options.columns_option
@options.format_option
@click.option("-0", "--null", is_flag=True, help="Print the labelled paths, each ended by NUL.")
@options.weights_option
@click.option("--html", type=_FILE, metavar="FILE", help="Also write a page of each label's pictures.")
def command(
    indexes: tuple[str, ...],
    weights: tuple[str, ...],
    names: tuple[str, ...],
    numbers: bool,
    filters: Any,
    columns: tuple[str, ...],
    form: str | None,
    null: bool,
    html: str | None,
    **asked: Any,
) -> None:
    """Give every indexed picture a label, from a few examples or from the labels' names.

    The confidence is the estimated probability that the label is right.

    \b
    cbir label -g examples.csv -f csv > labels.csv
    cbir label --names cat,dog,horse --min-confidence 0.8 --html labels.html
    cbir label --numbers -g openness.csv -f paths | head
    """
    chosen = output.chosen_format(form, null)
    if asked["examples"] is None:
        asked["examples"], asked["label_column"] = asked["label_column"], None
    if numbers:
        unused = [names, html, asked.pop("metric"), asked.pop("min_confidence")]
        if any(unused) or asked["examples"] is None:
            raise UsageError("--numbers needs -g, and takes none of --names, -m, --min-confidence and --html")
        with open_index(indexes or None, weights=weights) as index:
            shown = AskedColumns(index, columns)
            _write_ratings(index.rate(**asked, **filters), chosen, null, shown)
        return
    check_targets(html, None)
    with open_index(indexes or None, weights=weights) as index:
        page = html and index.guarded(html)
        shown = AskedColumns(index, columns)
        labelling = index.label(names=",".join(names) if names else None, progress=True, **asked, **filters)
    if page:
        from cbir.report.labels_page import write_labels_page

        write_labels_page(labelling, page, details=shown.text)
    with output.until_reader_leaves():
        _write(labelling, chosen, null, shown)
    _summarise(labelling)


def _write(labelling: Labelling, form: str, null: bool, columns: AskedColumns) -> None:
    if form == "paths":
        output.write_paths((each.path for each in labelling if each.label is not None), null=null)
    elif form == "jsonl":
        columns.write_jsonl(each._asdict() for each in labelling)
    elif form == "csv":
        columns.write_csv(Label._fields, labelling)
    else:
        rows = [(each.label, each.confidence, each.path) for each in labelling]
        columns.write_table(["label", "confidence", "path"], rows)


def _write_ratings(ratings: Ratings, form: str, null: bool, columns: AskedColumns) -> None:
    with output.until_reader_leaves():
        if form == "paths":
            output.write_paths((each.path for each in ratings), null=null)
        elif form == "jsonl":
            columns.write_jsonl(each._asdict() for each in ratings)
        elif form == "csv":
            columns.write_csv(Rating._fields, ratings)
        else:
            columns.write_table(["rating", "path"], [(each.rating, each.path) for each in ratings])
    rated = counted(sum(each.path not in ratings.examples for each in ratings), "picture")
    output.notice(f"rated {rated} from {counted(len(ratings.examples), 'example')} by {ratings.method}")
    output.notice(f"leave-one-out error: {ratings.error:.3g}; guessing the mean: {ratings.baseline:.3g}")


def _summarise(labelling: Labelling) -> None:
    counts = Counter(each.label is not None for each in labelling if each.path not in labelling.examples)
    source = f" from {counted(len(labelling.examples), 'example')}" if labelling.examples else ""
    doubtful = f"; left {counts[False]:,} unlabelled" if counts[False] else ""
    output.notice(f"labelled {counted(counts[True], 'picture')}{source} by {labelling.method}{doubtful}")
    if labelling.accuracy is not None:
        output.notice(
            f"leave-one-out accuracy: {labelling.accuracy:.1%} of {counted(labelling.tested, 'example')}"
        )
    elif labelling.examples:
        output.notice("leave-one-out accuracy: unknown, since no label has two examples")
    if labelling.confusions:
        output.notice("commonest confusions:")
    for label, mistaken_for, count in labelling.confusions[:_MOST_CONFUSIONS]:
        output.notice(f"  {label} taken for {mistaken_for}: {count:,}")
