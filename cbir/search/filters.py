"""Filters: which rows a command works on."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from cbir.arrays import Mask, both, mask_of
from cbir.errors import UsageError, unknown
from cbir.paths import PathLike, as_list
from cbir.search.collection import Collection
from cbir.text import counted

_log = logging.getLogger("cbir")


class Filters(TypedDict, total=False):
    """Several must all hold. One that is None is not applied."""

    where: str | Iterable[str] | None
    """`COLUMN OP VALUE`, such as `price<50` or `camera~canon`, or several of them."""
    taken: str | int | Iterable[str] | None
    """`FROM..TO` with both ends included, such as `2015-06..2015-08` or `..1999`, or one period such as `2015`."""
    near: str | Sequence[float | str] | None
    """`LAT,LON,DISTANCE`, such as `43.5,16.4,20km` or `(43.5, 16.4, "20km")`."""
    tag: str | Iterable[str] | None
    """The pictures with all these words among their keywords, people, caption and path."""
    under: PathLike | Iterable[PathLike] | None
    """The pictures in any of these folders."""
    among: Mask | PathLike | Iterable[PathLike] | None
    """The pictures with these paths or names, or the rows that are true in an array with a place for each."""


class Selection(NamedTuple):
    """The outcome of some filters."""

    mask: Mask | None
    """Which rows pass, or None if there is no filter."""
    notices: list[str]
    """What the user should know of the rows that do not."""


def select(rows: Collection, filters: Filters) -> Mask | None:
    """Which rows pass, or None if there is no filter. Notices go to the log."""
    mask, notices = selection(rows, filters)
    for notice in notices:
        _log.warning("%s", notice)
    return mask


def selection(rows: Collection, filters: Filters) -> Selection:
    if wrong := filters.keys() - Filters.__annotations__:
        raise unknown("option", min(wrong), Filters.__annotations__)
    under, among = filters.get("under"), filters.get("among")
    mask, notices = Selection(None, []) if among is None else _among(rows, among)
    mask = both(mask, None if under is None else rows.under(as_list(under)))
    if all(filters.get(name) is None for name in ("where", "taken", "near", "tag")):
        return Selection(mask, notices)
    from cbir.search import conditions

    asked = [conditions.where(rows.columns, text) for text in _texts(filters.get("where"))]
    asked += [conditions.taken(rows.columns, texts) for texts in [_texts(filters.get("taken"))] if texts]
    asked += [conditions.near(rows.columns, place) for place in [filters.get("near")] if place is not None]
    asked += [conditions.tag(rows.columns, text) for text in _texts(filters.get("tag"))]
    notices += [each.notice for each in asked if each.notice]
    possible = mask  # The rows that no known value rules out.
    for each in asked:
        mask = both(mask, each.passing)
    if all(each.unknown is None for each in asked):
        return Selection(mask, notices)
    for each in asked:
        possible = both(possible, each.passing if each.unknown is None else each.passing | each.unknown)
    if mask is not None and possible is not None and (left_out := possible ^ mask).any():
        subjects = (
            each.subject for each in asked if each.unknown is not None and (each.unknown & left_out).any()
        )
        count = counted(int(np.count_nonzero(left_out)), "picture")
        notices.append(f"left out {count} whose {' or '.join(dict.fromkeys(subjects))} is unknown")
    return Selection(mask, notices)


def _texts(given: object) -> list[str]:
    """From one value or several. A number or a date stands for its text."""
    if given is None:
        return []
    return list(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def _among(rows: Collection, among: Any) -> Selection:
    items = among if isinstance(among, np.ndarray) and among.dtype == bool else as_list(among)
    if isinstance(items, list) and all(isinstance(item, str | os.PathLike) for item in items):
        from cbir.search.names import rows_named

        names = list(dict.fromkeys(map(os.fspath, items)))
        found = rows_named(rows, names)
        mask = mask_of(np.array([row for some in found for row in some], np.intp), len(rows))
        if absent := [name for name, some in zip(names, found, strict=True) if not some]:
            return Selection(
                mask, [f"the index lacks {len(absent):,} of the listed pictures, such as {absent[0]}"]
            )
        return Selection(mask, [])
    if (mask := np.asarray(items)).dtype != bool or mask.shape != (len(rows),):
        raise UsageError(f"give paths, or a mask with a true or false for each of the {len(rows):,} rows")
    return Selection(mask, [])
