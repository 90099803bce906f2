"""Groups of identical and near-identical photos."""

import logging

import numpy as np

from cbir.arrays import Ints
from cbir.errors import UsageError
from cbir.metrics import Form, Metric, Rows
from cbir.metrics.inner import SquaredEuclidean
from cbir.paths import shown
from cbir.search.evidence import Evidence
from cbir.search.linking import cliques, components
from cbir.search.method import Method
from cbir.search.results import Copy, Group
from cbir.search.scan import measure
from cbir.search.scoring import Term
from cbir.search.shelf import Shelf
from cbir.store.catalogue import Catalogue
from cbir.text import counted

# `benchmarks/copies.py` chooses these on the training set.
THRESHOLDS = {"blend/cosine": 0.12, "dinov2/cosine": 0.2, "hsv166/intersection": 0.3}
PIXEL_THRESHOLD = 0.02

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
    by_pixels = threshold is None and bool(catalogue.records["stamp"].all())
    if threshold is None and not by_pixels:
        limit /= 4  # Rows without files have no pixels to confirm them.
    evidence = Evidence(catalogue)

    def confirmed(pairs: Ints) -> Ints:
        pairs = pairs[:, evidence.fresh(pairs).all(axis=0)]
        return pairs[:, evidence.gaps(pairs) <= PIXEL_THRESHOLD] if by_pixels else pairs

    def split(linked: Ints) -> list[Ints]:
        members = np.array(
            sorted(linked[evidence.fresh(linked)], key=lambda row: _worth(catalogue, row)), np.intp
        )
        parts = [members]
        if by_pixels and len(members) > 2 and evidence.gaps(np.array([members[1:], members[:-1]])).any():
            patterns = Rows(np.ascontiguousarray(evidence.patterns(members).T))
            parts = [
                members[clique] for clique in cliques(patterns, SquaredEuclidean(Form()), PIXEL_THRESHOLD)
            ]
        return [part[clique] for part in parts for clique in cliques(rows[part], metric, limit)]

    groups = [group for linked in components(rows, metric, limit, confirmed) for group in split(linked)]
    if evidence.stale:
        # Listing them could make the last copy of a photo look like a spare.
        _log.warning("left out %s now missing or changed; run `cbir index`", counted(evidence.stale, "file"))
    return [
        _group(catalogue, members, rows, metric) for members in sorted(groups, key=lambda group: group[0])
    ]


def _worth(catalogue: Catalogue, row: int) -> tuple[int, int, int]:
    """Sorts the best copy first: the most pixels, the largest file, and not the name that gained "Copy of"."""
    record = catalogue.records[row]
    return -int(record["width"]) * int(record["height"]), -int(record["size"]), len(catalogue.name(row))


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
