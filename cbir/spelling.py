"""The text form `NAME[:key=value,...]` of descriptors and metrics.

A function's parameters that have defaults are its options, and their annotations say what they accept:
`int`, `float`, `bool`, `Literal[...]` or `tuple[int, ...]` (written `4x8x8`), optionally inside `Annotated`
with checks. A check returns the canonical form of a value, or raises `ValueError` with what it wants.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from cbir.errors import UsageError, unknown

Options = dict[str, Any]
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def between(low: float, high: float) -> Callable[[Any], Any]:
    """A check that a number, or each number of a tuple, lies in `low..high`."""

    def check(value: Any) -> Any:
        if not all(low <= number <= high for number in (value if isinstance(value, tuple) else [value])):
            raise ValueError(f"it must be from {low:g} to {high:g}")
        return value

    return check


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The options of `function`, by name."""
    every = inspect.signature(function).parameters
    return {name: option for name, option in every.items() if option.default is not option.empty}


def defaults(function: Callable[..., Any]) -> Options:
    """The default value of each option of `function`."""
    return {name: option.default for name, option in parameters(function).items()}


def choices(option: inspect.Parameter) -> tuple[str, ...]:
    """The words that an option accepts, or nothing if it is not a choice of words."""
    kind, _ = _unwrap(option.annotation)
    return get_args(kind) if get_origin(kind) is Literal else ()


def split(text: str) -> tuple[str, str]:
    """The name in `text`, and the text of its options."""
    name, _, options = text.partition(":")
    return name.strip().lower(), options


def read_options(name: str, text: str, function: Callable[..., Any]) -> Options:
    """Every option of `function`, as `text` sets it or else by default."""
    accepted = parameters(function)
    given: Options = {}
    for pair in filter(str.strip, text.lower().split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not accepted:
            raise UsageError(f"{name} takes no parameters, but was given {pair!r}")
        if key not in accepted:
            raise unknown(f"{name} parameter", key, accepted)
        if not equals or key in given:
            raise UsageError(f"give {key} of {name} once, as {key}=VALUE")
        kind, checks = _unwrap(accepted[key].annotation)
        try:
            given[key] = _convert(value, kind, key)
            for check in checks:
                given[key] = check(given[key])
        except UsageError:
            raise
        except ValueError as error:
            raise UsageError(f"bad {key}={value} for {name}: {error}") from None
    return defaults(function) | given


def spell(name: str, options: Mapping[str, Any], function: Callable[..., Any]) -> str:
    """The one canonical text for these options: defaults are left out, the rest in declared order."""
    changed = [
        f"{key}={show(options[key])}" for key, usual in defaults(function).items() if options[key] != usual
    ]
    return f"{name}:{','.join(changed)}" if changed else name


def show(value: Any) -> str:
    """An option's value as users type it."""
    if isinstance(value, tuple):
        return "x".join(map(show, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("e+", "e")
    return str(value).lower()


def _unwrap(annotation: Any) -> tuple[Any, list[Callable[[Any], Any]]]:
    kind, *checks = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    return kind, checks


def _convert(text: str, kind: Any, key: str) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_convert(part, get_args(kind)[0], key) for part in text.replace("×", "x").split("x"))
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise unknown(key, text, get_args(kind))
        return text
    if kind is str:
        return text
    try:
        value = _TRUTH[text] if kind is bool else kind(text)
        if math.isfinite(value):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    raise ValueError("it must be " + {bool: "true or false", int: "a whole number", float: "a number"}[kind])
