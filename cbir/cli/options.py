"""Options that several commands share, and their shell completion."""

import os
import re
from collections.abc import Callable, Iterable

import click

from cbir.descriptors import FAMILIES
from cbir.metrics import METRICS
from cbir.paths import index_path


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
    """A callback that refuses a repeated option, which other commands take many of, rather than drop any."""

    def only(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:
            raise click.UsageError(f"give {param.opts[0]} once; {advice}")
        return next(iter(values), None)

    return only


def _use_weights(ctx: click.Context, param: click.Parameter, folder: str | None) -> None:
    if folder is not None:
        os.environ["CBIR_DINOV2"] = folder  # Workers inherit it.


index_option = click.option(
    "-i",
    "--index",
    "index_path",
    type=click.Path(readable=False),
    multiple=True,
    callback=lambda *given: index_path(only_once("`cbir merge` joins indexes")(*given)),
    metavar="FILE",
    help="The index.  [default: $CBIR_INDEX, or else cbir.h5]",
)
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
    help="Improve the ranking by its own best results.",
)
weights_option = click.option(
    "--weights",
    type=click.Path(),
    metavar="FOLDER",
    expose_value=False,
    callback=_use_weights,
    help="Take dinov2's model from this folder.  [default: $CBIR_DINOV2, or else the Hugging Face hub]",
)
