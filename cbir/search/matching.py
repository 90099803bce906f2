"""`cbir match`: finding this very picture or object in a collection."""

import io
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Mask
from cbir.errors import ImageError
from cbir.files.presence import Presence
from cbir.files.status import fingerprint, fingerprint_of
from cbir.images.decode import ImageLike
from cbir.images.selection import Region, Selection
from cbir.keypoints import features
from cbir.keypoints.matcher import Verified
from cbir.keypoints.overlap import corners_of
from cbir.paths import shown_one
from cbir.search.collection import KEYPOINTS, Collection
from cbir.search.keypoint_term import KeypointTerm
from cbir.search.searcher import checked_k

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


def match(
    collection: Collection,
    images: Sequence[ImageLike],
    k: int | None = None,
    *,
    region: Region | None = None,
    among: Mask | None = None,
    include_self: bool = False,
) -> Iterator[list[Match] | ImageError]:
    """For each image, its verified hits with the most matching points first, or else why it cannot be read."""
    limit, matcher = None if k is None else checked_k(k), KeypointTerm(collection).matcher
    among = collection.searched([KEYPOINTS], among)

    def one(image: ImageLike) -> list[Match] | ImageError:
        try:
            selection = Selection(image, region, None)
            query = features.of_selection(selection)
        except ImageError as error:
            return error
        own = collection.rows_of(image) if isinstance(image, str | os.PathLike) and not include_self else []
        statuses: dict[int, str] = {}
        paths = set(map(collection.path, own))

        def keep(row: int) -> bool:
            """Whether a row's file is not gone. A path that several index files hold counts once."""
            if row not in statuses and (path := collection.path(row)) not in paths:
                paths.add(path)
                if (presence := collection.presence([row])[row]) is not Presence.GONE:
                    statuses[row] = presence.status
            return row in statuses

        identical = [] if region else [row for row in _identical(collection, image, among) if keep(row)]
        _, verified = matcher.search(query, among, limit=limit, keep=keep)
        # An identical file needs no verifying, so it is found whatever it shows. It matches in every point.
        most, corners = max((hit.matches for hit in verified), default=0), corners_of(query.extent)
        hits = {row: Verified(row, most, corners, corners, False) for row in identical}
        hits |= {hit.row: hit for hit in verified if hit.row not in hits}
        return [_match(collection, hits[row], selection.box, statuses[row]) for row in list(hits)[:limit]]

    return threads.parallel_map(one, images)


def _identical(collection: Collection, image: ImageLike, among: Mask | None) -> list[int]:
    """The rows of `among` that have the very bytes of an image file."""
    if not isinstance(image, bytes | str | os.PathLike):
        return []
    found = fingerprint_of(io.BytesIO(image)) if isinstance(image, bytes) else fingerprint(os.fsencode(image))
    stored = collection.records["fingerprint"]
    rows = np.flatnonzero(stored[:, 0] == np.uint64(found[0])).tolist() if any(found) else []
    return [row for row in rows if stored[row, 1] == np.uint64(found[1]) and (among is None or among[row])]


def _match(collection: Collection, hit: Verified, query_edges: Box, status: str) -> Match:
    record = collection.record(hit.row)
    edges = 0, 0, int(record["width"]), int(record["height"])
    outlines = _outline(hit.query_corners, query_edges), _outline(hit.corners, edges)
    return Match(shown_one(collection.path(hit.row)), hit.matches, *outlines, hit.mirrored, status)


def _outline(corners: Array, edges: Box) -> Outline:
    """Pixels, from points in units of the longest side of a left, top, right, bottom box."""
    left, top, right, bottom = edges
    points = corners * max(right - left, bottom - top) + complex(left, top)
    xs, ys = np.rint(points.real).clip(left, right), np.rint(points.imag).clip(top, bottom)
    return tuple(dict.fromkeys(zip(xs.astype(int).tolist(), ys.astype(int).tolist(), strict=True)))


def _box(outline: Outline) -> Box:
    xs, ys = zip(*outline, strict=True)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
