"""The filters on columns: `where`, `taken`, `near` and `tag`, from what a user types to the rows that pass."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Mask, mask_of
from cbir.errors import CbirError, UsageError
from cbir.search.columns import Columns
from cbir.search.texts import folded, words_of

_OPERATOR = re.compile(r"<=|>=|!=|==|[=<>~]")
_DATE = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?)?)?)?")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_METRES = {"m": 1, "km": 1000, "mi": 1609.344}
_EARTH_RADIUS = 6_371_008.8  # The mean, in metres.
_UNKNOWN_DATE = np.iinfo(np.int64).min
_SUBJECTS = {"taken": "capture time", "keywords": "list of keywords", "people": "list of people"}
_COMPARISONS = {
    "=": np.equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "!=": np.not_equal,
}


class Condition(NamedTuple):
    """What one filter says of N rows."""

    passing: Mask
    subject: str = ""
    """What it needs to know of a picture, in the words of a notice."""
    unknown: Mask | None = None
    """The rows that fail only because that is not known."""
    notice: str = ""
    """A warning that the filter may not say what was meant."""


def where(columns: Columns, text: str) -> Condition:
    """`COLUMN OP VALUE`. With no value, `=` asks for the rows whose value is unknown, and `!=` for the others."""
    operators = list(_OPERATOR.finditer(text))
    if not operators:
        raise columns.error(f"{text!r} is not COLUMN OP VALUE, in which OP is =, !=, <, <=, >, >= or ~")
    # A column's name may itself hold such a sign.
    found = next((each for each in operators if columns.find(text[: each.start()])), operators[0])
    name, operator = columns.named(text[: found.start()]), found[0].replace("==", "=")
    value = re.sub(r"""^(["'])(.*)\1$""", r"\2", text[found.end() :].strip())
    column = columns[name]
    if not value and operator in ("=", "!="):
        return Condition(column.known ^ (operator == "="))
    if not folded(value):
        raise columns.error(f"{text!r} lacks a value")
    if operator not in (("=", "!=", "~") if column.has_texts else _COMPARISONS):
        raise columns.error(f"{operator} does not apply to {name}, which is of type {column.kind}")
    notice = ""
    if operator == "~":
        passing = columns.texts(name).containing(value).take(column.values)
    elif column.has_texts:
        equal, notice = _equal_texts(columns, name, value)
        passing = (equal ^ (operator == "!=")).take(column.values)
    elif column.kind == "number":
        if not re.fullmatch(_NUMBER, value, re.IGNORECASE):
            raise columns.error(f"{name} needs a number such as 12.5, not {value!r}")
        passing = _COMPARISONS[operator](column.values, float(value))
    else:
        first, last = _period(columns, name, value)
        seconds = column.values.view(np.int64)
        if operator in ("=", "!="):
            passing = _between(seconds, first, last) ^ (operator == "!=")
        else:
            passing = _COMPARISONS[operator](seconds, first if operator in ("<", ">=") else last)
    unknown = columns.unknown(name)
    return Condition(
        passing if unknown is None else passing & ~unknown, _SUBJECTS.get(name, name), unknown, notice
    )


def taken(columns: Columns, texts: Sequence[str]) -> Condition:
    """The time that several ranges share."""
    firsts, lasts = zip(*(_range(columns, text) for text in texts), strict=True)
    if max(firsts) > min(lasts):
        raise UsageError(f"no time is in {' and also in '.join(texts)}; write one range, as FROM..TO")
    seconds = columns[columns.named("taken")].values.view(np.int64)
    return Condition(_between(seconds, max(firsts), min(lasts)), _SUBJECTS["taken"], columns.unknown("taken"))


def near(columns: Columns, place: str | Sequence[float | str]) -> Condition:
    """`LAT,LON,DISTANCE`, by the great circle on a sphere."""
    text = place if isinstance(place, str) else ",".join(map(str, place))
    found = re.fullmatch(
        rf"({_NUMBER})\s*,\s*({_NUMBER})\s*,\s*({_NUMBER})\s*(m|km|mi)", text.strip().lower()
    )
    if not found:
        raise UsageError(
            f"{text!r} is not LAT,LON,DISTANCE, such as 43.5,16.4,20km; the units are m, km and mi"
        )
    latitude, longitude, distance = map(float, found.groups()[:3])
    if abs(latitude) > 90 or abs(longitude) > 180 or distance < 0:
        raise UsageError(
            f"in {text}, the latitude must be -90 to 90, the longitude -180 to 180, and the distance 0 or more"
        )
    angle = min(distance * _METRES[found[4]] / _EARTH_RADIUS, math.pi)
    latitudes, longitudes = (columns[columns.named(name)].values for name in ("latitude", "longitude"))
    band = math.degrees(angle)
    rows = np.flatnonzero(_between(latitudes, latitude - band, latitude + band))
    north, east = np.radians(latitudes[rows] - latitude), np.radians(longitudes[rows] - longitude)
    narrowing = math.cos(math.radians(latitude)) * np.cos(np.radians(latitudes[rows]))
    haversine = np.sin(north / 2) ** 2 + narrowing * np.sin(east / 2) ** 2
    passing = mask_of(rows[haversine.clip(max=1) <= math.sin(angle / 2) ** 2], len(latitudes))
    return Condition(passing, "place", columns.unknown("latitude"))


def tag(columns: Columns, text: str) -> Condition:
    """All the words, among a picture's keywords, people, caption and path."""
    if not (words := words_of(text)):
        raise UsageError(f"the tag {text!r} holds no word")
    if columns.awaits_metadata:
        raise CbirError(f"cannot search the tags: {columns.why_no_metadata}")
    return Condition(columns.tagged(words))


def _equal_texts(columns: Columns, name: str, value: str) -> tuple[Mask, str]:
    """Which of a column's distinct texts equal a value, and a notice if none does. A list equals each of its items."""
    column, value = columns[name], unicodedata.normalize("NFC", value)
    matching, candidates = columns.texts(name).containing(value), []
    for place in np.flatnonzero(matching).tolist():
        text = unicodedata.normalize("NFC", column.texts[place])
        candidates += (items := text.split("\n") if column.kind == "list" else [text])
        matching[place] = value in items
    if matching.any():
        return matching, ""
    nearest = min((each for each in candidates if folded(value) in folded(each)), key=len, default=None)
    advice = f"; = is exact, and ~ would find {nearest!r}" if nearest else ""
    return matching, f"no picture has {value!r} in the column {name}{advice}"


def _between(values: Array, least: float, most: float) -> Mask:
    """Each block is compared twice while it is in the processor's cache."""
    passing = np.empty(len(values), bool)
    for block in threads.slices(len(values), 1 << 16):
        np.logical_and(least <= values[block], values[block] <= most, out=passing[block])
    return passing


def _range(columns: Columns, text: str) -> tuple[int, int]:
    """The first and last second of `FROM..TO`, either of which may be left out, or of one period."""
    start, dots, end = (part.strip() for part in text.partition(".."))
    end = end if dots else start
    if not (start or end) or re.fullmatch(r"\d{4} ?[-–] ?\d{4}", start):
        raise UsageError("give the time as FROM..TO, such as 2015, 2015-06..2015-08 or ..1999-12-24")
    first = _period(columns, "taken", start)[0] if start else _UNKNOWN_DATE + 1
    last = _period(columns, "taken", end)[1] if end else np.iinfo(np.int64).max
    if first > last:
        raise UsageError(f"{text} ends before it starts")
    return first, last


def _period(columns: Columns, name: str, text: str) -> tuple[int, int]:
    """The first and last second of a year, a month, a day or a part of one."""
    if found := _DATE.fullmatch(text):
        year, *parts = filter(None, found.groups())
        with suppress(ValueError):
            start = np.datetime64(year + "".join(map("{}{:0>2}".format, "--T::", parts)))
            first, after = np.array([start, start + 1], "M8[s]").view(np.int64).tolist()
            return first, after - 1
    raise columns.error(f"{name} needs a date such as 2015, 2015-06-20 or 2015-06-20T14:03, not {text!r}")
