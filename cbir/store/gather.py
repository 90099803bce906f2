"""A descriptor's data in the next index, gathered from old indexes and checkpoints a piece at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints, Mask, Numbering, pick
from cbir.metrics import Matrix
from cbir.metrics.quantization import FEWEST_DIMENSIONS, code_length, quantize
from cbir.store.contents import Table
from cbir.store.descriptor_info import DescriptorInfo
from cbir.store.inverted import InvertedFile
from cbir.store.lists import StoredLists, direction_checks, vector_checks

_TILE_BYTES = 32 << 20
_POSTINGS_AT_ONCE = 1 << 20

Piece = tuple[str, int, Array]
"""The name of a dataset, a byte offset in it, and what goes there."""


class Supply(NamedTuple):
    """Where each row gets one descriptor's vector from."""

    info: DescriptorInfo
    sources: Sequence[Matrix | InvertedFile]
    origin: Ints
    """For each row, a row of the sources, which are numbered one after another; or -1 if it has no vector."""
    approximate: bool = False
    """Whether the next index is to have inverted lists of these vectors."""
    lists: Mapping[Matrix | InvertedFile, StoredLists] = MappingProxyType({})
    """The lists of the sources that have them."""

    @classmethod
    def of(cls, info: DescriptorInfo, tables: Sequence[Table]) -> "Supply":
        """For the rows of some tables, one table after another. Those that lack the descriptor give no vectors."""
        supply = cls(info, [], np.full(sum(map(len, tables)), -1))
        for table, span in zip(tables, Numbering(tables).spans, strict=True):
            if stored := table.stored.get(info.name):
                (rows,) = stored.present.nonzero()
                supply = supply.with_vectors(span.start + rows, [stored.data], rows)
                if lists := table.lists.get(info.name):
                    supply = supply._replace(approximate=True, lists={**supply.lists, stored.data: lists})
        return supply

    @property
    def present(self) -> Mask:
        return self.origin >= 0

    def take(self, rows: Ints) -> "Supply":
        """For some of the rows, and for a row without a vector in place of each -1."""
        return self._replace(origin=pick(self.origin, rows))

    def with_vectors(self, rows: Ints, sources: Sequence[Matrix | InvertedFile], places: Ints) -> "Supply":
        """With some rows taking their vectors from `places` in further sources."""
        origin = self.origin.copy()
        origin[rows] = places + sum(map(len, self.sources))
        return self._replace(sources=[*self.sources, *sources], origin=origin)


class Gather(ABC):
    """The datasets that store a `Supply`."""

    shapes: dict[str, tuple[tuple[int, ...], np.dtype]]
    """The shape and type of each dataset."""
    attributes: dict[str, Any]

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """The contents of the datasets."""


def gather(supply: Supply) -> Gather:
    info, sources, origin, approximate, _ = supply
    if info.kind == "matrix":
        return _Matrices(
            [source for source in sources if isinstance(source, Matrix)], origin, info.dimensions, approximate
        )
    return _InvertedFiles([source for source in sources if isinstance(source, InvertedFile)], origin)


