"""One query from start to end: vote, shortlist, align and verify."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints, Mask
from cbir.keypoints import features, geometry, plain, verification, voting
from cbir.keypoints.features import Features
from cbir.keypoints.voting import Votes
from cbir.store.inverted import InvertedFile

_SHORTLIST = 40  # The rows that are verified at a time.
# How many rows are tried past the last hit, if they all share a logo or the like.
_LONGEST_WITHOUT_HITS = 400
_RETRIED = 6  # The leading rows that may get more votes.
_SECOND_CHANCES = 2  # How many of them may be unverified.
# A row is worth retrying with this many times the votes of the first row off the shortlist.
_STANDS_OUT = 1.7
_ENOUGH_VOTES = 100  # A row with so many needs no more.


class Verified(NamedTuple):
    """A row that shares an area with the query. Corners are in units of each picture's longest side."""

    row: int
    matches: int
    query_corners: Array
    corners: Array
    mirrored: bool

    @classmethod
    def of(cls, row: int, matches: int, homography: Floats, corners: Array) -> "Verified":
        import cv2

        # Where two pictures' sides nearly coincide, clipping leaves a corner in the middle of a side.
        slack = 0.003 * abs(_area(corners)) ** 0.5
        corners = cv2.approxPolyDP(geometry.as_xy(corners), slack, True)[:, 0] @ np.array([1, 1j])
        own = geometry.transform(np.linalg.inv(homography), corners)
        # A mirror reverses the order in which the corners go round.
        return cls(row, matches, own, corners, _area(own) * _area(corners) < 0)


