"""What is scored: the queries, the gallery that they search, and which of its images are relevant to each."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from cbir.arrays import Floats, Ints, Mask
from cbir.errors import CbirError, UsageError
from cbir.paths import PathLike
from cbir.search.collection import Collection
from cbir.search.query import Query

log = logging.getLogger("cbir")

Image = int | str
"""A row of the index, or the path of a file outside it."""


class Case(NamedTuple):
    """A query and its right answers."""

    query: Query
    groups: tuple[Ints, ...]
    """The relevant rows: a sorted array for each of the query's labels. The queries of a class share one array."""
    label: str = ""
    ignored: tuple[int, ...] = ()
    """Rows that are taken out of the ranking: junk, and in most protocols the query's own."""
    grades: Floats | None = None
    """How relevant each row of the only group is, where that is not 1 throughout."""
    topic: str = ""
    """The query's own name, where one image may be the source of several queries."""

    def relevant(self) -> tuple[Ints, Floats | None]:
        """The relevant rows that the ranking will hold, and their grades."""
        rows = self.groups[0] if len(self.groups) == 1 else np.unique(np.concatenate(self.groups))
        kept = rows != self.ignored[0] if len(self.ignored) == 1 else ~np.isin(rows, self.ignored)
        return rows[kept], None if self.grades is None else self.grades[kept]


class Truth(NamedTuple):
    """The cases, and the rules that they are scored by."""

    protocol: str
    cases: list[Case]
    gallery: Mask = np.ones(1, bool)
    """Which rows are ranked. The default stands for all."""
    include_self: bool = False
    trapezoid: bool = False
    headline: str = "mAP"
    labels: Mapping[Image, list[str]] = MappingProxyType({})
    ids: Mapping[Image, str] = MappingProxyType({})
    """What a qrels file calls each image, so that an exported run can be scored against that file."""


class Folders:
    """The images in the folders that `--queries` and `--distractors` name. Those of queries need not be indexed."""

    def __init__(
        self, collection: Collection, queries: Sequence[PathLike] = (), distractors: Sequence[PathLike] = ()
    ) -> None:
        if not len(collection):
            raise CbirError(
                f"the index holds no images; add some with `{collection.command('index', 'FOLDER')}`"
            )
        self._collection, self.query_folders = collection, [os.fspath(folder) for folder in queries]
        self.queries, self.distractors = self._rows_in(queries), self._rows_in(distractors)
        self.outside = self._unindexed()
        """The query files that are not in the index."""
        for folder in distractors:
            if not self._rows_in([folder]).any():
                adding = collection.command("index", os.fspath(folder))
                raise CbirError(f"no image in {os.fspath(folder)} is indexed; add it with `{adding}`")
        if queries and not (self.outside or self.queries.any()):
            raise CbirError(f"there is no image in {self.query_folders[0]}")
        if (self.queries & self.distractors).any():
            raise UsageError("--queries and --distractors overlap; give separate folders")
        if (self.queries | self.distractors).all():
            raise UsageError("--queries and --distractors hold every indexed image, so none can be relevant")

    @cached_property
    def images(self) -> dict[Image, str]:
        """The path of every image but the distractors."""
        paths = self._collection.shown_paths
        indexed: dict[Image, str] = {row: paths[row] for row in np.flatnonzero(~self.distractors).tolist()}
        return indexed | {path: path for path in self.outside}

    def asks(self, image: object) -> bool:
        """Whether an image lies in a folder of queries."""
        if isinstance(image, int):
            return bool(self.queries[image])
        return isinstance(image, str) and os.path.realpath(image) in self._real_outside

    def applied_to(self, truth: Truth) -> Truth:
        """`truth` with the queries out of its gallery, and the distractors in it but relevant to no query."""
        gallery = truth.gallery & ~self.queries
        may_be_relevant, cases = gallery & ~self.distractors, truth.cases
        if self.query_folders:
            cases = [case for case in cases if self.asks(case.query.image)]
            if not cases:
                raise CbirError(f"the ground truth has no query in {self.query_folders[0]}")
            images = int(self.queries.sum()) + len(self.outside)
            if unused := images - len({case.query.image for case in cases}):
                log.warning(
                    f"{unused:,} of the {images:,} images in --queries are not queries of this ground truth"
                )
        if not may_be_relevant.all():
            groups = {id(group): group for case in cases for group in case.groups}
            groups = {key: group[may_be_relevant[group]] for key, group in groups.items()}
            cases = [
                case._replace(
                    groups=tuple(groups[id(group)] for group in case.groups),
                    grades=None if case.grades is None else case.grades[may_be_relevant[case.groups[0]]],
                )
                for case in cases
                if not (isinstance(case.query.image, int) and self.distractors[case.query.image])
            ]
        return truth._replace(cases=cases, gallery=gallery | self.distractors)

    @cached_property
    def _real_outside(self) -> set[str]:
        return set(map(os.path.realpath, self.outside))

    def _rows_in(self, folders: Sequence[PathLike]) -> Mask:
        return self._collection.under(folders)

    def _unindexed(self) -> list[str]:
        if not (on_disk := list(filter(os.path.isdir, self.query_folders))):
            return []  # Imported vectors need no files.
        from cbir.files.inventory import find_pictures

        known = set(map(os.path.abspath, [*self._collection.shown_paths, *self._collection.skipped]))
        found = (path for path in find_pictures(on_disk) if os.path.abspath(path) not in known)
        return [path for path in found if self._collection.row_of(path) is None]