class _Matrices(Gather):
    def __init__(self, sources: Sequence[Matrix], origin: Ints, dimensions: int, row_checks: bool) -> None:
        self._sources, self._origin, self._dimensions = sources, origin, dimensions
        self._numbering = Numbering(sources)
        signed = any(sources[part].signed for part, _, _ in self._numbering.split(origin))
        self.attributes = {"signed": np.uint8(signed)}
        self.shapes = {
            "matrix": ((dimensions, len(origin)), np.dtype("<f4")),
            "sums": ((2, len(origin)), np.dtype("<f8")),
        }
        if signed and dimensions >= FEWEST_DIMENSIONS:
            self.shapes["codes"] = (len(origin), code_length(dimensions)), np.dtype("i1")
            self.shapes["errors"] = (len(origin),), np.dtype("<f4")
        if row_checks:
            self.shapes["row_checks"] = (len(origin), 2), np.dtype("<u4")

    def pieces(self) -> Iterator[Piece]:
        total = len(self._origin)
        tiles = threads.slices(total, _TILE_BYTES // (4 * self._dimensions))
        for tile, arrays in zip(tiles, threads.parallel_map(self._tile, tiles), strict=True):
            for name, array in arrays.items():
                if name in ("matrix", "sums"):
                    for number, line in enumerate(array):
                        yield name, (number * total + tile.start) * line.itemsize, line
                else:
                    yield name, tile.start * array[0].nbytes, array

    def _tile(self, tile: slice) -> dict[str, Array]:
        """Each dataset's part for some rows. A row without a vector gets zeros."""
        origin = self._origin[tile]
        values, sums = np.zeros((self._dimensions, len(origin)), "<f4"), np.zeros((2, len(origin)), "<f8")
        arrays = {"matrix": values, "sums": sums}
        if "codes" in self.shapes:
            blank = quantize(values.T[:1])
            arrays |= {name: each.repeat(len(origin), axis=0) for name, each in blank._asdict().items()}
        for part, places, rows in self._numbering.split(origin):
            source, into, taken = self._sources[part], _as_slice(places), _as_slice(rows)
            vectors = source[taken]
            values[:, into], sums[:, into] = vectors.values, vectors.sums
            if "codes" in self.shapes:
                quantized = [each[taken] for each in source.quantized or ()] or quantize(vectors.values.T)
                arrays["codes"][into], arrays["errors"][into] = quantized
        if "row_checks" in self.shapes:
            arrays["row_checks"] = checks = np.zeros((len(origin), 2), "<u4")
            checks[:, 0] = vector_checks(values)
            checks[:, 1] = direction_checks(arrays["codes"], sums[1]) if "codes" in arrays else 0
        return arrays


def _as_slice(rows: Ints) -> Ints | slice:
    """Consecutive rows as a slice, which is copied several times as fast."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows


class _Renumbered(NamedTuple):
    """An inverted file, with the new number of each of its rows, or -1 for a row that is dropped."""

    inverted: InvertedFile
    new_rows: Ints


class _InvertedFiles(Gather):
    """Merges posting lists, a block of visual words at a time, keeping each list in order of row."""

    def __init__(self, sources: Sequence[InvertedFile], origin: Ints) -> None:
        self._words, self._sources, self._origin = sources[0].words, sources, origin
        self._counts = pick(np.concatenate([source.counts for source in sources]), origin, 0).astype("<u4")
        self._renumbered = list(_renumbered(sources, origin))
        total, thumbnails = int(self._counts.sum(dtype=np.int64)), sources[0].thumbnails
        self.shapes = {
            "starts": ((self._words + 1,), np.dtype("<i8")),
            "counts": ((len(origin),), np.dtype("<u4")),
            "rows": ((total,), np.dtype("<u4")),
            "thumbnails": ((len(origin), *thumbnails.shape[1:]), thumbnails.dtype),
        }
        for name, values in sources[0].fields.items():
            self.shapes[f"field_{name}"] = (total, *values.shape[1:]), values.dtype
        self.attributes = {}

    def pieces(self) -> Iterator[Piece]:
        before = np.sum([source.inverted.starts for source in self._renumbered], axis=0)
        cuts = np.searchsorted(before, np.arange(0, before[-1], _POSTINGS_AT_ONCE))
        blocks = list(starmap(range, pairwise(sorted({0, *cuts.tolist(), self._words}))))
        lengths: list[Ints] = [np.zeros(1, np.int64)]
        written = dict.fromkeys(self.shapes, 0)
        for block_lengths, arrays in threads.parallel_map(self._merge, blocks):
            lengths.append(block_lengths)
            for name, array in arrays.items():
                yield name, written[name], array
                written[name] += array.nbytes
        yield "starts", 0, np.concatenate(lengths).cumsum().astype("<i8")
        yield "counts", 0, self._counts
        yield from self._thumbnails()

    def _merge(self, words: range) -> tuple[Ints, dict[str, Array]]:
        """The length of each of these words' merged lists, and what each dataset gains from them."""
        keys, fields = [], []
        for inverted, new_rows in self._renumbered:
            starts = inverted.starts[words.start : words.stop + 1]
            postings = slice(starts[0], starts[-1])
            # A key sorts by word and then by row. A dropped posting has the key -1, and so sorts first.
            keys.append((np.arange(len(words)) << 32).repeat(np.diff(starts)))
            keys[-1] |= new_rows.take(inverted.rows[postings], mode="clip")
            fields.append({name: values[postings] for name, values in inverted.fields.items()})
        merged = np.concatenate(keys)
        order = np.argsort(merged, kind="stable")  # Timsort, which merges sorted runs in one pass.
        merged = merged.take(order)
        dropped = np.searchsorted(merged, 0)
        order, merged = order[dropped:], merged[dropped:]
        arrays = {
            f"field_{name}": np.concatenate([source[name] for source in fields]).take(order, axis=0)
            for name in fields[0]
        }
        lengths = np.diff(np.searchsorted(merged, np.arange(len(words) + 1) << 32))
        return lengths, {"rows": merged.astype("<u4"), **arrays}

    def _thumbnails(self) -> Iterator[Piece]:
        (total, *shape), dtype = self.shapes["thumbnails"]
        for tile in threads.slices(total, 1 << 14):
            thumbnails = np.zeros((tile.stop - tile.start, *shape), dtype)
            for part, places, rows in Numbering(self._sources).split(self._origin[tile]):
                thumbnails[places] = self._sources[part].thumbnails[rows]
            yield "thumbnails", tile.start * thumbnails[0].nbytes, thumbnails


def _renumbered(sources: Sequence[InvertedFile], origin: Ints) -> Iterator[_Renumbered]:
    """The sources with their rows' new numbers. A row that several identical files share is duplicated."""
    numbering = Numbering(sources)
    used, first_use = np.unique(origin, return_index=True)
    new_rows = np.full(len(numbering) + 1, -1, np.int64)  # The last place takes the rows without features.
    new_rows[used] = first_use
    for source, span in zip(sources, numbering.spans, strict=True):
        yield _Renumbered(source, new_rows[span.start : span.stop])
    again = np.setdiff1d(np.arange(len(origin)), first_use, assume_unique=True)
    for part, places, rows in numbering.split(origin[again]):
        source = sources[part]
        features = np.concatenate(source.features(rows, source.record))
        copies = InvertedFile.of(features, source.counts[rows], source.words, source.thumbnails[rows])
        yield _Renumbered(copies, again[places])
