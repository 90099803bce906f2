"""Finding picture files without opening any, and matching them with the rows of an index by name."""

import fnmatch
import os
import re
import stat
import struct
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cbir.arrays import Ints, Mask, lookup
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.paths import PathLike, located
from cbir.store.catalogue import (
    COARSE_TICK_NS,
    EMPTY,
    RECORD,
    SEP,
    Catalogue,
    CatalogueBuilder,
    as_folder,
    changed_at,
    fingerprint,
    folder_of,
    merge,
    mtime,
    outermost,
    stamp,
)
from cbir.store.contents import IMPORTED, Scope
from cbir.store.presence import ABSENT, Inspector, Obstacle, Presence
from cbir.store.reader import IndexFile

_CLUTTER = {b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"$recycle.bin", b"recycler", b"recycled"}
_CLUTTER |= {b"__macosx", b"system volume information", b"lost+found"}
_COMMONEST = b".jpg", b".JPG", b".png", b".HEIC"  # These need no closer look at their suffix.
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_pack_record = struct.Struct(f"<8xQqq{RECORD.itemsize - 32}x").pack  # A record's stamp, size and mtime.
_SECOND = 10**9


class Discovery(NamedTuple):
    """The files that an update found, and how they relate to the rows of the old index."""

    files: Catalogue
    untouched: Ints
    """For each file, its old row if it has not been touched since, or -1."""
    same_path: Ints
    """For each file, the old row with its path, or -1."""
    out_of_reach: dict[Obstacle, list[int]]
    """The old rows whose files were not found, but are not known to be gone."""
    unreadable: dict[bytes, str]
    """Files and folders that could not be looked at, and why."""
    unsupported: dict[str, int]
    """How many files there are of each type of picture or video that is not read."""


def find_pictures(places: Iterable[PathLike], files: Iterable[PathLike] = ()) -> list[str]:
    """The pictures that a command is asked about, in the order given.

    A folder among `places` is walked as `cbir index` walks it, and its pictures are named below it as it was
    typed. Any other place is kept as it is. Of the listed `files`, those with a picture's suffix are kept.
    """
    found: list[str] = []
    for place in (os.fspath(place) for place in places):
        if os.path.isdir(place):
            folder = as_folder(os.path.realpath(os.fsencode(place)))
            walk = Walk(Scope((folder,)))
            walk.folders()
            # What cannot be looked at is kept too, so that the command says why it cannot read it.
            paths = sorted([*walk.found(), *filter(_is_worth_naming, walk.unreadable)])
            found += [os.path.join(place, os.fsdecode(path.removeprefix(folder))) for path in paths]
        else:
            found.append(place)
    is_picture = Walk(Scope()).is_picture
    return found + [os.fspath(file) for file in files if is_picture(os.fsencode(file))]


def discover(
    scope: Scope,
    index: IndexFile | None,
    named: Iterable[PathLike],
    listed: Iterable[PathLike],
    forgotten: Sequence[bytes],
) -> Discovery:
    """Find an update's files, and work out what has become of each old row whose file is not among them.

    Args:
        scope: The folders to walk.
        index: The old index. Its single files, and those that it skipped, are looked at again.
        named: Single files to add.
        listed: More of them, from a list. Those in the scope's folders are left to the walk.
        forgotten: Folders whose old rows are dropped without being looked for.
    """
    old, skipped = (index.catalogue, index.skipped.files) if index else (EMPTY, EMPTY)
    # Imported vectors cannot be made again, and each name of a file may have its own.
    is_precious = bool(index and any(info.origin == IMPORTED for info in index.descriptors.values()))
    walk = Walk(scope, old, keeps_held_names=is_precious)
    walk.folders()
    outside = (path for path in located(listed) if not path.startswith(scope.folders))
    new_files = set(filter(walk.is_picture, {*located(named), *outside}))
    wanted = ~old.under(*forgotten) | old.under(
        *(each for each in scope.folders if each.startswith(tuple(forgotten)))
    )
    single = old.paths(wanted & ~old.under(*scope.folders) & (old.records["stamp"] != 0))
    retried = skipped.paths(~skipped.under(*scope.folders, *forgotten))
    walk.files(new_files.union(single, retried), [*old.roots, *scope.folders])
    found = walk.found()
    untouched, same_path = _match(found, old)

    wanted[same_path[same_path >= 0]] = False
    out_of_reach, passed_over, gone = _look_for(old, wanted, scope, walk)
    if is_precious:
        passed_over += _renamed(old, [row for row in gone if not old.path(row).startswith(scope.folders)])
    if passed_over:
        walk.files(passed_over, [*old.roots, *scope.folders])
        found = walk.found()
        untouched, same_path = _match(found, old)
    walk.wait_for_clock()

    unreadable = {
        path.rstrip(SEP): why
        for path, why in walk.unreadable.items()
        if _is_worth_naming(path)
        and (why != ABSENT or path in new_files or path.startswith(scope.folders) or os.path.islink(path))
    }
    return Discovery(found, untouched, same_path, out_of_reach, unreadable, dict(walk.unsupported))


