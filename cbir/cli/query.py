"""`cbir query`."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click
from click.core import ParameterSource

from cbir.cli import options, output
from cbir.cli.answers import check_targets, draw, write
from cbir.errors import ImageError, UsageError
from cbir.search.index import open_index
from cbir.search.query import Query
from cbir.search.results import Answer

_FILE = click.Path(readable=False, allow_dash=True)
_PRESENTATION = {"images", "form", "null", "html", "sheet", "show"}


@click.command("query")
@click.argument("images", metavar="[IMAGE]...", nargs=-1, type=_FILE)
@click.option(
    "-i",
    "--index",
    "indexes",
    multiple=True,
    type=_FILE,
    metavar="FILE",
    help="The index; repeat to search several as one.  [default: $CBIR_INDEX, or else cbir.h5]",
)
@options.method_option
@options.metric_option
@click.option("-k", type=click.IntRange(1), default=10, metavar="N", help="How many results.  [default: 10]")
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["table", "paths", "jsonl", "csv", "trec"]),
    help="[default: table]",
)
@click.option("-0", "--null", is_flag=True, help="Print paths, each ended by NUL.")
@click.option(
    "--include-self", is_flag=True, help="Keep the query's own file, and the examples', in the results."
)
@click.option(
    "--region", type=options.Numbers("X,Y,W,H"), help="Search with this box of the image, in pixels."
)
@click.option("--mask", type=_FILE, metavar="FILE", help="Search with the part where this image is white.")
@click.option(
    "--at", type=options.Numbers("X,Y"), help="Compare only the colour at this pixel, and colours near it."
)
@click.option("--color", metavar="COLORS", help="Search by colours alone: COLOR[:SHARE][@PLACE],...")
@click.option("--like", multiple=True, type=_FILE, metavar="IMAGE", help="More like this one. Repeatable.")
@click.option("--unlike", multiple=True, type=_FILE, metavar="IMAGE", help="Less like this one. Repeatable.")
@click.option(
    "--under", multiple=True, type=_FILE, metavar="FOLDER", help="Only results in this folder. Repeatable."
)
@click.option("--max-distance", type=float, metavar="D", help="Only results at most this far.")
@options.rerank_option
@options.fusion_option
@options.weights_option
@click.option("--html", type=_FILE, metavar="FILE", help="Also write a page of thumbnails.")
@click.option("--sheet", type=_FILE, metavar="FILE.png", help="Also write a contact sheet.")
@click.option("--show", is_flag=True, help="Draw the results in the terminal.")
def command(
    images: tuple[str, ...],
    form: str | None,
    null: bool,
    html: str | None,
    sheet: str | None,
    show: bool,
    **asked: Any,
) -> int:
    """Find the indexed pictures most like each IMAGE, which need not be indexed; - reads one from stdin.

    \b
    cbir query beach.jpg -k 20 --html results.html
    cbir query beach.jpg -d hsv166/chi2+lbp@2 -f jsonl
    cbir query --color 'skyblue@top,green@bottom' --show
    cbir query beach.jpg --like dunes.jpg --unlike pool.jpg
    """
    chosen = output.chosen_format(form, null)
    if not (images or asked["color"] is not None or asked["like"]):
        raise UsageError("give an image to search by, or --color, or --like")
    check_targets(html, sheet)
    drawn = bool(html or sheet or show)
    failures: list[ImageError] = []
    answers: Iterable[Answer] = _answers(images, asked, drawn, failures)
    if drawn:
        answers = list(answers)
        draw(answers, html, sheet, show)
    if not show or form or null:
        write(answers, chosen, null, several=len(images) > 1)
    return 1 if failures else 0


def _answers(
    images: tuple[str, ...], asked: dict[str, Any], drawn: bool, failures: list[ImageError]
) -> Iterator[Answer]:
    index = open_index(asked["indexes"] or None)
    piped = sys.stdin.buffer.read() if "-" in images else b""
    ways = {name: asked[name] for name in ("region", "mask", "at", "color", "like", "unlike")}
    queries = [Query(piped if image == "-" else image, **ways) for image in images] or [Query(**ways)]
    scoring = {name: asked[name] for name in ("method", "metric", "fusion", "rerank")}
    searcher = index.searcher(**scoring, queries=queries)
    narrowing = {name: asked[name] for name in ("k", "include_self", "under", "max_distance")}
    arguments = _arguments()
    for image, query, hits in zip(
        images or [None], queries, searcher.search(queries, **narrowing), strict=True
    ):
        if isinstance(hits, ImageError):
            output.notice(f"error: {hits}")
            failures.append(hits)
        else:
            label = image or query.color or asked["like"][0]
            yield Answer(
                label, hits, searcher.name, query.drawing() if drawn else None, _again(arguments, image)
            )


def _again(arguments: tuple[str, ...], image: str | None) -> tuple[str, ...]:
    if image is None:
        return arguments
    if image == "-":
        return ()  # What came through a pipe cannot be asked again.
    return (*arguments, os.path.join(os.curdir, image) if image.startswith("-") else image)


def _arguments() -> tuple[str, ...]:
    """The options of this run that decide its results."""
    context, arguments = click.get_current_context(), []
    for option in context.command.params:
        value: Any = context.params.get(option.name or "")
        if (
            option.name in _PRESENTATION
            or context.get_parameter_source(option.name or "") is not ParameterSource.COMMANDLINE
        ):
            continue
        flag = max(option.opts, key=len)
        for one in value if option.multiple and isinstance(value, tuple) else [value]:
            text = ",".join(map(str, one)) if isinstance(one, tuple) else one
            arguments.append(flag if one is True else f"{flag}{'=' * flag.startswith('--')}{text}")
    return tuple(arguments)
