"""What searches return."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.images.decode import ImageLike


class _PathAndDistance(NamedTuple):
    path: str
    distance: float


class Hit(_PathAndDistance):
    """An indexed image and its distance from the query. The path opens from the current folder.

    A hit unpacks and compares as the pair `(path, distance)`. The attributes below are not part of the pair.
    """

    status = "current"
    """`changed` if the file has changed since it was indexed; `out of reach` if, say, its drive is unplugged."""
    matches = 0
    """If `keypoints` verified the hit, the number of matching points."""

    @property
    def note(self) -> str:
        """The status and the matches in a few words, or "" for an ordinary hit."""
        notes = [f"{self.matches} matches"] * bool(self.matches) + [self.status] * (self.status != "current")
        return ", ".join(notes)


class Neighbors(NamedTuple):
    """The nearest rows to Q queries, nearest first. Places that no row fills hold -1 and infinity."""

    rows: Ints
    """(Q, k) row numbers, which index `Index.paths`."""
    distances: Floats
    """(Q, k) float32."""

    @classmethod
    def of(cls, found: Sequence[tuple[Ints, Floats]], k: int) -> "Neighbors":
        """The arrays that hold each query's rows and distances."""
        neighbors = cls(np.full((len(found), k), -1, np.intp), np.full((len(found), k), np.inf, np.float32))
        for at, (rows, distances) in enumerate(found):
            neighbors.rows[at, : len(rows)], neighbors.distances[at, : len(rows)] = rows, distances
        return neighbors

    def padded(self, k: int) -> "Neighbors":
        """The same neighbours, with k places for each query."""
        if not (missing := k - self.rows.shape[1]):
            return self
        margins = (0, 0), (0, missing)
        return Neighbors(
            np.pad(self.rows, margins, constant_values=-1),
            np.pad(self.distances, margins, constant_values=np.inf),
        )

    def unpadded(self) -> list[tuple[Ints, Floats]]:
        """Each query's rows and distances, without the unfilled places."""
        found = list(zip(self.rows, self.distances, strict=True))
        if self.rows.size and self.rows[:, -1].min() < 0:
            return [(rows[rows >= 0], distances[rows >= 0]) for rows, distances in found]
        return found


class Answer(NamedTuple):
    """A query with its hits, as reports show it."""

    query: str
    hits: list[Hit]
    method: str = ""
    image: ImageLike | None = None
    """What to draw for the query."""
    arguments: tuple[str, ...] = ()
    """The arguments of `cbir query` that ask it again."""
