"""Which files a report may be written to. A slip such as `cbir query --sheet *.png` never overwrites a photo."""

import math
import os
from contextlib import suppress
from pathlib import Path

from PIL import Image, PngImagePlugin

from cbir.errors import ImageError, UsageError
from cbir.images import decode, formats
from cbir.outputs import replacing
from cbir.paths import PathLike

PAGE = (".html", ".htm")
SHEET = (".png", ".jpg", ".jpeg")
PLOT = (".svg", ".png")

SIGNATURE = "Drawn by cbir"
"""The comment stored in every picture that cbir draws. Only pictures that have it may be overwritten."""


def check_target(file: PathLike, suffixes: tuple[str, ...]) -> None:
    """Refuse a name without one of `suffixes`, and an existing picture that is not an earlier report."""
    name = os.fspath(file)
    if Path(name).suffix.lower() not in suffixes:
        raise UsageError(f"cannot write {name}: give a name that ends in {' or '.join(suffixes)}")
    if not os.path.isdir(folder := os.path.dirname(name) or "."):
        raise UsageError(f"cannot write {name}: there is no folder {folder}")
    try:
        with decode.opened(name) as existing:
            formats.open_reader(existing, math.inf)
    except ImageError:
        return
    comment = None
    with suppress(ImageError), decode.opened(name) as existing:
        comment = Image.open(existing, formats=("PNG", "JPEG")).info.get("comment")
    if comment not in (SIGNATURE, SIGNATURE.encode()):
        raise UsageError(f"will not replace {name}, a picture that cbir did not draw; choose another name")


def save_picture(image: Image.Image, file: PathLike) -> None:
    """Write a report that is a picture, with `SIGNATURE` as its comment."""
    check_target(file, SHEET)
    signed = PngImagePlugin.PngInfo()
    signed.add_text("comment", SIGNATURE)
    with replacing(file) as temporary:
        image.save(temporary, pnginfo=signed, comment=SIGNATURE, quality=90, subsampling=0)
