"""Stacks: the copies of a picture and the shots of its burst, which a search may show as one result.

Only the results are read, and at a small size. That is enough for a view, though not for calling a file spare.
"""

import os
from functools import cache, cached_property

import cv2
import numpy as np

from cbir.arrays import Bytes, Ints
from cbir.copies import bursts, similar
from cbir.copies.likeness import Look, likeness, look_of
from cbir.copies.pixels import flattened, same_shape
from cbir.errors import ImageError
from cbir.images.frames import read_frames
from cbir.search.collection import Collection
from cbir.search.folding import Repeats

_SIDE = 32
_LARGEST_GAP = 32  # Between two copies' values in a cell of that many a side, after strong compression.


class Stacks:
    """What is known of the results of some queries. `start` is a `Fold`."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._cells, self._look = cache(self._read_cells), cache(self._read_look)

    def start(self) -> Repeats:
        seen: list[int] = []
        contents: dict[bytes, int] = {}

        def repeats(row: int) -> bool:
            content = self._collection.record(row)["fingerprint"]
            if content.any() and contents.setdefault(content.tobytes(), row) != row:
                return True
            found = any(self._are_stacked(row, other) for other in reversed(seen))
            seen.append(row)
            return found

        return repeats

    def _are_stacked(self, one: int, other: int) -> bool:
        if self._moments[one] == self._moments[other]:
            return self._are_alike(one, other, bursts.LEAST_LIKENESS)
        ours, theirs = self._cells(one), self._cells(other)
        if ours is None or theirs is None or cv2.norm(ours, theirs, cv2.NORM_INF) > _LARGEST_GAP:
            return False
        sizes = [
            (int(each["width"]), int(each["height"])) for each in map(self._collection.record, (one, other))
        ]
        return bool(same_shape(*sizes)) and self._are_alike(one, other, similar.LEAST_LIKENESS)

    def _are_alike(self, one: int, other: int, least: float) -> bool:
        ours, theirs = self._look(one), self._look(other)
        return ours is not None and theirs is not None and likeness(ours.grey, theirs.grey, least) >= least

    @cached_property
    def _moments(self) -> Ints:
        """For each row, a number that it shares with the shots that its camera took without a pause."""
        taken, cameras = self._collection.columns["taken"], self._collection.columns["camera"].values
        seconds = taken.values.view(np.int64)
        rows = np.flatnonzero(taken.known & (seconds % 86_400 != 0))  # Midnight stands for no time of day.
        rows = rows[np.lexsort((seconds[rows], cameras[rows]))]
        pauses = (np.diff(seconds[rows]) > bursts.LONGEST_PAUSE.total_seconds()) | (
            np.diff(cameras[rows]) != 0
        )
        moments = -1 - np.arange(len(seconds))
        moments[rows] = np.append(0, pauses.cumsum())[: len(rows)]
        return moments

    def _read_cells(self, row: int) -> Bytes | None:
        try:
            image = next(read_frames(os.fsdecode(self._collection.path(row)), (4 * _SIDE, 4 * _SIDE)))
        except ImageError:
            return None
        return np.asarray(flattened(image, "gray").reduce(4))

    def _read_look(self, row: int) -> Look | None:
        return look_of(self._collection.path(row))
