"""Filters: which rows a command works on."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from cbir.arrays import Mask, both
from cbir.errors import UsageError, unknown
from cbir.paths import PathLike, listed
from cbir.search.rows import Rows


class Filters(TypedDict, total=False):
    """Several must all hold. One that is None is not applied."""

    under: PathLike | Iterable[PathLike] | None
    """The pictures in any of these folders."""
    among: Mask | None
    """The rows that are true in this array, which has a place for each row."""


def select(rows: Rows, filters: Filters) -> Mask | None:
    """Which rows pass, or None if there is no filter."""
    if wrong := filters.keys() - Filters.__annotations__:
        raise unknown("option", min(wrong), Filters.__annotations__)
    under, among = filters.get("under"), filters.get("among")
    if among is not None and (among := np.asarray(among)).shape != (len(rows),):
        raise UsageError(f"a mask needs a true or false for each of the {len(rows):,} rows")
    return both(None if under is None else rows.under(listed(under)), among)
