"""Pictures that do not belong where they are: wrong labels and outliers. `fitting.audit` chooses the limits.

Distances are judged as **remoteness**, which is 0 for a typical picture and 1 for one that is unrelated.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cbir.analysis.communities import communities, strongest
from cbir.analysis.space import Space, sparse_rows
from cbir.arrays import Floats, Ints
from cbir.search.results import Neighbors

_VOTERS = 10
_COMPANIONS = 3  # A picture with so many near it is not alone, however small a corner of its class they make.
_FEW_VOTES = 0.2  # Of those that the members of a label usually get.
_FAR_FROM_CLASS = 0.75  # Remoteness from a class's centre.
_FAR_FROM_ALL = 0.45  # Remoteness from the nearest neighbours.
_FAR_FROM_GROUP = 0.6  # The mean of those two, for a picture without a label.
# The same for a suggested label. Between these limits, a picture may have that label or none.
_NEAR_RIVAL, _FAR_FROM_RIVAL = 0.3, 0.55
_DEVIATIONS = 2.5  # By so many, an outlier stands out from its own class.
_FEWEST = 12  # With fewer pictures, nothing is typical.
# The distance of an unrelated picture. A collection of one or two kinds of thing has too few such pairs to show it.
_UNRELATED = {"dinov2/cosine": 0.96, "blend/cosine": 1.01}


class Misfits(NamedTuple):
    """(m,) arrays: some pictures, and their scores up to 1."""

    places: Ints
    scores: Floats
    suggestions: Ints
    """A label's number, or -1 for an outlier."""
    others: Ints
    """The nearest neighbour, of those that have the suggested label if there is one."""


def find_misfits(space: Space, labels: csr_array, originals: Ints) -> Misfits:
    """The wrong labels and the outliers. A picture may be among both.

    Args:
        labels: (n, C), with a 1 for each label of each picture.
        originals: For each picture, a number that its copies share. They do not vouch for each other.
    """
    count, none = len(space), np.arange(0)
    wrong, outlying = Misfits(none, np.zeros(0), none, none), np.zeros(count)
    if count < _FEWEST:
        return wrong
    graph = _without_copies(space.graph, np.arange(count), originals)
    is_labelled, sizes = np.diff(labels.indptr) > 0, np.bincount(labels.indices, minlength=1)
    usual_size = np.median(sizes[labels.indices]) if labels.nnz else np.inf
    isolation = _isolation(space, graph, int(np.clip(usual_size - 1, 1, _COMPANIONS)))

    if not is_labelled.all():  # Groups by look stand in for the missing labels.
        groups = communities(space.ties())
        remoteness = _Centres(space, sparse_rows(groups[:, None], 1, groups.max() + 1)).remoteness
        misfit = (remoteness + isolation) / 2
        is_outlier = ~is_labelled & (misfit >= _limits(misfit, groups, _FAR_FROM_GROUP))
        outlying[is_outlier] = misfit[is_outlier]
    if labels.nnz:
        places, centres = np.flatnonzero(is_labelled), _Centres(space, labels)
        voters, distances = _without_copies(space.graph_between(places, places), places, originals)
        support, usual, rivals, rival_support = _votes(labels, places, voters, _say(distances, space.spread))
        remoteness = centres.remoteness[places]
        is_alone = (isolation[places] >= _FAR_FROM_ALL) | (support <= 0.5 * usual)
        first_labels = labels.indices[labels.indptr[places]]
        outliers = places[is_alone & (remoteness >= _limits(remoteness, first_labels, _FAR_FROM_CLASS))]
        outlying[outliers] = (centres.remoteness + isolation.clip(0))[outliers] / 2

        doubted = np.flatnonzero((support <= _FEW_VOTES * usual) & (usual > 0) & (rival_support >= 0.5))
        from_rival = centres.remoteness_from(places[doubted], rivals[doubted])
        misfit = (from_rival + isolation[places[doubted]]) / 2
        suits_rival = (misfit < _FAR_FROM_RIVAL) & ~(from_rival >= remoteness[doubted])
        outlying[places[doubted[suits_rival & (misfit < _NEAR_RIVAL)]]] = 0
        if len(at := doubted[suits_rival]):
            agrees = labels[voters[at].ravel().clip(0), rivals[at].repeat(voters.shape[1])]
            witnesses = voters[at, agrees.reshape(len(at), -1).argmax(axis=1)]
            wrong = Misfits(places[at], (rival_support - support)[at].clip(0, 1), rivals[at], witnesses)
    at = np.flatnonzero(outlying > 0)
    strays = at, np.tanh(outlying[at]), np.full(len(at), -1), graph.rows[at, 0]
    return Misfits._make(map(np.concatenate, zip(wrong, strays, strict=True)))


def _without_copies(graph: Neighbors, places: Ints, originals: Ints) -> Neighbors:
    """Each picture's nearest `_VOTERS` that are not its copies."""
    is_out = (originals[graph.rows] == originals[places, None]) | (graph.rows < 0)
    order = is_out.argsort(axis=1, kind="stable")[:, :_VOTERS]
    rows, distances = np.where(is_out, -1, graph.rows), np.where(is_out, np.float32(np.inf), graph.distances)
    return Neighbors(np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1))


