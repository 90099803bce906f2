"""Which of a picture's nearest neighbours it is a copy of. Each file is read once, and judged for its quality too."""

import os
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from cbir import threads
from cbir.analysis import quality
from cbir.analysis.alignment import COARSE, FINE, agreement, best_windows, layouts
from cbir.analysis.space import Space
from cbir.arrays import Bytes, Floats, Ints
from cbir.errors import ImageError
from cbir.images.decode import load
from cbir.progress import progress_bar

# Edited copies exceed both limits, and different pictures of one kind do not. `fitting.audit` shows the gap.
_LEAST_LAYOUT, _LEAST_AGREEMENT = 0.75, 0.75
_PATIENCE = 6  # The candidates that are compared in detail with one picture.
_NEAREST = 3  # The candidates in a picture's own split. A leak does more harm, and gets all the neighbours.
# Without pixels, a copy lies within this share of the usual distance to a nearest neighbour.
_BY_VECTOR = 0.2
_FINE_KEPT = 1 << 14  # Squares of 16 kB. Any other is read again.
_AT_ONCE = 32


class Pairs(NamedTuple):
    """(P,) arrays: a picture, a picture that it is a copy of, and how closely they agree, up to 1."""

    copies: Ints
    sources: Ints
    scores: Floats


class Pictures:
    """What the files of a space show.

    Attributes:
        flaws: By place, the kind and the score of a flaw.
        errors: By place, why a file could not be read.
    """

    def __init__(self, space: Space, progress: bool) -> None:
        self._space, self._progress = space, progress
        self._read = lru_cache(_FINE_KEPT)(self._examine)
        self._records = space.collection.records[["width", "height", "size", "fingerprint"]]
        self._coarse = np.zeros((len(space), COARSE, COARSE), np.uint8)  # Its untouched pages take no memory.
        self.is_seen = np.zeros(len(space), bool)
        self.flaws: dict[int, tuple[str, float]] = {}
        self.errors: dict[int, ImageError] = {}
        files = np.flatnonzero(space.collection.is_file[space.rows])
        blocks = [files[block].tolist() for block in threads.slices(len(files), _AT_ONCE)]
        with progress_bar(len(files), "images", progress) as advance:
            for done in threads.parallel_map(lambda block: len([*map(self._read, block)]), blocks):
                advance(done)

    def _examine(self, at: int) -> Bytes | None:
        """Read a picture, note its flaw and its coarse square, and give its fine square."""
        path = os.fsdecode(self._space.collection.path(int(self._space.rows[at])))
        try:
            rgb = np.asarray(load(path, quality.SIDE).image)
        except ImageError as error:
            self.errors[at] = error
            return None
        grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
        if flaw := quality.flaw(rgb, grey):
            self.flaws[at] = flaw
        shrinks = min(grey.shape) >= FINE
        fine = cv2.resize(grey, (FINE, FINE), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        self._coarse[at] = cv2.resize(fine, (COARSE, COARSE), interpolation=cv2.INTER_AREA)
        self.is_seen[at] = True
        return np.asarray(fine)

    def copies(self, splits: Ints) -> tuple[Pairs, Pairs]:
        """The leaks, each with a picture of an earlier split; and other copies, each with a likelier original.

        `splits` numbers each picture's split, with -1 for none.
        """
        space, everything = self._space, np.arange(len(self._space))
        records = self._records[space.rows]
        area = records["width"].astype(np.int64) * records["height"]
        seniority = np.lexsort((-records["size"], -area)).argsort()
        # Either of two neighbours may be the one that lists the other.
        neighbors, distances = space.graph
        first, second, distances = _edges(everything, neighbors[:, :_NEAREST], distances[:, :_NEAREST])
        swap = seniority[first] < seniority[second]
        first, second = np.where(swap, second, first), np.where(swap, first, second)
        crosses = (splits[first] != splits[second]) & (np.minimum(splits[first], splits[second]) >= 0)
        within = [(first[~crosses], second[~crosses], distances[~crosses])]
        first, second = first[crosses], second[crosses]
        swap = splits[first] < splits[second]
        across = [(np.where(swap, second, first), np.where(swap, first, second), distances[crosses])]
        del first, second, distances
        for split in np.unique(splits[splits >= 0])[1:]:
            asking, earlier = (
                np.flatnonzero(splits == split),
                np.flatnonzero((splits >= 0) & (splits < split)),
            )
            across.append(_edges(asking, *space.graph_between(asking, earlier)))
        same_within, same_across = _identical(records["fingerprint"], splits)
        return self._confirmed(across, same_across), self._confirmed(within, same_within)

    def _confirmed(self, edges: list[tuple[Ints, Ints, Floats]], identical: tuple[Ints, Ints]) -> Pairs:
        """For each picture, at most one that it is a copy of: an identical file, or else one of its candidates."""
        first, second, distances = map(np.concatenate, zip(*edges, strict=True))
        sources, scores = np.full(len(self._space), -1), np.zeros(len(self._space))
        are_seen = self.is_seen[first] & self.is_seen[second]

        nearest = self._space.graph.distances[:, 0]
        by_chance = self._space.spread
        apart = nearest[(nearest > 1e-4 * by_chance) & np.isfinite(nearest)]
        reach = _BY_VECTOR * (float(np.median(apart)) if len(apart) else 1e-4 * by_chance) + 1e-12
        close = np.flatnonzero(~are_seen & (distances <= reach))
        close = close[np.lexsort((second[close], distances[close]))]
        close = close[np.unique(first[close], return_index=True)[1]]
        sources[first[close]] = second[close]
        scores[first[close]] = 1 - (1 - _LEAST_AGREEMENT) * distances[close].clip(0) / reach
        sources[identical[0]], scores[identical[0]] = identical[1], 1

        open_ = are_seen & (sources[first] < 0)
        keys = np.unique(first[open_].astype(np.int64) * len(sources) + second[open_])
        for at, source, score in self._by_pixels(*np.divmod(keys, len(sources))):
            sources[at], scores[at] = source, score
        return Pairs(found := np.flatnonzero(sources >= 0), sources[found], scores[found])

    def _by_pixels(self, first: Ints, second: Ints) -> list[tuple[int, int, float]]:
        """For each picture of the sorted `first`, a candidate that agrees with it in detail, and their agreement."""
        # Either may be the whole of which the other is a part. A whole's windows are laid out once for all its parts.
        wholes, parts = np.concatenate([first, second]), np.concatenate([second, first])
        fits, windows = np.zeros(len(wholes), np.float32), np.zeros(len(wholes), np.int32)

        def place(some: Ints) -> None:
            fits[some], windows[some] = best_windows(
                self._coarse[wholes[some[0]]], layouts(self._coarse[parts[some]])
            )

        def verify(some: Ints) -> tuple[int, int, float] | None:
            for pair in some[np.argsort(-fits[some], kind="stable")[:_PATIENCE]].tolist():
                if (score := self._agreement(wholes[pair], parts[pair], windows[pair])) >= _LEAST_AGREEMENT:
                    return int(first[pair % len(first)]), int(second[pair % len(first)]), score
            return None

        by_whole = _runs(wholes, np.arange(len(wholes)))
        with progress_bar(len(by_whole), "images", self._progress) as advance:
            blocks = [by_whole[block] for block in threads.slices(len(by_whole), _AT_ONCE)]
            for done in threads.parallel_map(lambda block: len([*map(place, block)]), blocks):
                advance(done)
        likely = np.flatnonzero(fits >= _LEAST_LAYOUT)
        return list(
            filter(None, threads.parallel_map(verify, _runs(first[likely % max(1, len(first))], likely)))
        )

    def _agreement(self, whole: int, part: int, window: int) -> float:
        ours, theirs = self._read(int(whole)), self._read(int(part))
        if ours is None or theirs is None:
            return 0
        records = self._records[self._space.rows[[whole, part]]]
        side = min(records["width"].min(), records["height"].min()) or FINE
        return agreement(ours, theirs, int(window), int(side))


def _edges(asking: Ints, neighbors: Ints, distances: Floats) -> tuple[Ints, Ints, Floats]:
    is_real = neighbors >= 0
    return asking.astype(np.int32).repeat(is_real.sum(axis=1)), neighbors[is_real], distances[is_real]


def _runs(keys: Ints, values: Ints) -> list[Ints]:
    """The values of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(values[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _identical(fingerprints: Ints, splits: Ints) -> tuple[tuple[Ints, Ints], tuple[Ints, Ints]]:
    """Files with the bytes of another: with the first in their own split, and with the first in an earlier one."""
    order = np.lexsort((np.where(splits < 0, np.inf, splits), *fingerprints.T))
    order = order[fingerprints[order].any(axis=1)]
    prints, parts, places = fingerprints[order], splits[order], np.arange(len(order))
    is_new = (prints != np.roll(prints, 1, axis=0)).any(axis=1) | (places == 0)
    of_all = np.maximum.accumulate(np.where(is_new, places, 0))
    of_split = np.maximum.accumulate(np.where(is_new | (parts != np.roll(parts, 1)), places, 0))
    of_split = np.where(parts < 0, of_all, of_split)
    repeats, leaks = of_split != places, parts > parts[of_all]
    return (order[repeats], order[of_split[repeats]]), (order[leaks], order[of_all[leaks]])
