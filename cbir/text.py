"""Users' text, made safe for where it is going."""

import os
import re
import shlex
from collections.abc import Iterable

# Control characters, line separators, the overrides that reverse text, and bytes that were not UTF-8.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal written as an escape such as `\\x1b`."""
    return text if text.isprintable() else re.sub(_UNSAFE, _escape, text)


def shell_word(text: str) -> str:
    """`text` as one word for bash or zsh, in visible characters that survive a page and a clipboard."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = re.sub(rb"[^ \w./=-]", lambda match: b"\\x%02x" % match[0][0], os.fsencode(text))
    return f"$'{escaped.decode()}'"


def shell_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))


def trec_id(text: str) -> str:
    """`text` as one word of a TREC file. `urllib.parse.unquote_to_bytes` undoes it."""
    return re.sub(r"[\s%]|" + _UNSAFE, _percent, text)


def counted(number: int, noun: str) -> str:
    """`1 image`, `2,000 images`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_text(value: object) -> str:
    """A value for people: nothing for None, and a list's items with semicolons between them."""
    return "" if value is None else "; ".join(map(str, value)) if isinstance(value, list) else str(value)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def _percent(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))
