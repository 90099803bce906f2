"""Times and places, as tags write them."""

import re
from datetime import datetime
from typing import NamedTuple

_TIME = re.compile(
    r"(\d{4})[-:/.]?(\d\d)[-:/.]?(\d\d)"
    r"(?:[T :]+(\d\d?):?([ \d]\d)(?::?([ \d]\d)(?:[.,](\d+))?)?)?\s*(Z|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_ANGLE = re.compile(r"([-+]?[\d.]+)(?:,\s*([\d.]+))?(?:,\s*([\d.]+))?\s*([NSEW]?)", re.ASCII)


class Time(NamedTuple):
    """A time on a clock to the second, the digits of its fraction of a second, and its zone, such as `+02:00`."""

    clock: datetime
    fraction: str
    zone: str


class Place(NamedTuple):
    latitude: float
    longitude: float


def parse_time(written: str) -> Time | None:
    """A time as EXIF, XMP or IPTC write it. A date alone is taken at midnight."""
    if not (match := _TIME.fullmatch(written)):
        return None
    year, month, day, hour, minute, second, fraction, zone = match.groups("")
    try:
        clock = datetime(int(year), int(month), int(day), int(hour or 0), int(minute or 0), int(second or 0))
    except ValueError:
        return None
    if zone:
        zone = "+00:00" if zone == "Z" else f"{zone[:3]}:{zone[3:].lstrip(':') or '00'}"
    return Time(clock, fraction, zone)


def degrees(parts: tuple[float, ...], hemisphere: str) -> float:
    """An angle from its degrees, minutes and seconds. South and west are negative."""
    angle = sum([abs(part) / scale for part, scale in zip(parts, (1, 60, 3600), strict=False)])
    is_negative = hemisphere.upper().startswith(("S", "W")) or min(parts, default=0) < 0
    return -angle if is_negative else angle


def parse_degrees(written: str, hemisphere: str = "") -> float:
    """An angle as XMP writes it: `48,30.5N`, `48,30,30N` or `-48.5`. Raises ValueError for anything else."""
    if not (match := _ANGLE.fullmatch(written.upper())):
        raise ValueError("not an angle")
    angle = degrees(tuple(float(part) for part in match.groups()[:3] if part), match[4] or hemisphere)
    return -abs(angle) if written.startswith("-") else angle


def place(latitude: float, longitude: float) -> Place | None:
    """None for what is not on Earth, and for 0,0, which devices write when they have no position."""
    is_place = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return Place(latitude, longitude) if is_place else None
