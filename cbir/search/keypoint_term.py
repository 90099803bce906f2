"""The keypoints that a collection stores: for `cbir match`, and as a term of a method."""

import os
from collections.abc import Sequence

import numpy as np

from cbir.arrays import Array, Floats, Ints, Mask
from cbir.descriptors.keypoints.records import RECORD, extent_of
from cbir.errors import CbirError
from cbir.images.selection import Selection
from cbir.keypoints import features, voting
from cbir.keypoints.features import Features
from cbir.keypoints.matcher import Matcher
from cbir.search.collection import KEYPOINTS, Collection
from cbir.search.query import EncodedQuery, Part

_VOTE_WEIGHT = 0.3
_CHANCE = 2  # The z-score up to which votes count for nothing.
_MOST_FOR_VOTES = 10


class KeypointTerm:
    """Threads may share it."""

    def __init__(self, collection: Collection) -> None:
        if not collection.has_keypoints:
            raise CbirError(collection.lacks(KEYPOINTS))
        collection.descriptor(KEYPOINTS)  # Refuses keypoints that were stored with another vocabulary.
        self._collection = collection
        self.matcher = Matcher([file.inverted_file(KEYPOINTS) for file in collection.files], self.extents)
        self._has_keypoints = np.concatenate([file.counts > 0 for file in self.matcher.files])

    def stored(self, rows: Sequence[int]) -> list[Features]:
        """The features of some rows. No picture is read."""
        found, extents = {}, self.extents(np.array(rows))
        for part, places, own in self._collection.numbering.split(np.array(rows)):
            file = self.matcher.files[part]
            for place, row, records in zip(
                places.tolist(), own.tolist(), file.features(own, RECORD), strict=True
            ):
                found[place] = features.of_records(records, file.thumbnails[row, ...], extents[place])
        return [found[place] for place in range(len(rows))]

    def extents(self, rows: Ints) -> Array:
        records = self._collection.records
        return extent_of(np.column_stack([records["width"][rows], records["height"][rows]]))

    def applied_to(self, query: EncodedQuery, allowed: Mask | None) -> EncodedQuery:
        """A query with the `votes` and `matches` that its liked pictures get from the `allowed` rows."""
        candidates = np.ones(len(self._collection), bool) if allowed is None else allowed.copy()
        candidates[query.own_rows] = False
        votes, matches = np.zeros(len(candidates), np.float32), dict[int, int]()
        for part in query.pictures:
            tallies, verified = self.matcher.search(self._features(part), candidates, exhaustive=False)
            unverified = self._has_keypoints.copy()
            unverified[[hit.row for hit in verified]] = False
            np.maximum(votes, _worth(tallies, unverified), out=votes)
            matches |= {hit.row: max(hit.matches, matches.get(hit.row, 0)) for hit in verified}
        return query._replace(votes=votes, matches=matches) if query.pictures else query

    def _features(self, part: Part) -> Features:
        image, region, mask = part
        if isinstance(image, int):
            if region is None and mask is None:
                return self.stored([image])[0]
            image = os.fsdecode(self._collection.path(image))
        return features.of_selection(Selection(image, region, mask))


def _worth(tallies: Floats, unverified: Mask) -> Floats:
    """What each row's votes are worth, in standard deviations of another term's distances. Most are worth 0."""
    # Votes are measured against those of the unverified rows with keypoints. Only the leading rows' are counted.
    usual = np.sort(tallies[unverified])[-voting.ROWS_AT_ONCE :]
    if not (len(usual) and (deviation := usual.std())):
        return np.zeros(len(tallies), np.float32)
    return np.asarray(
        (_VOTE_WEIGHT * ((tallies - usual.mean()) / deviation - _CHANCE)).clip(0, _MOST_FOR_VOTES)
    )
