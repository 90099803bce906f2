"""Everything that a file holds apart from its main pixels, and whether another file holds it too."""

import math
import os
from collections.abc import Hashable, Iterable, Iterator
from typing import IO

from cbir.images.tags.attributes import attribute_blocks
from cbir.images.tags.blocks import BROKEN, View
from cbir.images.tags.containers import take_apart
from cbir.images.tags.fields import fields_of_all
from cbir.images.tags.fields.base import Field, MakerNote, Numbers, Start, as_numbers, digest
from cbir.images.tags.fields.tables import NO_PLACE
from cbir.images.tags.values import Place
from cbir.images.tags.worthless import is_worthless

_SAME_PLACE = 1e-5  # Degrees, or about a metre: XMP and EXIF round a position differently.
_SAME_NUMBER = 1e-6  # Relative: programs choose different fractions for one number.
_SAME_EXPOSURE = 0.03  # exiftool copies these as it shows them, such as f/2.8 for 2.83.
_EXPOSURE = frozenset(
    f"EXIF {tag}"
    for tag in [
        "ExposureTime",
        "ShutterSpeedValue",
        "FNumber",
        "ApertureValue",
        "MaxApertureValue",
        "FocalLength",
    ]
)
_SYNONYMS = [  # The names of one field in different standards, between which converters move it.
    (
        "comment",
        "EXIF ImageDescription",
        "EXIF UserComment",
        "EXIF XPComment",
        "XMP dc:description",
        "IPTC Caption-Abstract",
        "PNG Description",
        "attribute user.xdg.comment",
    ),
    ("XMP dc:title", "EXIF XPTitle", "IPTC ObjectName", "PNG Title"),
    ("XMP dc:subject", "EXIF XPKeywords", "IPTC Keywords", "attribute user.xdg.tags"),
    ("XMP dc:creator", "EXIF Artist", "EXIF XPAuthor", "IPTC By-line", "PNG Author"),
    ("XMP dc:rights", "EXIF Copyright", "IPTC CopyrightNotice", "PNG Copyright"),
    ("XMP photoshop:City", "IPTC City"),
    ("XMP photoshop:State", "IPTC Province-State"),
    ("XMP photoshop:Country", "IPTC Country"),
    ("XMP photoshop:Headline", "IPTC Headline"),
    ("XMP photoshop:Credit", "IPTC Credit"),
    ("XMP photoshop:Source", "IPTC Source"),
    ("XMP aux:Lens", "EXIF LensModel"),
]
_MEANING = {name: names[0] for names in _SYNONYMS for name in names}


class Inventory:
    """What a file holds apart from its main pixels. Its length is the number of things worth keeping."""

    def __init__(self, fields: Iterable[Field] = ()) -> None:
        unique = dict.fromkeys(fields)
        self._values: dict[str, set[Hashable]] = {}
        for name, value in unique:
            self._values.setdefault(_meaning(name), set()).add(value)
        # Every program that saves a file may write the editing time, which matters only as its sole date.
        is_dated = "capture time" in self._values or "digitising time" in self._values
        self._valuable = [
            field
            for field in unique
            if not (is_worthless(field) or (is_dated and field.name.startswith("editing time")))
        ]

    def __len__(self) -> int:
        return len({(_meaning(name), value) for name, value in self._valuable})

    def __repr__(self) -> str:
        return f"<Inventory: {', '.join(self.missing_from(Inventory())) or 'nothing'}>"

    def missing_from(self, keeper: "Inventory") -> list[str]:
        """The names of what this file holds and `keeper` lacks, or holds with another value."""
        return list(dict.fromkeys(field.name for field in self._valuable if not keeper._holds(field)))

    def _holds(self, field: Field) -> bool:
        values = self._values.get(_meaning(field.name), set())
        if field.value in values:
            return True
        tolerance = _SAME_EXPOSURE if field.name in _EXPOSURE else _SAME_NUMBER
        # A list of keywords may be long, and texts match only exactly.
        is_inexact = isinstance(field.value, tuple) or as_numbers(field.value)
        return bool(is_inexact) and any(_is_same(field.value, value, tolerance) for value in values)


def read_inventory(path: str | bytes | os.PathLike[str]) -> Inventory:
    """List what a file holds. What cannot be understood is listed by its bytes.

    Raises:
        OSError: The file cannot be read.
    """
    with open(path, "rb") as file:
        return Inventory([*_fields(file), *fields_of_all(attribute_blocks(os.fspath(path)))])


def read_attributes(path: str | bytes | os.PathLike[str]) -> Inventory:
    """List only a file's extended attributes, which are all that files with equal bytes can differ in."""
    return Inventory(fields_of_all(attribute_blocks(os.fspath(path))))


def _meaning(name: str) -> str:
    return _MEANING.get(name) or name.removesuffix(NO_PLACE)


def _fields(file: IO[bytes]) -> Iterator[Field]:
    try:
        yield from fields_of_all(take_apart(file)[1])
    except BROKEN:
        yield Field("data that cannot be read", digest(View(file)))


def _is_same(one: Hashable, other: Hashable, tolerance: float) -> bool:
    if isinstance(one, Place) and isinstance(other, Place):
        return math.dist(one, other) <= _SAME_PLACE
    if isinstance(one, Start) and isinstance(other, str):
        return other.startswith(one.text)
    if Numbers in (type(one), type(other)) and (ours := as_numbers(one)) and (theirs := as_numbers(other)):
        pairs = zip(ours.values, theirs.values, strict=False)
        is_close = all(math.isclose(a, b, rel_tol=tolerance) for a, b in pairs)
        return is_close and len(ours.values) == len(theirs.values)
    if isinstance(one, MakerNote) and isinstance(other, MakerNote):
        return one.digest == other.digest or one.digest_of_values == other.digest_of_values
    return False
