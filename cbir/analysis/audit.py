"""What would spoil a benchmark or a training set."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cbir.analysis.copies import Pairs, Pictures
from cbir.analysis.kinds import KINDS
from cbir.analysis.misfits import find_misfits
from cbir.analysis.quality import tininess
from cbir.analysis.space import Space
from cbir.analysis.splits import NONE, has_two
from cbir.arrays import Ints
from cbir.files.presence import Presence
from cbir.graphs import connected_components
from cbir.paths import as_folder, as_list, located, shown
from cbir.search.collection import Collection
from cbir.search.filters import Filters, select
from cbir.text import counted

_log = logging.getLogger("cbir")


class Problem(NamedTuple):
    """One finding of an audit."""

    kind: str
    """One of `KINDS`."""
    path: str
    """Of a leak, the test picture."""
    other: str | None
    """The picture that it is a copy of; or its nearest neighbour, for a wrong label or an outlier."""
    suggestion: str | None
    """The label that it probably should have."""
    score: float
    """Up to 1. Within a kind, higher is surer or worse."""
    label: str | None = None
    other_label: str | None = None
    reason: str | None = None
    """Why a file is unreadable."""

    @property
    def remark(self) -> str:
        """What there is to say beyond the kind and the paths."""
        if self.kind == "conflict":
            return f"labelled {self.label} and {self.other_label}"
        return f"labelled {self.label}, probably {self.suggestion}" if self.suggestion else self.reason or ""


class Audit(list[Problem]):
    """The findings, the worst first, and what was checked."""

    method = ""
    pictures = 0
    has_split = False
    """Whether leaks were looked for."""
    unsplit = 0
    """The number of pictures that the split leaves out, which cannot be leaks or the sources of leaks."""
    has_labels = False
    """Whether conflicts and wrong labels were looked for."""
    unseen = 0
    """The number of pictures that were judged by their vectors alone, because there is no file to read."""
    unplaced = 0
    """The number of unreadable files that were left out, because a filter asks what only a picture can tell."""

    @property
    def unchecked(self) -> list[str]:
        """A sentence on each check that could not be made."""
        sentences = {
            "leaks were not looked for: give --train and --test, or --split": not self.has_split,
            f"leaks were not looked for in {counted(self.unsplit, 'picture')} outside the split": self.unsplit,
            "labels were not checked: give -g folders, or -g FILE": not self.has_labels,
            f"with no file to read, only vectors judged {counted(self.unseen, 'picture')}": self.unseen,
            f"the filters cannot judge {counted(self.unplaced, 'unreadable file')}": self.unplaced,
        }
        return [sentence for sentence, holds in sentences.items() if holds]


def audit(
    collection: Collection,
    method: str | None,
    filters: Filters,
    splits: Ints,
    labels: Mapping[int, Sequence[str]],
    progress: bool = False,
) -> Audit:
    """Audit the pictures that pass the filters. `splits` and `labels` go by row."""
    space = Space(collection, method, select(collection, filters))
    its_labels = [labels.get(row, ()) for row in space.rows.tolist()]
    result, problems = Audit(), list(_skipped(collection, filters))
    if any(value is not None and name not in ("under", "among") for name, value in filters.items()):
        result.unplaced, problems = len(problems), []
    if len(space):
        pictures = Pictures(space, progress)
        findings = list(_findings(space, pictures, splits[space.rows], its_labels))
        places = sorted({at for each in findings for at in (each.place, each.other) if at >= 0})
        paths = dict(zip(places, shown(map(collection.path, space.rows[places].tolist())), strict=True))
        named = {at: "; ".join(its_labels[at]) or None for at in places}
        problems += [
            Problem(
                kind, paths[at], paths.get(other), better, round(score, 4), named[at], named.get(other), why
            )
            for kind, at, score, other, better, why in findings
        ]
        result.unseen = int(np.count_nonzero(~pictures.is_seen))
    order = {kind: place for place, kind in enumerate(KINDS)}
    result += sorted(problems, key=lambda each: (order[each.kind], -each.score, each.path))
    result.method, result.pictures = space.name, len(space)
    result.has_split, result.has_labels = has_two(splits[space.rows]), any(its_labels)
    result.unsplit = int(np.count_nonzero(splits[space.rows] == NONE)) * result.has_split
    return result


def _skipped(collection: Collection, filters: Filters) -> Iterator[Problem]:
    """The files that could not be indexed. They have no columns, so only the filters on paths apply."""
    used = {name: value for name, value in filters.items() if value is not None}
    folders = tuple(
        map(as_folder, map(os.fsencode, map(os.path.realpath, as_list(filters.get("under") or ()))))
    )
    among: Any = used.get("among", ())
    names = {*located(name for name in as_list(among) if isinstance(name, str | os.PathLike))}
    for (path, why), place in zip(collection.skipped.items(), located(collection.skipped), strict=True):
        is_under = "under" not in used or place.startswith(folders)
        if is_under and ("among" not in used or place in names) and os.path.lexists(path):
            yield Problem("unreadable", path, None, None, 1.0, reason=why)


class _Finding(NamedTuple):
    """A `Problem` whose pictures are places in the space."""

    kind: str
    place: int
    score: float
    other: int = -1
    suggestion: str | None = None
    reason: str | None = None


def _findings(
    space: Space, pictures: Pictures, splits: Ints, labels: list[Sequence[str]]
) -> Iterator[_Finding]:
    flaws = list(_flaws(space, pictures))
    leaks, copies = pictures.copies(splits)
    pairs = Pairs._make(map(np.concatenate, zip(leaks, copies, strict=True)))
    names, membership = _membership(labels)
    misfits = find_misfits(space, membership, connected_components(len(space), pairs.copies, pairs.sources))
    # A flaw is reason enough to be unlike the others, and a blank picture fits no label.
    flawed, blank = {each.place for each in flaws}, {each.place for each in flaws if each.kind == "blank"}
    suggested = {}
    for at, score, label, other in zip(*(each.tolist() for each in misfits), strict=True):
        if label < 0 and at not in flawed:
            yield _Finding("outlier", at, score, other)
        elif label >= 0 and at not in blank:
            suggested[at] = names[label]
            yield _Finding("mislabel", at, score, other, names[label])
    for kind, found in ("leak", leaks), ("copy", copies):
        for at, other, score in zip(*(each.tolist() for each in found), strict=True):
            yield _Finding(kind, at, score, other)
            if labels[at] and labels[other] and not {*labels[at]} & {*labels[other]}:
                if suggested.get(other) and not suggested.get(at):  # The one in doubt comes first.
                    at, other = other, at
                yield _Finding("conflict", at, score, other, suggested.get(at))
    yield from flaws


def _flaws(space: Space, pictures: Pictures) -> Iterator[_Finding]:
    """What is wrong with single files."""
    records = space.collection.records[["width", "height", "damaged"]][space.rows]
    for at, (kind, score) in pictures.flaws.items():
        yield _Finding(kind, at, score)
    scores = tininess(records["width"], records["height"])
    for at in np.flatnonzero(scores > 0).tolist():
        yield _Finding("tiny", at, float(scores[at]))
    for at in np.flatnonzero(records["damaged"]).tolist():
        if at not in pictures.errors:
            yield _Finding("unreadable", at, 0.5, reason="the picture's last rows are missing")
    states, away = space.collection.presence(space.rows[list(pictures.errors)].tolist()), []
    for at, error in sorted(pictures.errors.items()):
        if states[int(space.rows[at])] is Presence.OUT_OF_REACH and not os.path.lexists(error.name):
            away.append(error.name)
        else:
            yield _Finding("unreadable", at, 1.0, reason=error.reason)
    if away:
        _log.warning("could not reach %s, such as %s", counted(len(away), "file"), away[0])


def _membership(labels: list[Sequence[str]]) -> tuple[list[str], csr_array]:
    """The labels' names, and the (n, C) matrix with a 1 for each label of each picture."""
    numbers = {name: number for number, name in enumerate(sorted({*chain.from_iterable(labels)}))}
    columns = np.array([numbers[name] for its in labels for name in its], np.int32)
    starts = np.cumsum([0, *map(len, labels)]).astype(np.int32)
    matrix = csr_array(
        (np.ones(len(columns), np.float32), columns, starts), shape=(len(labels), len(numbers))
    )
    return list(numbers), matrix
