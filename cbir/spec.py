"""Specs: the text `NAME[:key=value,...]` that names a descriptor or a metric with its options.

The options are a function's parameters that have defaults. Each one's annotation, or else the type of its
default, says what it accepts: `int`, `float`, `bool`, `str`, `Literal[...]`, or a tuple of numbers, which is
written `4x8x8`. `Annotated` adds checks. A check returns the canonical form of a value, or raises `ValueError`
with what the value must be. Case matters only in `str` values.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from cbir.errors import UsageError, unknown

Options = dict[str, Any]
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def between(low: float, high: float) -> Callable[[Any], Any]:
    """A check that a number, or each number of a tuple, lies in `low..high`."""

    def check(value: Any) -> Any:
        if not all(low <= number <= high for number in (value if isinstance(value, tuple) else [value])):
            raise ValueError(f"it must be from {low:g} to {high:g}")
        return value

    return check


@lru_cache(maxsize=256)
def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The options of `function` by name, each with a type as its annotation."""
    return {
        name: option.replace(annotation=_annotation(option, function))
        for name, option in inspect.signature(function).parameters.items()
        if option.default is not option.empty
    }


def defaults(function: Callable[..., Any]) -> Options:
    """The default value of each option of `function`."""
    return {name: option.default for name, option in parameters(function).items()}


def choices(option: inspect.Parameter) -> tuple[str, ...]:
    """The values of a `Literal` option as they are typed, or () for any other option."""
    kind, _ = _unwrap(option.annotation)
    return tuple(map(show, get_args(kind))) if get_origin(kind) is Literal else ()


def split(text: str) -> tuple[str, str]:
    """A spec's name, and the text of its options."""
    name, _, options = text.partition(":")
    return name.strip().lower(), options


def read_options(name: str, text: str, function: Callable[..., Any]) -> Options:
    """The value of every option of `function`: as the text `key=value,...` sets it, or else its default."""
    accepted = parameters(function)
    given: Options = {}
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = next((known for known in accepted if known.lower() == key.lower()), key)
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


def canonical(name: str, options: Mapping[str, Any], function: Callable[..., Any]) -> str:
    """The canonical spec: options that differ from their defaults, in the order declared."""
    changed = [
        f"{key}={show(options[key])}"
        for key, default in defaults(function).items()
        if options[key] != default
    ]
    return f"{name}:{','.join(changed)}" if changed else name


def show(value: Any) -> str:
    """An option's value as users type it."""
    if isinstance(value, tuple):
        return "x".join(map(show, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("e+", "e")
    return value if isinstance(value, str) else str(value).lower()


def _annotation(option: inspect.Parameter, function: Callable[..., Any]) -> Any:
    if isinstance(option.annotation, str):  # The module has `from __future__ import annotations`.
        return eval(option.annotation, inspect.unwrap(function).__globals__)
    if option.annotation is not option.empty:
        return option.annotation
    if isinstance(option.default, tuple):
        return tuple[int, ...] if all(isinstance(each, int) for each in option.default) else tuple[float, ...]
    return type(option.default)


def _unwrap(annotation: Any) -> tuple[Any, list[Callable[[Any], Any]]]:
    """An option's type, without any `| None`, and its checks."""
    if get_origin(annotation) is Annotated:
        inner, *checks = get_args(annotation)
        return _unwrap(inner)[0], [check for check in checks if callable(check)]
    if get_origin(annotation) in (Union, UnionType):
        return _unwrap(next(kind for kind in get_args(annotation) if kind is not NoneType))
    return annotation, []


def _convert(text: str, kind: Any, key: str) -> Any:
    """The value of type `kind` that `text` stands for."""
    if kind is str:
        return text
    text = text.lower()
    if get_origin(kind) is tuple:
        return tuple(_convert(part, get_args(kind)[0], key) for part in text.replace("×", "x").split("x"))
    if get_origin(kind) is Literal:
        values = {show(value).lower(): value for value in get_args(kind)}
        if text not in values:
            raise unknown(key, text, values)
        return values[text]
    if kind not in _EXPECTED:
        raise ValueError(
            f"its author must annotate {key} as int, float, bool, str, Literal or tuple[int, ...]"
        )
    try:
        value = _BOOLEANS[text] if kind is bool else kind(text)
        if math.isfinite(value):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    raise ValueError(f"it must be {_EXPECTED[kind]}")
