"""Gaussian mixtures with full covariances, by expectation maximisation.

scikit-learn's `GaussianMixture` gives the same results, but takes four times as long, and is slow to import.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats

_MOST_ROUNDS = 30
_CONVERGED = 0.003
"""The gain in a point's mean log-likelihood, in one round, at which fitting stops."""


class Mixture(NamedTuple):
    """K Gaussians in D dimensions: (K,) shares, (K, D) means and (K, D, D) covariances."""

    shares: Floats
    means: Floats
    covariances: Floats

    def log_densities(self, terms: Floats) -> Floats:
        """The (K, N) logarithms of each part's share times its density, at the `quadratic_terms` of N points."""
        count, dimensions = self.means.shape
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        volumes = np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        constant = np.log(self.shares) - (volumes + np.vecdot(linear, self.means)) / 2
        return np.asarray(np.c_[constant, linear, precisions.reshape(count, dimensions**2) / -2] @ terms)


def quadratic_terms(points: Floats) -> Floats:
    """The (1 + D + D², N) ones, coordinates and products of (D, N) points. Both steps of EM are linear in these."""
    products = points[:, None] * points
    return np.vstack([np.ones(points.shape[1]), points, products.reshape(-1, points.shape[1])])


def fit(points: Floats, memberships: Floats, floor: float) -> tuple[Mixture, Floats, float]:
    """The mixture for (D, N) points that EM reaches from (K, N) memberships, its own memberships, and its BIC.

    `floor` is added to every variance, so that no part collapses on a flat colour.
    """
    (dimensions, count), terms, before = points.shape, quadratic_terms(points), -np.inf
    for _ in range(_MOST_ROUNDS):
        sums = memberships @ terms.T
        amounts = sums[:, :1] + 1e-12
        means, products = np.split(sums[:, 1:] / amounts, [dimensions], axis=1)
        covariances = products.reshape(-1, dimensions, dimensions) - means[:, None] * means[..., None]
        mixture = Mixture(amounts[:, 0] / count, means, covariances + floor * np.eye(dimensions))
        logs = mixture.log_densities(terms)
        peaks = logs.max(axis=0)
        memberships = np.exp((logs - peaks).clip(-60))
        totals = memberships.sum(axis=0)
        memberships /= totals
        likelihood = float(np.mean(peaks + np.log(totals)))
        if likelihood < before + _CONVERGED:
            break
        before = likelihood
    parameters = len(means) * (1 + dimensions + dimensions * (dimensions + 1) // 2) - 1
    return mixture, memberships, parameters * np.log(count) - 2 * count * likelihood
