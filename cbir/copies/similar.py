"""Edits and other shots of one scene. They are grouped on request, and are never spare.

Groups do not grow by chains. The likeliest originals lead in turn, and each takes the pictures that are like itself.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from cbir import threads
from cbir.arrays import Floats, Ints, Mask
from cbir.copies.bursts import find_bursts
from cbir.copies.candidates import Space, linked_sets
from cbir.copies.likeness import FREQUENCIES, TURNS, Look, likeness, look_of, turned, turned_layouts
from cbir.errors import ImageError
from cbir.images.frames import read_header
from cbir.metrics import Form, Matrix, Metric
from cbir.metrics.inner import SquaredEuclidean
from cbir.progress import progress_bar
from cbir.search.batch import Pairs, pairs_within
from cbir.search.collection import Collection
from cbir.search.keypoint_term import KeypointTerm
from cbir.search.neighbors import close_pairs
from cbir.search.scan import measure

LEAST_LIKENESS = 0.65
"""On the training set, 19 in 20 mild crops have this much, and different flowers of one kind under 0.5."""

_LEAST_LAYOUT = 0.7  # The correlation from which two pictures are worth a closer look.
_PATIENCE = 8  # A list of candidates is given up after so many in a row are not alike.
_BLOCK = 64  # Pictures whose candidates are found together.
_AT_ONCE = (
    4  # Pictures that are examined side by side. It is fixed, so that the groups do not depend on the cores.
)


def similar_sets(
    collection: Collection, space: Space, similar: bool, rows: Ints, progress: bool
) -> list[Ints]:
    """Sets of look-alikes among `rows`, each with the likeliest original or the sharpest shot first.

    A `threshold` alone gives sets in which every two vectors are within it. With `similar`, each file is like the set's
    likeliest original: by its detail, by its keypoints where they are stored, or by a vector within the threshold.
    """
    if not similar:
        return list(_within_threshold(collection, space, rows))
    paths = [collection.path(row) for row in rows.tolist()]
    with progress_bar(2 * len(rows), "steps", progress) as advance:
        ranks, looks = [], []
        for rank, look in threads.parallel_map(
            lambda at: (_originality(collection, int(rows[at])), look_of(paths[at])), range(len(rows))
        ):
            ranks.append(rank)
            looks.append(look)
            advance(1)
        order = sorted(range(len(rows)), key=ranks.__getitem__)
        rows = rows[order]
        stars = _stars(_Finder(collection, space, rows, [looks[at] for at in order]), len(rows), advance)
    return [_sharpest_first(collection, rows[members]) for members in stars]


class _Finder:
    """Finds the pictures that are like a given one. Pictures are numbered by their place in `rows`."""

    def __init__(self, collection: Collection, space: Space, rows: Ints, looks: list[Look | None]) -> None:
        self._space, self._rows, self._looks = space, rows, looks
        self._vectors = space.matrix[rows]
        self._keypoints = KeypointTerm(collection) if collection.has_keypoints else None
        self._places = np.full(len(collection), -1)
        self._places[rows] = np.arange(len(rows))
        self._owners, self._is_inner, layouts = self._layouts_of(range(len(rows)))
        self._layouts = Matrix(np.ascontiguousarray(layouts.reshape(-1, FREQUENCIES**2).T))
        self._by_vector: dict[int, Ints] = {}
        self._by_layout: dict[int, Ints] = {}

    def prepare(self, asking: list[int]) -> None:
        """Find the candidates for some pictures, in place of those for the last."""
        space = self._space
        radius = space.radius if space.threshold is None else space.threshold
        queries = np.ascontiguousarray(self._vectors.values.T[asking])
        first, second, distances = _joined(pairs_within(space.metric, self._vectors, radius, queries))
        self._by_vector = _by_asker(np.take(asking, first), distances, second, 0 * second)

        owners, is_inner, layouts = self._layouts_of(asking)
        queries = np.reshape([*map(turned_layouts, layouts)], (-1, FREQUENCIES**2)).astype(np.float32)
        first, second, distances = _joined(
            pairs_within(SquaredEuclidean(Form()), self._layouts, 2 - 2 * _LEAST_LAYOUT, queries)
        )
        first, turns = np.divmod(first, len(TURNS))
        kept = is_inner[first] | self._is_inner[second]  # Two borders are no likeness.
        self._by_layout = _by_asker(
            owners[first[kept]], distances[kept], self._owners[second[kept]], turns[kept]
        )

    def alike(self, at: int, among: Mask) -> set[int]:
        """The pictures `among` some that are like picture `at`, which has been prepared."""
        found = {at}
        for candidates in self._by_layout.get(at), self._by_vector.get(at):
            if candidates is not None:
                self._examine(at, candidates[among[candidates[:, 0]]], found)
        if self._space.threshold is not None and at in self._by_vector:
            found.update(other for other in self._by_vector[at][:, 0].tolist() if among[other])
        if self._keypoints:
            rows = np.zeros(len(self._places), bool)
            rows[self._rows[among]] = True
            rows[self._rows[list(found)]] = False
            hits = self._keypoints.matcher.search(self._keypoints.stored([int(self._rows[at])])[0], rows)[1]
            found.update(int(self._places[hit.row]) for hit in hits)
        return found - {at}

    def _examine(self, at: int, candidates: Ints, found: set[int]) -> None:
        """Add to `found` those candidates that agree with a picture in detail."""
        misses, ours = 0, self._looks[at]
        for other, turn in candidates:
            if ours and other not in found and (theirs := self._looks[other]):
                if likeness(turned(ours.grey, turn), theirs.grey, LEAST_LIKENESS) >= LEAST_LIKENESS:
                    found.add(int(other))
                    misses = 0
                elif (misses := misses + 1) == _PATIENCE:
                    return

    def _layouts_of(self, places: Sequence[int]) -> tuple[Ints, Mask, Floats]:
        """For each layout of some pictures: its picture, whether it is without a border, and the layout."""
        looks = [(at, look) for at in places if (look := self._looks[at])]
        owners = np.array([at for at, look in looks for _ in look.layouts], np.intp)
        layouts = np.array([layout for _, look in looks for layout in look.layouts], np.float32)
        return owners, np.diff(owners, prepend=-1) != 0, layouts


def _joined(batches: Iterable[Pairs]) -> Pairs:
    none = Pairs(np.arange(0), np.arange(0), np.zeros(0, np.float32))
    return Pairs(*map(np.concatenate, zip(none, *batches, strict=True)))


def _by_asker(askers: Ints, distances: Floats, others: Ints, turns: Ints) -> dict[int, Ints]:
    """For each asking picture, its (N, 2) candidates, nearest first: another picture, and the turn that fits it."""
    order = np.lexsort((others, distances, askers))
    owners, starts = np.unique(askers[order], return_index=True)
    return dict(
        zip(owners.tolist(), np.split(np.column_stack([others, turns])[order], starts)[1:], strict=True)
    )


def _stars(finder: _Finder, count: int, advance: Callable[[int], object]) -> list[list[int]]:
    """Each picture in turn joins a leader that it is like, or else leads the later ones that are like it.

    Followers are neither examined nor looked for, so many frames of one scene cost one search.
    """
    followers: dict[int, list[int]] = {}
    is_free = np.ones(count, bool)  # It follows no other, though it may lead.
    for block in threads.slices(count, _BLOCK):
        if asking := [at for at in range(block.start, block.stop) if is_free[at]]:
            finder.prepare(asking)
        while asking := [at for at in asking if is_free[at] and at not in followers]:
            few = asking[:_AT_ONCE]
            for at, alike in zip(
                few, [*threads.parallel_map(partial(finder.alike, among=is_free), few)], strict=True
            ):
                if not is_free[at]:
                    continue
                free = sorted(other for other in alike if is_free[other])
                leader, joining = (free[0], [at]) if free and free[0] < at else (at, free)
                followers.setdefault(leader, []).extend(joining)
                is_free[joining] = False
        advance(block.stop - block.start)
    return [[leader, *sorted(some)] for leader, some in followers.items() if some]


def _sharpest_first(collection: Collection, rows: Ints) -> Ints:
    """The rows of a set. If the first is a frame of a burst, its sharpest frame takes that place."""
    for burst in find_bursts(collection, rows):
        if rows[0] in burst:
            return np.array([burst[0], *rows[rows != burst[0]]])
    return rows


def _within_threshold(collection: Collection, space: Space, rows: Ints) -> Iterator[Ints]:
    assert space.threshold is not None
    vectors = space.matrix[rows]
    for linked in linked_sets(
        len(rows), (pairs[:2] for pairs in close_pairs(space.metric, vectors, space.threshold))
    ):
        members = np.array(sorted(linked, key=lambda at: _originality(collection, int(rows[at]))))
        for clique in _cliques(vectors[members], space.metric, space.threshold):
            yield rows[members[clique]]


def _originality(collection: Collection, row: int) -> tuple[bool, bool, int, int]:
    """Sorts first a whole file, then a camera's, the longest and the shortest name. A border adds few bytes."""
    record, path = collection.record(row), collection.path(row)
    try:
        from_camera = bool(record["stamp"]) and "Model" in read_header(os.fsdecode(path)).exif
    except ImageError:
        from_camera = False
    return bool(record["damaged"]), not from_camera, -int(record["size"]), len(path)


