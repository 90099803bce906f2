"""What a picture's EXIF and other metadata say about how to show it. Broken metadata is ignored."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, TAGS, Base, Interop

from cbir.images import color

Info = Mapping[Any, Any]
"""A PIL image's `info`."""

_HOLD_EXIF = frozenset({"exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"})


def exif_of(info: Info) -> Image.Exif | None:
    """The EXIF in `info`, with XMP's orientation where it has none. None where it is absent or broken."""
    if not _HOLD_EXIF.isdisjoint(info):
        carrier = Image.Image()
        carrier.info = dict(info)
        with suppress(Exception):
            return carrier.getexif()
    return None


def orientation(exif: Image.Exif | None) -> int:
    """The EXIF orientation, from 1 (upright) to 8. From 5 on, width and height change places."""
    if exif is not None:
        with suppress(Exception):
            if (tagged := exif.get(Base.Orientation)) in range(1, 9):
                return int(tagged)  # type: ignore[arg-type]
    return 1


def color_space(info: Info, exif: Image.Exif | None) -> color.ColorSpace:
    """The space that the pixels are in."""
    space = color.declared_space(info)
    # Looking for the flag's bytes first spares most photos the parsing of two more EXIF tables.
    if space is None and exif is not None and b"R03" in (info.get("exif") or b""):
        with suppress(Exception):
            # The DCF standard marks Adobe RGB as "uncalibrated", with the interoperability index R03.
            uncalibrated = exif.get_ifd(IFD.Exif).get(Base.ColorSpace) != 1
            if uncalibrated and exif.get_ifd(IFD.Interop).get(Interop.InteropIndex) == "R03":
                return color.ADOBE_RGB
    return space


def named_tags(exif: Image.Exif | None) -> dict[str, Any]:
    """The tags of the main and the Exif table by name, as far as they can be read."""
    named: dict[str, Any] = {}
    if exif is not None:
        with suppress(Exception):
            named |= {TAGS[tag]: exif[tag] for tag in list(exif) if tag in TAGS}
            named |= {TAGS[tag]: value for tag, value in exif.get_ifd(IFD.Exif).items() if tag in TAGS}
    return named
