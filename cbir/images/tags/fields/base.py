"""A named value, and the kinds of value that are not compared exactly."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from cbir.images.tags import exif
from cbir.images.tags.blocks import Data, pieces

LONGEST_VALUE = 1024  # Longer ones are held as a digest.
_NUMBER = r"-?\d{1,10}(?:/\d{1,10}|\.\d{1,20})?"
_NUMBERS = re.compile(f"{_NUMBER}(?:, ?{_NUMBER})*", re.ASCII)


class Field(NamedTuple):
    name: str
    value: Hashable


class Numbers(NamedTuple):
    """Numbers that were written as fractions, which programs round when they write them again."""

    values: tuple[float, ...]


class MakerNote(NamedTuple):
    """A maker's note, hashed by its bytes and by its values, since some programs rewrite it with new offsets."""

    digest: bytes
    digest_of_values: bytes


class Start(NamedTuple):
    """The start of a text that was cut short."""

    text: str


def digest(data: Data) -> bytes:
    import xxhash

    state = xxhash.xxh3_128()
    for piece in pieces(data):
        state.update(piece)
    return state.digest()


def as_numbers(value: Hashable) -> Numbers | None:
    """The numbers that a value is, or that a text such as `47/1, 3763/100` writes out."""
    if isinstance(value, str) and _NUMBERS.fullmatch(value):
        pairs = (part.partition("/") for part in value.split(","))
        return Numbers(tuple(exif.ratio(float(above), int(below or 1)) for above, _, below in pairs))
    return value if isinstance(value, Numbers) else None
