"""What a search by words does beside measuring distances: it looks in the tags, and notices when nothing fits."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from cbir.arrays import Ints, Mask, both
from cbir.files.presence import Presence
from cbir.paths import shown_one
from cbir.search.collection import TEXT_DESCRIPTOR, Collection
from cbir.search.encoding import QueryEncoder
from cbir.search.folding import Fold, Rank, Ranking, deepening, first
from cbir.search.query import EncodedQuery, Query, as_examples
from cbir.search.ranking import Ranker
from cbir.search.results import Hit
from cbir.search.texts import words_of

LEAST_FITTING_LOGIT = -7.0
"""Below this, SigLIP 2 does not take a text to describe a picture. `fitting/text_fit.py` chooses it."""

# Negations stay, or "no people" would find the pictures that are tagged "people".
_FUNCTION_WORDS = frozenset(
    b"a an the some this that these those my our your his her its their s is are was were and or of in on at to by "
    b"for from with into photo photos picture pictures image images".split()
)
_log = logging.getLogger("cbir")


def tagged(collection: Collection, query: Query) -> Mask:
    """Which rows hold the words of a query in their tags or path, and none of its unwanted phrases."""

    def holding(text: str) -> Mask:
        words = [word for word in words_of(text) if word not in _FUNCTION_WORDS]
        return collection.columns.tagged(words) if words else np.zeros(len(collection), bool)

    rows = holding(query.text or "")
    for phrase in as_examples(query.not_text):
        rows &= ~holding(phrase)
    return rows


def tagged_first(rank: Rank, ranker: Ranker, query: EncodedQuery, k: int, tags: Mask) -> Ranking:
    """The tagged rows, nearest first, and then the others. A tagged row counts as no further than any other."""
    others = deepening(rank, ranker.within(~tags), query, k)
    best = list(islice(others, 1))
    ceiling = best[0][1] if best else np.inf
    leading = (
        (row, min(distance, ceiling)) for row, distance in deepening(rank, ranker.within(tags), query, k)
    )
    return chain(leading, best, others)


def marked(encoder: QueryEncoder, query: Query, hits: list[Hit], tags: Mask) -> list[Hit]:
    """Mark the hits that are tagged with a query's words; and the others, if none of those fits the words."""
    collection, is_poor = encoder.collection, False
    others = [hit.row for hit in hits if not tags[hit.row]]
    if others and (vectors := encoder.text_vectors.get(TEXT_DESCRIPTOR)):
        scale, bias = collection.descriptor(TEXT_DESCRIPTOR).logits
        cosines = collection.vectors(TEXT_DESCRIPTOR, others) @ vectors[str(query.text)]
        is_poor = bool(scale * cosines.max() + bias < LEAST_FITTING_LOGIT)
    if is_poor and len(others) == len(hits):
        _log.warning("nothing fits %r well; these are only the nearest pictures", query.text)
    return [hit._replace(tagged=True) if tags[hit.row] else hit._replace(poor=is_poor) for hit in hits]


def search_tags(
    collection: Collection, queries: Sequence[Query], k: int, among: Mask | None, folds: Sequence[Fold]
) -> Iterator[list[Hit]]:
    """For an index without a model of text: the first k pictures that are tagged with each query, at distance 0."""
    _log.warning("searched only tags and paths, since %s", collection.lacks(TEXT_DESCRIPTOR))
    states: dict[int, Presence] = {}

    def existing(rows: Ints) -> Ranking:
        for start in range(0, len(rows), k):
            states.update(collection.presence(some := rows[start : start + k].tolist()))
            yield from ((row, 0.0) for row in some if states[row] is not Presence.GONE)

    allowed = both(among, collection.distinct)
    for mask in (tagged(collection, query) for query in queries):
        rows, _ = first(k, existing(np.flatnonzero(mask if allowed is None else mask & allowed)), folds)
        yield [
            Hit(shown_one(collection.path(row)), 0.0, states[row].status, row=row, tagged=True)
            for row in rows.tolist()
        ]
