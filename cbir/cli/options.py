"""Options that several commands share, and their shell completion."""

import codecs
import os
import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import IO, Any, TypeVar

import click

from cbir.cli.output import notice
from cbir.descriptors import FAMILIES
from cbir.metrics import METRICS
from cbir.paths import index_path, index_to_read
from cbir.text import shell_line

F = TypeVar("F", bound=Callable[..., Any])


class Numbers(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Whole numbers with separators, in the form that `name` shows, such as `X,Y` or `I/N`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        match = re.fullmatch(re.sub("[A-Z]+", lambda _: r"\s*(-?\d{1,9})\s*", self.name), value)
        if not match:
            self.fail(f"{value!r} is not whole numbers in the form {self.name}", param, ctx)
        return tuple(map(int, match.groups()))


def complete_methods(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """Complete the last descriptor of a method, or the metric after its slash."""
    start = max(typed.rfind("+"), typed.rfind("/")) + 1
    return _completions(typed, start, METRICS if typed[:start].endswith("/") else FAMILIES)


def complete_metrics(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return _completions(typed, 0, METRICS)


def _completions(typed: str, start: int, names: Iterable[str]) -> list[str]:
    return [typed[:start] + name for name in sorted(names) if name.startswith(typed[start:])]


def only_once(advice: str) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], str | None]:
    """A callback that refuses a repeated option, where click would silently keep only the last value."""

    def only(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:
            raise click.UsageError(f"give {param.opts[0]} once; {advice}")
        return next(iter(values), None)

    return only


def was_given(name: str) -> bool:
    """Whether the running command's parameter was on the command line, even if its value is empty."""
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def read_names(listing: IO[bytes] | None) -> list[str]:
    """The file names in a list that has one a line, or that ends each with NUL."""
    data = listing.read() if listing else b""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise click.UsageError("the list of files is in UTF-16; save it as UTF-8")
    names = data.split(b"\0") if b"\0" in data else data.removeprefix(codecs.BOM_UTF8).splitlines()
    return [os.fsdecode(name) for name in names if name.strip()]


FILE = click.Path(readable=False, allow_dash=True)


def _one_index(default: Callable[[str | None], str]) -> Callable[[F], F]:
    return click.option(
        "-i",
        "--index",
        "index_path",
        type=click.Path(readable=False),
        multiple=True,
        callback=lambda *given: default(only_once("`cbir merge` joins indexes")(*given)),
        metavar="FILE",
        help="The index.  [default: $CBIR_INDEX, or else cbir.h5]",
    )


def _index_to_write(given: str | None) -> str:
    """`index_path`, with a notice if the commands that only read would use another index."""
    path, above = index_path(given), index_to_read(given)
    if above != path and not click.get_current_context().resilient_parsing:
        notice(f"a folder above has an index; to change that one, add: {shell_line(['-i', above])}")
    return path


index_option = _one_index(_index_to_write)
index_to_read_option = _one_index(index_to_read)
method_option = click.option(
    "-d",
    "--descriptor",
    "method",
    metavar="METHOD",
    multiple=True,
    callback=only_once("`query` fuses descriptors that are joined by +"),
    shell_complete=complete_methods,
    help="DESCRIPTOR[/METRIC][@WEIGHT], joined by +.  [default: blend, or else the first stored]",
)
space_option = click.option(
    "-d",
    "--descriptor",
    "method",
    metavar="METHOD",
    multiple=True,
    callback=only_once("neighbours are found by one descriptor"),
    shell_complete=complete_methods,
    help="DESCRIPTOR[/METRIC].  [default: dinov2, siglip2 or blend, as stored]",
)
metric_option = click.option(
    "-m",
    "--metric",
    multiple=True,
    callback=only_once("a term takes a metric of its own as DESCRIPTOR/METRIC"),
    shell_complete=complete_metrics,
    help="The metric of terms that name none.",
)
fusion_option = click.option(
    "--fusion",
    type=click.Choice(["gauss", "raw"]),
    default="gauss",
    show_default=True,
    help="Whether the terms of a method are normalised before they are added.",
)
rerank_option = click.option(
    "--rerank",
    type=click.Choice(["expand", "diffusion"]),
    help="Re-rank the results by query expansion or diffusion.",
)
weights_option = click.option(
    "--weights",
    type=click.Path(),
    metavar="FOLDER",
    multiple=True,
    help="Take a pretrained model from this folder, instead of downloading it. Repeatable.",
)
files_from_option = click.option(
    "--files-from",
    "files",
    type=click.File("rb"),
    callback=lambda ctx, param, listing: read_names(listing),
    metavar="FILE",
    help="Also take the files listed here, one a line or NUL-separated; - is stdin.",
)
indexes_option = click.option(
    "-i",
    "--index",
    "indexes",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE",
    help="The index; repeat it to use several as one.  [default: $CBIR_INDEX, or else cbir.h5]",
)
format_option = click.option(
    "-f", "--format", "form", type=click.Choice(["table", "paths", "jsonl", "csv"]), help="[default: table]"
)
null_option = click.option("-0", "--null", is_flag=True, help="Print paths, each ended by NUL.")
sheet_option = click.option("--sheet", type=FILE, metavar="FILE.png", help="Also write a contact sheet.")
show_option = click.option("--show", is_flag=True, help="Draw the results in the terminal.")
columns_option = click.option(
    "--columns", multiple=True, metavar="A,B,...", help="Also give these columns, which `cbir list` shows."
)

_FILTERS = {
    "where": click.option(
        "--where",
        multiple=True,
        metavar="'COLUMN OP VALUE'",
        help="Only the pictures that meet this condition. OP is =, !=, <, <=, >, >= or ~ (contains). Repeatable.",
    ),
    "taken": click.option(
        "--taken",
        multiple=True,
        metavar="FROM..TO",
        help="Only those taken then: 2015, 2015-06..2015-08, ..1999.",
    ),
    "near": click.option(
        "--near",
        multiple=True,
        callback=only_once("a filter has one centre"),
        metavar="LAT,LON,DISTANCE",
        help="Only those taken there: 43.5,16.4,20km.",
    ),
    "tag": click.option(
        "--tag",
        multiple=True,
        metavar="WORDS",
        help="Only those with all these words in their keywords, people, caption or path.",
    ),
    "among": click.option(
        "--among",
        multiple=True,
        callback=only_once("put the paths in one list"),
        type=FILE,
        metavar="FILE",
        help="Only the paths or names listed here, one a line or NUL-separated; - is stdin.",
    ),
    "under": click.option(
        "--under",
        multiple=True,
        type=FILE,
        callback=lambda ctx, param, folders: folders or None,
        metavar="FOLDER",
        help="Only the pictures in this folder. Repeatable.",
    ),
}


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the filters. It receives those that were used as `filters`, the keywords of `Index`'s methods."""

    @wraps(command)
    def filtered(**asked: Any) -> Any:
        filters = {name: value for name in _FILTERS if (value := asked.pop(name)) not in (None, ())}
        if "among" in filters:
            filters["among"] = _read_among(filters["among"], asked)
        return command(filters=filters, **asked)

    decorated: Callable[..., Any] = filtered
    for option in reversed(_FILTERS.values()):
        decorated = option(decorated)
    return decorated


def _read_among(file: str, asked: dict[str, Any]) -> list[str]:
    if file == "-" and "-" in (*asked.get("images", ()), *asked.get("places", ())):
        raise click.UsageError("standard input cannot hold both an image and the list of --among")
    return read_names(click.File("rb").convert(file, None, click.get_current_context()))
