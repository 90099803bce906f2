"""Bursts: shots of one scene that one camera took within moments of each other."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Ints
from cbir.copies.likeness import likeness, look_of
from cbir.copies.pixels import flattened
from cbir.copies.sameness import Relation, compare
from cbir.errors import ImageError
from cbir.images.decode import opened
from cbir.images.frames import read_frames
from cbir.images.tags import Facts, read_facts
from cbir.progress import progress_bar
from cbir.search.collection import Collection

LONGEST_PAUSE = timedelta(seconds=3)
"""Between one frame and the next."""
LEAST_LIKENESS = 0.5
"""To the first frame. The time already speaks for a burst, so this is less than `--similar` asks."""

_MOST_SCENES = 8  # The bursts that a frame is tried with, where many pictures claim one moment.
_SHARPNESS_SIDE = 1600


class _Shot(NamedTuple):
    taken: datetime
    is_damaged: bool
    """Of two files with one frame, the whole one sorts first, and so stands for it."""
    path: bytes
    row: int


def find_bursts(collection: Collection, rows: Ints, progress: bool = False) -> list[list[int]]:
    """The bursts among these rows, each with its sharpest frame first. A picture with no time of day is in none."""
    # A burst's frames share a size and a format, which keeps a photo apart from its RAW and its reduced copy.
    series: dict[Hashable, list[_Shot]] = defaultdict(list)
    for row, (taken, camera, format) in zip(rows.tolist(), _origins(collection, rows), strict=True):
        if taken and taken.time() != time.min:
            record = collection.record(row)
            sides = frozenset((int(record["width"]), int(record["height"])))
            shot = _Shot(taken, bool(record["damaged"]), collection.path(row), row)
            series[camera, format, sides].append(shot)
    runs = [run for shots in series.values() for run in _runs(sorted(shots)) if len(run) > 1]
    bursts = []
    with progress_bar(sum(map(len, runs)), "images", progress) as advance:
        for run in runs:
            for burst in _scenes(run):
                values = threads.parallel_map(sharpness, [shot.path for shot in burst])
                # The edge where a damaged picture stops would count as sharpness.
                ranked = sorted(
                    zip(values, burst, strict=True), key=lambda each: (each[1].is_damaged, -each[0])
                )
                bursts.append((burst[0], [shot.row for _, shot in ranked]))
            advance(len(run))
    return [rows for _, rows in sorted(bursts)]


def sharpness(path: bytes) -> float:
    """How sharp a picture is beside other shots of its scene. 0 if it cannot be read.

    It is the strength of fine edges as a share of that of coarse ones, so exposure does not count. A shake blurs only
    one direction, so four are multiplied. A slight blur comes first, or noise would pass for detail.
    """
    try:
        grey = np.asarray(
            flattened(next(read_frames(os.fsdecode(path), _SHARPNESS_SIDE)), "gray").convert("L"), np.float32
        )
    except ImageError:
        return 0
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 4))
    across, down = cv2.Sobel(fine, -1, 1, 0), cv2.Sobel(fine, -1, 0, 1)
    # Fourth powers give the say to the strongest edges, which are the scene's and not the noise's.
    strengths = [
        np.square(np.square(edges)).mean() ** 0.25 for edges in (across, down, across + down, across - down)
    ]
    return float(np.prod(strengths) ** 0.25 / (coarse.std() + 1e-3))


def _origins(collection: Collection, rows: Ints) -> Iterator[tuple[datetime | None, str | None, str | None]]:
    """Each row's capture time, camera and format: from the index, or from its file where the index has no metadata."""
    columns = (collection.columns[name].tolist(rows) for name in ("taken", "camera", "format"))
    for row, taken, camera, format in zip(rows.tolist(), *columns, strict=True):
        if format is None:
            facts = _facts(collection.path(row))
            taken, camera, format = facts.taken, facts.camera, facts.format
        yield taken, camera, format


def _facts(path: bytes) -> Facts:
    with suppress(ImageError), opened(os.fsdecode(path)) as file:
        return read_facts(file, path)
    return Facts()


def _runs(shots: list[_Shot]) -> Iterator[list[_Shot]]:
    """Shots in order of time, cut at each pause."""
    start = 0
    for at in range(1, len(shots) + 1):
        if at == len(shots) or shots[at].taken - shots[at - 1].taken > LONGEST_PAUSE:
            yield shots[start:at]
            start = at


def _scenes(run: list[_Shot]) -> list[list[_Shot]]:
    """The bursts in a run. Each frame is like its burst's first, so that a slow pan does not make one long burst."""
    bursts: list[list[tuple[_Shot, Bytes]]] = []
    for shot, look in zip(run, threads.parallel_map(look_of, [shot.path for shot in run]), strict=True):
        if look is None:
            continue
        for burst in reversed(bursts[-_MOST_SCENES:]):
            is_soon = shot.taken - burst[-1][0].taken <= LONGEST_PAUSE
            if is_soon and likeness(burst[0][1], look.grey, LEAST_LIKENESS) >= LEAST_LIKENESS:
                if not any(map(partial(_is_same_shot, (shot, look.grey)), burst[-_MOST_SCENES:])):
                    burst.append((shot, look.grey))
                break
        else:
            bursts.append([(shot, look.grey)])
    return [[shot for shot, _ in burst] for burst in bursts if len(burst) > 1]


def _is_same_shot(one: tuple[_Shot, Bytes], other: tuple[_Shot, Bytes]) -> bool:
    """Whether two files are copies of one frame. Only those with one time and nearly equal thumbnails are compared."""
    (ours, our_grey), (theirs, their_grey) = one, other
    if (
        ours.taken != theirs.taken
        or our_grey.shape != their_grey.shape
        or cv2.norm(our_grey, their_grey, cv2.NORM_INF) > 6
    ):
        return False
    with suppress(ImageError):
        return compare(os.fsdecode(ours.path), os.fsdecode(theirs.path)) is not Relation.DIFFERENT
    return False
