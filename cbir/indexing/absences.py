"""What becomes of rows whose files cannot be seen or read now. They stay, unless there is proof against them."""

import logging

import numpy as np

from cbir.arrays import Mask
from cbir.errors import CbirError
from cbir.indexing.changes import same_content
from cbir.indexing.survey import Gap
from cbir.indexing.update import Update
from cbir.paths import shown_one
from cbir.text import counted

_log = logging.getLogger("cbir")


def rows_in_gaps(update: Update, gaps: list[Gap]) -> Mask:
    """The old rows to keep although their places are out of reach.

    Where most of a place's photos have just turned up under other names, it has moved, and those rows go.
    """
    kept = np.zeros(len(update.old), bool)
    if not gaps:
        return kept
    arrivals = update.present.records[update.untouched < 0]
    for place, reason, rows in gaps:
        rows = rows[~kept[rows]]
        moved = same_content(update.old.records["fingerprint"][rows], arrivals) >= 0
        if 2 * np.count_nonzero(moved) > len(rows):
            rows = rows[~moved]
        if not len(rows):
            continue
        problem = f"{shown_one(place)} is out of reach ({reason})"
        if update.new_columns:
            raise CbirError(
                f"{problem}, so its {counted(len(rows), 'image')} cannot get {update.new_columns[0].descriptor}; "
                "bring it back, or drop them with --prune"
            )
        _log.warning("%s: keeping its %s; drop them with --prune", problem, counted(len(rows), "image"))
        kept[rows] = True
    return kept


def rows_unreadable_for_now(update: Update) -> Mask:
    """The old rows of files that met a passing error, but whose size and modification time are the same."""
    kept = np.zeros(len(update.old), bool)
    for row, failure in update.failures.items():
        old_row = update.old.find(update.present.path(row))
        if old_row is not None and failure.passing and not update.new_columns:
            now, then = update.present.records[row], update.old.records[old_row]
            kept[old_row] = (now["size"], now["mtime_ns"]) == (then["size"], then["mtime_ns"])
    return kept
