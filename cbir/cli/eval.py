"""`cbir eval`."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import click

from cbir.api import open_index
from cbir.cli import options, output
from cbir.errors import UsageError, missing_extra
from cbir.evaluation import Result, evaluate, records
from cbir.evaluation.gates import Gates
from cbir.evaluation.truth.columns import FORMS, TITLES
from cbir.paths import PathLike
from cbir.report.targets import PAGE, PLOT, check_target

_TABLES = {"table": output.write_table, "markdown": output.write_markdown, "csv": output.write_csv}


def _cuts(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> list[int]:
    try:
        return [int(cut) for value in values for cut in value.split(",")]
    except ValueError:
        raise click.BadParameter("give whole numbers, as in -k 1,10,20") from None


def _roles(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("give a role and a column, as in grade=class or query=1")
    return {column: role for role, column in (value.split("=", 1) for value in values)}


@click.command("eval")
@click.option(
    "-g",
    "--ground-truth",
    "truth",
    multiple=True,
    callback=options.only_once("score each ground truth in a run of its own"),
    metavar="TRUTH",
    help="folders, corel, ukbench, holidays, Oxford's folder or .pkl, a column of the index, "
    "or a file of lists, labels, qrels or JSON.",
)
@click.option(
    "--queries",
    multiple=True,
    type=click.Path(),
    metavar="FOLDER",
    help="Ask only with these images, indexed or not, and keep them out of the answers.",
)
@click.option(
    "--distractors",
    multiple=True,
    type=click.Path(),
    metavar="FOLDER",
    help="Indexed images that are ranked, but are never queries or relevant.",
)
@click.option(
    "--label", metavar="COLUMN", help="The column of TRUTH, or else of the index, that holds the labels."
)
@click.option("--truth-form", type=click.Choice(list(FORMS)), help="What the table is, if no header says.")
@click.option(
    "--truth-column",
    "truth_columns",
    multiple=True,
    metavar="ROLE=COLUMN",
    callback=_roles,
    help=f"What a column is, by its title or its number from 1: {', '.join(TITLES)}. Repeatable.",
)
@click.option("--include-self", is_flag=True, help="Count a query's own picture as a right answer.")
@options.index_to_read_option
@click.option(
    "-d",
    "--descriptor",
    "methods",
    multiple=True,
    metavar="METHOD",
    shell_complete=options.complete_methods,
    help="A method, or a group such as mpeg7; repeat it to compare. By default, every stored descriptor.",
)
@click.option(
    "-m",
    "--metric",
    "metrics",
    multiple=True,
    metavar="METRIC",
    shell_complete=options.complete_metrics,
    help="A metric to score each method with; repeat it to compare.",
)
@click.option(
    "-k",
    multiple=True,
    default=["1,10,20"],
    show_default=True,
    metavar="K,...",
    callback=_cuts,
    help="The depths to measure at.",
)
@click.option(
    "--measure",
    "measures",
    multiple=True,
    metavar="NAME,...",
    help="Also show these: hit@k (Recall@K in metric learning, unlike R@k), MAP@R, mAP@k, F1@k, fallout@k, nDCG@k, "
    "MRR, R-precision, first-hit, ANMRR, iP@0.5.",
)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice([*_TABLES, "jsonl", "trec"]),
    default="table",
    help="jsonl carries every measure, and trec is the rankings.",
)
@click.option("--per-query", is_flag=True, help="Give each query's scores.")
@click.option(
    "--per-class", is_flag=True, help="Give each class's scores, with several methods side by side."
)
@options.fusion_option
@click.option(
    "--rerank",
    multiple=True,
    type=click.Choice(["none", "expand", "diffusion"]),
    help="Re-rank by query expansion or diffusion; repeat it to compare.",
)
@click.option("--approximate", is_flag=True, help="Also score approximate search, beside the exact one.")
@options.weights_option
@click.option(
    "--feedback",
    type=click.IntRange(min=0),
    default=0,
    metavar="ROUNDS",
    help="Simulate relevance feedback on the top 20, and score the images not yet judged.",
)
@click.option(
    "--fail-under",
    "bars",
    multiple=True,
    metavar="[METHOD:]MEASURE=VALUE",
    help="Exit with 3 if METHOD scores worse than VALUE; without METHOD, if any method does.",
)
@click.option(
    "--baseline",
    "earlier",
    type=click.Path(),
    help="An earlier run's -f jsonl output. Exit with 3 if a method in it now does worse, or is not scored.",
)
@click.option("--tolerance", type=float, help="The largest drop from the baseline that passes.  [default: 0]")
@click.option("--html", type=click.Path(), help="Write a report with curves and the worst queries.")
@click.option("--plot", type=click.Path(), help="Draw the curves in an SVG or PNG file.")
def command(
    index_path: str,
    weights: tuple[str, ...],
    measures: tuple[str, ...],
    form: str,
    per_query: bool,
    per_class: bool,
    bars: tuple[str, ...],
    earlier: str | None,
    tolerance: float | None,
    html: str | None,
    plot: str | None,
    **settings: Any,
) -> int:
    """Measure how good the answers are, against ground truth.

    \b
    Examples:
      cbir eval -g groundtruth.txt
      cbir eval -g folders -d hsv166 -m l1 -m chi2 --per-class
      cbir eval -g folders --queries set/query --measure hit@1,MAP@R
      cbir eval -g ukbench --rerank none --rerank diffusion
      cbir eval -g corel --fail-under 'P@20=0.6' --fail-under 'blend:mAP=0.7'
    """
    if settings["truth"] is None:
        settings["truth"], settings["label"] = settings["label"], None
    if settings["truth"] is None:
        raise UsageError("give the ground truth with -g")
    if (form == "trec" and (per_query or per_class)) or (
        form in ("csv", "jsonl") and per_query and per_class
    ):
        raise UsageError(f"-f {form} holds one kind of row; leave out --per-query or --per-class")
    if form == "trec" and (bars or earlier):
        raise UsageError("-f trec prints no scores; check --fail-under or --baseline in another run")
    gates = Gates(bars, earlier, tolerance)
    _check_reports(html, plot, inputs=[index_path, settings["truth"], earlier])

    shown = [*(name for names in measures for name in names.split(",")), *gates.measures]
    with open_index(index_path, weights=weights) as index:
        results = evaluate(index, measures=shown, run=sys.stdout if form == "trec" else None, **settings)
        reports = [file and index.guarded(file) for file in (html, plot)]
    details = [records.by_query(results)] * per_query + [records.by_class(results)] * per_class
    with output.until_reader_leaves():  # The gates below still decide the exit status.
        if form == "jsonl":
            output.write_jsonl(details[0] if details else records.by_method(results))
        elif form != "trec":
            tables = [records.table(each, results[0]) for each in details]
            if per_class and len(results) > 1 and form != "csv":
                tables[-1] = records.class_table(results)
            _write_tables(form, tables, results, gates)
    _write_reports(results, *reports)

    misses = gates.misses(results)
    for miss in misses:
        output.notice(miss)
    return 3 if misses else 0


def _write_tables(form: str, tables: list[records.Table], results: list[Result], gates: Gates) -> None:
    """People get the summary under any details. A CSV file holds one table."""
    if form != "csv" or not tables:
        tables.append(records.summary_table(results, gates.baseline))
    for number, (header, rows) in enumerate(tables):
        if number:
            print()
        _TABLES[form](header, rows)


def _check_reports(html: str | None, plot: str | None, inputs: list[str | None]) -> None:
    for file, suffixes in [(html, PAGE), (plot, PLOT)]:
        if file is not None:
            check_target(file, suffixes)
            if os.path.realpath(file) in map(os.path.realpath, filter(None, inputs)):
                raise UsageError(f"will not replace {file}, which this evaluation reads; choose another name")
    if plot and not find_spec("matplotlib"):
        raise missing_extra("--plot", "plot")


def _write_reports(results: list[Result], html: PathLike | None, plot: PathLike | None) -> None:
    if html:
        from cbir.report.evaluation_page import write_evaluation_page

        write_evaluation_page(results, html)
    if plot:
        from cbir.report.plots import write_plot

        write_plot(results, plot)
