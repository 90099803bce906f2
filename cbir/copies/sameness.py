"""Are two files the same picture, and which of them is the source?"""

from enum import Enum

from cbir.copies import detail
from cbir.copies.pixels import equal_pixels, same_shape
from cbir.errors import ImageError
from cbir.images.frames import read_frames, read_header


class Relation(Enum):
    """What one file's picture is to another's."""

    DIFFERENT = "different"
    EQUAL = "equal"
    """The very same pixels, so either may be kept."""
    SOURCE = "source"
    """The other is plainly a copy of it, and shows nothing that it does not."""
    COPY = "copy"
    """The reverse."""
    SIMILAR = "similar"
    """The same picture, but it is not plain which is the source. Neither is spare."""


def compare(one: str, other: str) -> Relation:
    """What the picture at the path `one` is to that at `other`. Raises `ImageError` if they cannot be compared."""
    ours, theirs = read_header(one), read_header(other)
    if ours.frames != theirs.frames or not same_shape(ours.size, theirs.size):
        return Relation.DIFFERENT
    found = set()
    try:
        for first, second in zip(read_frames(one, 0), read_frames(other, 0), strict=True):
            if first.info.get("duration") != second.info.get("duration"):
                return Relation.DIFFERENT
            if equal_pixels(first, second):
                continue
            more = detail.compare(detail.Frame(first, ours), detail.Frame(second, theirs))
            if more is None:
                return Relation.DIFFERENT
            found.add(Relation.SOURCE if more > 0 else Relation.COPY if more < 0 else Relation.SIMILAR)
    except MemoryError:
        raise ImageError(one, f"not enough memory to compare it with {other}", transient=True) from None
    if len(found) > 1 or max(ours.bits, theirs.bits) > 8:
        return Relation.SIMILAR
    return found.pop() if found else Relation.EQUAL
