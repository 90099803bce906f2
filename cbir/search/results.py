"""What searches return."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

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

    status: str
    """`current`; `changed` if the file has changed since it was indexed; or `out of reach`, as when unplugged."""
    matches: int
    """If `keypoints` verified the hit, the number of matching points."""
    row: int
    """Its row in the index, or -1."""
    tagged: bool
    """Whether its caption, keywords, people or path hold the words of the query."""
    poor: bool
    """Whether no picture fits the query's words well, so that this is merely among the nearest."""

    def __new__(
        cls,
        path: str,
        distance: float,
        status: str = "current",
        matches: int = 0,
        row: int = -1,
        tagged: bool = False,
        poor: bool = False,
    ) -> Self:
        hit = tuple.__new__(cls, (path, distance))
        hit.status, hit.matches, hit.row, hit.tagged, hit.poor = status, matches, row, tagged, poor
        return hit

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    __replace__ = _replace

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> Self:  # type: ignore[override]
        return cls(*iterable, **vars(iterable) if isinstance(iterable, Hit) else {})

    @property
    def note(self) -> str:
        """What is unusual about the hit, in a few words, or ""."""
        notes = (
            [f"{self.matches} matches"] * bool(self.matches)
            + ["tagged"] * self.tagged
            + ["poor fit"] * self.poor
        )
        return ", ".join(notes + [self.status] * (self.status != "current"))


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


class Answer(NamedTuple):
    """A query with its hits, as reports show it."""

    query: str
    hits: list[Hit]
    method: str = ""
    image: ImageLike | None = None
    """What to draw for the query."""
    arguments: tuple[str, ...] = ()
    """The arguments of `cbir query` that repeat the search. With them, a page has ticks for relevance feedback."""
