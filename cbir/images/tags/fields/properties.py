"""The fields of XMP's properties, some of which stand for EXIF's tags."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from cbir.images.tags import exif, xmp
from cbir.images.tags.fields.base import Field, as_numbers, digest
from cbir.images.tags.fields.tables import with_place

_MIRRORS = ("exif", "exifEX", "tiff")  # The XMP properties that stand for EXIF's tags.
_SPELLINGS = {  # What XMP and ImageMagick call the tags that Pillow calls otherwise.
    "photographicsensitivity": "ISOSpeedRatings",
    "subjectarea": "SubjectLocation",
    "timestamp": "DateTime",
    "document": "DocumentName",
    "winxp-title": "XPTitle",
    "winxp-comments": "XPComment",
    "winxp-author": "XPAuthor",
    "winxp-keywords": "XPKeywords",
    "winxp-subject": "XPSubject",
}


def property_fields(properties: Iterable[tuple[str, xmp.Value]]) -> Iterator[Field]:
    gps: dict[str, Hashable] = {}
    for name, value in properties:
        prefix, _, tag = name.partition(":")
        items = [value]
        if isinstance(value, xmp.Array) and (not value.is_ordered or prefix == "dc" or len(value.items) < 2):
            items = value.items  # Keywords and the like, each of which counts by itself.
        for item in items:
            if prefix not in _MIRRORS and name != "xmp:Rating":
                yield Field(f"XMP {name}", _frozen(item))
            elif (field := _as_exif(tag, item)).name.startswith("EXIF GPS") and field.name[5:] not in gps:
                gps[field.name[5:]] = field.value
            else:
                yield field
    yield from with_place(gps)


def _as_exif(name: str, value: xmp.Value) -> Field:
    """The field that an EXIF tag would give, from the text that XMP or ImageMagick makes of it."""
    name, tag = _exif_tags().get(_SPELLINGS.get(name.lower(), name).lower(), (name, 0))
    written = _frozen(value)
    if tag in (exif.USER_COMMENT, *exif.WINDOWS_TEXTS) and ", " in written:
        with suppress(ValueError):
            written = exif.tag_text(tag, bytes(map(int, written.split(", "))), "<")
    return Field(f"EXIF {name}", ("/" in written and as_numbers(written)) or written)


@cache
def _exif_tags() -> dict[str, tuple[str, int]]:
    """Each tag's name and number, by its name in lower case."""
    from PIL.ExifTags import GPSTAGS, TAGS

    return {name.lower(): (name, tag) for tag, name in [*TAGS.items(), *GPSTAGS.items()]}


def _frozen(value: xmp.Value) -> str:
    """A text as it is, or a structure as a text that is the same for equal structures."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return repr(sorted((name, _nested(field)) for name, field in value.items()))
    items = [_nested(item) for item in value.items]
    return repr(items if value.is_ordered else sorted(items))


def _nested(value: xmp.Value) -> str:
    return digest(_frozen(value).encode()).hex()
