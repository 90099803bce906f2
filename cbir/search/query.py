"""Queries: what a user asks, the kinds of example that it is made of, and their encoding as vectors."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbir.arrays import Array, Floats, Ints, Mask, Vector
from cbir.errors import ImageError, UsageError
from cbir.images.decode import ImageLike, load_sizes
from cbir.metrics import LARGEST
from cbir.search.collection import Collection
from cbir.search.results import Hit

if TYPE_CHECKING:
    from cbir.images.selection import Point, Region
    from cbir.keypoints.features import Features
    from cbir.search.matching import KeypointTerm

ExampleLike = ImageLike | Hit | int
"""An image, a 1-D vector, a hit, or a row of the index."""

_REPULSION = 0.5  # How far unliked examples push the query, against a pull of 1 from the liked.
_WORDS_PULL = 1.0  # How much words that refine a picture count, against 1 for the picture.
_WORDS_PUSH = 0.5  # How much unwanted words count.
_DRAWING_SIZE = 512

_log = logging.getLogger("cbir")


class Query(NamedTuple):
    """What to search for. Places are pixels of the full-size, upright picture, or percentages such as `"25%"`."""

    image: ExampleLike | None = None
    region: "Region | None" = None
    """Search with this part of the image: x, y, width, height."""
    mask: ImageLike | None = None
    """Search with the part of the image where this is white or, if it is cut out by transparency, opaque."""
    at: "Point | None" = None
    """Compare only the colour at this point, and its neighbouring buckets."""
    color: str | None = None
    """Search by colours instead of an image, such as `#c33:60,navy:40` or `skyblue@top,green@bottom`."""
    like: ExampleLike | Iterable[ExampleLike] = ()
    unlike: ExampleLike | Iterable[ExampleLike] = ()
    text: str | None = None
    """Search by these words. Beside an image or liked examples, the words refine the search."""
    not_text: str | Sequence[str] = ()
    """Steer away from these words, or from each of several phrases."""

    @property
    def phrases(self) -> list[str]:
        """The wanted words, if there are any, and then each unwanted phrase."""
        return [] if self.text is None and not self.not_text else several(self.text) + several(self.not_text)

    def subject(self) -> "Example | None":
        """The example that the query starts from, before any feedback."""
        if self.image is not None and self.color is not None:
            raise UsageError("search by an image or by colours, not both; --like adds an image to colours")
        if self.color is not None and self.phrases:
            raise UsageError("search by words or by colours, not both; the words may name the colours")
        if self.region is not None or self.mask is not None or self.at is not None:
            if self.image is None:
                raise UsageError("a region, mask or point needs an image")
            return RegionExample(_path_or_row(self.image), self.region, self.mask, self.at)
        if self.color is not None:
            return ColorExample(self.color)
        if self.image is not None:
            return as_example(self.image)
        return None if self.text is None or several(self.like) else TextExample(self.text)

    def drawing(self) -> ImageLike | None:
        """The picture that a report shows for this query, if it has one."""
        if self.text is not None and self.image is None:
            return None
        examples = [self.subject(), *map(as_example, several(self.like)[:1])]
        return next((example.drawing() for example in examples if example), None)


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
    keypoint_scores: Vector | None = None
    """(N,) `KeypointTerm.scores`, the best of any liked example, if the method and the query have keypoints."""

    def matches(self, rows: Sequence[int] | Ints) -> Ints:
        """How many keypoints of each of these rows match the query's, or a negative number if it is not verified."""
        if self.keypoint_scores is None:
            return np.full(len(rows), -1)
        from cbir.search.matching import VERIFIED

        return np.asarray(np.floor(self.keypoint_scores[rows] - VERIFIED), np.intp)


@dataclass
class Encoding:
    """One example, encoded. The fields are those of `EncodedQuery`, with a (D,) vector for each descriptor."""

    vectors: dict[str, Vector]
    own_rows: list[int] = field(default_factory=list)
    focus: dict[str, Mask] = field(default_factory=dict)
    stored: bool = False
    """Whether an image was taken from the index instead of being decoded."""


