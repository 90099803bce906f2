"""Step four of an update: put the next index together from a plan and its results, and write it if it differs."""

import logging
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Ints, Mask, mask_of, pick
from cbir.files.catalogue import RECORD, Catalogue, merge
from cbir.images.versions import DECODER_VERSION
from cbir.indexing.describing import Described
from cbir.indexing.plan import Plan
from cbir.indexing.set_aside import set_aside_rows
from cbir.paths import shown, shown_one
from cbir.store.contents import Contents, Coverage, Skipped, joined_column
from cbir.store.descriptor_info import IMPORTED, DescriptorInfo
from cbir.store.gather import Supply
from cbir.store.layout import VERSION
from cbir.store.reader import IndexFile
from cbir.store.writer import Draft
from cbir.text import counted

_log = logging.getLogger("cbir")


class Changes(NamedTuple):
    """How many images an update has dealt with in each way."""

    added: int
    updated: int
    moved: int
    removed: int
    unchanged: int


class NextIndex(NamedTuple):
    """What is to be written."""

    rows: Draft
    set_aside: Draft
    coverage: Coverage
    changes: Changes

    @property
    def skipped(self) -> dict[str, str]:
        return dict(zip(shown(self.coverage.skipped.files), self.coverage.skipped.reasons, strict=True))

    @property
    def missing(self) -> dict[str, int]:
        """How many rows lack each descriptor that some do."""
        counts = {each.info.name: len(self._lacking(each)) for each in self.rows.vectors}
        return {name: count for name, count in counts.items() if count}

    def with_lists(self, names: Container[str], *, afresh: bool = False) -> "NextIndex":
        """With inverted lists for just these descriptors. `afresh` keeps nothing that was learned from old rows."""
        vectors = [
            each._replace(approximate=each.info.name in names, lists={} if afresh else each.lists)
            for each in self.rows.vectors
        ]
        return self._replace(rows=self.rows._replace(vectors=vectors))

    def report(self) -> None:
        """Name the files that were skipped, and count the rows that lack a vector."""
        for name, reason in self.skipped.items():
            _log.warning("skipped %s: %s", name, reason)
        # Descriptors that the same rows lack share a notice.
        lacking: dict[tuple[int, int, str], list[str]] = {}
        for supply in self.rows.vectors:
            if len(rows := self._lacking(supply)):
                notice = len(rows), int(rows[0]), _remedy(supply.info)
                lacking.setdefault(notice, []).append(supply.info.name)
        for (count, first, remedy), names in lacking.items():
            subject = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'}"
            example = shown_one(self.rows.catalogue.path(first))
            _log.warning(
                "%s missing for %s, such as %s, which searches leave out; %s",
                subject,
                counted(count, "image"),
                example,
                remedy,
            )

    def _lacking(self, supply: Supply) -> Ints:
        """The rows that lack a vector and could have one. cbir cannot describe a name."""
        return np.flatnonzero(
            ~supply.present & (self.rows.catalogue.is_file | (supply.info.origin == IMPORTED))
        )

    def differs_from(self, old: Contents) -> bool:
        """Whether it differs from the old index, and so must be written."""
        if not isinstance(old, IndexFile) or old.version != VERSION or old.has_moved:
            return True
        (scope, skipped, folders, audience), before = self.coverage, old.coverage
        same = [
            (scope, audience, skipped.reasons) == (before.scope, before.audience, before.skipped.reasons),
            np.array_equal(folders, before.folders),
            _are_equal(skipped.files, before.skipped.files),
            _are_equal(self.rows.catalogue, old.catalogue),
            _are_equal(self.set_aside.catalogue, old.set_aside.catalogue),
            [each.info for each in self.rows.vectors] == list(old.descriptors.values()),
            {each.info.name for each in self.rows.vectors if each.approximate} == old.lists.keys(),
            all(each.lists for each in self.rows.vectors if each.approximate),
        ]
        return not all(same) or any(
            not np.array_equal(each.origin, Supply.of(each.info, [old]).origin)
            or each.sources[:1] != [old.stored[each.info.name].data]
            for each in self.rows.vectors
        )


def _remedy(info: DescriptorInfo) -> str:
    if info.origin == IMPORTED:
        return f"give their vectors with `cbir import -i INDEX {info.name} ...`"
    if info.is_available:
        return "`cbir index` describes them once it can read their files"
    return info.why_unavailable


