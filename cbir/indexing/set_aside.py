"""Keeping what cannot be computed again, imported vectors and the user's columns, when a file leaves the index."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np

from cbir.arrays import Ints, Mask, mask_of
from cbir.files.catalogue import nameless
from cbir.indexing.plan import Plan
from cbir.indexing.recognition import earlier_records
from cbir.store.columns import Column
from cbir.store.descriptor_info import IMPORTED
from cbir.store.gather import Supply
from cbir.store.writer import Draft
from cbir.text import counted

_log = logging.getLogger("cbir")


def set_aside_rows(plan: Plan, kept: Ints, columns: Mapping[str, Column]) -> Draft:
    """The earlier rows whose vectors, or values in the user's `columns`, none of the `kept` rows takes over.

    Values of excluded and forgotten files are not kept, since they could reveal what those files were.
    """
    old = plan.old
    if not old.has_own_data:
        return Draft()
    earlier = earlier_records(old)
    is_file = np.append(old.catalogue.is_file, np.ones(len(old.set_aside), bool))

    def unclaimed(having: Iterable[Mask], claimed: Ints) -> Mask:
        has_any = np.any([np.zeros(len(earlier), bool), *having], axis=0)
        return np.asarray(is_file & has_any & ~mask_of(claimed, len(earlier)))

    infos = [
        info for info in old.descriptors.values() if info.origin == IMPORTED and info.name in plan.reused
    ]
    imported = [Supply.of(info, [old, old.set_aside]) for info in infos]
    has_vector = unclaimed((supply.present for supply in imported), plan.same_content[kept])
    accounted_for = np.append(plan.previous[kept], np.flatnonzero(plan.left_out))
    has_value = unclaimed((column.known for column in columns.values()), accounted_for)

    (rows,) = (has_vector | has_value).nonzero()
    if new := int(np.count_nonzero(rows < len(old))):
        kinds = {"imported vectors": has_vector, "column values": has_value}
        _log.warning(
            "keeping the %s of %s, in case they turn up again; --prune deletes them",
            " and ".join(kind for kind, has in kinds.items() if has[: len(old)].any()),
            counted(new, "removed or changed image"),
        )
    return Draft(
        nameless(earlier[rows]),
        [supply.take(np.where(has_vector[rows], rows, -1)) for supply in imported],
        {name: column.take(np.where(has_value[rows], rows, -1)) for name, column in columns.items()},
    )
