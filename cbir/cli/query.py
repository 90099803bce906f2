"""`cbir query`."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import click
import numpy as np

from cbir.api import Index, open_index
from cbir.cli import options, output
from cbir.cli.answers import check_targets, draw, write
from cbir.cli.columns import AskedColumns
from cbir.errors import CbirError, ImageError, UsageError
from cbir.search.query import ExampleLike, Query
from cbir.search.results import Answer

_SETTINGS = (
    "method",
    "k",
    "metric",
    "fusion",
    "rerank",
    "approximate",
    "include_self",
    "max_distance",
    "one_per",
    "stack",
)
_NOT_REPEATED = {"images", "files", "texts", "form", "null", "html", "sheet", "show"}


class _Source(NamedTuple):
    """An image or vector to search by."""

    name: str
    image: ExampleLike | None
    arguments: tuple[str, ...] | None
    """The command-line arguments that repeat it, or None if it came from stdin or is one of many vectors."""


@click.command("query")
@click.argument("images", metavar="[IMAGE]...", nargs=-1, type=options.FILE)
@options.indexes_option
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
@options.null_option
@options.files_from_option
@click.option(
    "--text",
    "texts",
    multiple=True,
    metavar="WORDS",
    help="Search by a description or by tags, or refine an IMAGE by it. Each --text is a query.",
)
@click.option("--not", "not_text", multiple=True, metavar="WORDS", help="Less like these words. Repeatable.")
@click.option(
    "--include-self", is_flag=True, help="Keep the query's own file, and the examples', in the results."
)
@click.option("--region", metavar="X,Y,W,H", help="Search with this box of the image, in pixels or %.")
@click.option(
    "--mask", type=options.FILE, metavar="FILE", help="Search with the part where this image is white."
)
@click.option("--at", metavar="X,Y", help="Compare only the colour at this pixel, and colours near it.")
@click.option(
    "--blobs", metavar="CHOICE", help="Search with regions that `cbir blobs` numbers: '1 and (2 or 3)'."
)
@click.option(
    "--color",
    multiple=True,
    callback=lambda ctx, param, given: ",".join(given) if given else None,
    metavar="COLORS",
    help="Search by colours alone: COLOR[:SHARE][@PLACE],... A place is a name such as top, or X,Y,W,H in %.",
)
@click.option("--relative", is_flag=True, help="Find the places of --color anywhere, in the same order.")
@click.option(
    "--like", multiple=True, type=options.FILE, metavar="IMAGE", help="More like this one. Repeatable."
)
@click.option(
    "--unlike", multiple=True, type=options.FILE, metavar="IMAGE", help="Less like this one. Repeatable."
)
@options.filter_options
@options.columns_option
@click.option("--one-per", metavar="COLUMN", help="Only the best picture of each value of this column.")
@click.option(
    "--stack", is_flag=True, help="Only the best of a picture's copies, and of the shots of a burst."
)
@click.option("--max-distance", type=float, metavar="D", help="Only results at most this far.")
@click.option(
    "--approximate", is_flag=True, help="Much faster among millions, but may miss some; see `cbir index`."
)
@options.rerank_option
@options.fusion_option
@options.weights_option
@click.option("--html", type=options.FILE, metavar="FILE", help="Also write a page of thumbnails.")
@options.sheet_option
@options.show_option
def command(
    images: tuple[str, ...],
    files: list[str],
    form: str | None,
    null: bool,
    html: str | None,
    sheet: str | None,
    show: bool,
    **asked: Any,
) -> int:
    """Find the indexed pictures most like each IMAGE, or like some words or colours.

    An IMAGE need not be indexed. It may also be a folder of pictures, a .npy file of vectors, or - for stdin.

    \b
    cbir query beach.jpg -k 20 --html results.html
    cbir query --text 'a dog on a beach' --not people
    cbir query beach.jpg -d hsv166/chi2+lbp@2 -f jsonl
    cbir query --color 'skyblue@top,green@bottom' --show
    cbir query beach.jpg --like dunes.jpg --unlike pool.jpg
    """
    chosen = output.chosen_format(form, null)
    has_sources = bool(images) or options.was_given("files")
    if not (has_sources or asked["texts"] or asked["color"] is not None or asked["like"]):
        raise UsageError("give an image to search by, or --text, --color or --like")
    check_targets(html, sheet)
    index = open_index(asked["indexes"] or None, weights=asked["weights"])
    if images and all(_may_be_words(each) and not index.collection.is_name(each) for each in images):
        words = shlex.quote(" ".join(images))
        raise CbirError(
            f"{images[0]} is not in the index, nor a file; to search by words, use --text {words}"
        )
    columns = AskedColumns(index, asked["columns"])
    failures: list[CbirError] = []
    if has_sources:
        sources = list(_sources(images, files, index, asked["method"], failures))
    else:
        sources = [_Source(asked["color"] or next(iter(asked["like"]), ""), None, ())]
    drawn = bool(html or sheet or show)
    answers: Iterable[Answer] = _answers(index, sources, asked, drawn, failures)
    if drawn:
        answers = list(answers)
        draw(index, answers, html, sheet, show, columns)
    if not show or form or null:
        write(answers, chosen, null, several=len(sources) > 1 or len(asked["texts"]) > 1, columns=columns)
    return 1 if failures else 0


def _sources(
    places: Sequence[str], listed: list[str], index: Index, method: str | None, failures: list[CbirError]
) -> Iterator[_Source]:
    """The images and vectors that the arguments stand for, in the order given."""
    piped = sys.stdin.buffer.read() if "-" in places else b""
    for place in places:
        if place == "-":
            yield _Source(place, piped, None)
        elif index.collection.is_name(place):
            yield _file(place)
        elif os.path.isdir(place):
            if not (pictures := _pictures([place], [])):
                _report(CbirError(f"there are no pictures in {place}"), failures)
            yield from map(_file, pictures)
        elif place.lower().endswith(".npy"):
            yield from _vectors(place, index, method)
        else:
            yield _file(place)
    if listed:
        files = set(_pictures([], listed))
        yield from (_file(each) for each in listed if each in files or index.collection.is_name(each))


def _pictures(folders: list[str], listed: list[str]) -> list[str]:
    from cbir.files.inventory import find_pictures

    return find_pictures(folders, listed)


def _file(path: str) -> _Source:
    return _Source(path, path, (os.path.join(os.curdir, path) if path.startswith("-") else path,))


def _vectors(path: str, index: Index, method: str | None) -> list[_Source]:
    """The one (D,) vector in a file, or each of its (Q, D), named FILE[0], FILE[1] and so on."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        reason = (
            error.strerror
            if isinstance(error, OSError)
            else "it is not an array of numbers saved by numpy.save"
        )
        raise CbirError(f"cannot read {path}: {reason}") from None
    if array.ndim not in (1, 2):
        raise UsageError(
            f"{path} must hold one vector or a Q×D array of them, but its shape is {array.shape}"
        )
    if method is None and len(fitting := index.collection.of_length(array.shape[-1])) > 1:
        raise UsageError(f"the vectors in {path} could be {' or '.join(fitting)}; choose with -d")
    if array.ndim == 1:
        return [_file(path)._replace(image=array)]
    return [_Source(f"{path}[{number}]", vector, None) for number, vector in enumerate(np.asarray(array))]


