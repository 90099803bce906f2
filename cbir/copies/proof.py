"""The rule: a file is spare only if everything in it, and beside it, is in a keeper that is sure to stay."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress

from cbir.copies.files import File
from cbir.copies.sameness import Relation, compare
from cbir.errors import ImageError
from cbir.files.walk import is_picture
from cbir.paths import shown_one

_MOST_NAMED = 4  # Of the things that a keeper lacks.

_log = logging.getLogger("cbir")


def relation(one: File, other: File) -> Relation | None:
    """What one file's picture is to another's. A pair that cannot be compared is named, and gives None."""
    if one.has_same_bytes(other):
        return Relation.EQUAL
    if one.is_another_shot(other):  # Neither could be spare, so the frames of a burst need no decoding.
        return Relation.DIFFERENT
    try:
        return compare(os.fsdecode(one.path), os.fsdecode(other.path))
    except ImageError as error:
        _log.warning("cannot compare %s with %s, so neither is spare: %s", one, other, error.reason)
        return None


def objection(copy: File, keeper: File) -> str | None:
    """Why a file is not spare beside a keeper that shows all of its picture, or None if it is spare."""
    if copy.protection:
        return copy.protection
    if (folder := keeper.disposable_folder) and not copy.path.startswith(folder):
        return f"{keeper} is no safe copy, since {shown_one(folder)} is a folder that gets emptied"
    if copy.may_be(keeper):
        return f"{keeper} may be this very file, by a link or a second mount"
    try:
        return _loss_within(copy, keeper) or _loss_beside(copy, keeper)
    except OSError as error:
        return f"{shown_one(os.fsencode(error.filename or copy.path))} cannot be read: {error.strerror}"


def still_holds(copy: File, keeper: File) -> bool:
    """The last check before a file is called spare: both have their indexed bytes, and nothing has touched them."""
    return all(file.is_intact and file.is_untouched for file in (keeper, copy))


def has_twin(companion: File, keeper: File) -> bool:
    """Whether a companion's bytes are also those of the keeper, or of a file beside it."""
    return any(
        twin is companion or (companion.has_same_bytes(twin) and twin.is_untouched and not twin.is_link)
        for twin in (keeper, *keeper.companions)
    )


def _loss_beside(copy: File, keeper: File) -> str | None:
    """The companions of a file that its keeper lacks, in words."""
    lost = [
        os.fsdecode(companion.name)
        for companion in copy.companions
        if not (has_twin(companion, keeper) or _is_another_copy(companion, keeper))
    ]
    return f"it has {_named(lost)} beside it, which {keeper} lacks" if lost else None


def _loss_within(copy: File, keeper: File) -> str | None:
    """What a file holds besides its picture and its keeper does not, in words."""
    if copy.has_same_bytes(keeper):
        lost = copy.attributes.missing_from(keeper.attributes)
    else:
        lost = copy.inventory.missing_from(keeper.inventory)
    return f"{keeper} lacks its {_named(lost)}" if lost else None


def _is_another_copy(companion: File, keeper: File) -> bool:
    """Whether a companion is itself only a copy of the keeper's picture, as `small.png` is beside `small.jpg`."""
    if is_picture(companion.path) and is_picture(keeper.path):
        with suppress(ImageError):
            found = compare(os.fsdecode(keeper.path), os.fsdecode(companion.path))
            return found in (Relation.SOURCE, Relation.EQUAL) and not _loss_within(companion, keeper)
    return False


def _named(things: Iterable[str]) -> str:
    things = list(things)
    more = f" and {len(things) - _MOST_NAMED} more" if len(things) > _MOST_NAMED else ""
    return ", ".join(things[:_MOST_NAMED]) + more