def counting_self(truth: Truth) -> Truth:
    """`truth` with each query's own picture among its right answers, unless the protocol has a rule for that."""
    if truth.include_self:
        return truth
    cases, found = [], False
    for case in truth.cases:
        if isinstance(own := case.query.image, int) and truth.gallery[own]:
            found, rows, grades = True, case.groups[0], case.grades
            # With labels, the query's class already holds it. Otherwise it is added, with the highest grade.
            if own not in rows:
                at = rows.searchsorted(own)
                rows = np.insert(rows, at, own)
                grades = None if grades is None else np.insert(grades, at, grades.max(initial=1))
            ignored = tuple(row for row in case.ignored if row != own)
            case = case._replace(groups=(rows, *case.groups[1:]), grades=grades, ignored=ignored)
        cases.append(case)
    if not found:
        raise UsageError("no query is in the gallery, so none can find itself; leave out --include-self")
    return truth._replace(protocol=f"{truth.protocol}+self", cases=cases, include_self=True)


def fingerprint(truth: Truth, collection: Collection) -> str:
    """A short hash of the queries, the gallery and what is relevant.

    An image's hash is that of its path below the indexed folder, and a set's is the sum of its images'. So the
    order and form of a ground-truth file make no difference, and neither does moving the collection.
    """
    roots = tuple(sorted({root for file in collection.files for root in file.catalogue.roots}))
    names = (path.removeprefix(next(filter(path.startswith, roots), b"")) for path in collection.paths())
    listed = [xxh3_64_intdigest(name.replace(b"\\", b"/")) for name in names]
    hashes = np.array(listed, np.uint64)
    ranked = (hashes * truth.gallery).tolist()
    total = sum(ranked)
    for case in truth.cases:
        image, (relevant, grades) = case.query.image, case.relevant()
        query = listed[image] if isinstance(image, int) else case.query.text or os.path.basename(str(image))
        gains = hashes.take(relevant)
        if grades is not None:
            gains *= (1 + (grades - 1) * 1e6).astype(int).view(np.uint64)  # A grade of 1 changes nothing.
        ignored = sum([ranked[row] for row in set(case.ignored)])
        summary = (query, case.query.region, int(np.add.reduce(gains)), ignored)
        total += xxh3_64_intdigest(ascii(summary).encode())
    return xxh3_64_hexdigest(b"%d" % total)
