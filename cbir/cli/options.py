"""Options that several commands share, and their shell completion."""

import os
import re
from collections.abc import Iterable

import click

from cbir.descriptors import FAMILIES
from cbir.metrics import METRICS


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


def _use_weights(ctx: click.Context, param: click.Parameter, folder: str | None) -> None:
    if folder is not None:
        os.environ["CBIR_DINOV2"] = folder  # Workers inherit it.


index_option = click.option(
    "-i",
    "--index",
    "index_path",
    type=click.Path(readable=False),
    envvar="CBIR_INDEX",
    default="cbir.h5",
    metavar="FILE",
    help="The index.  [default: $CBIR_INDEX, or else cbir.h5]",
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