def _cliques(matrix: Matrix, metric: Metric, threshold: float) -> Iterator[Ints]:
    """Sets in which every two rows are within `threshold`: each free row in turn takes its nearest."""
    free = np.ones(len(matrix), bool)
    for block in threads.slices(max(0, len(matrix) - 1), min(256, (1 << 22) // max(1, len(matrix)))):
        leaders = block.start + np.flatnonzero(free[block])
        pool = block.start + np.flatnonzero(free[block.start :])
        if not len(leaders):
            continue
        for leader, distances in zip(
            leaders, measure(metric, matrix.values.T[leaders], matrix[pool]), strict=True
        ):
            if not free[leader]:
                continue
            distances[pool == leader] = -1
            close = np.flatnonzero(free[pool] & (distances <= threshold))
            close = pool[close[np.argsort(distances[close], kind="stable")]]
            chosen = close[_agreeing(matrix[close], metric, threshold)] if len(close) > 2 else close
            free[chosen] = False
            if len(chosen) > 1:
                yield np.sort(chosen)


def _agreeing(matrix: Matrix, metric: Metric, threshold: float) -> Mask:
    """Take each row in turn if it is within the threshold of all that were taken before."""
    taken = np.ones(len(matrix), bool)
    for block in threads.slices(len(matrix), (1 << 22) // len(matrix)):
        for at, distances in enumerate(measure(metric, matrix.values.T[block], matrix), block.start):
            if taken[at]:
                taken[at + 1 :] &= distances[at + 1 :] <= threshold
    return taken
