"""Small pictures for reports, and how many of them a report shows."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from PIL import Image

from cbir import threads
from cbir.errors import ImageError
from cbir.images.decode import ImageLike, load_sizes
from cbir.report import outlines
from cbir.report.outlines import Outlined
from cbir.search.results import Answer

if TYPE_CHECKING:
    from cbir.search.matching import MatchAnswer

T = TypeVar("T")
A = TypeVar("A", Answer, "MatchAnswer")
Source = ImageLike | Outlined
Details = Callable[[str], str] | None
"""Gives extra caption text for the picture at a path, such as the columns that the user has asked for."""


class Tile(NamedTuple):
    """A query or a hit, as a report shows it."""

    source: Source | None
    name: str
    figure: str = ""
    """Its distance, or its number of matching points."""
    note: str = ""

    def notes(self, details: Details) -> list[str]:
        return [text for text in (self.note, details and details(self.name)) if text]


class Thumbnails(Generic[T]):
    """Small copies of pictures, decoded on threads. Only what `finish` makes of each is kept."""

    def __init__(
        self, sources: Iterable[Source | None], size: int, finish: Callable[[Image.Image], T]
    ) -> None:
        def make(source: Source) -> T | None:
            try:
                decoded = load_sizes(source.source if isinstance(source, Outlined) else source, [size])
            except ImageError:
                return None
            image = decoded.pictures[size].image
            if isinstance(source, Outlined):
                image = outlines.draw(source, fitted(image, (size, size)), decoded.full_size)
            image.info = {}  # Reports get passed on, so a photo's comments and position stay out of them.
            return finish(image)

        distinct = {_key(source): source for source in sources if source is not None}
        self._made = dict(zip(distinct, threads.parallel_map(make, list(distinct.values())), strict=True))

    def get(self, source: Source | None) -> T | None:
        """The thumbnail, or None where there is no picture or it could not be read."""
        return None if source is None else self._made[_key(source)]


def pictures_of(answers: Iterable[Answer]) -> list[ImageLike | None]:
    return [source for answer in answers for source in [answer.image, *(hit.path for hit in answer.hits)]]


def tiles_of(answer: "Answer | MatchAnswer") -> list[Tile]:
    """The query and then its hits. Those of `match` have their shared areas outlined."""
    if isinstance(answer, Answer):
        hits = [Tile(hit.path, hit.path, f"{hit.distance:.4f}", hit.note) for hit in answer.hits]
        return [Tile(answer.image, answer.query), *hits]
    areas = tuple((rank, hit.query_outline) for rank, hit in enumerate(answer.hits, 1))
    tiles = [Tile(Outlined(answer.image, areas) if areas else answer.image, answer.query)]
    for rank, hit in enumerate(answer.hits, 1):
        # The outline of a file that has changed belongs to the picture that it held before.
        source = hit.path if hit.status == "changed" else Outlined(hit.path, ((rank, hit.outline),))
        tiles.append(Tile(source, hit.path, f"{hit.matches} points" if hit.matches else "whole", hit.note))
    return tiles


def first_answers(answers: Sequence[A], limit: int) -> tuple[list[A], str]:
    """The leading answers that fit in `limit` pictures, and a sentence on what is left out, if anything."""
    kept = kept_counts([1 + len(answer.hits) for answer in answers], limit)
    shown = [
        answer._replace(hits=answer.hits[: count - 1]) for answer, count in zip(answers, kept, strict=False)
    ]
    parts = [
        ("queries", len(shown), len(answers)),
        ("results", sum(kept) - len(kept), sum(len(answer.hits) for answer in answers)),
    ]
    return shown, left_out(parts, limit)


def kept_counts(sizes: Iterable[int], limit: int) -> list[int]:
    """How many pictures each leading section keeps. Sections stay whole, unless the first is too large."""
    kept: list[int] = []
    for size in sizes:
        if size > limit:
            return kept or [limit]
        kept.append(size)
        limit -= size
    return kept


def left_out(parts: Iterable[tuple[str, int, int]], limit: int) -> str:
    """A sentence on each `(noun, shown, total)` that was cut short, or nothing."""
    cuts = [f"{shown:,} of {total:,} {noun}" for noun, shown, total in parts if shown < total]
    return f"Showing the first {' and '.join(cuts)}: the limit is {limit:,} pictures." if cuts else ""


def fitted(image: Image.Image, box: tuple[int, int]) -> Image.Image:
    """The image as large as fits in `box`, and never less than a pixel across."""
    scale = min(box[0] / image.width, box[1] / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _key(source: Source) -> object:
    if isinstance(source, Outlined):
        return _key(source.source), source.areas
    return os.path.realpath(source) if isinstance(source, str | os.PathLike) else id(source)
