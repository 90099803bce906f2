"""The two ways to build cases: from images' labels, and from the grades of each query's answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cbir.evaluation.task import Case, Image, Truth
from cbir.search.query import Query

JUNK = -1.0
"""The grade of an image that is taken out of a query's ranking."""


def from_labels(protocol: str, labels: Mapping[Image, list[str]], queries: Iterable[Image]) -> Truth:
    """A case for each of `queries`, to which the rows that share a label with it are relevant."""
    members: dict[str, list[int]] = defaultdict(list)
    for image, its_labels in labels.items():
        for label in its_labels:
            members[label] += [image] if isinstance(image, int) else []
    classes = {label: np.array(sorted(rows), np.intp) for label, rows in members.items()}
    one_each = all(len(its_labels) == 1 for its_labels in labels.values())
    cases = []
    for image in queries:
        groups = tuple(classes[label] for label in labels[image])
        own_row = (image,) if isinstance(image, int) else ()
        cases.append(Case(Query(image), groups, labels[image][0] if one_each else "", own_row))
    return Truth(protocol, cases, labels=labels)


def graded_case(query: Query, grades: Mapping[int, float]) -> Case:
    """The case in which the rows with a grade above 0 are relevant."""
    relevant = sorted(row for row, grade in grades.items() if grade > 0)
    gains = np.array([grades[row] for row in relevant], float)
    junk = tuple(row for row, grade in grades.items() if grade == JUNK)
    return Case(query, (np.array(relevant, np.intp),), "", junk, gains if (gains != 1).any() else None)


def from_grades(protocol: str, judged: Mapping[Query, dict[int, float]], paths: Sequence[str]) -> Truth:
    """A case for each query, which is left out of its own ranking unless qrels call it relevant to itself."""
    cases, groups, include_self = [], [], False
    for query, grades in judged.items():
        own_row = [query.image] if isinstance(query.image, int) else []
        finds_itself = protocol == "qrels" and any(grades.get(row, 0) > 0 for row in own_row)
        include_self |= finds_itself
        cases.append(graded_case(query, grades if finds_itself else grades | dict.fromkeys(own_row, JUNK)))
        relevant = [row for row, grade in grades.items() if grade > 0 and row not in own_row]
        groups.append(tuple(sorted(relevant + own_row)) if relevant else ())
    # Groups that do not overlap are classes, each named after its first image.
    members = [row for group in set(groups) for row in group]
    if len(members) == len(set(members)):
        cases = [c._replace(label=paths[g[0]]) if g else c for c, g in zip(cases, groups, strict=True)]
    return Truth(protocol, cases, include_self=include_self)
