"""Step one of an update: list its files without opening any, and match them with the old rows by path."""

import logging
import os
from typing import NamedTuple

import numpy as np

from cbir.arrays import Ints, Mask, lookup, mask_of, pick
from cbir.files import forgotten
from cbir.files.catalogue import EMPTY, Catalogue, hashes
from cbir.files.inventory import Inventory
from cbir.files.presence import ABSENT, Obstacle, Presence
from cbir.files.scope import Scope
from cbir.files.status import fingerprint
from cbir.files.walk import is_picture
from cbir.indexing.target import Target
from cbir.paths import NAMES, SEP, folder_of, located, outermost, shown_one
from cbir.store.contents import Contents, Skipped
from cbir.text import counted

_log = logging.getLogger("cbir")


class Listing(NamedTuple):
    """The files that a run has looked at, and how they relate to the rows of the old index."""

    scope: Scope
    inventory: Inventory
    files: Catalogue
    untouched: Ints
    """For each file, its old row if it has not been touched since, or -1."""
    same_path: Ints
    """For each file, the old row with its path, or -1."""
    staying: Mask
    """The old rows that stay without having been looked for, such as names."""
    left_out: Mask
    """The old rows that go because they are now excluded or forgotten."""
    out_of_reach: dict[Obstacle, list[int]]
    """The old rows whose files were not found, but are not known to be gone."""
    skipped: Skipped
    """The files and folders that could not even be looked at."""
    names: Catalogue = EMPTY
    """New rows that have no file, such as imported IDs."""
    respelt: Ints = np.empty(0, np.intp)
    """For each of `names`, the old row that had another spelling of its name, or -1."""


def list_disk(old: Contents, target: Target) -> Listing:
    """Walk the folders, look at single files, and find out what has become of every old row."""
    scope, inventory = _walk(target.scope, old.catalogue)
    held, skipped = old.catalogue, old.coverage.skipped.files
    pictures = set(filter(inventory.walk.sort_out, target.singles))
    if refused := set(filter(scope.leaves_out, pictures)):
        _log.warning("left out %s that the index excludes or has forgotten", counted(len(refused), "file"))
    is_wanted = held.is_file & ~target.forgotten
    earlier = [
        *held.paths(is_wanted & ~held.under(*scope.folders)),
        *skipped.paths(~skipped.under(*scope.folders)),
    ]
    inventory.add(
        pictures.difference(refused).union(path for path in earlier if not scope.leaves_out(path)), held.roots
    )
    files, untouched, same_path = _match(inventory, scope, old)

    missing = is_wanted & ~mask_of(same_path, len(held))
    left_out = target.forgotten.copy()
    left_out[missing] = [scope.leaves_out(path) for path in held.paths(missing)]
    out_of_reach, passed_over = _look_for(old, scope, np.flatnonzero(missing & ~left_out))
    if passed_over:
        inventory.add(passed_over, held.roots)
        files, untouched, same_path = _match(inventory, scope, old)
    inventory.wait_for_clock()

    # A single file of the old index that is simply missing has been dealt with above, and is not "skipped".
    unreadable = {
        path.rstrip(SEP): why
        for path, why in inventory.unreadable.items()
        if why != ABSENT or path in pictures or path.startswith(scope.folders) or os.path.islink(path)
    }
    unseen = Catalogue.of(map(folder_of, unreadable), sorted(unreadable))
    return Listing(
        forgotten.marked(scope, held.records["fingerprint"][~left_out]) if scope.forgotten else scope,
        inventory,
        files,
        untouched,
        same_path,
        ~held.is_file & ~left_out & ~mask_of(same_path, len(held)),
        left_out,
        out_of_reach,
        Skipped(unseen, [unreadable[path] for path in unseen]),
    )


