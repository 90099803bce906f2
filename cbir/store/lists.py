"""The inverted lists of approximate search, and the checks that let a query read a small part of a large index."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from xxhash import xxh3_64

from cbir.arrays import Array, Bytes, Floats, Ints
from cbir.metrics import Matrix
from cbir.metrics.product_quantization import Fetch, Quantizer


@dataclass(frozen=True, eq=False)
class Lists:
    """The product codes of P rows, in a list for each of a quantiser's L centroids."""

    quantizer: Quantizer
    starts: Ints
    """(L + 1,): list i is `starts[i]:starts[i + 1]` of `rows` and `codes`."""
    rows: Ints
    """(P,) uint32."""
    codes: Bytes
    """(P, M/2)."""
    trained: int
    """How many rows there were when the quantiser was trained."""
    added: int
    """How many rows have been encoded since."""

    @classmethod
    def of(
        cls, quantizer: Quantizer, rows: Ints, numbers: Ints, codes: Bytes, trained: int, added: int = 0
    ) -> "Lists":
        """From each row's list number and code."""
        order = numbers.argsort(kind="stable")
        starts = numbers[order].searchsorted(np.arange(len(quantizer.centroids) + 1)).astype("<i8")
        return cls(quantizer, starts, rows[order].astype("<u4"), codes.take(order, axis=0), trained, added)

    @staticmethod
    def trained_on(metric: str, fetch: Fetch, rows: Ints) -> "Lists":
        """Of some rows, with a new quantiser."""
        quantizer = Quantizer.trained(metric, fetch, rows)
        return Lists.of(quantizer, rows, *quantizer.encode(fetch, rows), len(rows))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def entries(self, number: int) -> tuple[Ints, Bytes]:
        """The rows and codes of one list."""
        span = slice(self.starts[number], self.starts[number + 1])
        return self.rows[span], self.codes[span]

    def places(self, length: int) -> Ints:
        """Where each of `length` rows lies in `rows`, or -1."""
        places = np.full(length, -1)
        places[self.rows] = np.arange(len(self.rows))
        return places


@dataclass(frozen=True, eq=False)
class StoredLists(Lists):
    """A descriptor's lists in an index file, with its vectors. Each list and row is checked as it is read."""

    list_checks: Ints
    row_checks: Ints
    missing: Ints
    unchecked: Matrix
    damaged: Callable[[], Exception]
    verify: Callable[[], object]
    """Checks all of `rows` and `codes` at once."""

    def entries(self, number: int) -> tuple[Ints, Bytes]:
        rows, codes = super().entries(number)
        if list_check(rows, codes) != self.list_checks[number]:
            raise self.damaged()
        return rows, codes

    def vectors(self, rows: Ints) -> Floats:
        """The (D, n) values of some rows."""
        values = self.unchecked.values.take(rows, axis=1)
        if (vector_checks(values) != self.row_checks[rows, 0]).any():
            raise self.damaged()
        return values

    def directions(self, rows: Ints) -> tuple[Array, Floats]:
        """Some rows' lines of the quantised copy, and their (n,) sums of squares."""
        assert self.unchecked.quantized
        codes, energies = self.unchecked.quantized.codes.take(rows, axis=0), self.unchecked.sums[1].take(rows)
        if (direction_checks(codes, energies) != self.row_checks[rows, 1]).any():
            raise self.damaged()
        return codes, energies


def list_check(rows: Ints, codes: Bytes) -> int:
    hasher = xxh3_64(rows.data)
    hasher.update(codes.ravel().data)
    return hasher.intdigest()


def vector_checks(values: Floats) -> Ints:
    """A uint32 check for each column of float32 (D, n) values. It changes if any one number does."""
    return np.asarray(np.einsum("d,dn->n", _weights(len(values)), values.view("<u4")) + np.uint32(1))


def direction_checks(codes: Array, energies: Floats) -> Ints:
    """Likewise for each line of the (n, 2M) quantised copy, with its float64 sum of squares."""
    words = codes.view("<u2" if codes.shape[1] % 4 else "<u4")
    low, high = np.ascontiguousarray(energies).view("<u4").reshape(-1, 2).T
    return np.asarray(np.einsum("nd,d->n", words, _weights(words.shape[1])) + (low ^ ~high))


@cache
def _weights(count: int) -> Ints:
    """Odd numbers, by which no change of a word is multiplied to 0 modulo 2³²."""
    return np.arange(1, 2 * count, 2, dtype=np.uint32) * np.uint32(0x9E3779B1)
