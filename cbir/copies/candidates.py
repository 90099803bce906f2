"""Choosing the few pairs that are worth reading in full.

Near vectors gather the files into sets of look-alikes. A set can be large, such as the pages of a book, so each
of its photos is read once as a small sketch, and is then compared in full only with the few nearest sketches.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image

from cbir import threads
from cbir.arrays import Array, Bytes, Floats, Ints
from cbir.copies.files import Photo, may_match
from cbir.copies.pixels import flattened, same_shape
from cbir.errors import ImageError, UsageError
from cbir.graphs import connected_components
from cbir.images.color import differs_from_srgb
from cbir.images.frames import read_frames, to_srgb
from cbir.metrics import Matrix
from cbir.search.batch import Pairs, pairs_within
from cbir.search.collection import Collection
from cbir.search.method import Term, default_descriptor, read_method
from cbir.search.neighbors import close_pairs

RADII = {"blend/cosine": 0.12, "dinov2/cosine": 0.2, "hsv166/intersection": 0.3}
"""How far a recompressed copy, 200 pixels wide, may lie from its original. Chosen on the training set."""

LARGE_SET = 64
"""A set of more look-alikes than this is shared between the threads."""

_RADIUS_SIDE = 200
_SURE = 0.06  # Of the radius: every pair this near is a candidate.
_NEARLY_NEAREST = 1.5  # A further pair is one if it is within this factor of the smaller file's nearest.
_HUGE_SET = 20_000  # From here on, sketches are smaller, to save memory.
_ENCODING = ("size", "orientation", "wide_color", "bits", "lossless", "quantization")
_VARIED_CELLS = 512  # Sketches are first compared on so many cells alone.
_MOST_CHECKS = 4  # Pixel checks for one photo.
_HUGE_PICTURE = 25_000_000  # Pixels. Two such pictures are as many as may be in memory at once.
_JPEG = (b".jpg", b".jpeg")

T = TypeVar("T")

_log = logging.getLogger("cbir")


class Space:
    """The stored vectors and the metric that find candidate pairs: by default, a descriptor listed in `RADII`."""

    def __init__(
        self, collection: Collection, text: str | None, metric: str | None, threshold: float | None = None
    ) -> None:
        preferred = [name.split("/")[0] for name in RADII if threshold is None]
        stored = collection.vector_descriptors or [*collection.descriptors]
        method = read_method(text or default_descriptor(stored, preferred), collection, metric)
        if "+" in method.name:
            raise UsageError(
                f"{method.name} is fused, so its distances are relative to each query; choose one term"
            )
        if threshold is not None and not 0 <= threshold < 1e18:
            raise UsageError("the threshold must be a distance, 0 or more")
        adding = collection.command("index", "-d", "blend")
        if not isinstance(method.scorer, Term):
            raise UsageError(f"{method.name} has no fixed distances to find copies by; use blend: {adding}")
        if threshold is None and method.name not in RADII:
            raise UsageError(
                f"only {', '.join(RADII)} have a known distance for copies; "
                f"add one with `{adding}`, or give a --threshold to `duplicates` for {method.name}"
            )
        self.descriptor, self.metric = method.scorer.descriptor, method.scorer.metric
        first, *others = matrices = collection.matrices(self.descriptor)
        self.matrix = Matrix(np.hstack([matrix.values for matrix in matrices])) if others else first
        self.radius, self.threshold = RADII.get(method.name, np.inf), threshold
        records = [file.catalogue.records for file in collection.files]
        sizes = np.hstack([[some["width"], some["height"], some["size"]] for some in records])
        is_jpeg = [path[-5:].lower().endswith(_JPEG) for path in collection.paths()]
        self._sizes = np.vstack([sizes, is_jpeg], dtype=np.float32)

    def links_among(self, rows: Ints, advance: Callable[[int], object]) -> Iterator[tuple[Ints, Ints]]:
        """The pairs of these sorted rows that may be copies, in batches.

        Very near pairs all count. Further away, a copy's original is still about the nearest of the files that are
        larger than it, and `least` holds that distance so far.
        """
        matrix = self.matrix if len(rows) == len(self.matrix) else self.matrix[rows]
        sizes = self._sizes.take(rows, axis=1)
        size_rank = np.lexsort((sizes[2], sizes[0])).argsort()
        least = np.full(len(rows), np.inf, np.float32)
        doubtful: list[list[Array]] = []
        within = partial(close_pairs, self.metric, matrix, advance=advance)
        for first, second, distances in self._pairs(within, sizes, sizes):
            sure = distances <= _SURE * self.radius
            yield rows.take(first[sure]), rows.take(second[sure])
            smaller = np.where(size_rank.take(first) < size_rank.take(second), first, second)
            np.minimum.at(least, smaller, distances)
            likely = ~sure & (distances <= _NEARLY_NEAREST * least.take(smaller))
            doubtful.append([values[likely] for values in (first, second, distances, smaller)])
        for first, second, distances, smaller in doubtful:
            likely = distances <= _NEARLY_NEAREST * least.take(smaller)
            yield rows.take(first[likely]), rows.take(second[likely])

    def links_from(self, vectors: Floats, sizes: Floats) -> Iterator[tuple[Ints, Ints]]:
        """For n pictures, the pairs of one and a row that may be copies. `sizes` is (3, n): width, height, bytes."""
        sizes = np.vstack([sizes, np.ones_like(sizes[0])])  # Each may be a JPEG.
        within = partial(pairs_within, self.metric, self.matrix, queries=vectors)
        return (pairs[:2] for pairs in self._pairs(within, self._sizes, sizes))

    def _pairs(
        self, within: Callable[[float], Iterator[Pairs]], sizes: Floats, query_sizes: Floats
    ) -> Iterator[Pairs]:
        """The pairs of one shape that are within reach. Sizes are (4, n): width, height, bytes, and 1 for a JPEG."""
        reaches, query_reaches = self._reaches(sizes), self._reaches(query_sizes)
        limit = max(reaches.max(initial=0), query_reaches.max(initial=0))
        for first, second, distances in within(limit):
            ours, theirs = query_sizes.take(first, axis=1), sizes.take(second, axis=1)
            # A copy of the same size and format lies far only if it is much shorter. This rules out most bursts.
            saved = 1 - np.minimum(ours[2], theirs[2]) / np.maximum(ours[2], theirs[2]).clip(1)
            share = np.where((ours[0] == theirs[0]) & (ours[3] == theirs[3]), (2.5 * saved).clip(0.25, 1), 1)
            reach = share * np.maximum(query_reaches.take(first), reaches.take(second))
            near = (distances <= reach) & same_shape(ours, theirs)
            yield Pairs(first[near], second[near], distances[near])

    def _reaches(self, sizes: Floats) -> Floats:
        """How far from its original each picture may lie. Compression moves a small picture's vector further."""
        # At any size, a lost colour profile takes up to two thirds of the radius.
        reaches = self.radius * (_RADIUS_SIDE / sizes[:2].max(axis=0).clip(1)).clip(2 / 3, 2)
        return np.asarray(reaches if self.threshold is None else np.minimum(reaches, self.threshold))


