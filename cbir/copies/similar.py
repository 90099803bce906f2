"""Edits and other shots of one scene. They are grouped on request, and are never spare."""

import os
from collections.abc import Iterator
from itertools import chain

import cv2
import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints, Mask
from cbir.copies.candidates import Space, linked_sets
from cbir.copies.pixels import flattened
from cbir.errors import ImageError
from cbir.images.frames import read_frames, read_header
from cbir.metrics import Form, Matrix, Metric
from cbir.metrics.inner import SquaredEuclidean
from cbir.progress import progress_bar
from cbir.search.batch import pairs_within
from cbir.search.collection import Collection
from cbir.search.matching import stores_keypoints, verified_pairs
from cbir.search.scan import measure

Links = Iterator[tuple[Ints, Ints]]

_FREQUENCIES = 12
_THICK = 16  # Rows, in a picture 192 pixels long.
_CORRELATION = 0.85  # The least of two patterns that are alike.


def similar_sets(
    collection: Collection, space: Space, similar: bool, rows: Ints, progress: bool
) -> list[Ints]:
    """Sets of look-alikes among `rows`, each with the likeliest original first.

    A `threshold` alone gives sets in which every two vectors are within it. With `similar`, a file joins a set if
    it is like any one member: by its vector, its pattern of light and dark, or its keypoints where they are stored.
    """
    metric, vectors, threshold = space.metric, space.matrix[rows], space.threshold

    def links() -> Links:
        radius = space.radius / 2 if threshold is None else threshold
        yield from (pairs[:2] for pairs in pairs_within(metric, vectors, radius))
        if similar:
            yield from _pattern_links(collection, rows, progress)
        if similar and stores_keypoints(collection):
            yield _keypoint_links(collection, rows, progress)

    sets = [
        np.array(sorted(members, key=lambda at: _originality(collection, int(rows[at]))))
        for members in linked_sets(len(rows), links())
    ]
    if threshold is not None and not similar:
        sets = [
            members[clique] for members in sets for clique in _cliques(vectors[members], metric, threshold)
        ]
    return [rows[members] for members in sets]


def _originality(collection: Collection, row: int) -> tuple[bool, int, int]:
    """Sorts first a camera's file, then the largest file and the shortest name. A border adds pixels but few bytes."""
    record, path = collection.record(row), collection.path(row)
    try:
        from_camera = bool(record["stamp"]) and "Model" in read_header(os.fsdecode(path)).exif
    except ImageError:
        from_camera = False
    return not from_camera, -int(record["size"]), len(path)


def _keypoint_links(collection: Collection, rows: Ints, progress: bool) -> tuple[Ints, Ints]:
    """Pairs of places in the sorted `rows` that share a verified area, as a crop does with its original."""
    pairs = np.array([pair[:2] for pair in verified_pairs(collection, rows, progress)], np.intp).reshape(
        -1, 2
    )
    first, second = np.searchsorted(rows, pairs[np.isin(pairs[:, 1], rows)]).T
    return first, second


def _pattern_links(collection: Collection, rows: Ints, progress: bool) -> Links:
    """Pairs of places in `rows` whose patterns correlate, in any of the eight ways to turn and mirror one."""
    found = []
    with progress_bar(len(rows), "images", progress) as advance:
        for some in threads.parallel_map(_patterns, [*map(collection.path, rows.tolist())]):
            found.append(some)
            advance(1)
    places = np.repeat(np.arange(len(rows)), [len(some) for some in found])
    patterns = np.array([*chain(*found)], np.float32).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    matrix = Matrix(np.ascontiguousarray(patterns.reshape(len(places), _FREQUENCIES**2).T))
    # Mirroring changes the sign of each odd frequency.
    mirror = np.tile(np.array([1, -1], np.float32), _FREQUENCIES // 2)
    for turned in patterns, patterns.swapaxes(1, 2):
        for signs in np.float32(1), mirror, mirror[:, None], np.outer(mirror, mirror):
            queries = (turned * signs).reshape(len(places), _FREQUENCIES**2)
            for first, second, _ in pairs_within(
                SquaredEuclidean(Form()), matrix, 2 - 2 * _CORRELATION, queries
            ):
                yield places[first], places[second]


def _patterns(path: bytes) -> list[Floats]:
    """The lowest 12×12 cosine frequencies, at length 1, of a picture and of what lies inside its border.

    Each is weighted by its frequency, since the lowest would otherwise outweigh all the others. A blank or
    unreadable picture has no pattern.
    """
    try:
        grey = np.asarray(flattened(next(read_frames(os.fsdecode(path), 192)), "gray").convert("L"))
    except ImageError:
        return []
    inside = _without_bars(_without_bars(grey).T).T
    weights, patterns = np.hypot(*np.ogrid[:_FREQUENCIES, :_FREQUENCIES]), []
    for part in [grey, inside] if grey.size / 4 < inside.size < grey.size else [grey]:
        cells = cv2.resize(part.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
        pattern = cv2.dct(cells)[:_FREQUENCIES, :_FREQUENCIES] * weights
        if (length := np.linalg.norm(pattern)) > 50:
            patterns.append(pattern / length)
    return patterns


def _without_bars(grey: Bytes) -> Bytes:
    """The picture without the rows at its top and bottom that are mostly one shade: a border, or a caption's bar."""
    shades = np.sort(grey, axis=1)[:, grey.shape[1] // 2, None].astype(np.int16)
    rows = np.flatnonzero((abs(grey - shades) <= 3).mean(axis=1) < 0.6)
    # A line of text or the edge of a frame is no part of the picture, so only thick runs of other rows count.
    thick = rows[:-_THICK][rows[_THICK:] - rows[:-_THICK] == _THICK]
    return grey[thick[0] : thick[-1] + _THICK + 1] if len(thick) else grey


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
