"""Are two files the same picture, and which of them is the source? docs/copies.md states the rule."""

from enum import Enum

import cv2
import numpy as np
from PIL import Image
from xxhash import xxh3_128

from cbir.copies.pixels import Frame, frames_of, same_shape
from cbir.copies.remake import Remake
from cbir.copies.rule import is_far, is_source, shows_the_same, worst_error
from cbir.errors import ImageError
from cbir.images import color
from cbir.images.decode import opened
from cbir.images.frames import is_damaged, read_header

# The JPEG markers that come before the compressed data, and those of them that hold only tags.
_SEGMENTS = frozenset(bytes([0xFF, marker]) for marker in (*range(0xC0, 0xD0), *range(0xDB, 0xFF)))
_TAG_SEGMENTS = (b"\xff\xe1", b"\xff\xed", b"\xff\xfe")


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
    """The same picture, but it is not plain which is the source, or the copy holds more. Neither is spare."""


_REVERSED = {Relation.SOURCE: Relation.COPY, Relation.COPY: Relation.SOURCE}


def compare(one: str, other: str) -> Relation:
    """What the picture at the path `one` is to that at `other`, over all frames and pages. Tags play no part.

    Raises `ImageError` if they cannot be compared. Threads may call it at once.
    """
    ours, theirs = read_header(one), read_header(other)
    if ours.is_raw or theirs.is_raw or ours.frames != theirs.frames or not same_shape(ours.size, theirs.size):
        return Relation.DIFFERENT
    looks = [(header.quantization, header.orientation, header.wide_color) for header in (ours, theirs)]
    if ours.quantization and looks[0] == looks[1] and _untagged_hash(one) == _untagged_hash(other):
        return Relation.SIMILAR if is_damaged(one) else Relation.EQUAL
    found = set()
    try:
        for first, second in zip(frames_of(one, ours), frames_of(other, theirs), strict=True):
            found.add(_unless_damaged(_compare_frames(first, second), first, second))
            if Relation.DIFFERENT in found:
                return Relation.DIFFERENT
    except (MemoryError, OSError, cv2.error) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else "not enough memory"
        raise ImageError(one, f"{reason} to compare it with {other}", transient=True) from error
    if len(found := found - {Relation.EQUAL} or found) > 1:
        return Relation.SIMILAR
    return found.pop()


def misfit(source: str, copy: str) -> float:
    """How far a copy's first frame is from its remake, to choose among several files that may be its source."""
    try:
        return worst_error(Remake(*(next(frames_of(path, read_header(path))) for path in (source, copy))))
    except (ImageError, MemoryError, OSError, cv2.error):
        return float("inf")


def _unless_damaged(relation: Relation, one: Frame, other: Frame) -> Relation:
    """A damaged picture makes no other spare."""
    keepers = {Relation.SOURCE: [one], Relation.COPY: [other], Relation.EQUAL: [one, other]}
    return Relation.SIMILAR if any(frame.is_damaged for frame in keepers.get(relation, [])) else relation


def _compare_frames(one: Frame, other: Frame) -> Relation:
    if one.duration != other.duration or not same_shape(one.shape, other.shape):
        return Relation.DIFFERENT
    if one.equals(other):
        return _compare_equal_samples(one, other)
    if sum(one.shape) < sum(other.shape):
        return _REVERSED.get(relation := _compare_frames(other, one), relation)
    if is_far(forward := Remake(one, other)):
        return Relation.DIFFERENT
    backward = Remake(other, one)
    directions = is_source(forward, backward), is_source(backward, forward)
    if directions[0] == directions[1]:
        return Relation.SIMILAR if shows_the_same(forward) or shows_the_same(backward) else Relation.DIFFERENT
    remake, relation = (forward, Relation.SOURCE) if directions[0] else (backward, Relation.COPY)
    if not shows_the_same(remake):
        return Relation.DIFFERENT
    return relation if _holds_the_colors(remake.source, remake.copy) else Relation.SIMILAR


def _compare_equal_samples(one: Frame, other: Frame) -> Relation:
    """Frames with equal samples may still differ in their colour space, or one may be the other's conversion."""
    if max(one.header.bits, other.header.bits) > 8:
        return Relation.SIMILAR
    has_same_inks = one.mode == "CMYK" and one.space == other.space
    one_will_do, other_will_do = (
        (has_same_inks or _holds_the_colors(kept, spare)) and not _is_conversion(kept, spare)
        for kept, spare in ((one, other), (other, one))
    )
    relations = {(True, True): Relation.EQUAL, (True, False): Relation.SOURCE, (False, True): Relation.COPY}
    return relations.get((one_will_do, other_will_do), Relation.SIMILAR)


def _is_conversion(frame: Frame, other: Frame) -> bool:
    """Whether a frame was decoded from a lossy one with equal samples, and so takes more bytes to hold no more."""
    is_lossy = not other.header.lossless and other.header.format != frame.header.format
    return is_lossy and other.header.format != "JXL" and other.length < frame.length


def _holds_the_colors(source: Frame, copy: Frame) -> bool:
    """Whether `copy` has no inks, gamut or bits beyond those of `source`. Only 8 bits are compared."""
    if copy.mode == "CMYK" or copy.header.bits > 8:
        return False
    if not color.differs_from_srgb(copy.space) or copy.space == source.space:
        return True
    # One space has several profiles and names.
    probe = Image.fromarray(np.random.default_rng(0).integers(256, size=(1, 256, 3), dtype=np.uint8))
    ours, theirs = (np.asarray(color.to_srgb(probe, frame.space), int) for frame in (source, copy))
    return bool(abs(ours - theirs).mean() < 1)


def _untagged_hash(path: str) -> bytes:
    """The hash of all of a JPEG but its comments and its EXIF, XMP and IPTC segments."""
    digest = xxh3_128()
    with opened(path) as file:
        file.seek(2)
        while (head := file.read(4))[:2] in _SEGMENTS:
            body = file.read(max(0, int.from_bytes(head[2:]) - 2))
            digest.update(b"" if head[:2] in _TAG_SEGMENTS else head + body)
        digest.update(head)
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.digest()
