"""Events: pictures that were taken at about one time and place."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from cbir.arrays import Floats, Ints

PAUSE, JOURNEY = 6 * 3600, 50.0
"""The seconds, and the kilometres, between two pictures that end an event. Shares of both add up."""

_EARTH = 6371.0  # Its radius in kilometres.


def events(seconds: Floats, latitudes: Floats, longitudes: Floats, count: int | None = None) -> Ints:
    """Each picture's event, from its time and its place, which may be NaN. `count` asks for that many.

    This is single linkage. Each picture is joined to the next, and to the next in its own district, so that two
    cameras in different towns do not break up each other's events.
    """
    order = np.argsort(seconds, kind="stable")
    times, places = seconds[order], _places(seconds[order], latitudes[order], longitudes[order])
    districts = np.nan_to_num(np.floor(places / (JOURNEY / 2)), nan=np.inf)
    by_district, steps = np.lexsort(districts.T), np.arange(len(times) - 1)
    stays = (districts[by_district[:-1]] == districts[by_district[1:]]).all(axis=1) & (
        np.diff(by_district) > 1
    )
    these, those = np.append(steps, by_district[:-1][stays]), np.append(steps + 1, by_district[1:][stays])
    distances = np.nan_to_num(np.linalg.norm(places[these] - places[those], axis=1))
    gaps = (
        (times[those] - times[these]) / PAUSE + distances / JOURNEY + 1e-9
    )  # An edge of 0 would be no edge.
    tree = minimum_spanning_tree(coo_array((gaps, (these, those)), shape=(len(times),) * 2).tocsr()).tocoo()
    kept = tree.data <= 1 if count is None else np.argsort(tree.data, kind="stable")[: len(times) - count]
    joined = coo_array((tree.data[kept], (tree.row[kept], tree.col[kept])), shape=tree.shape)
    return np.asarray(connected_components(joined, directed=False)[1][order.argsort()], np.intp)


def _places(times: Floats, latitudes: Floats, longitudes: Floats) -> Floats:
    """(n, 3) points in kilometres. A picture without one borrows that of the nearest in time, within a pause."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    places = _EARTH * np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )
    if not len(known := np.flatnonzero(is_known := np.isfinite(places).all(axis=1))):
        return np.full((len(times), 3), np.nan)
    nearest = known[np.searchsorted((times[known[:-1]] + times[known[1:]]) / 2, times)]
    borrowed = np.where((np.abs(times[nearest] - times) <= PAUSE)[:, None], places[nearest], np.nan)
    return np.where(is_known[:, None], places, borrowed)
