"""Queries: what a user asks, the kinds of example that it is made of, and what it is encoded as."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbir.arrays import Array, Floats, Mask, Vector
from cbir.errors import UsageError
from cbir.images.decode import ImageLike
from cbir.search.results import Hit

if TYPE_CHECKING:
    from cbir.images.selection import Point, Region

ExampleLike = ImageLike | Hit | int
"""An image, a 1-D vector, a hit, or a row of the index."""

_DRAWING_SIZE = 512


class Part(NamedTuple):
    """A picture or a row of the index: the whole of it, a box, or the pixels of a mask."""

    image: ImageLike | int
    region: "Region | None" = None
    mask: ImageLike | None = None

    @property
    def is_whole(self) -> bool:
        return self.region is None and self.mask is None


class ColorAt(NamedTuple):
    """The colour at a point of a picture."""

    part: Part
    at: "Point"


class Blobs(NamedTuple):
    """Some of a picture's Blobworld regions."""

    image: ImageLike | int
    choice: str | int


class Colors(NamedTuple):
    """Colours, with their shares and places."""

    text: str
    relative: bool = False


class Words(NamedTuple):
    """A description, for descriptors that map pictures and texts into one space."""

    text: str


class Numbers(NamedTuple):
    """A (D,) vector of the method's one descriptor."""

    vector: Array


Example = Part | ColorAt | Blobs | Colors | Words | Numbers
"""One thing to search by."""


class Query(NamedTuple):
    """What to search for. Places are pixels of the full-size, upright picture, or percentages such as `"25%"`."""

    image: ExampleLike | None = None
    region: "Region | None" = None
    """Search with this part of the image, as though it were the whole: x, y, width, height."""
    mask: ImageLike | None = None
    """Search with the part of the image where this is white or, if it is cut out by transparency, opaque.

    It may be a scaled copy of the image's shape. Histograms and moments count only its pixels. Other descriptors
    see its bounding box, with the mean colour outside the shape.
    """
    at: "Point | None" = None
    """Compare only the colour at this point, and its neighbouring buckets.

    A descriptor that has no colour buckets searches with the pixels of that colour as a mask.
    """
    color: str | None = None
    """Search by colours instead of an image, such as `#c33:60,navy:40` or `skyblue@top,green@bottom`."""
    like: ExampleLike | Iterable[ExampleLike] = ()
    unlike: ExampleLike | Iterable[ExampleLike] = ()
    text: str | None = None
    """Search by these words. Beside an image or liked examples, the words refine the search."""
    not_text: str | Sequence[str] = ()
    """Steer away from these words, or from each of several phrases."""
    blobs: str | int | None = None
    """Search with these regions of the image, numbered as by `cbir.segment`: `2`, or `"1 and (2 or 3)"`."""
    relative: bool = False
    """Find the places of `color` anywhere in a picture, provided that they keep their order."""

    @property
    def phrases(self) -> list[str]:
        """The wanted words, if there are any, and then each unwanted phrase."""
        return (
            []
            if self.text is None and not self.not_text
            else as_examples(self.text) + as_examples(self.not_text)
        )

    @property
    def is_words(self) -> bool:
        """Whether it starts from words, and not from a picture that words refine."""
        return self.text is not None and isinstance(self.subject(), Words)

    def subject(self) -> Example | None:
        """The example that the query starts from, before any feedback."""
        if self.image is not None and self.color is not None:
            raise UsageError("search by an image or by colours, not both; --like adds an image to colours")
        if self.color is not None and self.phrases:
            raise UsageError("search by words or by colours, not both; the words may name the colours")
        if self.relative and self.color is None:
            raise UsageError("a relative search needs colours in places, such as 'red@left,blue@right'")
        is_selection = self.region is not None or self.mask is not None or self.at is not None
        if self.blobs is not None:
            if self.image is None or is_selection:
                raise UsageError("blobs are chosen from a whole image, without a region, mask or point")
            return Blobs(_path_or_row(self.image), self.blobs)
        if is_selection:
            if self.image is None:
                raise UsageError("a region, mask or point needs an image")
            part = Part(_path_or_row(self.image), self.region, self.mask)
            return part if self.at is None else ColorAt(part, self.at)
        if self.color is not None:
            return Colors(self.color, self.relative)
        if self.image is not None:
            return as_example(self.image)
        return None if self.text is None or as_examples(self.like) else Words(self.text)

    def drawing(self) -> ImageLike | None:
        """The picture that a report shows for this query, if it has one."""
        if self.text is not None and self.image is None:
            return None
        example = self.subject() or next(map(as_example, as_examples(self.like)), None)
        if isinstance(example, Colors):
            from cbir.search.colors import paint, read_colors

            return paint(read_colors(example.text)).image
        if isinstance(example, Blobs) and not isinstance(example.image, int):
            from cbir.search.blobs import chosen_only

            return chosen_only(example.image, example.choice, _DRAWING_SIZE)
        part = example.part if isinstance(example, ColorAt) else example
        if not isinstance(part, Part) or isinstance(part.image, int):
            return None
        if part.is_whole:
            return part.image
        from cbir.images.selection import Selection

        return Selection(part.image, part.region, part.mask).picture(_DRAWING_SIZE).image


class EncodedQuery(NamedTuple):
    """A query as E weighted examples."""

    vectors: dict[str, Floats]
    """For each descriptor, the (E, D) examples."""
    weights: Vector
    """(E,), summing to 1. Those of unliked examples are negative."""
    own_rows: list[int]
    """The rows of the examples that are in the index, which are left out of the results."""
    focus: dict[str, Mask]
    """For a query by a point: the only dimensions of each descriptor to compare."""
    pictures: Sequence[Part] = ()
    """The liked examples that are pictures, whose keypoints can be matched."""
    votes: Vector | None = None
    """(N,): how far shared keypoints bring each row closer, in standard deviations of the distances."""
    matches: Mapping[int, int] = MappingProxyType({})
    """The rows that keypoints have verified, each with its number of matching points."""


def as_example(given: ExampleLike) -> Example:
    """The kind of example that a Python value stands for."""
    value = _path_or_row(given)
    is_vector = isinstance(value, np.ndarray | list) and np.ndim(value) == 1
    return Numbers(np.asarray(value)) if is_vector else Part(value)


def as_examples(given: Any) -> list[Any]:
    """A list of examples, from an argument that takes one or many. A 1-D array of integers lists rows."""
    if isinstance(given, np.ndarray):
        many = given.ndim == 4 or (given.ndim == 1 and given.dtype.kind != "f")
        return list(given) if many else [given]
    if isinstance(given, str | bytes | Hit | Query) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def _path_or_row(given: ExampleLike) -> ImageLike | int:
    if isinstance(given, Hit):
        return given.path
    return int(given) if isinstance(given, np.integer) else given