def _isolation(space: Space, graph: Neighbors, k: int) -> Floats:
    """Each picture's remoteness from its k nearest neighbours."""
    is_real = graph.rows[:, :k] >= 0
    means = graph.distances[:, :k].sum(axis=1, where=is_real) / is_real.sum(axis=1).clip(1)
    return _remoteness(means, float(np.median(means)), _unrelated(space, space.spread))


def _unrelated(space: Space, by_chance: float) -> float:
    return max(by_chance, _UNRELATED.get(space.name, 0))


def _remoteness(distances: Floats, typical: float, by_chance: float) -> Floats:
    return (distances - typical) / (by_chance - typical if by_chance > typical else np.inf)


def _limits(remoteness: Floats, classes: Ints, least: float) -> Floats:
    """The remoteness at which each picture is an outlier. In a loose class, it must stand out from the others too."""
    remoteness = np.nan_to_num(remoteness)
    # A small class says little about its spread, so the whole collection counts as `_VOTERS` more members.
    sizes = np.bincount(classes)[classes]
    trust = sizes / (sizes + _VOTERS)
    middles = trust * _medians(remoteness, classes)[classes]
    deviations = np.abs(remoteness - middles)
    spreads = trust * _medians(deviations, classes)[classes] + (1 - trust) * np.median(deviations)
    return np.asarray((middles + _DEVIATIONS * 1.4826 * spreads).clip(least))


def _medians(values: Floats, classes: Ints, count: int = 0) -> Floats:
    """The median of each class's values; of two middle ones, the higher."""
    sizes = np.bincount(classes, minlength=count)
    middles = sizes.cumsum() - (sizes + 1) // 2
    return np.asarray(values[np.lexsort((values, classes))].take(middles, mode="clip"))


def _say(distances: Floats, by_chance: float) -> Floats:
    """The weights of the neighbours' votes, which fall from 1 for the nearest to 0 for an unrelated picture."""
    closeness = (by_chance - distances).clip(1e-9)
    return np.where(np.isfinite(distances), (closeness / closeness[:, :1]) ** 2, 0)


def _votes(
    labels: csr_array, places: Ints, voters: Ints, weights: Floats
) -> tuple[Floats, Floats, Ints, Floats]:
    """For some pictures: their own label's support, what is usual for that label, the best rival and its support.

    Support is a share of the votes that a label could get from a picture's neighbours: a small class has few members
    to cast them.
    """
    possible = weights.cumsum(axis=1)
    sizes, own = np.bincount(labels.indices, minlength=labels.shape[1]), labels[places]
    votes = sparse_rows(voters, weights, labels.shape[0]) @ labels

    def shares(table: csr_array, less: int) -> csr_array:
        members = (sizes[table.indices] - less).clip(1, _VOTERS)
        table.data = table.data / possible[np.arange(len(places)).repeat(np.diff(table.indptr)), members - 1]
        return table

    for_own = csr_array(votes.multiply(own))
    rivals, rival_support = strongest(shares(csr_array(votes - for_own), 0))
    support = strongest(shares(for_own, 1))[1].clip(0)
    # A label that most of its members' neighbours do not share cannot be judged by them. A lone one may be a typo.
    # Wrong labels do not move the median, even where they make up much of a small class.
    middles = _medians(support.repeat(np.diff(own.indptr)), own.indices, len(sizes))
    medians = np.where(sizes > 1, middles, 1)
    usual = own @ np.where(medians >= _FEW_VOTES, medians, 0) / np.diff(own.indptr)
    return support, usual, rivals, rival_support


class _Centres:
    """The means of some classes.

    Attributes:
        remoteness: Each picture's, from the mean of the others in its nearest class; NaN if there are none.
    """

    def __init__(self, space: Space, members: csr_array) -> None:
        self._space, self._sums = space, space.sums(members)
        self._sizes = np.bincount(members.indices, minlength=members.shape[1])
        places, classes = members.nonzero()
        has_others = self._sizes[classes] > 1
        places, classes = places[has_others], classes[has_others]
        distances = np.full(len(space), np.nan)
        np.fmin.at(distances, places, self._distances(places, classes, is_member=True))
        self._typical = self._by_chance = 0.0
        if len(places):
            some = classes[:: -(-len(classes) // len(space.sample))]
            self._typical = float(np.nanmedian(distances))
            self._by_chance = _unrelated(
                space, space.distance_by_chance(self._sums[some] / self._sizes[some, None])
            )
        self.remoteness = _remoteness(distances, self._typical, self._by_chance)

    def remoteness_from(self, places: Ints, classes: Ints) -> Floats:
        """Of some pictures, from classes that they are not in."""
        return _remoteness(self._distances(places, classes, is_member=False), self._typical, self._by_chance)

    def _distances(self, places: Ints, classes: Ints, *, is_member: bool) -> Floats:
        distances = np.zeros(len(places))
        for block in self._space.blocks(len(places)):
            vectors, its = self._space.vectors(places[block]), classes[block]
            means = (self._sums[its] - is_member * vectors) / (self._sizes[its, None] - is_member).astype(
                np.float32
            )
            # Rounding must not give a histogram a negative bin.
            means = means.clip(0) if self._space.term.metric.form.histogram else means
            distances[block] = self._space.distances(vectors, means)
        return distances
