"""Bursts: shots of one moment."""

from cbir.arrays import Ints
from cbir.copies.candidates import Space
from cbir.copies.similar import similar_sets
from cbir.search.collection import Collection


def find_bursts(collection: Collection, rows: Ints, progress: bool = False) -> list[list[int]]:
    """The bursts among these sorted rows, each with its sharpest frame first."""
    space = Space(collection, None, None)
    return [some.tolist() for some in similar_sets(collection, space, True, rows, progress)]
