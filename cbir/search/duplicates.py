"""Groups of identical and near-identical photos."""

import logging
import os
from collections.abc import Iterator

import numpy as np
from PIL import Image

from cbir import threads
from cbir.arrays import Floats, Ints
from cbir.errors import UsageError
from cbir.images.decode import load
from cbir.metrics import Form, Metric, Rows
from cbir.metrics.inner import SquaredEuclidean
from cbir.paths import shown
from cbir.search.linking import cliques, components
from cbir.search.method import Method
from cbir.search.results import Copy, Group
from cbir.search.scan import measure
from cbir.search.scoring import Term
from cbir.search.shelf import Shelf
from cbir.store.catalogue import Catalogue
from cbir.text import counted

# `benchmarks/copies.py` chooses these on the training set.
THRESHOLDS = {"blend/cosine": 0.1, "dinov2/cosine": 0.2, "hsv166/intersection": 0.2}
PIXEL_THRESHOLD = 0.05

_SIDE = 48
_NOISE = 4.0  # Grey levels. A flat picture's noise is not stretched into a pattern.
_log = logging.getLogger("cbir")


def find_groups(shelf: Shelf, method: Method, threshold: float | None) -> list[Group]:
    """Groups in which every two images are within `threshold`. Without one, their pixels must agree too."""
    if len(shelf.stores) > 1:
        raise UsageError("duplicates are found within one index; join these with `cbir merge`")
    if not isinstance(method.scorer, Term):
        raise UsageError(
            f"{method.name} is fused, so its distances are relative to each query; choose one term"
        )
    limit = THRESHOLDS.get(method.name) if threshold is None else threshold
    if limit is None:
        raise UsageError(
            f"give a --threshold for {method.name}; only {', '.join(THRESHOLDS)} have a default one"
        )
    if not 0 <= limit < 1e18:
        raise UsageError("the threshold must be a distance, 0 or more")
    catalogue, metric = shelf.stores[0].catalogue, method.scorer.metric
    (rows,) = shelf.matrices(method.scorer.descriptor)
    stale: list[int] = []

    def split(linked: Ints) -> list[Ints]:
        fresh = np.array([_is_as_indexed(catalogue, row) for row in linked], bool)
        stale.extend(linked[~fresh])
        members = np.array(sorted(linked[fresh], key=lambda row: _worth(catalogue, row)), np.intp)
        parts = _by_pixels(catalogue, members) if threshold is None else [members]
        return [part[clique] for part in parts for clique in cliques(rows[part], metric, limit)]

    groups = [group for some in threads.spread(split, components(rows, metric, limit)) for group in some]
    if stale:
        # Listing them could make the last copy of a photo look like a spare.
        _log.warning("left out %s now missing or changed; run `cbir index`", counted(len(stale), "file"))
    return [
        _group(catalogue, members, rows, metric) for members in sorted(groups, key=lambda group: group[0])
    ]


def _is_as_indexed(catalogue: Catalogue, row: int) -> bool:
    record = catalogue.records[row]
    try:
        status = os.stat(catalogue.path(row))
    except OSError:
        return not record["stamp"]  # `write_index` takes paths that name no file.
    return (status.st_size, status.st_mtime_ns) == (record["size"], record["mtime_ns"])


def _worth(catalogue: Catalogue, row: int) -> tuple[int, int, int]:
    """Sorts the best copy first: the most pixels, the largest file, and not the name that gained "Copy of"."""
    record = catalogue.records[row]
    return -int(record["width"]) * int(record["height"]), -int(record["size"]), len(catalogue.name(row))


def _by_pixels(catalogue: Catalogue, members: Ints) -> Iterator[Ints]:
    """Split images into sets whose thumbnails agree. Equal vectors can come from unlike pictures."""
    records = catalogue.records[members]
    _, firsts, twins = np.unique(records["fingerprint"], axis=0, return_index=True, return_inverse=True)
    if not records["stamp"].all() or (len(firsts) == 1 and records["fingerprint"].any()):
        yield members
    elif len(members) > 1:
        read = np.where(records["fingerprint"].any(axis=1), firsts[twins], np.arange(len(members))).tolist()
        thumbnails = {at: _thumbnail(catalogue.path(members[at])) for at in set(read)}
        pixels = Rows(np.stack([thumbnails[at] for at in read], axis=1))
        yield from (members[clique] for clique in cliques(pixels, SquaredEuclidean(Form()), PIXEL_THRESHOLD))


def _thumbnail(path: bytes) -> Floats:
    """Grey pixels with brightness and contrast taken out. Two lie at about 2 − 2 × their correlation."""
    grey = (
        load(os.fsdecode(path), 2 * _SIDE)
        .image.convert("L")
        .resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    )
    pixels = np.asarray(grey, np.float32).ravel()
    return np.asarray((pixels - pixels.mean()) / (np.hypot(pixels.std(), _NOISE) * _SIDE), np.float32)


def _group(catalogue: Catalogue, members: Ints, rows: Rows, metric: Metric) -> Group:
    records, vectors = catalogue.records[members], rows[members]
    distances = measure(metric, vectors.values.T[:1], vectors)[0]
    identical = (records["fingerprint"] == records["fingerprint"][0]).all(axis=1) & records[
        "fingerprint"
    ].any()
    facts = (
        each.tolist() for each in (records["width"], records["height"], records["size"], distances, identical)
    )
    return Group(list(map(Copy, shown(map(catalogue.path, members.tolist())), *facts)))
