"""Times and places, as tags write them."""

import re
from datetime import date, datetime
from typing import NamedTuple

_TIME = re.compile(
    r"(\d{4})[-:/.]?(\d\d)[-:/.]?(\d\d)"
    r"(?:[T :]+(\d\d?):?([ \d]\d)(?::?([ \d]\d)(?:[.,](\d+))?)?)?\s*(Z|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_IN_NAME = re.compile(
    rb"(?<!\d)((?:19|20)\d\d)([-_.]?)([01]\d)\2([0-3]\d)"
    rb"(?:(?:[-_ T.]{0,3}| at | um )([0-2]?\d(?=[-_.:h])|[0-2]\d)([-_.:h]?)([0-5]\d)[-_.:m]?([0-5]\d)(?:\d{3})?"
    rb"(?:(?: |\xe2\x80\xaf)?([AP])M)?)?(?!\d)"
)
_HEXADECIMAL = re.compile(rb"[\da-f]{32}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_YEARS = range(1826, date.today().year + 2)  # From the first photograph.
_ZEROS = (datetime(1904, 1, 1), datetime(1970, 1, 1))  # Where QuickTime's and Unix's clocks start.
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


def capture_time(written: str, fraction: str = "") -> datetime | None:
    """The time on the clock, if a photo can have been taken then. Its zone is dropped, not applied."""
    time = parse_time(written) or _parse_mail_time(written)
    if not time or time.clock.year not in _YEARS or time.clock in _ZEROS:
        return None
    digits = time.fraction or fraction
    is_number = digits.isascii() and digits.isdigit()
    return time.clock.replace(microsecond=int(digits[:6].ljust(6, "0"))) if is_number else time.clock


def _parse_mail_time(written: str) -> Time | None:
    """A time such as `Sat, 20 Jun 2015 14:03:00 +0200`, which is PNG's way."""
    if not any(map(str.isalpha, written)):
        return None
    from email.utils import parsedate_to_datetime

    try:
        return Time(parsedate_to_datetime(written).replace(tzinfo=None), "", "")
    except (ValueError, OverflowError):
        return None


def time_in_name(name: bytes) -> datetime | None:
    """The time in a name such as `IMG_20150620_140300.jpg`, or the date in `IMG-20150620-WA0001.jpg`."""
    if not (match := _IN_NAME.search(name)) or _HEXADECIMAL.search(name):  # A hash holds dates by chance.
        return None
    year, _, month, day, hour, _, minute, second, half = (part.decode() for part in match.groups(b""))
    if half:
        hour = str(int(hour) % 12 + 12 * (half == "P"))
    return capture_time(f"{year}-{month}-{day} {hour}:{minute}:{second}") or capture_time(year + month + day)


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
