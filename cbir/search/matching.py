"""Finding this very picture or object in a collection: `cbir match`, and `keypoints` as a term of a method."""

import os
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints, Mask
from cbir.descriptors.keypoints.records import RECORD, extent_of
from cbir.errors import ImageError, UsageError
from cbir.images.decode import ImageLike
from cbir.images.selection import Region, Selection
from cbir.keypoints import features, voting
from cbir.keypoints.features import Features
from cbir.keypoints.matcher import Matcher, Verified
from cbir.paths import PathLike, shown_one
from cbir.progress import progress_bar
from cbir.search.collection import Collection
from cbir.search.method import KEYPOINTS, stored_name
from cbir.store.presence import Presence

VERIFIED = 100
"""A term's score for a verified row is this plus its number of matching points."""

_VOTE_WEIGHT = 0.3
_CHANCE = 2  # The z-score up to which votes count for nothing.
_ROWS_AT_ONCE = 2048

Box = tuple[int, int, int, int]
Outline = tuple[tuple[int, int], ...]


class Match(NamedTuple):
    """An indexed picture that shares an area with the query. Places are in full-size, upright pixels."""

    path: str
    matches: int
    """The number of matching points. It may be 0 for a whole copy of a picture with little texture."""
    query_outline: Outline
    """The x and y of the shared area's corners, in the query."""
    outline: Outline
    """The same corners in the indexed picture."""
    mirrored: bool = False
    status: str = "current"
    """As for `Hit`."""

    @property
    def query_box(self) -> Box:
        """The x, y, width and height of the shared area in the query, in the form that `region` takes."""
        return _box(self.query_outline)

    @property
    def box(self) -> Box:
        """The same in the indexed picture."""
        return _box(self.outline)

    @property
    def note(self) -> str:
        """What is unusual about the hit, in a few words, or ""."""
        return ", ".join(["mirrored"] * self.mirrored + [self.status] * (self.status != "current"))


class MatchAnswer(NamedTuple):
    """A query with its matches, as reports show it."""

    query: str
    hits: list[Match]
    image: ImageLike
    method: str = KEYPOINTS


class KeypointTerm:
    """The keypoints that a collection stores. Threads may share it."""

    def __init__(self, collection: Collection, descriptor: str = KEYPOINTS) -> None:
        name = stored_name(descriptor, collection)
        collection.describer(name)  # Refuses keypoints that were stored with another vocabulary.
        self._collection, self._name = collection, name
        self.matcher = Matcher([file.inverted_files[name] for file in collection.files], self._extents)

    def encode(
        self, image: ImageLike | int, region: Region | None = None, mask: ImageLike | None = None
    ) -> Features:
        """The features of an image or a part of it, or the stored ones of a row."""
        if isinstance(image, int):
            if region is None and mask is None:
                return self.stored([image])[0]
            image = os.fsdecode(self._collection.path(image))
        return features.of_picture(Selection(image, region, mask).picture(features.SIZE))

    def stored(self, rows: Sequence[int]) -> list[Features]:
        """The features of some rows. No picture is read."""
        records: dict[int, Array] = {}
        for first, file in zip(self._collection.firsts, self.matcher.files, strict=True):
            if mine := [row for row in rows if first <= row < first + len(file)]:
                records.update(zip(mine, file.features(np.array(mine) - first, RECORD), strict=True))
        extents = self._extents(np.array(rows))
        return [features.of_records(records[row], extent) for row, extent in zip(rows, extents, strict=True)]

    def scores(self, query: Features, among: Mask | None = None) -> Floats:
        """(N,) scores, in standard deviations of another term's distances. Higher is better, and most are 0."""
        votes, verified = self.matcher.search(query, among, exhaustive=False)
        # Votes are measured against those of unverified rows. Only the leading rows have theirs counted.
        usual = np.sort(np.delete(votes, [hit.row for hit in verified]))[-voting.ROWS_AT_ONCE :]
        scores = np.zeros(len(votes), np.float32)
        if len(usual) and (deviation := usual.std()):
            scores[:] = (_VOTE_WEIGHT * ((votes - usual.mean()) / deviation - _CHANCE)).clip(0, VERIFIED / 10)
        for hit in verified:
            scores[hit.row] = VERIFIED + hit.matches
        return scores

    def _extents(self, rows: Ints) -> Array:
        return extent_of(np.reshape([_size(self._collection, row) for row in rows.tolist()], (-1, 2)))


