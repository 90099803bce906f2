"""Which of two files with the same picture is the better one to keep."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cmp_to_key
from typing import Any

from cbir.copies.companions import folded, stem
from cbir.copies.files import File
from cbir.files.walk import is_picture

_DAY = 86_400 * 10**9
_COPY_WORDS = frozenset(
    "backup backups bak copia copie copies copy cópia dup duplicate duplicates kopi kopia kopie kopio kopya old "  # noqa: SIM905
    "копия копія コピー のコピー 副本 拷贝 복사본".split()
)
# What cameras, phones and other programs call a picture that nobody has named.
_STOCK_WORDS = frozenset(
    "burst cimg cover dcim dji dsc dscf dscn file gopr hdr image img imgp mvimg pano photo pic pict picture pxl "  # noqa: SIM905
    "received sam scan screenshot signal unnamed untitled van von whatsapp".split()
)
_SERIAL_NUMBER = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[a-z\d]*\d[a-z]+\d[a-z\d]*")
_DATE = re.compile(r"(?<!\d)(19|20)\d\d[-_. ]?(0[1-9]|1[0-2])[-_. ]?[0-3]\d")
_WORD = re.compile(
    r"[a-z]{3,}(?![^\W\d_])|(?=[a-z]*[^\W\da-z_])[^\W\d_]+"
)  # Short words count outside ASCII.
_COUNTER = re.compile(r"\(\d+\)")


def information(name: bytes) -> int:
    """How much a file's name says: its words and its date, without those that a camera or a copy adds."""
    text = folded(stem(name))
    words = set(_WORD.findall(_SERIAL_NUMBER.sub(" ", text)))
    return len(words - _COPY_WORDS - _STOCK_WORDS) + bool(_DATE.search(text))


def _family(file: File) -> list[File]:
    """A file and its companions. They are ranked as one, so that a RAW and its JPEG are kept in the same folder."""
    with suppress(OSError):
        return [file, *file.companions]
    return [file]


def _time(file: File) -> int:
    return min(each.status.st_mtime_ns for each in _family(file) if is_picture(each.path) or each is file)


def _only_date(file: File) -> float:
    """The day of the file's time, if the picture does not record when it was taken."""
    is_dated = any(each.taken is not None for each in _family(file) if is_picture(each.path))
    return -float("inf") if is_dated else _time(file) // _DAY


def _tags(file: File) -> int:
    with suppress(OSError):
        return len(file.attributes)
    return 0


def _root(file: File) -> int:
    roots = file.disk.roots
    return next((place for place, root in enumerate(roots) if file.path.startswith(root)), len(roots))


def _signs_of_copying(file: File) -> int:
    path = folded(os.fsdecode(file.path))
    return sum(word in _COPY_WORDS for word in _WORD.findall(path)) + len(_COUNTER.findall(path))


def _length(file: File) -> int:
    """Of JPEGs with equal pixels, the shorter was stripped. In other formats, the longer is the conversion."""
    return file.status.st_size * (-1 if file.name.lower().endswith((b".jpg", b".jpeg")) else 1)


_CRITERIA: list[tuple[Callable[[File], Any], str]] = [  # The first that differs decides, for the lower value.
    (lambda file: not file.protection, "it must stay"),
    (lambda file: len(file.disposable_folder or b""), "its copy is in a folder that gets emptied"),
    (lambda file: -len(_family(file)), "it has more companions"),
    (lambda file: -_tags(file), "it has more tags"),
    (lambda file: -information(file.name), "its name says more"),
    (_only_date, "its file time is older, and the picture has no other date"),
    (_root, "its folder was indexed first"),
    (_signs_of_copying, "its path has fewer signs of copying"),
    (_length, "it is the fuller JPEG, or the shorter file"),
    (_time, "its file time is older"),
    (lambda file: (len(stem(file.name)), file.path), "it is as good as its copy, and comes first by name"),
]


def prefer(one: File, other: File) -> tuple[File, str]:
    """The file to keep, and why."""
    for measure, reason in _CRITERIA:
        if (ours := measure(one)) != (theirs := measure(other)):
            return (one if ours < theirs else other), reason
    return one, ""


def _order(one: File, other: File) -> int:
    return -1 if prefer(one, other)[0] is one else 1


best_first = cmp_to_key(_order)
"""A sort key for files."""