class Example(ABC):
    """One thing to search by. Each kind of query is a subclass."""

    @abstractmethod
    def encode(self, encoder: "QueryEncoder") -> Encoding: ...

    def keypoints(self, term: "KeypointTerm", encoding: Encoding) -> "Features | None":
        """The local features of this example, if it is a picture."""
        return None

    def drawing(self) -> ImageLike | None:
        """The picture that stands for this example in a report."""
        return None


@dataclass
class RowExample(Example):
    """A row of the index, by its stored vectors."""

    row: int

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        rows, vectors = encoder.rows_of(self.row), encoder.collection.vectors
        return Encoding({name: vectors(name, [self.row])[0] for name in encoder.names}, rows)

    def keypoints(self, term: "KeypointTerm", encoding: Encoding) -> "Features":
        return term.encode(self.row)


@dataclass
class ImageExample(Example):
    """A whole picture. An indexed file that has not changed is not decoded again."""

    image: ImageLike

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        rows, collection = encoder.rows_of(self.image), encoder.collection
        if rows and collection.is_current(rows[0]):
            return Encoding(RowExample(rows[0]).encode(encoder).vectors, rows, stored=True)
        if encoder.holds_vectors(self.image):
            raise UsageError("that array holds vectors, not pixels; give one of them, or all to search_many")
        ahead = encoder.described_ahead.pop(self.image, None) if isinstance(self.image, str) else None
        return Encoding(ahead or encoder.finish([encoder.start(self.image)])[0], rows)

    def keypoints(self, term: "KeypointTerm", encoding: Encoding) -> "Features":
        return term.encode(encoding.own_rows[0] if encoding.stored else self.image)

    def drawing(self) -> ImageLike:
        return self.image


@dataclass
class VectorExample(Example):
    """A (D,) vector of the method's one descriptor."""

    vector: Array

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        (vector,) = encoder.checked(self.vector[None])
        return Encoding({encoder.names[0]: vector})


@dataclass
class RegionExample(Example):
    """Part of a picture: a box, a mask, or the colour at a point."""

    image: ImageLike | int
    region: "Region | None"
    mask: ImageLike | None
    at: "Point | None"

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        from cbir.images.selection import Selection, colored_like

        collection, encoding = encoder.collection, Encoding({}, encoder.rows_of(self.image))
        source = os.fsdecode(collection.path(self.image)) if isinstance(self.image, int) else self.image
        selection = Selection(source, self.region, self.mask)
        for name in encoder.names:
            descriptor = collection.describer(name)
            picture = selection.picture(collection.descriptors[name].size)
            if self.at is not None:
                x, y = selection.point(self.at, picture)
                if descriptor.family.focus:
                    dimensions = descriptor.family.focus(picture, x, y, **descriptor.options)
                    encoding.focus[name] = np.isin(np.arange(descriptor.dimensions), dimensions)
                else:
                    picture = colored_like(picture, x, y)
            encoding.vectors[name] = descriptor(picture)
        return encoding

    def keypoints(self, term: "KeypointTerm", encoding: Encoding) -> "Features | None":
        return term.encode(self.image, self.region, self.mask) if self.at is None else None

    def drawing(self) -> ImageLike | None:
        from cbir.images.selection import Selection

        if isinstance(self.image, int):
            return None
        return Selection(self.image, self.region, self.mask).picture(_DRAWING_SIZE).image


@dataclass
class ColorExample(Example):
    """Colours, with their shares and places."""

    colors: str

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        from cbir.search.colors import color_vector, read_colors

        swatches, describer = read_colors(self.colors), encoder.collection.describer
        return Encoding({name: color_vector(swatches, describer(name)) for name in encoder.names})

    def drawing(self) -> ImageLike:
        from cbir.search.colors import paint, read_colors

        return paint(read_colors(self.colors)).image


@dataclass
class TextExample(Example):
    """A description in words, for descriptors that map pictures and texts into one space."""

    text: str

    def encode(self, encoder: "QueryEncoder") -> Encoding:
        if wordless := [name for name in encoder.names if name not in encoder.text_vectors]:
            raise UsageError(
                f"{wordless[0]} cannot search by words alone; leave it out of the method, or add an image"
            )
        return Encoding({name: vectors[self.text] for name, vectors in encoder.text_vectors.items()})