def linked_sets(count: int, links: Iterable[tuple[Ints, Ints]]) -> list[Ints]:
    """The sets of two or more of `count` items that some chain of links joins. The links come in batches."""
    labels: Ints = np.arange(count)
    for these, those in links:
        these, those = labels.take(these), labels.take(those)
        if (new := these != those).any():
            labels = connected_components(count, these[new], those[new]).take(labels)
    linked = np.flatnonzero(np.bincount(labels)[labels] > 1)
    linked = linked[np.argsort(labels[linked], kind="stable")]
    return np.split(linked, np.flatnonzero(np.diff(labels[linked])) + 1) if len(linked) else []


def map_sets(function: Callable[[int], T], sets: Sequence[Sequence[Photo]]) -> Iterator[T]:
    """`function` of each set's number, in any order. Small sets run side by side; a large one has every thread."""
    alone = [len(photos) > LARGE_SET or _largest_area(photos) > _HUGE_PICTURE for photos in sets]
    yield from threads.parallel_map(function, [at for at in range(len(sets)) if not alone[at]])
    yield from map(function, np.flatnonzero(alone).tolist())


def _largest_area(photos: Sequence[Photo]) -> int:
    return max(photo.file.size[0] * photo.file.size[1] for photo in photos)


class Shortlist:
    """For a set of look-alikes, the photos that each is most likely to be a copy of."""

    def __init__(self, photos: Sequence[Photo], advance: Callable[[int], object]) -> None:
        self._photos = photos
        # Two look-alikes of different sizes are nearly always copies, so sketches would save nothing.
        self._is_pair = len(photos) < 2 or (len(photos) == 2 and photos[0].file.size != photos[1].file.size)
        if self._is_pair:
            advance(len(photos))
            return
        side = 128 if _largest_area(photos) > 1 << 18 and len(photos) < _HUGE_SET else 64
        shown, stored = np.empty((2, len(photos), side * side * 9 // 8), np.uint8)
        is_wide = np.zeros(len(photos), bool)
        # A thread keeps the memory of the largest picture that it has decoded.
        each = map if _largest_area(photos) > _HUGE_PICTURE else threads.parallel_map
        for at, sketches in enumerate(each(partial(_sketches, side=side), photos)):
            shown[at], is_wide[at] = sketches[0], len(sketches) > 1
            if is_wide[at]:
                stored[at] = sketches[1]
            advance(1)
        # A copy that has lost its colour profile matches its source in the stored values, and not as they are shown.
        self._sketches = [shown, np.where(is_wide[:, None], stored, shown)] if is_wide.any() else [shown]
        self._varied = [sketches.take(_most_varied(shown), axis=1) for sketches in self._sketches]
        # What resizing and compression can do to a sketch, which is more where a cell has few pixels.
        self._slack = np.array([12 + 100 * side / max(1, min(photo.file.size)) for photo in photos])

    def nearest(self, at: int, among: Ints) -> list[int]:
        """Those of the photos `among` that photo `at` may be a copy of: a few at most, the likeliest first."""
        if self._is_pair or not len(among):
            return list(map(int, among))
        import numkong

        slack, distances = np.maximum(self._slack[among], self._slack[at]), np.full(len(among), np.inf)
        for varied in self._varied:
            theirs = varied.take(among, axis=0)
            gaps = np.maximum(theirs, varied[at])
            gaps -= np.minimum(theirs, varied[at], out=theirs)
            squares = np.asarray(numkong.dot(gaps, gaps))
            np.minimum(distances, squares, out=distances, where=gaps.max(axis=1) <= slack)
        near = np.flatnonzero(distances < np.inf)
        photo, chosen, had_same_encoding = self._photos[at], list[int](), False
        for place in near[np.argsort(distances[near], kind="stable")[: 8 * _MOST_CHECKS]].tolist():
            other = int(among[place])
            gap = min(cv2.norm(sketches[at], sketches[other], cv2.NORM_INF) for sketches in self._sketches)
            if gap > slack[place] or not may_match(photo, self._photos[other]):
                continue
            # Copies that were saved in one way have the same sketch, or nearly, so only the nearest can be one.
            if (limit := _same_encoding_gap(photo, self._photos[other])) is not None:
                if had_same_encoding or gap > limit:
                    continue
                had_same_encoding = True
            chosen.append(other)
            if len(chosen) == _MOST_CHECKS:
                break
        return chosen


def _sketches(photo: Photo, side: int) -> list[Bytes]:
    """A photo's sketch in sRGB, and if it has another colour space, also in its stored values. Black if unreadable."""
    try:
        image = next(read_frames(os.fsdecode(photo.file.path), (2 * side, 2 * side), stored_colors=True))
    except ImageError as error:
        _log.warning("cannot compare %s with its look-alikes: %s", photo.file, error.reason)
        return [np.zeros(1, np.uint8)]
    is_wide = image.mode.startswith("RGB") and differs_from_srgb(image.info["color_space"])
    return [_sketch(each, side) for each in [to_srgb(image), image][: 1 + is_wide]]


def _sketch(image: Image.Image, side: int) -> Bytes:
    """A square of luminance cells, then two colour differences at a quarter of its side."""
    # A JPEG that is decoded at a small scale has aliasing, which the last halving smooths away.
    cells = cv2.cvtColor(cv2.pyrDown(np.asarray(flattened(image, "gray"))), cv2.COLOR_RGB2YCrCb)
    coarse = cv2.resize(cells, (side // 4, side // 4), interpolation=cv2.INTER_AREA)
    return np.concatenate([cells[..., 0], coarse[..., 1:]], axis=None)


def _most_varied(sketches: Bytes) -> Ints:
    """The cells that best tell these sketches apart, such as the total on a form."""
    sample = sketches[:: -(-len(sketches) // 256)].astype(np.float32)
    return np.argpartition(sample.var(axis=0), -_VARIED_CELLS)[-_VARIED_CELLS:]


def _same_encoding_gap(one: Photo, other: Photo) -> int | None:
    """For still photos of one size that were saved in one way, how far their sketches can differ if they are copies."""
    ours, theirs = one.header, other.header
    assert ours and theirs
    if ours.frames > 1 or any(getattr(ours, field) != getattr(theirs, field) for field in _ENCODING):
        return None
    return 0 if ours.lossless else 4 if ours.quantization else None
