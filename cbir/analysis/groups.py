"""Sorting pictures into groups, by what they show or by when and where they were taken."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cbir.analysis.communities import communities, inner_degrees, modularity
from cbir.analysis.events import events
from cbir.analysis.space import Space, present_rows, sparse_rows
from cbir.arrays import Floats, Ints, Mask
from cbir.errors import CbirError, UsageError, unknown
from cbir.paths import shown
from cbir.search.collection import Collection
from cbir.text import counted

_TRIES, _PICTURES_FOR_TRIES = 5, 50_000  # A small collection keeps the best of several runs.
_FINEST = 1 << 40  # A resolution at which every picture is alone.


class Member(NamedTuple):
    """A picture and its group's number, from 1 for the largest. By time, a picture without a date has None."""

    path: str
    group: int | None


class Grouping(list[Member]):
    """A `Member` for each picture, group by group: the most typical first, or in an event the earliest."""

    by = "look"
    method = ""
    periods: Mapping[int, tuple[str, str]] = {}
    """The first and the last time of each event, as in `2015-06-20T14:03:00`."""

    @property
    def groups(self) -> dict[int, list[str]]:
        """Each group's paths."""
        groups: dict[int, list[str]] = {}
        for path, number in self:
            if number is not None:
                groups.setdefault(number, []).append(path)
        return groups

    @property
    def summary(self) -> str:
        """`1,000 pictures in 10 groups, by dinov2/cosine`."""
        numbers = [number for _, number in self if number]
        found = counted(max(numbers, default=0), "group" if self.by == "look" else "event")
        text = f"{counted(len(numbers), 'picture')} in {found}, by {self.method or 'time and place'}"
        return text + f"; no date for {len(self) - len(numbers):,} more" * (len(numbers) < len(self))


def group(
    collection: Collection, by: str, count: int | None, method: str | None, among: Mask | None
) -> Grouping:
    """Group the rows of `among`. Without a `count`, the pictures decide how many groups there are."""
    if by not in ("look", "time"):
        raise unknown("way to group", by, ["look", "time"])
    if by == "look":
        return _by_look(Space(collection, method, among), count)
    if method:
        raise UsageError("a descriptor goes with --by look")
    return _by_time(collection, present_rows(collection, among), count)


def _by_look(space: Space, count: int | None) -> Grouping:
    _check_count(count, len(space), "picture")
    grouping = Grouping()
    if len(space):
        ties = space.ties()
        seeds = range(int(np.clip(_PICTURES_FOR_TRIES // len(space), 1, _TRIES)))
        members = max(
            (communities(ties, seed=seed) for seed in seeds), key=lambda each: modularity(ties, each)
        )
        resolution = 1
        while count and members.max() + 1 < count:
            resolution *= 2
            members = communities(ties, resolution) if resolution < _FINEST else np.arange(len(space))
        members = _merged(space, members, count) if count else members
        grouping = _listed(space.collection, space.rows, members, -inner_degrees(ties, members))[0]
    grouping.method = space.name
    return grouping


def _by_time(collection: Collection, rows: Ints, count: int | None) -> Grouping:
    columns = collection.columns
    taken = columns[columns.named("taken")].values[rows]
    undated, rows, taken = rows[np.isnat(taken)], rows[~np.isnat(taken)], taken[~np.isnat(taken)]
    if len(undated) and not len(rows):
        raise CbirError("no picture says when it was taken; group them --by look")
    _check_count(count, len(rows), "dated picture")
    grouping = Grouping()
    if len(rows):
        earliest_first = taken.argsort(kind="stable")  # Events of one size are numbered in this order.
        rows, taken = rows[earliest_first], taken[earliest_first]
        seconds = taken.astype(np.int64).astype(np.float64)
        members = events(seconds, columns["latitude"].values[rows], columns["longitude"].values[rows], count)
        grouping, order = _listed(collection, rows, members, seconds)
        firsts = np.flatnonzero(np.diff(members[order], prepend=-1))
        ends = (np.datetime_as_string(taken[order[at]]).tolist() for at in (firsts, np.roll(firsts, -1) - 1))
        grouping.periods = dict(enumerate(zip(*ends, strict=True), 1))
    grouping += [Member(path, None) for path in shown(map(collection.path, undated.tolist()))]
    grouping.by = "time"
    return grouping


def _check_count(count: int | None, most: int, noun: str) -> None:
    if count is not None and not 1 <= count <= most:
        raise UsageError(f"cannot make {counted(count, 'group')} of {counted(most, noun)}")


def _listed(collection: Collection, rows: Ints, members: Ints, keys: Floats) -> tuple[Grouping, Ints]:
    """The rows by falling size of group and then by rising key, and that order."""
    _, firsts, sizes = np.unique(members, return_index=True, return_counts=True)
    numbers = np.lexsort((firsts, -sizes)).argsort()[members] + 1
    order = np.lexsort((keys, numbers))
    paths = shown(map(collection.path, rows[order].tolist()))
    return Grouping(map(Member, paths, numbers[order].tolist())), order


def _merged(space: Space, members: Ints, count: int) -> Ints:
    """Join groups until `count` are left, each time the two that add least to the variance (Ward, 1963)."""
    sizes = np.bincount(members).astype(np.float64)
    means = space.sums(sparse_rows(members[:, None], 1, len(sizes))) / sizes[:, None]
    into, is_left = np.arange(len(sizes)), np.ones(len(sizes), bool)
    partners, costs, squares = into.copy(), np.zeros(len(sizes)), np.square(means).sum(axis=1)

    def find_partner(at: int) -> None:
        line = (squares + squares[at] - 2 * (means @ means[at])) * sizes * sizes[at] / (sizes + sizes[at])
        line[~is_left], line[at] = np.inf, np.inf
        partners[at], costs[at] = line.argmin(), line.min()

    stale = into
    for _ in range(len(sizes) - count):
        for at in stale.tolist():
            find_partner(at)
        kept = int(costs.argmin())
        gone = int(partners[kept])
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept], squares[kept] = sizes[kept] + sizes[gone], means[kept] @ means[kept]
        into[into == gone], is_left[gone], costs[gone] = kept, False, np.inf
        stale = np.flatnonzero(is_left & np.isin(partners, [kept, gone]))
    return np.unique(into, return_inverse=True)[1][members]
