"""Which indexed keypoints look like a query's, and which pictures have many that agree.

The method is that of Jégou, Douze and Schmid: Hamming embedding and weak geometric consistency (2008), with
multiple assignment and the discounting of bursts (2009).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints, Mask, Numbering
from cbir.descriptors.keypoints.records import unpack_shapes
from cbir.descriptors.keypoints.vocabulary import WORDS, Codes, smallest, vocabulary
from cbir.keypoints.features import Features
from cbir.store.inverted import InvertedFile

ROWS_AT_ONCE = 1000
"""The size of the groups of rows whose votes `vote` gives."""

_MOST_WORDS = 10  # For each query keypoint.
_POSTINGS = 2_000_000  # What a query reads, unless one word for each keypoint takes more.
_POSTINGS_AT_ONCE = 1 << 19
_HEAD_BITS, _BITS = 25, 35  # The greatest Hamming distances of a vote.
_WEIGHTS = np.exp(-((np.arange(_BITS + 1) / 22) ** 2)).astype(np.float32)
_RATIO = 0.9  # Of Lowe's ratio test.
_TURNS, _SCALES = 12, 16  # Bins of 30 degrees, and of an octave.

_Near = tuple[Ints, Ints, Bytes, Bytes]
"""The rows, codes (by number), frames and Hamming distances of some postings."""


class Votes(NamedTuple):
    """V tentative matches, each between a keypoint of the query and one of an indexed picture."""

    rows: Ints
    keypoints: Ints
    """The query's keypoint."""
    frames: Bytes
    """(V, 4): the indexed keypoint's `frame` field."""
    mirrored: Mask
    """Whether the two keypoints are mirror images."""
    weights: Floats

    def take(self, chosen: Ints | Mask | slice) -> "Votes":
        return Votes._make(field[chosen] for field in self)


def vote(query: Features, files: Sequence[InvertedFile], among: Mask | None = None) -> Iterator[Votes]:
    """The votes for the rows in `among`, which are numbered one file after another.

    They come for a group of rows at a time, those with the heaviest votes first. Each group's are in order of row.
    """
    keypoints, codes = _probes(query, files)
    numbering = Numbering(files)
    firsts, count = numbering.firsts, len(numbering)
    parts = [part for file, first in zip(files, firsts, strict=True) for part in _scan(file, first, codes)]
    votes = _votes(keypoints, codes, parts)
    totals = np.bincount(votes.rows, votes.weights, count) * (True if among is None else among)
    most = min(count, ROWS_AT_ONCE)
    while totals.any():
        group = (totals > 0) & (totals >= np.partition(totals, -most)[-most])
        totals[group] = 0
        yield _by_row(votes.take(np.flatnonzero(group.take(votes.rows))), len(query.vectors))


def vote_again(query: Features, file: InvertedFile, row: int, earlier: Votes) -> Votes:
    """More votes for one row of a file, which has some `earlier` ones.

    Each of the picture's keypoints is decoded and compared with all the query's, whatever their words. It votes
    for the nearest, if that is clearly nearer than the next (Lowe's ratio test).
    """
    ours = np.vstack([query.vectors, query.vectors * vocabulary().mirror])
    own_squares = np.einsum("ij,ij->i", ours, ours)

    def more(part: slice) -> Votes:
        words, postings = _postings_of(file, row, part)
        frames, heads, tails = (file.fields[name][postings] for name in ("frame", "head", "tail"))
        theirs = vocabulary().decode(Codes(words, frames[:, 3] >= 128, heads, tails))
        table = (-2 * theirs) @ ours.T
        table += own_squares
        nearest, squares = smallest(table, 2)
        squares += (theirs**2).sum(axis=1, keepdims=True)
        clear = squares[:, 0] < _RATIO**2 * squares[:, 1]
        mirrored, keypoints = np.divmod(nearest[clear, 0], len(query.vectors))
        weights = 1 - squares[clear, 0] / squares[clear, 1]
        return Votes(
            np.full(len(keypoints), earlier.rows[0]), keypoints, frames[clear], mirrored > 0, weights
        )

    parts = threads.parallel_map(more, threads.slices(WORDS, WORDS // 2))
    return Votes._make(map(np.concatenate, zip(earlier, *parts, strict=True)))


def tally(query: Features, votes: Votes, count: int) -> Floats:
    """For each of `count` rows, the weight of its votes that agree in handedness, rotation and scale."""
    octaves, angles, _ = unpack_shapes(votes.frames)
    own = query.frames.angles[votes.keypoints]
    turns = (angles - np.where(votes.mirrored, -own, own)) * (_TURNS / 2 / np.pi)
    scales = (octaves - query.frames.octaves[votes.keypoints] + _SCALES / 2).clip(0, _SCALES - 2)
    scores = np.zeros(count, np.float32)
    # A bin is two steps wide each way. Four offset grids of them make sure that no peak is split.
    for turn_offset, scale_offset in (0, 0), (0, 1), (1, 0), (1, 1):
        turn = np.floor(turns + turn_offset).astype(np.intp) % _TURNS // 2
        scale = (scales + scale_offset).astype(np.intp) // 2
        bins = ((votes.rows * 2 + votes.mirrored) * _TURNS + turn) * _SCALES + scale
        distinct, places = np.unique(bins, return_inverse=True)
        np.maximum.at(
            scores, distinct // (2 * _TURNS * _SCALES), np.bincount(places, votes.weights).astype("f4")
        )
    return scores


def _postings_of(file: InvertedFile, row: int, words: slice) -> tuple[Ints, Ints]:
    """Which of `words` a row has postings in, and its first posting in each, by a binary search of every list."""
    low, stops = file.starts[:-1][words].copy(), file.starts[1:][words]
    for power in reversed(range(int((stops - low).max()).bit_length())):
        ahead = np.minimum(low + (1 << power), stops)
        low += (ahead - low) * (file.rows.take(ahead - 1) < row)
    found = np.flatnonzero((file.rows.take(low, mode="clip") == row) & (low < stops))
    return words.start + found, low[found]


def _votes(keypoints: Ints, codes: Codes, parts: list[_Near]) -> Votes:
    rows, probes, frames, distances = map(np.concatenate, zip(*parts, strict=True))
    voters, weights = keypoints.take(probes), _WEIGHTS.take(distances)
    # A keypoint that matches many others across the collection says little about each.
    weights *= ((1 + np.bincount(voters, weights)) ** -0.5).astype(np.float32).take(voters)
    return Votes(rows, voters, frames, codes.mirrored.take(probes) ^ (frames[:, 3] >= 128), weights)


def _by_row(votes: Votes, keypoints: int) -> Votes:
    """The votes in order of row, discounted where one keypoint matches several in one picture."""
    pairs = votes.rows * keypoints + votes.keypoints
    order = np.argsort(pairs)
    runs = np.diff(np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1)))
    return votes.take(order)._replace(weights=votes.weights[order] / np.sqrt(runs).repeat(runs))


