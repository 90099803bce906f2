"""A descriptor's inverted lists in the next index: the codes that it had, and new ones for the other rows."""

import logging

import numpy as np

from cbir.arrays import Floats, Ints, Numbering
from cbir.metrics import Matrix
from cbir.metrics.product_quantization import MAPS
from cbir.store.gather import Supply
from cbir.store.lists import Lists

_log = logging.getLogger("cbir")


def next_lists(supply: Supply) -> Lists | None:
    """The lists of a supply's rows, or None, with a notice, if there can be none.

    The quantiser that encoded most of the rows is kept, until it has taken on as many rows as it was trained for.
    """
    info, numbering, (rows,) = supply.info, Numbering(supply.sources), supply.present.nonzero()
    origin = supply.origin[rows]

    def fetch(some: Ints) -> Floats:
        vectors = np.empty((len(some), info.dimensions), np.float32)
        for part, places, own in numbering.split(supply.origin[some]):
            source = supply.sources[part]
            assert isinstance(source, Matrix)
            vectors[places] = source.values.T[own]
        return vectors

    earlier = [
        (lists, places, own, len(source))
        for part, places, own in numbering.split(origin)
        if (lists := supply.lists.get(source := supply.sources[part]))
        and lists.quantizer.metric == info.metric
    ]
    if earlier:
        old, places, own, length = max(earlier, key=lambda each: len(each[1]))
        added = old.added + len(rows) - len(places)
        if added < old.trained:
            old.verify()
            found = old.places(length)[own]
            numbers, codes = np.empty(len(rows), np.uint16), np.empty((len(rows), old.codes.shape[1]), "u1")
            numbers[places] = np.arange(len(old), dtype=np.uint16).repeat(np.diff(old.starts))[found]
            codes[places] = old.codes.take(found, axis=0)
            new = np.delete(np.arange(len(rows)), places)
            numbers[new], codes[new] = old.quantizer.encode(fetch, rows[new])
            return Lists.of(old.quantizer, rows, numbers, codes, old.trained, added)
    if info.metric not in MAPS or not len(rows):
        obstacle = f"its metric is now {info.metric}" if len(rows) else "it has no vectors"
        _log.warning("%s can no longer be searched approximately, since %s", info.name, obstacle)
        return None
    return Lists.trained_on(info.metric, fetch, rows)
