"""The 95% interval of a mean over queries that are not independent.

Queries that share relevant images succeed and fail together, so the evidence is the number of such groups, not of
queries. The interval is Student's, from the jackknife that leaves out one group at a time. For classes of equal size,
the jackknife gives the variance of the classes' means.

Nor are the groups quite independent: a model that confuses two classes loses on both. Where all the variation is of
that kind, the true variance over G groups is 2(G − 1)/(G − 2) times the jackknife's, and the interval allows for that.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.evaluation.task import Truth


def query_groups(truth: Truth) -> list[Ints]:
    """The numbers of the queries of each class or tag; without those, of the queries that share relevant images."""
    members = defaultdict(list)
    for number, case in enumerate(truth.cases):
        image = case.query.image
        tags = truth.labels.get(image, []) if isinstance(image, int | str) else []
        if not (labels := [case.label] if case.label else tags):
            return _sharing_images(truth)
        for label in labels:
            members[label].append(number)
    return list(map(np.array, members.values()))


def _sharing_images(truth: Truth) -> list[Ints]:
    """For each query that is in no group yet, all those that share an image with it. Its own picture counts."""
    images, queries = [], defaultdict(list)
    for number, case in enumerate(truth.cases):
        own = [case.query.image] if isinstance(case.query.image, int | str) else []
        images.append([*own, *case.relevant()[0].tolist()])
        for image in images[-1]:
            queries[image].append(number)
    groups, is_grouped = [], np.zeros(len(images), bool)
    for number, its_images in enumerate(images):
        if not is_grouped[number]:
            groups.append(np.array(sorted(set[int]().union(*(queries[image] for image in its_images)))))
            is_grouped[groups[-1]] = True
    return groups


def margin(scores: Floats, groups: Sequence[Ints]) -> float:
    """Half the width of the interval around the mean of `scores`. Groups may overlap, which widens it.

    It is infinite if one group holds every query, or if there are fewer than three, too few to estimate a variance.
    """
    from scipy.special import stdtrit

    sizes, count, deviations = np.array([len(group) for group in groups]), len(groups), scores - scores.mean()
    if count < 3 or sizes.max() == len(scores):
        return math.inf
    shifts = np.array([deviations[group].sum() for group in groups]) / (len(scores) - sizes)
    # Kish's effective number of groups: a few large groups outweigh many small ones.
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    jackknife = (count - 1) / count * (shifts**2).sum()
    return float(stdtrit(max(1, effective - 1), 0.975)) * math.sqrt(2 * (count - 1) / (count - 2) * jackknife)
