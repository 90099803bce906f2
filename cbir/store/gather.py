"""A descriptor's data in the next index, gathered from old indexes and checkpoints a piece at a time.

Most updates change few rows. Then the old data is handed to the writer in long runs, without being copied.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints
from cbir.metrics import Matrix
from cbir.metrics.quantization import FEWEST_DIMENSIONS, Quantized, code_length, quantize
from cbir.store.inverted import InvertedFile

_TILE_BYTES = 32 << 20
_POSTINGS_AT_ONCE = 1 << 20
_LONG_RUN = 512  # Postings. Shorter runs are quicker to copy than to write one by one.

Piece = tuple[str, int, Array]
"""The name of a dataset, a byte offset in it, and what goes there."""


class Gather(ABC):
    """Row i of the result is row `origin[i]` of the sources, whose rows are numbered one source after another."""

    shapes: dict[str, tuple[tuple[int, ...], np.dtype]]
    """The shape and type of each dataset."""
    attributes: dict[str, Any]

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """The contents of the datasets."""


def gather(sources: Sequence[Matrix | InvertedFile], origin: Ints) -> Gather:
    """The `Gather` for one or more sources of the same kind."""
    if matrices := [source for source in sources if isinstance(source, Matrix)]:
        return _Matrices(matrices, origin)
    return _InvertedFiles([source for source in sources if isinstance(source, InvertedFile)], origin)


class _Part(NamedTuple):
    """Some rows of one source, and their places in a tile."""

    source: Matrix
    rows: slice | Ints
    places: slice | Ints


class _Matrices(Gather):
    def __init__(self, sources: Sequence[Matrix], origin: Ints) -> None:
        self._sources, self._origin, self._dimensions = sources, origin, len(sources[0].values)
        signed = any(source.signed for source in sources)
        self.attributes = {"signed": np.uint8(signed)}
        self.shapes = {
            "matrix": ((self._dimensions, len(origin)), np.dtype("<f4")),
            "sums": ((2, len(origin)), np.dtype("<f8")),
        }
        if signed and self._dimensions >= FEWEST_DIMENSIONS:
            self.shapes["codes"] = (len(origin), code_length(self._dimensions)), np.dtype("i1")
            self.shapes["errors"] = (len(origin),), np.dtype("<f4")

    def pieces(self) -> Iterator[Piece]:
        total = len(self._origin)
        edges = {
            total,
            *(tile.start for tile in threads.slices(total, _TILE_BYTES // (4 * self._dimensions))),
        }
        if len(cuts := np.flatnonzero(np.diff(self._origin) != 1) + 1) <= total // 4096:
            edges.update(cuts.tolist())
        for start, stop in pairwise(sorted(edges)):
            parts = self._parts(self._origin[start:stop])
            matrices = [part.source[part.rows] for part in parts]
            values, sums = [each.values for each in matrices], [each.sums for each in matrices]
            for name, arrays in ("matrix", values), ("sums", sums):
                for number, line in enumerate(_joined(parts, arrays, axis=1)):
                    yield name, (number * total + start) * line.itemsize, line
            if "codes" in self.shapes:
                fields = zip(*map(_quantized, parts, matrices), strict=True)
                for name, arrays in zip(Quantized._fields, map(list, fields), strict=True):
                    array = _joined(parts, arrays, axis=0)
                    yield name, start * array[0].nbytes, array

    def _parts(self, origin: Ints) -> list[_Part]:
        """A tile as runs of rows or, if those would be short, as the rows of each source."""
        sources, firsts = self._sources, [0, *accumulate(map(len, self._sources))]
        owner = np.searchsorted(firsts, origin, side="right") - 1
        rows = origin - np.take(firsts, owner)
        cuts = np.flatnonzero((np.diff(origin) != 1) | (np.diff(owner) != 0)) + 1
        if len(cuts) <= len(origin) // 64:
            return [
                _Part(sources[owner[start]], slice(rows[start], rows[stop - 1] + 1), slice(start, stop))
                for start, stop in pairwise([0, *cuts.tolist(), len(origin)])
            ]
        groups = ((own, np.flatnonzero(owner == own)) for own in np.unique(owner))
        return [_Part(sources[own], rows[places], places) for own, places in groups]


def _quantized(part: _Part, matrix: Matrix) -> Quantized:
    """The codes that a part's source has stored, or else new ones for `matrix`, which holds the part's rows."""
    if stored := part.source.quantized:
        return Quantized(stored.codes[part.rows], stored.errors[part.rows])
    return quantize(matrix.values.T)


def _joined(parts: list[_Part], arrays: list[Array], axis: int) -> Array:
    """A tile from an array for each of its parts. The rows lie along `axis`."""
    if len(parts) == 1:
        return arrays[0]
    shape = list(arrays[0].shape)
    shape[axis] = sum(array.shape[axis] for array in arrays)
    tile = np.empty(shape, arrays[0].dtype)
    for part, array in zip(parts, arrays, strict=True):
        tile[(slice(None),) * axis + (part.places,)] = array
    return tile


class _Renumbered(NamedTuple):
    """An inverted file, with the new number of each of its rows, or -1 for a row that is dropped."""

    inverted: InvertedFile
    new_rows: Ints


class _InvertedFiles(Gather):
    """Merges posting lists, a block of visual words at a time, keeping each list in order of row."""

    def __init__(self, sources: Sequence[InvertedFile], origin: Ints) -> None:
        self._words = sources[0].words
        self._counts = np.concatenate([source.counts for source in sources])[origin].astype("<u4")
        self._sources = sorted(_renumbered(sources, origin), key=lambda each: -len(each.inverted.rows))
        total = int(self._counts.sum(dtype=np.int64))
        self.shapes = {
            "starts": ((self._words + 1,), np.dtype("<i8")),
            "counts": ((len(origin),), np.dtype("<u4")),
            "rows": ((total,), np.dtype("<u4")),
        }
        for name, values in sources[0].fields.items():
            self.shapes[f"field_{name}"] = (total, *values.shape[1:]), values.dtype
        self.attributes = {}

    def pieces(self) -> Iterator[Piece]:
        before = np.sum([source.inverted.starts for source in self._sources], axis=0)
        cuts = np.searchsorted(before, np.arange(0, before[-1], _POSTINGS_AT_ONCE))
        blocks = list(starmap(range, pairwise(sorted({0, *cuts.tolist(), self._words}))))
        lengths: list[Ints] = [np.zeros(1, np.int64)]
        written = dict.fromkeys(self.shapes, 0)
        for block_lengths, runs in threads.parallel_map(self._merge, blocks):
            lengths.append(block_lengths)
            for name, run in runs:
                yield name, written[name], run
                written[name] += run.nbytes
        yield "starts", 0, np.concatenate(lengths).cumsum().astype("<i8")
        yield "counts", 0, self._counts

    def _merge(self, words: range) -> tuple[Ints, list[tuple[str, Array]]]:
        """The length of each of these words' merged lists, and the runs that each dataset gains from them."""
        keys, fields = [], []
        for inverted, new_rows in self._sources:
            starts = inverted.starts[words.start : words.stop + 1]
            postings = slice(starts[0], starts[-1])
            # A key sorts by word and then by row. A dropped posting has the key -1, and so sorts first.
            keys.append((np.arange(len(words)) << 32).repeat(np.diff(starts)))
            keys[-1] |= new_rows.take(inverted.rows[postings], mode="clip")
            fields.append({name: values[postings] for name, values in inverted.fields.items()})
        firsts = [0, *accumulate(map(len, keys))]
        merged = np.concatenate(keys)
        order = np.argsort(merged, kind="stable")  # Timsort, which merges sorted runs in one pass.
        merged = merged.take(order)
        dropped = np.searchsorted(merged, 0)
        order, merged = order[dropped:], merged[dropped:]
        lengths = np.diff(np.searchsorted(merged, np.arange(len(words) + 1) << 32))

        runs = [("rows", merged.astype("<u4"))]
        cuts = np.flatnonzero(np.diff(order) != 1) + 1
        if len(cuts) * _LONG_RUN < len(order):
            source_starts = [np.flatnonzero(order == first) for first in firsts[1:-1]]
            edges = np.unique(np.concatenate([[0, len(order)], cuts, *source_starts]))
            owners = np.searchsorted(firsts, order[edges[:-1]], side="right") - 1
            starts = order[edges[:-1]] - np.take(firsts, owners)
            spans = list(zip(owners.tolist(), starts.tolist(), np.diff(edges).tolist(), strict=True))
            for name in fields[0]:
                runs += [(f"field_{name}", fields[own][name][at : at + count]) for own, at, count in spans]
        else:
            for name in fields[0]:
                values = np.concatenate([source[name] for source in fields])
                runs.append((f"field_{name}", values.take(order, axis=0)))
        return lengths, runs


def _renumbered(sources: Sequence[InvertedFile], origin: Ints) -> Iterator[_Renumbered]:
    """The sources with their rows' new numbers. A row that is used again, for a copy of its file, is copied."""
    firsts = [0, *accumulate(map(len, sources))]
    used, first_use = np.unique(origin, return_index=True)
    new_rows = np.full(firsts[-1], -1, np.int64)
    new_rows[used] = first_use
    again = np.setdiff1d(np.arange(len(origin)), first_use, assume_unique=True)
    for source, (first, beyond) in zip(sources, pairwise(firsts), strict=True):
        yield _Renumbered(source, new_rows[first:beyond])
        if len(copies := again[(first <= origin[again]) & (origin[again] < beyond)]):
            rows = origin[copies] - first
            features = np.concatenate(source.features(rows, source.record))
            yield _Renumbered(InvertedFile.of(features, source.counts[rows], source.words), copies)