def _look_for(
    old: Catalogue, missing: Mask, scope: Scope, walk: "Walk"
) -> tuple[dict[Obstacle, list[int]], list[bytes], list[int]]:
    """Sort the old rows that a walk did not find: those out of reach, the paths that it passed over, and those gone.

    A walk passes over hidden files, files without a picture's suffix, and further names of a file.
    """
    inspector = Inspector(old, scope, trust_mtime=True)
    out_of_reach: dict[Obstacle, list[int]] = {}
    passed_over, gone, no_file = [], [], None
    for row, path in zip(np.flatnonzero(missing).tolist(), old.paths(missing), strict=True):
        if walk.is_excluded(path):
            continue
        presence = inspector.presence(row)
        if presence is Presence.OUT_OF_REACH:
            out_of_reach.setdefault(inspector.obstacles.pop(row), []).append(row)
        elif presence is Presence.NO_FILE:
            no_file = no_file or Obstacle(folder_of(path), "rows were imported for paths that named no file")
            out_of_reach.setdefault(no_file, []).append(row)
        elif presence is Presence.GONE:
            gone.append(row)
        elif path.startswith(scope.folders):
            passed_over.append(path)
    return out_of_reach, passed_over, gone


def _renamed(old: Catalogue, gone: list[int]) -> list[bytes]:
    """The new paths of single files that were renamed or moved below their roots, where no walk would look."""
    is_gone = np.isin(np.arange(len(old)), gone)
    roots = [
        root for root, rows in zip(old.roots, old.spans, strict=True) if is_gone[rows.start : rows.stop].any()
    ]
    walk = Walk(Scope(tuple(roots)))
    walk.folders()
    nearby, records = walk.found(), old.records[is_gone]
    known, contents = (
        set(records[["size", "mtime_ns"]].tolist()),
        set(map(tuple, records["fingerprint"].tolist())),
    )
    return [
        path
        for path, key in zip(nearby, nearby.records[["size", "mtime_ns"]].tolist(), strict=True)
        if key in known and old.find(path) is None and ((0, 0) in contents or fingerprint(path) in contents)
    ]


def _match(found: Catalogue, old: Catalogue) -> tuple[Ints, Ints]:
    """For each file, the old row with its stamp and the old row with its path. A stamp includes the path."""
    untouched = lookup(*(np.ascontiguousarray(files.records["stamp"]) for files in (found, old)))
    touched, unclaimed = untouched < 0, np.ones(len(old), bool)
    unclaimed[untouched[~touched]] = False
    if not (touched.any() and unclaimed.any()):
        return untouched, untouched
    same_path = untouched.copy()
    places = lookup(_hashes(found.paths(touched)), _hashes(old.paths(unclaimed)))
    same_path[touched] = np.append(np.flatnonzero(unclaimed), -1)[places]
    return untouched, same_path


def _hashes(paths: Iterable[bytes]) -> Ints:
    return np.fromiter(map(xxh3_64_intdigest, paths), np.uint64)


def _is_worth_naming(path: bytes) -> bool:
    """Whether to report an unreadable path as skipped: a file always, and a folder only if it is there."""
    return not path.endswith(SEP) or os.path.isdir(path)


