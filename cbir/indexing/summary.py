"""What an update did."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Mask
from cbir.indexing.changes import same_content, same_path
from cbir.indexing.update import Update


class Summary(NamedTuple):
    """Counts of images. `described` of them were decoded, and `unsupported` counts unread types by suffix."""

    added: int
    updated: int
    moved: int
    removed: int
    unchanged: int
    skipped: dict[str, str]
    """The files that could not be read, and why."""
    unsupported: dict[str, int]
    described: int
    seconds: float

    def __str__(self) -> str:
        line = (
            f"{self.added} added, {self.updated} updated, {self.removed} removed, {self.unchanged} unchanged"
        )
        line += f", {self.moved} moved" if self.moved else ""
        line += f", {len(self.skipped)} skipped"
        if self.unsupported:
            kinds = ", ".join(f"{count} .{suffix}" for suffix, count in sorted(self.unsupported.items()))
            line += f", {sum(self.unsupported.values())} unsupported ({kinds})"
        return f"{line} in {self.seconds:.1f} s, {self.described / self.seconds:.0f} images/s"


def tally(update: Update, kept: Mask) -> tuple[int, int, int, int, int]:
    """How many images were added, updated, moved, removed and left unchanged."""
    present, old, readable = update.present, update.old, update.readable
    arrived, left = readable & (update.untouched < 0), ~kept
    left[update.untouched[readable & ~arrived]] = False
    if not left.any():
        added, changed, moved, stayed = int(arrived.sum()), 0, 0, 0
    else:
        now, then = present.records["fingerprint"][arrived], old.records[left]
        before = same_path(present.paths(arrived), old.paths(left))
        named = before >= 0
        changed = int((now[named] != then["fingerprint"][before[named]]).any(axis=1).sum())
        sources = same_content(now[~named], np.delete(then, before[named]))
        moved, stayed = len(np.unique(sources[sources >= 0])), int(named.sum())
        added = len(now) - stayed - moved
    total = int(readable.sum())
    updated = total - added - moved if update.new_columns else changed
    return (
        added,
        updated,
        moved,
        int(left.sum()) - stayed - moved,
        total - added - updated - moved + int(kept.sum()),
    )