def _answers(
    index: Index, sources: list[_Source], asked: dict[str, Any], drawn: bool, failures: list[CbirError]
) -> Iterator[Answer]:
    """An answer for each source with each --text."""
    shared = {
        name: asked[name] for name in ("mask", "blobs", "color", "relative", "like", "unlike", "not_text")
    }
    for name, form in ("region", "X,Y,W,H"), ("at", "X,Y"):
        if asked[name] is not None:
            from cbir.images.selection import parse_places

            shared[name] = parse_places(asked[name], form)
    pairs = [(source, text) for source in sources for text in asked["texts"] or [None]]
    queries = [Query(source.image, text=text, **shared) for source, text in pairs]
    settings = {name: asked[name] for name in _SETTINGS}
    method, results = index.search_each(queries, **settings, **asked["filters"])
    repeated = _repeated_options()
    for (source, text), query, hits in zip(pairs, queries, results, strict=True):
        if isinstance(hits, ImageError):
            _report(hits, failures)
            continue
        name, words = source.name, () if text is None else (f"--text={text}",)
        if text is not None and source.image is None:
            name = text
        elif len(asked["texts"]) > 1:
            name = f"{name} + {text}"
        arguments = () if source.arguments is None else (*repeated, *words, *source.arguments)
        yield Answer(name, hits, method, query.drawing() if drawn else None, arguments)


def _may_be_words(argument: str) -> bool:
    """Whether an argument is no file, and looks like no path."""
    return not (os.path.lexists(argument) or re.search(r"[/\\]|\.\w{2,4}$|^-?$", argument))


def _report(error: CbirError, failures: list[CbirError]) -> None:
    output.notice(f"error: {error}")
    failures.append(error)


def _repeated_options() -> tuple[str, ...]:
    """The options of this run that every query shares, and that decide its results."""
    context, arguments = click.get_current_context(), []
    for option in context.command.params:
        if (name := option.name or "") in _NOT_REPEATED or not options.was_given(name):
            continue
        value: Any = context.params[name]
        flag = max(option.opts, key=len)
        for one in value if isinstance(value, tuple) else [value]:
            arguments.append(flag if one is True else f"{flag}{'=' * flag.startswith('--')}{one}")
    return tuple(arguments)