class Walk:
    """One look at the files of a scope. Call `folders` and `files`, and then `found`.

    A shard keeps the files that the old index `held`, whatever its share. With `keeps_held_names`, they are
    also kept where they are further names of one file.

    Attributes:
        unreadable: Files and folders that could not be looked at, and why.
        unsupported: How many files there were of each known type that is not read.
    """

    def __init__(self, scope: Scope, held: Catalogue = EMPTY, *, keeps_held_names: bool = False) -> None:
        self.unreadable: dict[bytes, str] = {}
        self.unsupported: Counter[str] = Counter()
        self._scope, self._held, self._keeps_held_names = scope, held, keeps_held_names
        self._patterns = [(_compile_glob(glob), exempt) for glob, exempt in scope.excludes]
        self._leaves_out = bool(scope.excludes or scope.forgotten)
        self._tops: list[bytes] = []
        self._visited: set[tuple[int, int]] = set()
        self._newest_change = 0
        self._parts: list[Catalogue] = []
        self._inodes, self._devices = array("q"), array("Q")  # Of each file of the parts, in turn.
        self._links = array("q")

    def folders(self) -> None:
        """Walk the scope's folders. Those behind links wait until last, so that real names are preferred."""
        behind_links = [
            folder for folder in self._scope.folders if as_folder(os.path.realpath(folder)) != folder
        ]
        for waiting in [folder for folder in self._scope.folders if folder not in behind_links], behind_links:
            while tops := outermost(waiting):
                waiting = list(set(waiting).difference(tops))
                self._tops += tops
                runs = (run for top in tops for run in self._descend(top, waiting))
                self._collect(self._scope.folders, runs)

    def files(self, paths: Iterable[bytes], roots: Iterable[bytes]) -> None:
        """Look at single files. Each gets its own folder as its root, unless it lies below one of `roots`."""
        if paths := sorted(path for path in paths if not self.is_excluded(path)):
            folders = set(map(folder_of, paths))
            self._collect([*roots, *folders], [paths])

    def found(self) -> Catalogue:
        """The files of this shard, each under one name."""
        parts = [part for part in self._parts if len(part)]
        origin: Ints
        if len(parts) == 1:
            found, origin = parts[0], np.arange(len(parts[0]))
        else:
            found, origin = merge([(part, None) for part in parts])
        chosen = np.ones(len(found), bool)
        further = self._further_names(origin).tolist()
        if self._keeps_held_names:
            further = [row for row in further if self._held.find(found.path(row)) is None]
        chosen[further] = False
        if self._scope.shard[1] > 1:
            chosen &= self._share(found) | (lookup(_hashes(found), _hashes(self._held)) >= 0)
        found, devices = found.select(chosen), np.array(self._devices)[origin[chosen]]
        distinct = np.unique(np.append(devices[:1], devices[1:][devices[1:] != devices[:-1]]))
        found.records["volume"] = np.searchsorted(distinct, devices)
        found.number_volumes(self._tops)
        return found

    def is_excluded(self, path: bytes) -> bool:
        """Whether the scope leaves out a path, or the place in its folders that the path leads to by links."""
        if not self._leaves_out:
            return False
        real = os.path.realpath(path)
        return self._is_below_left_out(path) or (
            real != path and real.startswith(self._scope.folders) and self._is_below_left_out(real)
        )

    def is_picture(self, name: bytes) -> bool:
        """Whether a file's suffix is that of a supported format. Those of unsupported ones are counted."""
        stem, _, suffix = name.rpartition(b".")
        suffix = suffix.lower()
        if stem and suffix in UNSUPPORTED:
            self.unsupported[suffix.decode()] += 1
        return bool(stem) and suffix in SUPPORTED

    def wait_for_clock(self) -> None:
        """Wait out the clock tick of the newest change: a second change within it would give the same stamp."""
        tick = _SECOND // 50 if self._newest_change % COARSE_TICK_NS else 2 * _SECOND
        time.sleep(min(tick, max(0, self._newest_change + tick - time.time_ns())) / _SECOND)

    def _descend(self, top: bytes, linked: list[bytes]) -> Iterator[list[bytes]]:
        """Sorted runs of the picture files below `top`. A folder sorts with its closing separator."""
        stack = [self._list(top, linked)]
        while stack:
            run: list[bytes] = []
            for path in stack[-1]:
                if path.endswith(SEP):
                    stack.append(self._list(path, linked))
                    break
                run.append(path)
            else:
                stack.pop()
            yield run

    def _list(self, folder: bytes, linked: list[bytes]) -> Iterator[bytes]:
        """A folder's pictures and subfolders, sorted. Links to folders are added to `linked` instead."""
        paths = []
        try:
            status = os.stat(folder)
            if status.st_ino and (status.st_dev, status.st_ino) in self._visited:
                return iter(())
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as entries:
                for entry in entries:
                    name, path = entry.name, entry.path
                    if name.startswith(b".") or (self._leaves_out and self._is_left_out(path)):
                        continue
                    is_link = entry.is_symlink()
                    if is_link and self.is_excluded(path):
                        continue
                    if is_link and not os.path.isfile(path):
                        if not os.path.isdir(path) and self.is_picture(name):
                            paths.append(path)  # It dangles, and will be named as unreadable.
                        elif not _leads_up(path):
                            linked.append(path + SEP)
                    elif entry.is_dir():
                        if name.lower() not in _CLUTTER:
                            paths.append(path + SEP)
                    elif name.endswith(_COMMONEST) or self.is_picture(name):
                        paths.append(path)
        except NotADirectoryError:
            return iter(())
        except OSError as error:
            self.unreadable[folder] = str(error.strerror)
            return iter(())
        return iter(sorted(paths))

    def _collect(self, roots: Iterable[bytes], runs: Iterable[list[bytes]]) -> None:
        """Take the status of each file, and add a catalogue of them to the parts."""
        builder, records = CatalogueBuilder(roots), bytearray()
        newest, devices, inodes = self._newest_change, self._devices, self._inodes
        found: list[bytes] = []
        for run in runs:
            for path in run:
                try:
                    status = os.lstat(path)
                    if is_link := stat.S_ISLNK(status.st_mode):
                        status = os.stat(path)
                except OSError as error:
                    self.unreadable[path] = str(error.strerror)
                    continue
                if is_link:
                    self._links.append(len(inodes))
                devices.append(device := status.st_dev)
                inodes.append(hash((device, status.st_ino or path)))
                if (changed := changed_at(status)) > newest:
                    newest = changed
                records += _pack_record(stamp(path, status), status.st_size, mtime(status))
                found.append(path)
            if len(found) > 4096:
                builder.extend(found)
                found.clear()
        builder.extend(found)
        self._parts.append(builder.finish(np.frombuffer(records, RECORD)))
        self._newest_change = newest

    def _further_names(self, origin: Ints) -> Ints:
        """The rows that are further names of one file. A name that is no symbolic link is preferred."""
        inodes = np.array(self._inodes)[origin]
        if np.diff(np.sort(inodes)).all():
            return origin[:0]
        order = np.lexsort((origin, np.isin(origin, self._links), inodes))
        return order[1 + np.flatnonzero(np.diff(inodes[order]) == 0)]

    def _share(self, found: Catalogue) -> Mask:
        """The files of this shard, by their paths below the named folders or, for single files, by their names."""
        number, shards = self._scope.shard
        cuts = np.zeros(len(found), int)
        for folder in outermost(self._scope.folders):
            cuts[found.under(folder)] = len(folder)
        keys = (path[cut:] if cut else os.path.basename(path) for path, cut in zip(found, cuts, strict=True))
        return np.asarray(_hashes(keys) % shards == number)

    def _is_below_left_out(self, path: bytes) -> bool:
        """Whether the scope leaves out `path` or a folder above it, short of the folders that were named."""
        while path.rstrip(SEP) + SEP not in self._scope.folders:
            if self._is_left_out(path):
                return True
            path, child = os.path.dirname(path), path
            if path == child:
                break
        return False

    def _is_left_out(self, path: bytes) -> bool:
        if path + SEP in self._scope.forgotten:
            return True
        text = os.fsdecode(b"/" + path.replace(SEP, b"/"))
        for pattern, exempt in self._patterns:
            if pattern.search(text):
                folder = self._scope.innermost(path)
                if not (folder in exempt if folder else path.startswith(exempt)):
                    return True
        return False


def _leads_up(link: bytes) -> bool:
    """Whether a link leads to a folder above itself. That is a loop, and a way to everything beside the roots."""
    return as_folder(os.path.realpath(os.path.dirname(link))).startswith(as_folder(os.path.realpath(link)))


def _compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to search a path for: it finds the glob in the last names of the path, in any letter case.

    Only `**` crosses folders. If `*` did, `*old*` would leave out all that lies anywhere below `/home/harold`.
    """
    glob = glob.replace(os.sep, "/").rstrip("/").removeprefix("./")
    tokens = re.findall(r"\*\*/?|\[!?.[^]]*\]|.", glob, re.DOTALL)
    # fnmatch closes each translation with a two-character anchor.
    translated = "".join(_WILDCARDS.get(token) or fnmatch.translate(token)[:-2] for token in tokens)
    return re.compile(f"/{translated}\\Z", re.IGNORECASE | re.DOTALL)