def as_example(given: ExampleLike) -> Example:
    """The kind of example that a Python value stands for."""
    value = _path_or_row(given)
    if isinstance(value, int):
        return RowExample(value)
    if isinstance(value, np.ndarray | list) and np.ndim(value) == 1:
        return VectorExample(np.asarray(value))
    return ImageExample(value)


def several(given: Any) -> list[Any]:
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


class QueryEncoder:
    """Encodes queries with the descriptors called `names`, exactly as the collection's rows were encoded.

    The words of all the `queries` that it is made for are encoded at once, which is faster than one by one.
    """

    def __init__(
        self,
        collection: Collection,
        names: Sequence[str],
        queries: Sequence[Query] = (),
        keypoints: "KeypointTerm | None" = None,
    ) -> None:
        self.collection, self.names, self._keypoints = collection, names, keypoints
        self.text_vectors: dict[str, dict[str, Vector]] = {}
        """For each descriptor that reads text, the (D,) vector of each phrase."""
        self.described_ahead: dict[str, dict[str, Vector]] = {}
        """The vectors that `describe_ahead` has made, by path, until they are used."""
        if phrases := [phrase for query in queries for phrase in query.phrases]:
            self._encode_phrases(phrases)

    def encode(self, query: Query, include_self: bool = False, allowed: Mask | None = None) -> EncodedQuery:
        """A query as vectors. Its keypoints are matched at once, against the `allowed` rows or else all."""
        subject = query.subject()
        liked = ([subject] if subject else []) + self._examples(query.like)
        if not liked:
            raise UsageError("give an image, words, colours or a liked example to search by")
        unliked = self._examples(query.unlike)
        encodings = [example.encode(self) for example in liked + unliked]
        vectors = {name: np.array([encoding.vectors[name] for encoding in encodings]) for name in self.names}
        if query.phrases:
            for name in self.text_vectors:
                self._add_words(name, vectors[name], query, words_only=isinstance(subject, TextExample))
        own_rows = [] if include_self else [row for encoding in encodings for row in encoding.own_rows]
        encoded = EncodedQuery(
            vectors, rocchio_weights(len(liked), len(unliked)), own_rows, encodings[0].focus
        )
        if (term := self._keypoints) is None:
            return encoded
        candidates = np.ones(len(self.collection), bool) if allowed is None else allowed.copy()
        candidates[own_rows] = False
        features = (example.keypoints(term, each) for example, each in zip(liked, encodings, strict=False))
        if scores := [term.scores(each, candidates) for each in features if each is not None]:
            return encoded._replace(keypoint_scores=np.max(scores, axis=0))
        if not self.names:
            raise UsageError("keypoints search by pictures, not by colours; choose another method with -d")
        return encoded

    def describe_ahead(self, queries: Sequence[Query]) -> None:
        """Describe together the whole pictures, from outside the index, that these queries name. That is faster."""
        started = {}
        for query in queries:
            is_whole = query.region is None and query.mask is None and query.at is None
            if is_whole and isinstance(path := query.image, str) and not self.rows_of(path):
                with suppress(ImageError):  # It is reported when its query is encoded.
                    started[path] = self.start(path)
        if started:
            self.described_ahead.update(zip(started, self.finish(list(started.values())), strict=True))

    def start(self, image: ImageLike) -> dict[str, Array]:
        """Decode a picture, and do each descriptor's work on it alone."""
        describers = {name: self.collection.describer(name) for name in self.names}
        sizes = {name: self.collection.descriptors[name].size for name in self.names}
        pictures = load_sizes(image, sizes.values()).pictures if sizes else {}
        return {name: describers[name].start(pictures[size]) for name, size in sizes.items()}

    def finish(self, started: Sequence[dict[str, Array]]) -> list[dict[str, Vector]]:
        """The vectors of some started pictures."""
        vectors = {
            name: self.collection.describer(name).finish([each[name] for each in started])
            for name in self.names
        }
        return [{name: vectors[name][at] for name in self.names} for at in range(len(started))]

    def rows_of(self, image: ImageLike | int) -> list[int]:
        """The rows that hold this very file."""
        if isinstance(image, int):
            if not 0 <= image < len(self.collection):
                raise UsageError(f"there is no row {image} in an index of {len(self.collection)}")
            return self.collection.same_path(image)
        return self.collection.rows_of(image) if isinstance(image, str | os.PathLike) else []

    def checked(self, vectors: Array) -> Floats:
        """A user's (Q, D) vectors as float32, provided that they fit the method's one descriptor."""
        if len(self.names) != 1:
            raise UsageError(
                "a vector belongs to one descriptor, so it cannot be the query of a fused method or of keypoints"
            )
        (name,), length = self.names, vectors.shape[1]
        if (
            length != (wanted := self.collection.dimensions(name))
            or vectors.dtype.kind not in "buif"
            or not -LARGEST < float(vectors.min(initial=0)) <= float(vectors.max(initial=0)) < LARGEST
        ):
            raise UsageError(f"a {name} query must be {wanted} finite numbers, and these {length} are not")
        return vectors.astype(np.float32, copy=False)

    def holds_vectors(self, array: object) -> bool:
        """Whether a 2-D array is a stack of vectors rather than a grey picture, whose floats run from 0 to 1."""
        if not (isinstance(array, np.ndarray) and array.ndim == 2 and array.size and array.dtype.kind == "f"):
            return False
        for name in self.names:
            if array.shape[1] == self.collection.dimensions(name):
                if len(array) == 1 or array.min() < 0 or array.max() > 1:
                    return True
                # Either could have this shape and range, so it must also resemble the stored vectors.
                energy = np.square(array, dtype=float).sum(axis=1).max()
                stored = self.collection.matrices(name)
                return any(not each.signed and energy <= 2 * each.sums[1].max(initial=0) for each in stored)
        return False

    def _examples(self, given: ExampleLike | Iterable[ExampleLike]) -> list[Example]:
        if isinstance(given, np.ndarray) and self.holds_vectors(given):
            return list(map(VectorExample, given))
        return list(map(as_example, several(given)))

    def _encode_phrases(self, phrases: list[str]) -> None:
        if not all(isinstance(phrase, str) and phrase.strip() for phrase in phrases):
            raise UsageError("give some words to search by; a description cannot be empty")
        phrases = list(dict.fromkeys(phrases))
        for name in filter(self.collection.reads_text, self.names):
            descriptor = self.collection.describer(name)
            self.text_vectors[name] = dict(zip(phrases, descriptor.describe_texts(phrases), strict=True))
            for notice in descriptor.text_notices(phrases):
                _log.warning(notice)
        if not self.text_vectors:
            reader = self.collection.text_descriptor()
            raise UsageError(f"this method cannot search by words; use -d {reader}")

    def _add_words(self, name: str, examples: Floats, query: Query, *, words_only: bool) -> None:
        """Move a query's (E, D) examples, in place, towards its words and away from its unwanted ones.

        Texts and pictures lie apart in a joint space (Liang et al., "Mind the gap", 2022), and similarities
        to a text vary several times less than those to a picture. In a plain sum the picture would decide
        alone. So each vector is scaled until its similarities to the collection vary as much as the first
        example's. The examples' weights sum to 1, so moving each of them moves the query just as far.
        """
        unwanted, vectors = several(query.not_text), self.text_vectors[name]
        if words_only and len(examples) == 1 and not unwanted:
            return
        sample = self.collection.sample(name)
        spread = (sample @ examples[0]).std()

        def scaled(vector: Vector) -> Vector:
            own_spread = (sample @ vector).std()
            return vector * (spread / own_spread) if spread and own_spread else vector

        if words_only:
            for unliked in examples[1:]:
                unliked[:] = scaled(unliked)
        elif query.text is not None:
            examples += _WORDS_PULL * scaled(vectors[query.text])
        for phrase in unwanted:
            examples -= _WORDS_PUSH * scaled(vectors[phrase])


def rocchio_weights(liked: int, unliked: int) -> Vector:
    """Weights that move a query to the mean of its liked examples, and away from the mean of the unliked.

    Rocchio, "Relevance feedback in information retrieval" (1971). The query itself counts as a liked example,
    and the push grows with the share of unliked ones. Returns (liked + unliked,) weights that sum to 1.
    """
    push = _REPULSION * unliked / (liked + unliked)
    return np.array([(1 + push) / liked] * liked + [-push / max(unliked, 1)] * unliked)
