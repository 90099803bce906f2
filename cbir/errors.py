"""Errors that users are meant to read: each says what is wrong and what to do."""

from collections.abc import Iterable


class CbirError(Exception):
    """The work could not be done. The command line exits with status 1."""


class UsageError(CbirError, ValueError):
    """A name, parameter or option is wrong. The command line exits with status 2."""


class UnsuitableMetric(UsageError):
    """A metric makes no sense for a descriptor."""


class ImageError(CbirError):
    """An image could not be read."""

    def __init__(self, name: str, reason: str, *, transient: bool = False) -> None:
        super().__init__(f"cannot read {name}: {reason}")
        self.name, self.reason = name, reason
        self.transient = transient
        """Whether the same bytes might be read on another try."""

    def __reduce__(self) -> tuple[object, ...]:
        return ImageError, (self.name, self.reason), self.__dict__


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    """The error for a misspelt name, with the nearest known one or else `otherwise` or all of them."""
    import difflib

    choices = sorted(known)
    lowered = {choice.lower(): choice for choice in choices}
    nearest = [lowered[near] for near in difflib.get_close_matches(name.lower(), lowered, n=1)]
    advice = f"did you mean {nearest[0]!r}?" if nearest else otherwise or f"choose from {', '.join(choices)}"
    return UsageError(f"unknown {kind} {name!r}; {advice}")


def missing_extra(feature: str, extra: str) -> CbirError:
    """The error for a feature whose optional dependencies are not installed.

    The advice names no installer: a plain `pip install` misses the environment of `pipx` or `uv tool`.
    """
    return CbirError(
        f"{feature} needs the {extra!r} extra; repeat the command that installed cbir, with {extra} among the "
        f"extras, as in '.[{extra}]' (pipx also needs --force)"
    )