def next_index(plan: Plan, described: Described, *, prune: bool = False) -> NextIndex:
    """The rows that have a vector or can be read. With `prune`, nothing is set aside."""
    vectors = [_without_wrong(plan, described, supply) for supply in described.vectors.values()]
    failed = mask_of(np.array(list(described.failures), int), len(plan.rows))
    stays = np.any([~failed, *(supply.present for supply in vectors)], axis=0)
    (kept,) = stays.nonzero()
    own = {name: joined_column([plan.old, plan.old.set_aside], name) for name in plan.old.own_columns}
    columns = {name: column.take(kept) for name, column in described.metadata.items()}
    columns |= {name: column.take(plan.previous[kept]) for name, column in own.items()}
    rows = Draft(plan.rows.select(stays), [supply.take(kept) for supply in vectors], columns)

    # A file that cannot be decoded may still have an imported vector. Then it lacks nothing, and is not "skipped".
    lacks = [~each.present | plan.misread for each in vectors if each.info.is_available]
    is_wanting = np.any([~stays, plan.needs_tags & (plan.rows.records["tags_stamp"] == 0), *lacks], axis=0)
    skipped = _skipped(plan, described, failed & is_wanting, stays)
    set_aside = Draft() if prune else set_aside_rows(plan, kept, own)
    return NextIndex(
        rows, set_aside, plan.coverage._replace(skipped=skipped), _changes(plan, described, stays)
    )


def _without_wrong(plan: Plan, described: Described, supply: Supply) -> Supply:
    """Drop what an older release misread and this run did not replace, unless the file may be read next time."""
    if supply.info.origin == IMPORTED or not plan.misread.any():
        return supply
    is_settled = plan.rows.records["decoder"] == DECODER_VERSION
    is_settled[[row for row, failure in described.failures.items() if not failure.transient]] = True
    is_wrong = plan.misread & is_settled & (supply.origin == plan.vectors[supply.info.name].origin)
    return supply._replace(origin=np.where(is_wrong, -1, supply.origin))


def _skipped(plan: Plan, described: Described, chosen: Mask, stays: Mask) -> Skipped:
    """The chosen failures, and the files that could not even be looked at.

    Only a file that has no row is remembered as damaged. The others are tried again by every update.
    """
    rows = np.flatnonzero(chosen)
    failures = [described.failures[row] for row in rows.tolist()]
    records = np.zeros(len(rows), RECORD)
    records["stamp"] = plan.rows.records["stamp"][rows]
    is_permanent = np.array([not each.transient for each in failures], bool)
    records["decoder"][is_permanent & ~stays[rows]] = DECODER_VERSION
    unseen, why_unseen = plan.coverage.skipped
    files, origin = merge(
        [(Catalogue.of(plan.rows.roots, plan.rows.paths(chosen), records), None), (unseen, None)]
    )
    reasons = [*(failure.reason for failure in failures), *why_unseen]
    return Skipped(files, [reasons[at] for at in origin])


def _changes(plan: Plan, described: Described, stays: Mask) -> Changes:
    stayed, arrived = stays & (plan.same_path >= 0), stays & (plan.same_path < 0)
    left = ~mask_of(plan.same_path[stayed], len(plan.old))  # The old rows whose paths the next index lacks.
    came_from = plan.previous[arrived]
    moved = int(np.count_nonzero(left[came_from[(came_from >= 0) & (came_from < len(left))]]))
    before = pick(plan.old.catalogue.records["tags_stamp"], plan.same_path, 0)
    now = plan.rows.records["tags_stamp"]
    is_retagged = (before != now) & (before != 0) & (now != 0)
    updated = int(
        np.count_nonzero(stayed & ((plan.same_content != plan.same_path) | described.gained | is_retagged))
    )
    return Changes(
        int(arrived.sum()) - moved, updated, moved, int(left.sum()) - moved, int(stayed.sum()) - updated
    )


def _are_equal(one: Catalogue, other: Catalogue) -> bool:
    def words(records: Array) -> Array:
        return records.view("<u8")

    return (
        (one.roots, one.spans) == (other.roots, other.spans)
        and np.array_equal(one.names, other.names)
        and np.array_equal(words(one.records), words(other.records))
    )