def match(
    collection: Collection,
    images: Sequence[ImageLike],
    k: int | None = None,
    *,
    region: Region | None = None,
    under: Sequence[PathLike] = (),
    include_self: bool = False,
) -> Iterator[list[Match] | ImageError]:
    """For each image, its verified hits with the most matching points first, or else why it cannot be read."""
    if k is not None and (not isinstance(k, Integral) or k < 1):
        raise UsageError("k must be a whole number, at least 1")
    matcher, among = KeypointTerm(collection).matcher, collection.under(under)

    def one(image: ImageLike) -> list[Match] | ImageError:
        try:
            selection = Selection(image, region, None)
            picture = selection.picture(features.SIZE)
        except ImageError as error:
            return error
        own = collection.rows_of(image) if isinstance(image, str | os.PathLike) and not include_self else []
        _, verified = matcher.search(features.of_picture(picture), among)
        return _matches(collection, [hit for hit in verified if hit.row not in own], selection.box)[:k]

    return threads.parallel_map(one, images)


def stores_keypoints(collection: Collection) -> bool:
    return KEYPOINTS in collection.descriptors


def verified_pairs(
    collection: Collection, rows: Iterable[int] | None = None, progress: bool = False
) -> Iterator[tuple[int, int, int]]:
    """Each of `rows`, another row with which it shares a verified area, and their number of matching points."""
    term, asked = KeypointTerm(collection), list(range(len(collection)) if rows is None else map(int, rows))

    def others(asking: tuple[int, Features]) -> list[tuple[int, int, int]]:
        row, query = asking
        return [(row, hit.row, hit.matches) for hit in term.matcher.search(query)[1] if hit.row != row]

    with progress_bar(len(asked), "images", progress) as advance:
        for block in threads.slices(len(asked), _ROWS_AT_ONCE):
            for pairs in threads.parallel_map(
                others, list(zip(asked[block], term.stored(asked[block]), strict=True))
            ):
                yield from pairs
                advance(1)


def _matches(collection: Collection, verified: list[Verified], query_edges: Box) -> list[Match]:
    """The hits whose files are not gone. A path that several index files hold counts once."""
    found: dict[bytes, Match] = {}
    presence = collection.presence([hit.row for hit in verified])
    for hit in verified:
        path, status = collection.path(hit.row), presence[hit.row]
        if path not in found and status is not Presence.GONE:
            outlines = (
                _outline(hit.query_corners, query_edges),
                _outline(hit.corners, (0, 0, *_size(collection, hit.row))),
            )
            found[path] = Match(shown_one(path), hit.matches, *outlines, hit.mirrored, status.value)
    return list(found.values())


def _size(collection: Collection, row: int) -> tuple[int, int]:
    record = collection.record(row)
    return int(record["width"]), int(record["height"])


def _outline(corners: Array, edges: Box) -> Outline:
    """Pixels, from points in units of the longest side of a left, top, right, bottom box."""
    left, top, right, bottom = edges
    points = corners * max(right - left, bottom - top) + complex(left, top)
    xs, ys = np.rint(points.real).clip(left, right), np.rint(points.imag).clip(top, bottom)
    return tuple(dict.fromkeys(zip(xs.astype(int).tolist(), ys.astype(int).tolist(), strict=True)))


def _box(outline: Outline) -> Box:
    xs, ys = zip(*outline, strict=True)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
