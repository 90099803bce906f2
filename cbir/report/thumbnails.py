"""Small pictures for reports, and how many of them a report shows."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from PIL import Image

from cbir import threads
from cbir.errors import ImageError
from cbir.images.decode import ImageLike, load
from cbir.search.results import Answer

T = TypeVar("T")


class Thumbnails(Generic[T]):
    """Each source decoded once, on threads, and kept only in the form that `finish` gives it."""

    def __init__(
        self, sources: Iterable[ImageLike | None], size: int, finish: Callable[[Image.Image], T]
    ) -> None:
        def make(source: ImageLike) -> T | None:
            try:
                image = load(source, size).image
            except ImageError:
                return None
            image.info = {}  # Reports get passed on, so a photo's comments and position stay out of them.
            return finish(image)

        distinct = {_key(source): source for source in sources if source is not None}
        self._made = dict(zip(distinct, threads.spread(make, list(distinct.values())), strict=True))

    def get(self, source: ImageLike | None) -> T | None:
        """The thumbnail, or None where there is no picture or it could not be read."""
        return None if source is None else self._made[_key(source)]


def pictures_of(answers: Iterable[Answer]) -> list[ImageLike | None]:
    return [source for answer in answers for source in [answer.image, *(hit.path for hit in answer.hits)]]


def first_answers(answers: Sequence[Answer], limit: int) -> tuple[list[Answer], str]:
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


def _key(source: ImageLike) -> str | int:
    return os.path.realpath(source) if isinstance(source, str | os.PathLike) else id(source)
