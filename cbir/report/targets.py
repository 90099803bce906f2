"""Which files a report may be written to. `cbir query --sheet a.png b.png` must not cost anyone a photo."""

import os
from pathlib import Path

from cbir.errors import ImageError, UsageError
from cbir.images import decode, formats

File = str | os.PathLike[str]

PAGE = (".html", ".htm")
SHEET = (".png", ".jpg", ".jpeg")
PLOT = (".svg", ".png")

SIGNATURE = "Drawn by cbir"
"""The comment in every picture that a report writes, by which a later one knows that it may replace it."""


def check_target(file: File, suffixes: tuple[str, ...]) -> None:
    """Refuse a name without one of `suffixes`, and an existing picture that is not an earlier report."""
    name = os.fspath(file)
    if Path(name).suffix.lower() not in suffixes:
        raise UsageError(f"cannot write {name}: give a name that ends in {' or '.join(suffixes)}")
    try:
        with decode.reading(name), decode.open_file(name) as existing:
            comment = formats.open_image(existing).info.get("comment")
    except ImageError:
        return
    if comment not in (SIGNATURE, SIGNATURE.encode()):
        raise UsageError(f"will not replace {name}, a picture that cbir did not draw; choose another name")
