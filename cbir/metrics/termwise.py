"""Reading a dimension-major matrix a few dimensions at a time, the query's heaviest first.

This is the idea of BOND (de Vries et al., 2002): after a few dimensions, most rows are already too far.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir.arrays import Floats, Ints, Vector

_IN_CACHE = 1 << 18  # Numbers that fit in a core's own cache.


def pieces(values: Floats, dimensions: Ints, where: slice | Ints) -> Iterator[tuple[Ints, Floats]]:
    """Cache-sized blocks of some dimensions of some rows, each with its dimensions, which must be sorted."""
    width = len(range(values.shape[1])[where]) if isinstance(where, slice) else len(where)
    step = max(2, _IN_CACHE // max(1, width))
    for start in range(0, len(dimensions), step):
        some = dimensions[start : start + step]
        if not isinstance(where, slice):
            yield some, values.reshape(-1).take(some[:, None] * values.shape[1] + where, mode="clip")
        elif len(some) > 2:
            yield some, values[some, where]
        else:  # Any two lines make a view, which saves a copy.
            first, last = int(some[0]), int(some[-1])
            yield some, values[first : last + 1 : last - first or 1, where]


def total(block: Floats) -> Floats:
    """The sum of a block's lines. BLAS is twice as fast as `sum`."""
    lines: Floats = block[0] if len(block) == 1 else np.ones(len(block), block.dtype) @ block
    return lines


class Schedule:
    """The order in which a query reads dimensions, cut into stages by the share of its weight left unread."""

    def __init__(self, weights: Vector, shares: Sequence[float], *, every: bool = False) -> None:
        self._order = np.argsort(-weights)[: None if every else max(1, np.count_nonzero(weights))]
        unread = np.append(weights[self._order][::-1].cumsum()[::-1], 0)
        cuts = np.searchsorted(-unread, -unread[0] * np.array(shares)).clip(1)
        self._cuts = sorted({0, *cuts.tolist(), len(self._order)})
        self.weight = float(unread[0])
        self.unread: list[float] = unread[self._cuts[1:]].tolist()
        """The weight still unread after each stage."""

    def __len__(self) -> int:
        return len(self.unread)

    def dimensions(self, stages: range) -> Ints:
        return np.sort(self._order[self._cuts[stages.start] : self._cuts[stages.stop]])
