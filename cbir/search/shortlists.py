"""Scanning inverted lists of product codes for the rows that are probably nearest, by FAISS's fast scan.

André, Kermarrec and Le Scouarnec, "Cache locality is not enough" (2015).
"""

import threading

import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats, Ints
from cbir.metrics.product_quantization import BITS, load_faiss
from cbir.store.lists import Lists


class ListScanner:
    """Hands each list to FAISS when it is first probed, so that one query reads only its own few."""

    def __init__(self, lists: Lists) -> None:
        self.lists, self._faiss = lists, (faiss := load_faiss())
        centroids, codebooks = lists.quantizer.centroids, lists.quantizer.codebooks
        self._is_loaded = np.zeros(len(lists), bool)
        self._shape, self._lock = (centroids.shape[1], len(codebooks), BITS), threading.Lock()
        self._coarse = faiss.IndexFlatL2(centroids.shape[1])
        self._coarse.add(centroids)
        self._index = faiss.IndexIVFPQFastScan(self._coarse, self._shape[0], len(lists), *self._shape[1:])
        faiss.copy_array_to_vector(codebooks.ravel(), self._index.pq.centroids)
        self._index.by_residual = self._index.is_trained = True
        self._index.ntotal = len(lists.rows)
        self._index.precompute_table()

    def shortlists(self, vectors: Floats, length: int, probes: int, bitmap: Bytes | None = None) -> Ints:
        """For (Q, D) vectors, the (Q, length) best rows in their `probes` nearest lists, padded with -1.

        `bitmap` has a bit set, lowest first, for each row that may be chosen.
        """
        faiss, quantizer, probes = self._faiss, self.lists.quantizer, min(probes, len(self.lists))
        points = np.ascontiguousarray(quantizer.points(vectors), np.float32)
        nearest = np.ascontiguousarray(quantizer.probed(points, probes), np.int64)
        gaps = quantizer.centroids[nearest] - points[:, None]
        # Codes lie closer to their centroid than vectors do. Uncorrected, wide lists would fill the shortlist.
        squares = np.vecdot(gaps, gaps) + quantizer.distortions[nearest]
        if not self._is_loaded[nearest].all():
            self._load(np.unique(nearest))
        if threads.count() == 1:
            faiss.omp_set_num_threads(1)  # For this thread alone.
        options = faiss.SearchParametersIVF()
        options.nprobe = probes
        if bitmap is not None:
            options.sel = selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))  # noqa: F841
        scores, rows = np.empty((len(points), length), np.float32), np.empty((len(points), length), np.int64)
        arrays = map(faiss.swig_ptr, (nearest, squares, scores, rows))
        self._index.search_preassigned_c(len(points), faiss.swig_ptr(points), length, *arrays, False, options)
        return rows

    def _load(self, numbers: Ints) -> None:
        faiss = self._faiss
        with self._lock:
            flat = faiss.IndexPQ(*self._shape)
            for number in numbers[~self._is_loaded[numbers]].tolist():
                rows, codes = self.lists.entries(number)
                if len(rows):
                    flat.reset()
                    flat.add_sa_codes(codes)
                    packed, ids = faiss.IndexPQFastScan(flat), rows.astype(np.int64)
                    self._index.invlists.add_entries(
                        number, len(ids), faiss.swig_ptr(ids), packed.codes.get()
                    )
                self._is_loaded[number] = True
