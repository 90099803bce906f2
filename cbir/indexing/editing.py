"""Changing an index without looking at its photos."""

from collections.abc import Iterable

import numpy as np

from cbir.arrays import mask_of
from cbir.files.catalogue import EMPTY
from cbir.files.inventory import Inventory
from cbir.indexing.describing import undescribed
from cbir.indexing.listing import Listing
from cbir.indexing.plan import make_plan
from cbir.indexing.writing import next_index
from cbir.paths import PathLike
from cbir.store.publishing import Publisher, publishing


def drop_rows(index: PathLike, paths: Iterable[bytes]) -> None:
    """Take out the rows of files that are known to be gone, as an update would."""
    with publishing(index) as publisher:
        _drop_rows(publisher, paths)


def _drop_rows(publisher: Publisher, paths: Iterable[bytes]) -> None:
    old, none = publisher.read(), np.empty(0, np.intp)
    gone = mask_of(
        np.array([row for row in map(old.catalogue.find, paths) if row is not None], int), len(old)
    )
    inventory, left_out = Inventory(old.scope, walk=False), np.zeros(len(old), bool)
    listing = Listing(old.scope, inventory, EMPTY, none, none, ~gone, left_out, {}, old.coverage.skipped)
    plan = make_plan(old, listing, list(old.descriptors.values()), (), publisher.home)
    result = next_index(plan, undescribed(plan))
    publisher.write(result.rows, result.set_aside, result.coverage)
