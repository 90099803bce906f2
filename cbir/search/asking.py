"""From a query to its probe: stored vectors where they serve, and otherwise the index's own way of decoding."""

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cbir.arrays import Mask, Vector
from cbir.descriptors import Descriptor
from cbir.errors import UsageError
from cbir.images.decode import ImageLike, load_sizes
from cbir.metrics.rows import LARGEST
from cbir.search.probe import ALONE, Probe, rocchio
from cbir.search.query import Example, Query, plain, several
from cbir.search.shelf import Shelf

Vectors = dict[str, Vector]


class Asker:
    """Makes probes for some of the descriptors of a shelf."""

    def __init__(self, shelf: Shelf, descriptors: Sequence[str]) -> None:
        self._shelf = shelf
        self._columns = {name: shelf.columns[name] for name in descriptors}
        self._lengths = [len(shelf.matrices(name)[0].values) for name in descriptors]

    def probe(self, query: Query) -> Probe:
        known: list[int] = []
        focus: dict[str, Mask] = {}
        if query.image is not None and query.color is not None:
            raise UsageError("search by an image or by colours, not both; --like adds an image to colours")
        if query.region is not None or query.mask is not None or query.at is not None:
            vectors, focus = self._part(query, known)
            liked = [vectors]
        elif query.color is not None:
            from cbir.search.colors import color_vector, read_colors

            swatches = read_colors(query.color)
            liked = [
                {name: color_vector(swatches, descriptor) for name, descriptor in self._describers.items()}
            ]
        else:
            liked = [] if query.image is None else [self._whole(query.image, known)]
        liked += [self._whole(example, known) for example in several(query.like)]
        if not liked:
            raise UsageError("give an image, colours or a liked example to search by")
        unliked = [self._whole(example, known) for example in several(query.unlike)]
        examples = liked + unliked
        stacked = {name: np.array([example[name] for example in examples]) for name in self._columns}
        return Probe(stacked, rocchio(len(liked), len(unliked)) if len(examples) > 1 else ALONE, known, focus)

    @cached_property
    def _describers(self) -> dict[str, Descriptor]:
        return {name: column.describer() for name, column in self._columns.items()}

    def _whole(self, example: Example, known: list[int]) -> Vectors:
        """An example's vectors. Its rows, if it has any, are added to `known`."""
        rows = self._rows(example := plain(example))
        known += rows
        if isinstance(example, int) or (rows and self._shelf.is_current(rows[0])):
            return {name: self._shelf.vectors(name, rows[:1])[0] for name in self._columns}
        if isinstance(example, np.ndarray | list) and np.ndim(example) == 1:
            return self._given(np.asarray(example))
        if self._holds_vectors(example):
            raise UsageError("that array holds vectors, not pixels; give one of them, or all to search_many")
        describers = self._describers
        pictures = load_sizes(example, [column.size for column in self._columns.values()]).pictures
        return {name: describers[name](pictures[column.size]) for name, column in self._columns.items()}

    def _holds_vectors(self, example: object) -> bool:
        """Whether a 2-D array, which could be a grey picture, has a vector's width and lines like vectors."""
        return (
            isinstance(example, np.ndarray)
            and example.dtype.kind == "f"
            and example.shape[1:] in [(length,) for length in self._lengths]
            and (len(example) == 1 or example.min() < 0 or np.allclose(example.sum(axis=1), 1))
        )

    def _rows(self, example: ImageLike | int) -> list[int]:
        if isinstance(example, int):
            if not 0 <= example < len(self._shelf):
                raise UsageError(f"there is no row {example} in an index of {len(self._shelf)}")
            return [example]
        return self._shelf.rows_of(example) if isinstance(example, str | os.PathLike) else []

    def _given(self, vector: Vector) -> Vectors:
        name, *others = self._columns
        if others:
            raise UsageError(
                "a vector belongs to one descriptor, so it cannot be the query of a fused method"
            )
        (wanted,) = self._lengths
        if (
            len(vector) != wanted
            or vector.dtype.kind not in "buif"
            or not np.abs(vector, dtype=float).max() < LARGEST
        ):
            raise UsageError(
                f"a {name} query must be {wanted} finite numbers, and these {len(vector)} are not"
            )
        return {name: vector.astype(np.float32)}

    def _part(self, query: Query, known: list[int]) -> tuple[Vectors, dict[str, Mask]]:
        from cbir.images.selection import Selection, colored_like

        if query.image is None:
            raise UsageError("a region, mask or point needs an image")
        known += self._rows(image := plain(query.image))
        source = os.fsdecode(self._shelf.path(image)) if isinstance(image, int) else image
        selection = Selection(source, query.region, query.mask)
        vectors, focus = {}, {}
        for name, descriptor in self._describers.items():
            picture = selection.picture(self._columns[name].size)
            if query.at is not None and descriptor.family.focus:
                dimensions = descriptor.family.focus(
                    picture, *selection.point(query.at, picture), **descriptor.options
                )
                focus[name] = np.isin(np.arange(descriptor.dimensions), dimensions)
            elif query.at is not None:
                picture = colored_like(picture, *selection.point(query.at, picture))
            vectors[name] = descriptor(picture)
        return vectors, focus
