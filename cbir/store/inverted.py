"""Local features as an inverted file (Sivic and Zisserman, 2003): listed by visual word, not by image."""

from collections.abc import Mapping, Sequence

import numpy as np

from cbir import threads
from cbir.arrays import Array, Ints

_POSTINGS_AT_ONCE = 1 << 20


class InvertedFile:
    """The P local features of N images, each stored once, as a posting.

    The postings of word `w` are `starts[w]:starts[w + 1]`, in order of row.

    Attributes:
        starts: (W + 1,) int64.
        rows: (P,) uint32, the image of each posting.
        fields: Each field of the features' record other than `word`, as a contiguous (P, ...) array.
        counts: (N,) uint32, the number of features of each image.
        thumbnails: A record for each image, of a type that the descriptor declares; (N, 0) if it declares none.
    """

    def __init__(
        self,
        starts: Ints,
        rows: Ints,
        fields: Mapping[str, Array],
        counts: Ints,
        thumbnails: Array | None = None,
    ) -> None:
        self.starts, self.rows, self.fields, self.counts = starts, rows, dict(fields), counts
        self.thumbnails: Array = np.empty((len(counts), 0), np.uint8) if thumbnails is None else thumbnails

    @classmethod
    def of(cls, features: Array, counts: Ints, words: int, thumbnails: Array | None = None) -> "InvertedFile":
        """Invert the records of some images, given one image after another with the number that each has."""
        order = np.argsort(features["word"], kind="stable")
        starts = np.append(0, np.bincount(features["word"], minlength=words).cumsum())
        rows = np.arange(len(counts), dtype=np.uint32).repeat(counts)[order]
        fields = {name: features[name][order] for name in features.dtype.names or () if name != "word"}
        return cls(starts, rows, fields, np.asarray(counts, np.uint32), thumbnails)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def words(self) -> int:
        return len(self.starts) - 1

    @property
    def record(self) -> np.dtype:
        """A record type with `word` and every field."""
        fields = [(name, values.dtype, values.shape[1:]) for name, values in self.fields.items()]
        return np.dtype([("word", "<u4"), *fields])

    def features(self, rows: Sequence[int] | Ints, record: np.dtype) -> list[Array]:
        """The records of some images, each image's in order of word. One call reads all of `self.rows`."""
        distinct, places = np.unique(np.asarray(rows, np.intp), return_inverse=True)
        wanted = np.zeros(len(self), bool)
        wanted[distinct] = True

        def postings_in(block: slice) -> Ints:
            owners = self.rows[block]
            found = np.flatnonzero(owners == int(distinct[0]) if len(distinct) == 1 else wanted.take(owners))
            return found + int(block.start)

        found = threads.parallel_map(postings_in, threads.slices(len(self.rows), _POSTINGS_AT_ONCE))
        postings = np.concatenate([np.empty(0, np.intp), *found])
        postings = postings[np.argsort(self.rows[postings], kind="stable")]
        records = np.zeros(len(postings), record)
        records["word"] = np.searchsorted(self.starts, postings, side="right") - 1
        for name, values in self.fields.items():
            records[name] = values[postings]
        by_image = np.split(records, self.counts[distinct].cumsum(dtype=np.intp)[:-1])
        return [by_image[place] for place in places]
