"""k-means clustering, for vocabularies and quantisers."""

import numpy as np

from cbir.arrays import Floats, Ints


def k_means(
    vectors: Floats, count: int, rounds: int, rng: np.random.Generator, mirror: Floats | None = None
) -> Floats:
    """Lloyd's algorithm. With `mirror`, a vector's mirror image stands for it where that is nearer to a centre."""
    centres = vectors[rng.choice(len(vectors), count, replace=False)]
    for rounds_left in reversed(range(rounds)):
        nearest = assign(vectors, centres if mirror is None else np.vstack([centres, centres * mirror]))
        handed = vectors if mirror is None else np.where(nearest[:, None] < count, vectors, vectors * mirror)
        sizes = np.bincount(nearest % count, minlength=count)
        sums = np.array([np.bincount(nearest % count, axis, count) for axis in handed.T]).T
        centres = (sums / np.maximum(1, sizes)[:, None]).astype(np.float32)
        if rounds_left > 1:
            # A cell of a few vectors would hold next to none of any others, so its centre splits a full one.
            starved = np.flatnonzero(sizes < len(vectors) / count / 4)
            fullest = np.argsort(-sizes, kind="stable")[: len(starved)]
            centres[starved] = centres[fullest] + rng.normal(0, 1e-3, (len(starved), centres.shape[1]))
    return centres


def assign(vectors: Floats, centres: Floats) -> Ints:
    """The nearest centre to each vector."""
    halves = (centres**2).sum(axis=1) / 2
    blocks = np.array_split(vectors, -(-len(vectors) // 512))
    return np.concatenate([(block @ centres.T - halves).argmax(axis=1) for block in blocks])
