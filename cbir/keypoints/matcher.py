"""One query from start to end: vote, shortlist, align and verify."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Ints, Mask, Numbering
from cbir.keypoints import features, geometry, plain, verification, voting
from cbir.keypoints.evidence import Candidate
from cbir.keypoints.features import Features
from cbir.keypoints.overlap import corners_of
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
        self.files, self.extents, self.numbering = files, extents, Numbering(files)

    def search(
        self,
        query: Features,
        among: Mask | None = None,
        *,
        exhaustive: bool = True,
        limit: int | None = None,
        keep: Callable[[int], bool] = lambda row: True,
        is_match: Callable[[Candidate], bool] = verification.is_match,
    ) -> tuple[Floats, list[Verified]]:
        """The (N,) votes, and the hits with the most matching points first.

        Args:
            among: The rows that take part. Those with the most votes are verified, a shortlist at a time.
            exhaustive: Whether to go on to further shortlists for as long as they have hits, so that a picture
                may have any number of copies.
            limit: The most hits to give. The search ends with the shortlist that reaches it.
            keep: Whether a verified row may be a hit. It is asked once for each.
            is_match: The judge of each alignment.
        """
        search = _Search(self, query, limit, cache(keep), is_match)
        search.add_plain_copies(among)
        scores = np.zeros(len(self.numbering), np.float32)
        with threads.one_blas_thread():  # Its idle threads would spin, and slow ours.
            for group, votes in enumerate(voting.vote(query, self.files, among)):
                scores += (tallies := voting.tally(query, votes, len(scores)))
                voted = np.flatnonzero(tallies)
                ranked = voted[np.argsort(-tallies[voted], kind="stable")]
                ran_out = search.verify_ranked(votes, ranked, exhaustive)
                if group == 0:
                    search.retry_leaders(votes, ranked, tallies)
                if not ran_out:
                    break
        return scores, sorted(search.hits(), key=lambda hit: -hit.matches)[:limit]

    def locate(self, row: int) -> tuple[InvertedFile, int]:
        """A row's file, and its number there."""
        part, own = self.numbering.place(row)
        return self.files[part], own


@dataclass
class _Search:
    """One query's search, with the rows that it has verified so far."""

    matcher: Matcher
    query: Features
    limit: int | None
    keep: Callable[[int], bool]
    is_match: Callable[[Candidate], bool]
    verified: dict[int, Verified] = field(default_factory=dict)

    def hits(self) -> list[Verified]:
        return [hit for hit in self.verified.values() if self.keep(hit.row)]

    def has_enough(self) -> bool:
        return self.limit is not None and len(self.hits()) >= self.limit

    def add_plain_copies(self, among: Mask | None) -> None:
        """Add the whole copies of a plain query, the closest first."""
        found = []
        for file, first in zip(self.matcher.files, self.matcher.numbering.firsts, strict=True):
            rows = plain.candidates(self.query, file)
            rows = rows if among is None else rows[among[first + rows]]
            extents = self.matcher.extents(first + rows)
            for place, distance, homography in plain.copies(self.query, file, rows, extents):
                found.append((distance, first + int(rows[place]), homography, extents[place]))
        kept = (each for each in sorted(found, key=lambda each: each[0]) if self.keep(each[1]))
        for _, row, homography, extent in islice(kept, self.limit):
            self.verified[row] = Verified.of(row, 0, homography, corners_of(extent))

    def verify_ranked(self, votes: Votes, ranked: Ints, exhaustive: bool) -> bool:
        """Verify rows, a shortlist at a time, until one has no late hit. True if the rows ran out first."""
        last_hit = -1
        for start in range(0, len(ranked), _SHORTLIST):
            rows = ranked[start : start + _SHORTLIST]
            aligned = self._verify(votes, rows)
            last_hit = max(
                [last_hit, *(at for at, row in enumerate(rows.tolist(), start) if row in self.verified)]
            )
            # Pictures that merely share a logo or a toolbar with the query may fill a shortlist, and hide a real hit.
            crowded = 2 * aligned > len(rows) and start - last_hit < _LONGEST_WITHOUT_HITS
            if not exhaustive or self.has_enough() or not (crowded or last_hit >= start + len(rows) // 2):
                return False
        return True

    def retry_leaders(self, votes: Votes, ranked: Ints, tallies: Floats) -> None:
        """Compare all the keypoints of the leading rows that have few votes, and verify those rows again."""
        usual = tallies[ranked[_SHORTLIST]] if len(ranked) > _SHORTLIST else 0
        leading = {row: votes.take(votes.rows == row) for row in ranked[:_RETRIED].tolist()}
        weak = [row for row, earlier in leading.items() if len(earlier.rows) < _ENOUGH_VOTES]
        verified = [row for row in leading if row in self.verified]

        def verify_again(rows: list[int]) -> None:
            for row in rows:
                more = voting.vote_again(self.query, *self.matcher.locate(row), leading[row])
                self._verify(more, np.array([row]), leading[row])

        promising = [row for row in weak if row == ranked[0] or tallies[row] > _STANDS_OUT * usual]
        verify_again([row for row in promising if row not in self.verified][:_SECOND_CHANCES])
        # Counts from few votes are too rough to put hits in order, so these are all counted in the same way.
        if len(self.verified) > 1 and any(row in self.verified for row in weak):
            verify_again(verified)

    def _verify(self, votes: Votes, rows: Ints, by_word: Votes | None = None) -> int:
        """Verify some rows, and count those that align well, verified or not.

        `by_word` are the votes that the inverted file gave, where `votes` holds others too.
        """
        extents, aligned = self.matcher.extents(rows), 0
        for place, alignment in geometry.align(self.query, votes, rows, extents):
            row, matches = int(rows[place]), len(alignment.points)
            file, own = self.matcher.locate(row)
            (thumbnail,) = features.thumbnails(file, np.array([own]))
            if by_word:
                alignment = alignment._replace(voters=np.unique(by_word.keypoints))
            candidate = Candidate(self.query, row, complex(extents[place]), thumbnail["luma"], alignment)
            if self.is_match(candidate):
                corners = verification.shared_area(candidate)
                self.verified[row] = Verified.of(row, matches, alignment.homography, corners)
            aligned += matches >= 2 * geometry.FEWEST
        return aligned


def _area(corners: Array) -> float:
    """A polygon's area, which is negative if its corners go anticlockwise on the screen."""
    return float((corners.conj() * np.roll(corners, -1)).imag.sum() / 2)
