"""What one would build without cbir: a FAISS inverted file over the same SIFT vectors, then OpenCV's RANSAC.

Its cells are the same words (each in both handednesses) behind an HNSW graph, and its codes take 16 bytes. It asks
with the query and with its mirror image, and verifies the 40 pictures with the most votes.
"""

import cv2
import faiss
import numpy as np

from cbir.descriptors.keypoints.vocabulary import AXES, WORDS, vocabulary

NEIGHBORS, RADIUS, SHORTLIST, FEWEST = 32, 1.6, 40, 8


class Peer:
    def __init__(self, library):
        learned, frames = vocabulary(), library.records["frame"]
        leaves = learned.leaves.reshape(WORDS, AXES)
        centres = np.vstack([leaves, leaves * learned.mirror])
        self.graph = faiss.IndexHNSWFlat(AXES, 16)
        self.graph.add(centres)
        self.graph.hnsw.efSearch = 24
        self.index = faiss.IndexIVFPQ(self.graph, AXES, len(centres), 16, 8)
        cells = library.records["word"] + np.uint16(WORDS) * (frames[:, 3] >= 128)
        residuals = library.vectors - centres[cells]
        self.index.pq.cp.niter = 10
        self.index.pq.train(residuals[:: len(residuals) // 12_000])
        codes = self.index.pq.compute_codes(residuals)

        members = np.concatenate(library.members)
        order = np.argsort(cells[members], kind="stable")
        ends = np.bincount(cells[members], minlength=len(centres)).cumsum()
        for cell, ids in enumerate(np.split(order, ends[:-1])):
            some = codes.take(members[ids], axis=0)
            self.index.invlists.add_entries(cell, len(ids), faiss.swig_ptr(ids), faiss.swig_ptr(some))
        self.index.ntotal, self.index.is_trained = len(members), True
        self.index.precompute_table()
        self.rows = np.arange(len(library.members), dtype=np.int32).repeat(list(map(len, library.members)))
        self.points = np.ascontiguousarray(frames[:, :2]).take(members, axis=0)
        self.paths = library.paths

    def search(self, query):
        """The paths of the verified pictures, the best first."""
        count = len(query.vectors)
        if not count:
            return []
        distances, ids = self.index.search(
            np.vstack([query.vectors, query.vectors * vocabulary().mirror]), NEIGHBORS
        )
        near = distances < RADIUS
        weights = np.exp(-2 * distances.clip(0, 9)) * near
        weights /= np.sqrt(weights.sum(axis=1, keepdims=True) + 1e-3)
        asking, ids, weights = np.nonzero(near)[0], ids[near], weights[near]
        sides = self.rows[ids] * 2 + (asking >= count)
        distinct, places = np.unique(sides, return_inverse=True)
        points = query.frames.points[asking % count]
        sources, targets = np.float32([points.real, points.imag]).T * 256, self.points[ids].astype(np.float32)
        found = []
        for side in distinct[np.argsort(-np.bincount(places, weights))[:SHORTLIST]]:
            if len(mine := np.flatnonzero(sides == side)) >= FEWEST:
                affine, inliers = cv2.estimateAffine2D(
                    sources[mine], targets[mine], ransacReprojThreshold=5, maxIters=500
                )
                if affine is not None:
                    kept = mine[inliers[:, 0] > 0]
                    matches = min(len(np.unique(each[kept] @ (1, 1j))) for each in (sources, targets))
                    found += [(matches, self.paths[side // 2])] * (matches >= FEWEST)
        return [path for _, path in sorted(found, reverse=True)]
