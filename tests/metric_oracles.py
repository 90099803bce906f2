"""Each general metric of two vectors, straight from its definition or from SciPy."""

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import distance

from cbir.descriptors import Descriptor

POINTS = Descriptor("hsv166").form.colors()
GROUND = distance.cdist(POINTS, POINTS)
LIKENESS = 1 - GROUND / np.sqrt(5)


def ratio(above, below):
    return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)


def members(histogram):
    return (histogram.astype(np.float32) >= np.float32(0.01)).astype(float)


def quadratic(z):
    return z @ LIKENESS @ z


def moments(histogram):
    mean = np.average(POINTS, axis=0, weights=histogram)
    second, third = (np.average((POINTS - mean) ** n, axis=0, weights=histogram) for n in (2, 3))
    return mean, np.concatenate([np.sqrt(second), np.cbrt(third)])


def emd(q, t):
    ours, theirs = np.flatnonzero(q), np.flatnonzero(t)
    sums = np.vstack(
        [np.kron(np.eye(len(ours)), np.ones(len(theirs))), np.kron(np.ones(len(ours)), np.eye(len(theirs)))]
    )
    masses = np.concatenate([q[ours] / q.sum(), t[theirs] / t.sum()])
    return linprog(GROUND[np.ix_(ours, theirs)].ravel(), A_eq=sums, b_eq=masses).fun


def jensen_shannon(q, t):
    middle = (q + t) / 2
    return np.sqrt(max(0, sum(np.sum(h[h > 0] * np.log(h[h > 0] / middle[h > 0])) for h in (q, t)) / 2))


def tanimoto(q, t):
    q, t = q / q.sum(), t / t.sum()
    return 1 - q @ t / (q @ q + t @ t - q @ t)


ANY_VECTORS = {
    "l1": distance.cityblock,
    "l2": distance.euclidean,
    "sqeuclidean": distance.sqeuclidean,
    "linf": distance.chebyshev,
    "minkowski": lambda q, t: distance.minkowski(q, t, 3),
    "minkowski:p=0.5": lambda q, t: distance.minkowski(q, t, 0.5),
    "cosine": distance.cosine,
    "canberra": distance.canberra,
}
HISTOGRAMS = {
    "intersection": lambda q, t: 1 - np.minimum(q, t).sum() / max(q.sum(), t.sum()),
    "swain": lambda q, t: 1 - np.minimum(q, t).sum() / t.sum(),
    "chi2": lambda q, t: ratio((q - t) ** 2, q + t).sum() / 2,
    "hellinger": lambda q, t: distance.euclidean(np.sqrt(q), np.sqrt(t)) / np.sqrt(2),
    "jensen-shannon": jensen_shannon,
    "relative-l1": lambda q, t: (np.abs(q - t) / (1 + q + t)).sum(),
    "hamming": lambda q, t: (members(q) != members(t)).sum() / (members(q).sum() * members(t).sum()),
    "quadratic": lambda q, t: quadratic(q - t),
    "set-quadratic": lambda q, t: quadratic(members(q) - members(t)),
    "mean-color": lambda q, t: distance.sqeuclidean(moments(q)[0], moments(t)[0]),
    "color-moments": lambda q, t: distance.sqeuclidean(moments(q)[1], moments(t)[1]),
    "emd": emd,
    "tanimoto": tanimoto,
}
ORACLES = ANY_VECTORS | HISTOGRAMS


def histograms(random, count, dimensions=166, *, unit=True):
    """Sparse, peaked histograms in clusters, as those of photos are. Each sums to 1, or else to some pixels."""
    centres = random.dirichlet(np.full(dimensions, 0.04), max(2, count // 30))
    pixels = 64 if unit else random.integers(20, 200, count)
    counts = random.multinomial(pixels, centres[random.integers(len(centres), size=count)])
    return (counts / (64 if unit else 1)).astype(np.float32)
