"""What searches return."""

from typing import NamedTuple

from cbir.images.decode import ImageLike


class Hit(NamedTuple):
    """An indexed image and its distance from the query. The path opens from the current folder."""

    path: str
    distance: float


class Answer(NamedTuple):
    """A query with its hits, as reports show it."""

    query: str
    hits: list[Hit]
    method: str = ""
    image: ImageLike | None = None
    """What to draw for the query."""
    arguments: tuple[str, ...] = ()
    """The arguments of `cbir query` that ask it again."""


class Copy(NamedTuple):
    """One of a group of duplicates. `distance` and `identical` (byte for byte) compare it with the best."""

    path: str
    width: int
    height: int
    bytes: int
    distance: float
    identical: bool


class Group(NamedTuple):
    """Copies of one photo, the best first."""

    copies: list[Copy]

    @property
    def paths(self) -> list[str]:
        return [copy.path for copy in self.copies]
