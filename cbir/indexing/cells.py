"""Numbers and dates as spreadsheets write them. Each reader follows one convention, and gives None for other text."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")
NO_VALUE = re.compile(r"#?n/?a|nan|nat|null|none|[-–—?]*|#\w+(/0)?[!?]", re.IGNORECASE)
"""What stands for an unknown value among numbers or dates, such as `n/a` or `#DIV/0!`."""

_EXACT_DIGITS = 15  # A longer whole number is a code, and a float would change its last digits.
_CURRENCY = "[$£¥\u20a0-\u20bf]"
_PLUS = r"(?:\+(?=\d)(?!(?: ?\d){7}))"  # Before seven digits or more, it starts a telephone number.
_AMOUNT = re.compile(rf"{_PLUS}?(-?){_CURRENCY}? ?(-?)([\d.,' ]*\d)(e[-+]\d\d?)? ?(?:{_CURRENCY}|(%))?")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]+)(?:st|nd|rd|th)?[-/.:, ]+(\d\d?|[a-z]+)(?:st|nd|rd|th)?[-/.:, ]+(\d{1,4})"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)? ?(?:z|utc|[-+]\d\d:?\d\d)?)?"
)


def read_number(cell: str, decimal: str) -> float | None:
    """Such as `1,234.5`, `$12`, `(3)` or `3-` for -3, or `5%` for 0.05. A code such as `007` is no number."""
    if not (found := _AMOUNT.fullmatch(re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", _plain(cell)))):
        return None
    whole, _, fraction = found[3].partition(decimal)
    digits = re.sub(r"\D", "", whole)
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}([.,' ])(\d{2,3}\1)*\d{3}", whole)
    if not (is_grouped or re.fullmatch(r"0?|[1-9]\d*", whole)) or not re.fullmatch(r"\d*", fraction):
        return None
    if len(digits) > _EXACT_DIGITS:
        return None
    exponent = int((found[4] or "e0")[1:]) - 2 * bool(found[5])
    return float(f"{found[1] or found[2]}{digits}.{fraction}e{exponent}")


def read_date(cell: str, order: str) -> datetime | None:
    """A date and perhaps a time, as the clock showed it. `order` settles only what the text leaves open."""
    if not (found := _DATE.fullmatch(_plain(cell))):
        return None
    *parts, hour, minute, second, half = found.groups()
    if parts[0].isalpha():
        order = "mdy"
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[1].isalpha():
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    hours = int(hour or 0) if half is None else int(hour) % 12 + 12 * (half == "pm")
    with suppress(ValueError):
        years = datetime.strptime(year, "%y" if len(year) == 2 else "%Y").year
        return datetime(
            years, int(_MONTHS.get(month, month)), int(day), hours, int(minute or 0), int(second or 0)
        )
    return None


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-").replace("’", "'")