def _probes(query: Features, files: Sequence[InvertedFile]) -> tuple[Ints, Codes]:
    """The probes: each is a keypoint of the query, and its code in a word whose postings are to be read.

    A small index has time for several words a keypoint. In a large one, those are left out that are far from
    their keypoint or have very many postings.
    """
    one_word_each = len(query.vectors) * sum(int(file.starts[WORDS]) for file in files) / WORDS
    budget = max(_POSTINGS, one_word_each)
    count = min(_MOST_WORDS, 2 + int(budget / (1 + one_word_each)))
    halves = np.array_split(query.vectors, min(2, threads.count()))
    nearest = threads.parallel_map(lambda some: vocabulary().nearest_words(some, count), halves)
    words, mirrored, squares = map(np.concatenate, zip(*nearest, strict=True))
    lengths = sum(file.starts[words + 1] - file.starts[words] for file in files)
    costs = 12 * squares / squares[:, :1] + np.log(1 + lengths)
    order = np.argsort(costs, axis=None)
    chosen = order[np.take(lengths, order).cumsum() <= budget]
    chosen = chosen[np.argsort(words.take(chosen), kind="stable")]
    keypoints = chosen // count
    return keypoints, vocabulary().encode(query.vectors[keypoints], words.take(chosen), mirrored.take(chosen))


def _scan(file: InvertedFile, first: int, codes: Codes) -> list[_Near]:
    """The postings of each code's word that are near its signature, in several parts."""
    starts, stops = file.starts[codes.words], file.starts[codes.words + 1]
    heads, tails, frames = file.fields["head"].data, file.fields["tail"], file.fields["frame"]

    def scan(probes: Ints) -> _Near:
        probes = probes[starts[probes] < stops[probes]]
        lengths = stops[probes] - starts[probes]
        lists = map(slice, starts[probes].tolist(), stops[probes].tolist())
        differences = codes.heads[probes].repeat(lengths)
        # `np.concatenate` would give up the interpreter's lock for each list, which makes threads queue for it.
        differences ^= np.frombuffer(b"".join(map(heads.__getitem__, lists)), np.uint64)
        distances = np.bitwise_count(differences)
        # The heads rule out nearly all postings, so the other fields are read for few.
        near = np.flatnonzero(distances <= _HEAD_BITS)
        ends = lengths.cumsum()
        counts = np.diff(np.searchsorted(near, ends), prepend=0)
        postings, owners = near + (stops[probes] - ends).repeat(counts), probes.repeat(counts)
        distances = distances[near] + np.bitwise_count(tails.take(postings) ^ codes.tails.take(owners))
        near = np.flatnonzero(distances <= _BITS)
        postings = postings[near]
        rows = file.rows.take(postings).astype(np.intp) + first
        return rows, owners[near], frames.take(postings, axis=0), distances[near]

    blocks = (stops - starts).cumsum() // _POSTINGS_AT_ONCE
    return list(
        threads.parallel_map(scan, np.split(np.arange(len(blocks)), np.flatnonzero(np.diff(blocks)) + 1))
    )
