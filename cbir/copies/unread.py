"""The files that `cbir diff` cannot decode, such as videos. A card is not safe to wipe until they are copied too."""

import filecmp
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cbir.copies.results import Finding
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.paths import PathLike, shown_one
from cbir.text import counted

_log = logging.getLogger("cbir")


def unread_findings(places: Sequence[PathLike], listed: Iterable[str], folders: set[bytes]) -> list[Finding]:
    """A finding for each video or unsupported picture in the folders among `places`, or `listed` by name.

    One is known if a file with its name and bytes is in one of `folders`. Files of other types are only counted.
    """
    findings, others = [], Counter[str]()
    for path in [*sorted(_visible_files(places)), *listed]:
        suffix = os.path.splitext(path)[1].lower()
        if os.fsencode(suffix[1:]) in UNSUPPORTED:
            copy = _equal_file(os.fsencode(path), folders)
            findings.append(Finding(path, "known", shown_one(copy)) if copy else Finding(path, "new", None))
        elif os.fsencode(suffix[1:]) not in SUPPORTED:
            others[suffix or "no suffix"] += 1
    if others:
        kinds = ", ".join(suffix for suffix, _ in others.most_common(8))
        _log.warning("did not look at %s of other types: %s", counted(others.total(), "file"), kinds)
    return findings


def _visible_files(places: Sequence[PathLike]) -> Iterator[str]:
    for place in places:
        for folder, below, names in os.walk(place):
            below[:] = [name for name in below if not name.startswith(".")]
            yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _equal_file(path: bytes, folders: set[bytes]) -> bytes | None:
    for folder in sorted(folders):
        other = os.path.join(folder, os.path.basename(path))
        with suppress(OSError):
            if not os.path.samefile(path, other) and filecmp.cmp(path, other, shallow=False):
                return other
    return None
