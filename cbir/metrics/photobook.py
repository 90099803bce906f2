"""Photobook's distances for shape and for texture (Pentland, Picard and Sclaroff, 1996)."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from cbir.arrays import Array, Floats, Vector
from cbir.metrics.base import Form, OwnMetric, TableMetric, metric
from cbir.metrics.matrix import Matrix, inverse
from cbir.metrics.quadratic import Mahalanobis
from cbir.metrics.regions import by_blocks
from cbir.spec import between

PEAKS = 10
"""The peaks of the spectrum that `wold` keeps."""

_RIGID_MODES = 3  # Moving across, moving down and turning, which take no energy.
_SPRING_REACH = 0.5  # In the outline's RMS radii.
_STARTS = 128  # The places along an outline that are tried as its first node.
_NO_ENERGY = 1e-20
_PEAK_WIDTH = 0.015  # In cycles a pixel: two bins of the spectrum, at the default working size.


@metric("modal-shape")
class StrainEnergy(OwnMetric):
    """The energy that bends the query's outline into the other's, as though it were elastic.

    The energy is Σ ω²u² over the query's lowest `modes` of vibration, where ω is a mode's frequency and u is its
    amplitude in the deformation. It is not symmetric.

    The paper has finite elements, and matches points by how they move in each mode. Our model has equal masses, and a
    spring between every two points, of strength exp(−2 × length²). We first lay the outlines on each other, at the
    starting point, rotation and mirroring that bring their points closest. The default of 40 modes is our choice too.

    Sclaroff and Pentland, "Modal matching for correspondence and recognition", IEEE TPAMI 17(6), 1995.
    """

    def __init__(self, form: Form, modes: Annotated[int, between(1, 63)] = 40) -> None:
        super().__init__(form)
        self._modes = slice(_RIGID_MODES, _RIGID_MODES + modes)

    def rows_at_once(self, dimensions: int) -> int:
        return 1024

    def distances(self, query: Vector, matrix: Matrix) -> Floats:
        ours = query[::2] + 1j * query[1::2]
        gaps = aligned(matrix.wide[::2] + 1j * matrix.wide[1::2], ours) - ours[:, None]
        # Each node has a mass of 1/n, so M is I/n, and Kφ = ω²Mφ is an ordinary eigenproblem.
        squares, shapes = np.linalg.eigh(stiffness(ours) * len(ours))
        amplitudes = shapes.T[self._modes] @ np.vstack([gaps.real, gaps.imag]) / math.sqrt(len(ours))
        energies = squares[self._modes].clip(0) @ amplitudes**2
        return np.asarray(energies * (energies > _NO_ENERGY))


def stiffness(nodes: Array) -> Floats:
    """The (2n, 2n) matrix K, over all x and then all y, of n complex nodes with a spring between every two.

    A spring's strength falls off with its length as a Gaussian, so a thin limb bends more easily than a body.
    """
    offsets = nodes[:, None] - nodes
    lengths = np.abs(offsets)
    strengths = np.exp(-0.5 * (lengths / _SPRING_REACH) ** 2) / len(nodes)
    directions = np.array([offsets.real, offsets.imag]) * inverse(lengths)
    pulls = strengths * directions[:, None] * directions
    blocks = pulls.sum(axis=-1, keepdims=True) * np.eye(len(nodes)) - pulls
    return np.asarray(blocks.transpose(0, 2, 1, 3).reshape(2 * len(nodes), -1))


def aligned(outlines: Array, target: Array) -> Array:
    """The (n, N) complex nodes of N outlines, each slid along itself, mirrored and turned to best fit `target`."""
    count, rows = outlines.shape
    harmonics = np.fft.fft(outlines, axis=0).T
    # Conjugating an outline's harmonics mirrors it, and keeps its direction of travel.
    both = np.stack([harmonics, harmonics.conj()], axis=1)
    slides = np.exp(2j * np.pi * np.outer(np.fft.fftfreq(count, 1 / count), np.arange(_STARTS) / _STARTS))
    overlaps = (both.reshape(-1, count) @ (slides * np.fft.fft(target).conj()[:, None])).reshape(rows, -1)
    best, every = (overlaps.real**2 + overlaps.imag**2).argmax(axis=1), np.arange(rows)
    mirrored, start = np.divmod(best, _STARTS)
    turns = np.exp(-1j * np.angle(overlaps[every, best]))
    return np.fft.ifft(both[every, mirrored].T * slides[:, start] * turns, axis=0)


@metric("wold")
class Wold(OwnMetric, TableMetric):
    """Compares periodic textures by their spectra's peaks, and random ones by their autoregressions.

    The distance is p × the peaks' mismatch + (1 − p) × the Mahalanobis distance between the autoregressions, which
    learns from the collection. p is how periodic the query is: the share of its power that lies in its peaks.

    Each peak is taken as a Gaussian 0.015 cycles a pixel wide, and the Mahalanobis distance is divided by √30, so that
    both terms are about 1 for unrelated textures. Those rules and p are our choices. The paper weights the two rankings
    instead, and gives each picture a covariance of its own.

    Liu and Picard, "Periodicity, directionality, and randomness", IEEE TPAMI 18(7), 1996.
    """

    def fit(self, collection: Sequence[Matrix]) -> None:
        self._random = Mahalanobis(Form())
        self._random.fit([Matrix(matrix.values[3 * PEAKS :]) for matrix in collection])

    def rows_at_once(self, dimensions: int) -> int:
        return 1024

    def table(self, queries: Floats, matrix: Matrix) -> Floats:
        ours, theirs = queries[:, : 3 * PEAKS].T.astype(np.float32), matrix.values[: 3 * PEAKS]
        ours_alone, theirs_alone = (_overlaps(each, each) for each in (ours, theirs))
        both = ours_alone[:, None] + theirs_alone
        shared = np.array([_overlaps(query[:, None], theirs) for query in ours.T])
        mismatches = (both - 2 * shared).clip(0) * inverse(both)
        random = self._random.table(queries[:, 3 * PEAKS :], Matrix(matrix.values[3 * PEAKS :]))
        random /= math.sqrt(2 * (queries.shape[1] - 3 * PEAKS))  # The typical distance between two rows.
        periodic = queries[:, 2 : 3 * PEAKS : 3].sum(axis=1, keepdims=True).clip(0, 1)
        return np.asarray(periodic * mismatches + (1 - periodic) * random)


def _overlaps(ours: Floats, theirs: Floats) -> Floats:
    """The (N,) inner products of spectra in which each peak is a Gaussian, from (30, N or 1) and (30, N) peaks."""

    def measure(values: Floats) -> Floats:
        first, second = values.reshape(2, PEAKS, 3, -1).swapaxes(1, 2)
        first, likeness = first[:, :, None], np.zeros((PEAKS, PEAKS, values.shape[1]), np.float32)
        for sign in 1, -1:  # A wave also has the opposite frequency.
            squares = (first[0] - sign * second[0]) ** 2 + (first[1] - sign * second[1]) ** 2
            likeness += np.exp(np.maximum(squares * (-0.5 / _PEAK_WIDTH**2), -30))  # Denormals are slow.
        return np.asarray((likeness * first[2] * second[2]).sum(axis=(0, 1)))

    return by_blocks(measure, np.vstack(np.broadcast_arrays(ours, theirs)), 2 * PEAKS**2)
