"""Choosing the keepers among files that look alike. Each spare file is checked directly against its keeper."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.copies.candidates import LARGE_SET, Shortlist
from cbir.copies.files import File, Photo
from cbir.copies.preference import best_first, prefer
from cbir.copies.proof import objection, relation
from cbir.copies.sameness import Relation, misfit

SAME_BYTES = "it has the same bytes as its keeper"
_MOST_TRIED = (
    8  # Keepers for one file, among thousands of equal frames that each have a label file of their own.
)


class Verdict(NamedTuple):
    """What becomes of a file beside another with the same picture."""

    copy: File
    keeper: File
    is_spare: bool
    reason: str
    """Why the copy is spare, or why it is not."""
    merit: str = ""
    """Why the keeper is the one to keep."""


def photos_of(files: Iterable[File]) -> tuple[list[Photo], list[Verdict]]:
    """Gather the files with equal bytes under their keepers. Also gives the reasons of those that stay anyway."""
    equal = defaultdict(list)
    for file in files:
        equal[file.fingerprint or file.content or file.path].append(file)
    photos, verdicts = [], []
    for same in equal.values():
        keepers: list[Photo] = []
        by_companions = defaultdict[object, list[Photo]](list)
        for file in sorted(same, key=best_first):
            alike = by_companions[_companions_content(file) if len(same) > 1 else None]
            tried = list(dict.fromkeys([*keepers[:_MOST_TRIED], *alike[:_MOST_TRIED]]))
            for keeper in tried:  # A file that must stay must do so under each of its names.
                if keeper.file.protection and not file.protection and file.may_be(keeper.file):
                    file.protection = f"it may be the same file as {keeper.file}, which must stay"
            if photo := next((photo for photo in tried if not objection(file, photo.file)), None):
                photo.equals.append(file)
                continue
            if tried:
                verdicts.append(judge_equal(file, tried[0].file))
            keepers.append(Photo(file))
            alike.append(keepers[-1])
        photos += keepers
    return photos, verdicts


def _companions_content(file: File) -> object:
    with suppress(OSError):
        return frozenset(companion.content for companion in file.companions)
    return None


def judge_equal(copy: File, keeper: File) -> Verdict:
    """The verdict on a file whose pixels equal its keeper's."""
    if why_not := objection(copy, keeper):
        return Verdict(copy, keeper, False, why_not)
    reason = SAME_BYTES if copy.has_same_bytes(keeper) else "it has the same pixels as its keeper"
    preferred, merit = prefer(keeper, copy)
    return Verdict(
        copy, keeper, True, reason, merit if preferred is keeper else "it holds more than its copy"
    )


def judge(one: File, other: File) -> Verdict | None:
    """The verdict on whichever of two files is the copy. None if they are different pictures, or may be."""
    match relation(one, other):
        case Relation.EQUAL:
            keeper, copy = sorted([one, other], key=best_first)
            verdict = judge_equal(copy, keeper)
            return verdict if verdict.is_spare or not (back := judge_equal(keeper, copy)).is_spare else back
        case Relation.SOURCE:
            return _judge_copy(other, one)
        case Relation.COPY:
            return _judge_copy(one, other)
        case Relation.SIMILAR:
            return Verdict(other, one, False, f"it is not plain whether it or {one} is the original")
        case _:
            return None


def _judge_copy(copy: File, keeper: File) -> Verdict:
    if why_not := objection(copy, keeper):
        return Verdict(copy, keeper, False, why_not)
    return Verdict(copy, keeper, True, "it was made from its keeper", "it is the original")


def choose_keepers(photos: list[Photo], advance: Callable[[int], object]) -> list[Verdict]:
    """The verdicts on a set of look-alikes: one for each spare file, and any on copies that stay.

    Photos are taken in turn, the likeliest keepers first. Each becomes spare beside a keeper, or a keeper itself.
    When it displaces a keeper, that one's copies are checked again, so that none is spare through a chain.
    """
    if len(photos) == 1:
        advance(2)
        return [judge_equal(file, photos[0].file) for file in photos[0].equals]
    photos = sorted(photos, key=lambda photo: (-sum(photo.file.size), -photo.file.status.st_size))
    shortlist = Shortlist(photos, advance)
    verdict_on = cache(lambda keeper, at: judge(photos[keeper].file, photos[at].file))
    spare: dict[int, dict[int, Verdict]] = {}  # For each keeper, its copies.
    refused: list[Verdict] = []
    is_keeper = np.zeros(len(photos), bool)

    def place(at: int, may_displace: bool) -> list[int]:
        """Make a photo spare or a keeper. Gives the copies of the keepers that it displaced."""
        displaced: dict[int, Verdict] = {}
        sources: dict[int, Verdict] = {}
        for keeper in shortlist.nearest(at, np.flatnonzero(is_keeper)):
            if not (verdict := verdict_on(keeper, at)):
                continue
            if not verdict.is_spare:
                refused.append(verdict)
            elif verdict.keeper is photos[at].file:
                displaced |= {keeper: verdict} if may_displace else {}
            elif not displaced:
                sources[keeper] = verdict
        if sources:
            keeper = _best_fitting(sources)
            spare[keeper][at] = sources[keeper]
            return []
        is_keeper[at], is_keeper[list(displaced)], spare[at] = True, False, displaced
        return [copy for keeper in displaced for copy in spare.pop(keeper)]

    def look_ahead(at: int) -> None:
        for keeper in shortlist.nearest(at, np.flatnonzero(is_keeper))[:1]:
            verdict_on(keeper, at)

    for batch in threads.slices(len(photos), LARGE_SET):
        if batch.start:  # Most of a batch's checks are known beforehand.
            threads.parallel_each(look_ahead, range(batch.start, batch.stop))
        for at in range(batch.start, batch.stop):
            for orphan in place(at, may_displace=True):
                place(orphan, may_displace=False)
            advance(1)
    verdicts = []
    for keeper, copies in spare.items():
        verdicts += [judge_equal(file, photos[keeper].file) for file in photos[keeper].equals]
        for at, verdict in sorted(copies.items()):
            verdicts += [verdict, *(_for_equal(file, verdict) for file in photos[at].equals)]
    return verdicts + refused


def _best_fitting(sources: dict[int, Verdict]) -> int:
    """Of the largest keepers beside which a copy is spare, the one that it was made from.

    A copy can be too small or too rough to show how they differ.
    """
    largest = max(sum(verdict.keeper.size) for verdict in sources.values())
    pairs = {
        at: (os.fsdecode(verdict.keeper.path), os.fsdecode(verdict.copy.path))
        for at, verdict in sources.items()
        if sum(verdict.keeper.size) == largest
    }
    return min(pairs, key=lambda at: misfit(*pairs[at]) if len(pairs) > 1 else 0)


def _for_equal(file: File, verdict: Verdict) -> Verdict:
    """The verdict on a file that has the bytes of a spare one, but a place and companions of its own."""
    why_not = objection(file, verdict.keeper)
    return verdict._replace(copy=file, is_spare=not why_not, reason=why_not or verdict.reason)
