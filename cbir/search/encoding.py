"""Encoding queries as vectors, exactly as the collection's rows were encoded."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cbir import threads
from cbir.arrays import Array, Floats, Mask, Vector
from cbir.errors import CbirError, ImageError, UsageError
from cbir.images.decode import ImageLike
from cbir.metrics import LARGEST
from cbir.paths import shown_one
from cbir.search.collection import KEYPOINTS, Collection
from cbir.search.query import (
    Blobs,
    ColorAt,
    Colors,
    EncodedQuery,
    Example,
    ExampleLike,
    Numbers,
    Part,
    Query,
    Words,
    as_example,
    as_examples,
)

_REPULSION = 0.5  # How far unliked examples push the query, against a pull of 1 from the liked.
_WORDS_PULL = 1.0  # How much words that refine a picture count, against 1 for the picture.
_WORDS_PUSH = 0.5  # How much unwanted words count.

_log = logging.getLogger("cbir")


class NoVector(ImageError):
    """An indexed image cannot serve as a query. Like an unreadable one, it does not stop the other queries."""

    def __str__(self) -> str:
        return f"cannot search by {self.name}: {self.reason}"


@dataclass
class _Encoding:
    """One example, encoded. The fields are those of `EncodedQuery`, with a (D,) vector for each descriptor."""

    vectors: dict[str, Vector]
    own_rows: list[int] = field(default_factory=list)
    picture: Part | None = None
    focus: dict[str, Mask] = field(default_factory=dict)


class QueryEncoder:
    """Encodes queries with the descriptors called `names`.

    The words of all the `queries` that it is made for are encoded at once, which is faster than one by one.
    """

    def __init__(self, collection: Collection, names: Sequence[str], queries: Sequence[Query] = ()) -> None:
        self.collection, self.names = collection, names
        self.text_vectors: dict[str, dict[str, Vector]] = {}
        """For each descriptor that reads text, the (D,) vector of each phrase."""
        self._described_ahead: dict[str, dict[str, Vector]] = {}
        if phrases := [phrase for query in queries for phrase in query.phrases]:
            self._encode_phrases(phrases)

    def encode_all(self, queries: Sequence[Query], include_self: bool) -> list[EncodedQuery | ImageError]:
        """Each query as vectors, or the reason why one of its images cannot be read."""

        def encode(query: Query) -> EncodedQuery | ImageError:
            try:
                return self.encode(query, include_self)
            except ImageError as error:
                return error

        def encode_block(block: slice) -> list[EncodedQuery | ImageError]:
            self._describe_ahead(queries[block])
            return [*map(encode, queries[block])]

        if len(queries) == 1:
            return [*map(encode, queries)]
        blocks = threads.slices(len(queries), min(16, -(-len(queries) // threads.count())))
        return [query for block in threads.parallel_map(encode_block, blocks) for query in block]

    def encode(self, query: Query, include_self: bool = False) -> EncodedQuery:
        subject = query.subject()
        liked = ([subject] if subject else []) + self._examples(query.like)
        if not liked:
            raise UsageError("give an image, words, colours or a liked example to search by")
        unliked = self._examples(query.unlike)
        encodings = [self._encode_example(example) for example in liked + unliked]
        vectors = {name: np.array([encoding.vectors[name] for encoding in encodings]) for name in self.names}
        if query.phrases:
            for name in self.text_vectors:
                self._add_words(name, vectors[name], query, words_only=isinstance(subject, Words))
        own_rows = [] if include_self else [row for encoding in encodings for row in encoding.own_rows]
        pictures = [encoding.picture for encoding in encodings[: len(liked)] if encoding.picture]
        return EncodedQuery(
            vectors, rocchio_weights(len(liked), len(unliked)), own_rows, encodings[0].focus, pictures
        )

    def _encode_example(self, example: Example) -> _Encoding:
        match example:
            case Part(image) if example.is_whole:
                return self._whole(image)
            case Part() | ColorAt():
                return self._selected(example)
            case Blobs():
                return self._blobs(example)
            case Numbers(vector):
                checked = self.checked(vector[None])[0]
                return _Encoding({self.names[0]: checked})
            case Colors(text, relative):
                from cbir.search.colors import color_vector, read_colors

                swatches, descriptor = read_colors(text), self.collection.descriptor
                adding = partial(self.collection.command, "index", "-d")
                return _Encoding(
                    {
                        name: color_vector(swatches, descriptor(name), relative, adding=adding)
                        for name in self.names
                    }
                )
            case Words(text):
                if wordless := [name for name in self.names if name not in self.text_vectors]:
                    raise UsageError(
                        f"{wordless[0]} cannot search by words alone; leave it out of the method, or add an image"
                    )
                return _Encoding({name: vectors[text] for name, vectors in self.text_vectors.items()})

    def _whole(self, image: ImageLike | int) -> _Encoding:
        """A whole picture. An indexed file that has not changed is not decoded again."""
        rows, collection = self.rows_of(image), self.collection
        if not (rows and (isinstance(image, int) or collection.is_current(rows[0]))):
            assert not isinstance(image, int)
            infos = map(collection.descriptors.__getitem__, self.names)
            if isinstance(image, str | os.PathLike) and (
                info := next((each for each in infos if not each.is_available), None)
            ):
                state = "has changed since it was indexed" if rows else "is not in the index"
                raise CbirError(
                    f"{os.fspath(image)} {state}, and cannot be described by {info.name}: {info.why_unavailable}"
                )
            return _Encoding(self._described(image, self.names), rows, Part(image))
        row = image if isinstance(image, int) else rows[0]
        vectors = {
            name: collection.vectors(name, [row])[0] for name in self.names if collection.has(name, row)
        }
        if lacking := [name for name in self.names if name not in vectors]:
            path = shown_one(collection.path(row))
            info = collection.descriptors[lacking[0]]
            if not (info.is_available and os.path.isfile(path)):
                why = "there is no file to describe" if info.is_available else info.why_unavailable
                raise NoVector(path, f"it has no {info.name} vector, and {why}")
            vectors |= self._described(path, lacking)
        lacks_keypoints = collection.has_keypoints and not collection.has(KEYPOINTS, row)
        if lacks_keypoints and os.path.isfile(path := os.fsdecode(collection.path(row))):
            return _Encoding(vectors, rows, Part(path))
        return _Encoding(vectors, rows, None if lacks_keypoints else Part(row))

    def _described(self, image: ImageLike, names: Sequence[str]) -> dict[str, Vector]:
        if self.holds_vectors(image):
            raise UsageError("that array holds vectors, not pixels; give one of them, or all to search_many")
        if isinstance(image, str) and (ahead := self._described_ahead.pop(image, None)):
            return ahead
        describer = self.collection.describer(names)
        return {name: vectors[0] for name, vectors in describer.finish([describer.started(image)]).items()}

    def _describe_ahead(self, queries: Sequence[Query]) -> None:
        """Describe the queries' whole, unindexed pictures in one batch, which is faster than one by one."""
        wholes = (
            query.image
            for query in queries
            if not (query.region or query.at or query.blobs) and query.mask is None
        )
        paths = [path for path in wholes if isinstance(path, str) and not self.rows_of(path)]
        if not (paths and all(self.collection.descriptors[name].is_available for name in self.names)):
            return
        describer, started = self.collection.describer(self.names), {}
        for path in paths:
            with suppress(ImageError):  # It is reported when its query is encoded.
                started[path] = describer.started(path)
        vectors = describer.finish(list(started.values()))
        for at, path in enumerate(started):
            self._described_ahead[path] = {name: each[at] for name, each in vectors.items()}

    def _selected(self, example: Part | ColorAt) -> _Encoding:
        """A box, a mask, or the colour at a point."""
        from cbir.images.selection import Selection, colored_like

        part, at = example if isinstance(example, ColorAt) else (example, None)
        collection, encoding = (
            self.collection,
            _Encoding({}, self.rows_of(part.image), part if at is None else None),
        )
        selection = Selection(self._source(part.image), part.region, part.mask)
        for name in self.names:
            descriptor = collection.descriptor(name)
            picture = selection.picture(collection.descriptors[name].size)
            if at is not None:
                x, y = selection.point(at, picture)
                if descriptor.family.focus:
                    dimensions = descriptor.family.focus(picture, x, y, **descriptor.options)
                    encoding.focus[name] = np.isin(np.arange(descriptor.dimensions), dimensions)
                else:
                    picture = colored_like(picture, x, y)
            encoding.vectors[name] = descriptor(picture)
        return encoding

    def _blobs(self, example: Blobs) -> _Encoding:
        from cbir.search.blobs import blob_vector

        collection, encoding = self.collection, _Encoding({}, self.rows_of(example.image))
        for name in self.names:
            descriptor, size = collection.descriptor(name), collection.descriptors[name].size
            encoding.vectors[name] = blob_vector(
                self._source(example.image), example.choice, descriptor, size
            )
        return encoding

    def _source(self, image: ImageLike | int) -> ImageLike:
        """What to decode for an image or a row."""
        return shown_one(self.collection.path(image)) if isinstance(image, int) else image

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
                # A grey picture could have this shape and range too, so it must also resemble the stored vectors.
                energy = np.square(array, dtype=float).sum(axis=1).max()
                stored = self.collection.matrices(name)
                return any(not each.signed and energy <= 2 * each.sums[1].max(initial=0) for each in stored)
        return False

    def _examples(self, given: ExampleLike | Iterable[ExampleLike]) -> list[Example]:
        if isinstance(given, np.ndarray) and self.holds_vectors(given):
            return list(map(Numbers, given))
        return list(map(as_example, as_examples(given)))

    def _encode_phrases(self, phrases: list[str]) -> None:
        if not all(isinstance(phrase, str) and phrase.strip() for phrase in phrases):
            raise UsageError("give some words to search by; a description cannot be empty")
        phrases = list(dict.fromkeys(phrases))
        for name in filter(self.collection.reads_text, self.names):
            descriptor = self.collection.descriptor(name)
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
        unwanted, vectors = as_examples(query.not_text), self.text_vectors[name]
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
