"""The two ways to build cases: from images' labels, and from judgements of a query's answers."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir.errors import CbirError
from cbir.evaluation.task import Case, Image, Truth
from cbir.evaluation.truth.names import Names
from cbir.search.query import Query

JUNK = -1.0
"""The grade of an image that is taken out of a query's ranking."""


class Judgement(NamedTuple):
    """A query, and some images as the user wrote them. With a grade of 0 they are not relevant."""

    where: str
    query: Query
    images: Sequence[str]
    grade: float = 1


def from_labels(protocol: str, labels: Mapping[Image, list[str]], queries: Iterable[Image]) -> Truth:
    """A case for each of `queries`, to which the rows that share a label with it are relevant."""
    members: dict[str, list[int]] = defaultdict(list)
    for image, its in labels.items():
        for label in its:
            members[label] += [image] if isinstance(image, int) else []
    classes = {label: np.array(sorted(rows), np.intp) for label, rows in members.items()}
    single = all(len(its) == 1 for its in labels.values())
    cases = []
    for image in queries:
        its, own = labels[image], (image,) if isinstance(image, int) else ()
        cases.append(Case(Query(image), tuple(map(classes.__getitem__, its)), its[0] if single else "", own))
    return Truth(protocol, cases, labels=labels)


def from_judgements(protocol: str, judgements: Iterable[Judgement], names: Names) -> Truth:
    """A case for each query. A query is left out of its own ranking, unless qrels call it relevant to itself."""
    judged: dict[Query, tuple[list[Judgement], array[int]]] = defaultdict(lambda: ([], array("i")))
    for judgement in judgements:
        sources, rows = judged[judgement.query]
        sources.append(judgement)
        rows.extend(names.rows(judgement.images, judgement.where))
    names.check()
    cases, include_self = [], False
    for query, (sources, listed) in judged.items():
        counts = [len(source.images) for source in sources]
        given = np.repeat([float(source.grade) for source in sources], counts)
        distinct, first, position = np.unique(listed, return_index=True, return_inverse=True)
        grades = given[first]
        if len(disputed := np.flatnonzero(given != grades[position])):
            where = sources[np.searchsorted(np.cumsum(counts), disputed[0], "right")].where
            path = names.index.paths[listed[disputed[0]]]
            raise CbirError(
                f"{names.source}, {where}: {path} is judged twice for this query, and the two disagree"
            )
        relevant, gains, ignored = distinct[grades > 0], grades[grades > 0], distinct[grades == JUNK].tolist()
        if isinstance(query.image, int):
            finds_itself = protocol == "qrels" and query.image in relevant
            include_self |= finds_itself
            ignored += [] if finds_itself else [query.image]
        cases.append(Case(query, (relevant,), "", tuple(ignored), gains if (gains != 1).any() else None))
    return Truth(protocol, _in_classes(cases, names.index.paths), include_self=include_self)


def _in_classes(cases: list[Case], paths: Sequence[str]) -> list[Case]:
    """Where the lists fall into groups that do not overlap, each is a class, named after its first image."""
    firsts, sizes = np.full(len(paths), -1), np.zeros(len(paths), int)
    labels = []
    for case in cases:
        image, (relevant, _) = case.query.image, case.relevant()
        group = np.union1d(relevant, [image]) if isinstance(image, int) else relevant
        if len(relevant):
            if (firsts[group] < 0).all():
                firsts[group], sizes[group[0]] = group[0], len(group)
            elif sizes[group[0]] != len(group) or (firsts[group] != group[0]).any():
                return cases
        labels.append(paths[group[0]] if len(relevant) else "")
    return [case._replace(label=label) for case, label in zip(cases, labels, strict=True)]