class Matcher:
    """Searches inverted files, whose rows are numbered one file after another.

    `extents(rows)` gives those pictures' widths and heights, as `records.extent_of` does.
    """

    def __init__(self, files: Sequence[InvertedFile], extents: Callable[[Ints], Array]) -> None:
        self.files, self._extents = files, extents
        *self._firsts, self._count = accumulate(map(len, files), initial=0)

    def search(
        self,
        query: Features,
        among: Mask | None = None,
        *,
        exhaustive: bool = True,
        limit: int | None = None,
        keep: Callable[[int], bool] = lambda row: True,
    ) -> tuple[Floats, list[Verified]]:
        """The (N,) votes, and the verified rows with the most matching points first.

        Only rows in `among` take part. Those with the most votes are verified, a shortlist at a time. If
        `exhaustive`, that goes on for as long as it finds hits, so a picture may have any number of copies.
        It ends with the shortlist that brings the hits to `limit`. A verified row is a hit only if `keep(row)`,
        which is asked once for each.
        """
        keep = cache(keep)

        def is_enough() -> bool:
            return limit is not None and sum(map(keep, hits)) >= limit

        hits = {hit.row: hit for hit in self._whole_copies(query, among)}
        scores = np.zeros(self._count, np.float32)
        with threads.one_blas_thread():  # Its idle threads would spin, and slow ours.
            for group, votes in enumerate(voting.vote(query, self.files, among)):
                scores += (tallies := voting.tally(query, votes, self._count))
                voted = np.flatnonzero(tallies)
                ranked = voted[np.argsort(-tallies[voted], kind="stable")]
                exhausted = self._verify_ranked(
                    query, votes, ranked, hits, lambda: exhaustive and not is_enough()
                )
                if group == 0:
                    self._retry_leaders(query, votes, ranked, tallies, hits)
                if not exhausted:
                    break
        return scores, sorted((hit for hit in hits.values() if keep(hit.row)), key=lambda hit: -hit.matches)[
            :limit
        ]

    def _verify_ranked(
        self,
        query: Features,
        votes: Votes,
        ranked: Ints,
        hits: dict[int, Verified],
        goes_on: Callable[[], bool],
    ) -> bool:
        """Verify rows, a shortlist at a time, until one has no late hit. True if the rows ran out first."""
        last_hit = -1
        for start in range(0, len(ranked), _SHORTLIST):
            rows = ranked[start : start + _SHORTLIST]
            aligned = self._verify(query, votes, rows, hits)
            last_hit = max([last_hit, *(at for at, row in enumerate(rows.tolist(), start) if row in hits)])
            # Pictures that merely share a logo or a toolbar with the query may fill a shortlist, and hide a real hit.
            crowded = 2 * aligned > len(rows) and start - last_hit < _LONGEST_WITHOUT_HITS
            if not (goes_on() and (crowded or last_hit >= start + len(rows) // 2)):
                return False
        return True

    def _retry_leaders(
        self, query: Features, votes: Votes, ranked: Ints, tallies: Floats, hits: dict[int, Verified]
    ) -> None:
        """Compare all the keypoints of the leading rows that have few votes, and verify those rows again."""
        usual = tallies[ranked[_SHORTLIST]] if len(ranked) > _SHORTLIST else 0
        leading = {row: votes.take(votes.rows == row) for row in ranked[:_RETRIED].tolist()}
        weak = [row for row, earlier in leading.items() if len(earlier.rows) < _ENOUGH_VOTES]
        verified = [row for row in leading if row in hits]

        def verify_again(rows: list[int]) -> None:
            for row in rows:
                more = voting.vote_again(query, *self._locate(row), leading[row])
                self._verify(query, more, np.array([row]), hits, leading[row].keypoints)

        promising = [row for row in weak if row == ranked[0] or tallies[row] > _STANDS_OUT * usual]
        verify_again([row for row in promising if row not in hits][:_SECOND_CHANCES])
        # Counts from few votes are too rough to put hits in order, so these are all counted in the same way.
        if len(hits) > 1 and any(row in hits for row in weak):
            verify_again(verified)

    def _locate(self, row: int) -> tuple[InvertedFile, int]:
        number = bisect_right(self._firsts, row) - 1
        return self.files[number], row - self._firsts[number]

    def _verify(
        self, query: Features, votes: Votes, rows: Ints, hits: dict[int, Verified], voters: Ints | None = None
    ) -> int:
        """Add the verified ones of some rows to `hits`, and count those that align well, verified or not.

        `voters` are the keypoints that voted by their words, where `votes` holds others too.
        """
        extents, aligned = self._extents(rows), 0
        for place, alignment in geometry.align(query, votes, rows, extents):
            row, matches = int(rows[place]), len(alignment.points)
            file, own = self._locate(row)
            (thumbnail,) = features.thumbnails(file, np.array([own]))
            judged = (
                alignment
                if voters is None
                else alignment._replace(voters=np.union1d(voters, alignment.keypoints))
            )
            corners = verification.shared_area(query, judged, complex(extents[place]), thumbnail["luma"])
            if corners is not None:
                hits[row] = Verified.of(row, matches, alignment.homography, corners)
            aligned += matches >= 2 * geometry.FEWEST
        return aligned

    def _whole_copies(self, query: Features, among: Mask | None) -> list[Verified]:
        """The copies of a plain query, the closest first."""
        found = [each for number in range(len(self.files)) for each in self._copies_in(number, query, among)]
        return [hit for _, hit in sorted(found, key=lambda each: each[0])]

    def _copies_in(
        self, number: int, query: Features, among: Mask | None
    ) -> Iterator[tuple[float, Verified]]:
        file, first = self.files[number], self._firsts[number]
        rows = plain.candidates(query, file)
        rows = rows if among is None else rows[among[first + rows]]
        extents = self._extents(first + rows)
        for place, distance, homography in plain.copies(query, file, rows, extents):
            corners = np.array([0, extents[place].real, extents[place], 1j * extents[place].imag])
            yield distance, Verified.of(first + int(rows[place]), 0, homography, corners)


def _area(corners: Array) -> float:
    """A polygon's area, which is negative if its corners go anticlockwise on the screen."""
    return float((corners.conj() * np.roll(corners, -1)).imag.sum() / 2)
