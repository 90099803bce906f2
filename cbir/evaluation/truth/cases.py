"""Ground truth as the scorer takes it, and the two ways of building it: by class and by judgement."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.errors import CbirError
from cbir.evaluation.truth.names import Names, folded
from cbir.evaluation.truth.rows import NO_VALUE
from cbir.search.query import Query
from cbir.text import counted

log = logging.getLogger("cbir")


class Case(NamedTuple):
    """A query and its right answers."""

    query: Query
    relevant: Ints
    """Rows of the index. The queries of a class share one array, so it may hold the query itself."""
    wanted: int
    """R: how many of them the ranking will hold."""
    label: str = ""
    ignored: tuple[int, ...] = ()
    """Rows that are taken out of the ranking."""
    grades: Floats | None = None
    """How relevant each of `relevant` is, where that is not 1 throughout."""
    topic: str = ""
    """The query's own name, where one image may be the source of several queries."""


class Truth(NamedTuple):
    """The cases, and the rules that they are scored by."""

    protocol: str
    cases: list[Case]
    include_self: bool = False
    trapezoid: bool = False
    headline: str = "mAP"
    ids: Mapping[int | str, str] = MappingProxyType({})
    """What a qrels file calls each image, so that an exported run can be scored against that file."""


class Judgement(NamedTuple):
    """A query and images, as the user wrote them. With a grade of 0 or less they are not relevant."""

    where: str
    query: str
    images: Sequence[str]
    grade: float = 1


def class_cases(labels: Mapping[int, str], *, include_self: bool = False) -> list[Case]:
    """Every labelled row as a query for the rows with the same label."""
    members = defaultdict(list)
    for row, label in labels.items():
        members[label].append(row)
    classes = {label: np.array(rows) for label, rows in members.items()}
    return [
        Case(Query(row), classes[label], len(classes[label]) - (not include_self), label)
        for row, label in labels.items()
    ]


def from_labels(entries: Sequence[tuple[str, str, str]], names: Names) -> Truth:
    """From (where, image, label). Images without a label are relevant to nothing, and are not queries."""
    classes = _classes([label for _, _, label in entries], names)
    labels: dict[int, str] = {}
    for where, image, label in entries:
        (row,) = names.rows([image], where)
        if not label or NO_VALUE.fullmatch(label):
            names.fault(where, f"{image!r} has no label; give it one, or remove the line")
        elif row >= 0 and labels.setdefault(row, classes[label]) != classes[label]:
            names.fault(where, f"{image!r} is labelled both {labels[row]!r} and {label!r}; keep one")
    names.check()
    if unlabelled := len(names.index) - len(labels):
        log.warning(
            f"{names.source} gives no label to {counted(unlabelled, 'image')}: these are relevant to no query"
        )
    return Truth("labels", class_cases(labels))


def from_judgements(protocol: str, judgements: Iterable[Judgement], names: Names) -> Truth:
    """Judgements of the same query add up."""
    judged: dict[int | str, _Judged] = defaultdict(lambda: _Judged([], array("i"), [], []))
    for where, query, images, grade in judgements:
        so_far = judged[names.query(query, where)]
        so_far.places.append(where)
        so_far.rows.extend(names.rows(images, where))
        so_far.grades.append(max(float(grade), 0))
        so_far.counts.append(len(images))
    names.check()
    cases = [_judged_case(image, its, names) for image, its in judged.items()]
    return Truth(protocol, _in_classes(cases, names.index.paths))


class _Judged(NamedTuple):
    """One query's judgements: the place, grade and number of images of each, and all those images' rows."""

    places: list[str]
    rows: "array[int]"
    grades: list[float]
    counts: list[int]


def _judged_case(image: int | str, judged: _Judged, names: Names) -> Case:
    rows, grades = np.asarray(judged.rows), np.repeat(judged.grades, judged.counts)
    distinct, first, position = np.unique(rows, return_index=True, return_inverse=True)
    if len(disputed := np.flatnonzero(grades != grades[first][position])):
        path = names.index.paths[rows[disputed[0]]]
        where = judged.places[np.searchsorted(np.cumsum(judged.counts), disputed[0], "right")]
        raise CbirError(f"{names.source}, {where}: {path} has another grade for this query above; keep one")
    keep = (grades[first] > 0) & (distinct != (image if isinstance(image, int) else -1))
    grades = grades[first[keep]]
    return Case(Query(image), distinct[keep], len(grades), grades=grades if (grades != 1).any() else None)


def _in_classes(cases: list[Case], paths: Sequence[str]) -> list[Case]:
    """Where the lists fall into groups that do not overlap, each is a class, named after its first image."""
    firsts, sizes = np.full(len(paths), -1), np.zeros(len(paths), int)
    labels = []
    for case in cases:
        image = case.query.image
        group = np.append(case.relevant, image) if isinstance(image, int) else case.relevant
        if case.wanted:
            first = group.min()
            if (firsts[group] < 0).all():
                firsts[group], sizes[first] = first, len(group)
            elif sizes[first] != len(group) or (firsts[group] != first).any():
                return cases
        labels.append(paths[first] if case.wanted else "")
    return [case._replace(label=label) for case, label in zip(cases, labels, strict=True)]


def _classes(labels: Iterable[str], names: Names) -> dict[str, str]:
    """The class of each label: the first one spelt like it. `cats # a note` is `cats` if that is a label."""
    written = dict.fromkeys(labels)
    first: dict[str, str] = {}
    classes = {}
    for label in written:
        bare = label.partition(" #")[0].strip()
        bare = bare if bare in written else label
        classes[label] = first.setdefault(" ".join(folded(bare).split()), bare)
    if merged := [label for label in written if classes[label] != label]:
        log.warning(
            f"{names.source}: labels such as {merged[0]!r} and {classes[merged[0]]!r} are read as one class"
        )
    return classes