def match_paths(found: Catalogue, old: Catalogue) -> tuple[Ints, Ints]:
    """For each file, the old row with its stamp and the old row with its path. A stamp includes the path.

    A path that was imported while its file was missing is stored as a name. Once found, the file takes over that row.
    """
    untouched = lookup(*(np.ascontiguousarray(files.records["stamp"]) for files in (found, old)))
    touched, unclaimed = untouched < 0, ~mask_of(untouched, len(old))
    if not (touched.any() and unclaimed.any()):
        return untouched, untouched
    same_path = untouched.copy()
    places = lookup(hashes(found.paths(touched)), hashes(old.paths(unclaimed)))
    same_path[touched] = pick(np.flatnonzero(unclaimed), places)
    if (same_path < 0).any() and not old.is_file.all():
        rows = np.flatnonzero(~old.is_file)
        names = [name.removeprefix(NAMES) for name in old.paths(~old.is_file)]
        paths = located(os.fsdecode(name) if is_picture(name) else "" for name in names)
        (new,) = (same_path < 0).nonzero()
        untouched[new] = same_path[new] = pick(
            rows, lookup(hashes(found.paths(same_path < 0)), hashes(paths))
        )
    return untouched, same_path


def _walk(scope: Scope, indexed: Catalogue) -> tuple[Scope, Inventory]:
    """The pictures in a scope's folders. If a forgotten folder turns up under a new name, it stays out."""
    inventory = Inventory(scope)
    if not (moved := forgotten.moved_folders(scope, inventory.folders, indexed)):
        return scope, inventory
    for new, old in moved.items():
        _log.warning("leaving out %s, which was forgotten as %s", shown_one(new), shown_one(old))
    every = {**scope.forgotten, **{new: scope.forgotten[old] for new, old in moved.items()}}
    scope = scope._replace(forgotten={folder: every[folder] for folder in sorted(every)})
    return scope, Inventory(scope)


def _match(inventory: Inventory, scope: Scope, old: Contents) -> tuple[Catalogue, Ints, Ints]:
    # Keep every indexed path of a file that has several, since each may have its own imported vector or column value.
    files = _in_shard(
        inventory.distinct(also=old.catalogue if old.has_own_data else EMPTY), scope, old.catalogue
    )
    return files, *match_paths(files, old.catalogue)


def _in_shard(found: Catalogue, scope: Scope, old: Catalogue) -> Catalogue:
    """The files of the scope's shard, and any others that its index already holds.

    A file's shard follows from its path below the named folder or, for a single file, from its name.
    """
    number, shards = scope.shard
    if shards == 1:
        return found
    cuts = np.zeros(len(found), int)
    for folder in outermost(scope.folders):
        cuts[found.under(folder)] = len(folder)
    keys = (path[cut:] if cut else os.path.basename(path) for path, cut in zip(found, cuts, strict=True))
    return found.select((hashes(keys) % shards == number) | (lookup(hashes(found), hashes(old)) >= 0))


def _look_for(old: Contents, scope: Scope, rows: Ints) -> tuple[dict[Obstacle, list[int]], list[bytes]]:
    """Of the old rows that the walk did not find: those that are out of reach, and the paths of those that exist.

    A walk passes over hidden files, files without a picture's suffix, and further names of a file.
    """
    inspector = old.inspector(trust_mtime=True, scope=scope)
    out_of_reach: dict[Obstacle, list[int]] = {}
    passed_over, gone = [], []
    for row in rows.tolist():
        presence, is_single = inspector.presence(row), not old.catalogue.path(row).startswith(scope.folders)
        if presence is Presence.OUT_OF_REACH:
            out_of_reach.setdefault(inspector.obstacles.pop(row), []).append(row)
        elif presence is Presence.GONE:
            gone += [row] * is_single
        elif not is_single:
            passed_over.append(old.catalogue.path(row))
    return out_of_reach, passed_over + (
        _renamed(old.catalogue, scope, gone) if gone and old.has_own_data else []
    )


def _renamed(old: Catalogue, scope: Scope, gone: list[int]) -> list[bytes]:
    """The new paths of single files that were renamed or moved below their roots, where no walk would look."""
    is_gone = mask_of(np.array(gone), len(old))
    roots = [
        root for root, rows in zip(old.roots, old.spans, strict=True) if is_gone[rows.start : rows.stop].any()
    ]
    nearby, lost = Inventory(scope._replace(folders=tuple(roots))).distinct(), old.records[is_gone]
    known = set(lost[["size", "mtime_ns"]].tolist())
    contents = set(map(tuple, lost["fingerprint"].tolist()))  # Zeros stand for files that were never read.
    return [
        path
        for path, key in zip(nearby, nearby.records[["size", "mtime_ns"]].tolist(), strict=True)
        if key in known and old.find(path) is None and ((0, 0) in contents or fingerprint(path) in contents)
    ]
