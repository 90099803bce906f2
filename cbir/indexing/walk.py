"""Finding picture files, in path order, without opening any."""

import os
import stat
import struct
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from cbir.arrays import Ints
from cbir.images.formats import SUPPORTED, UNSUPPORTED
from cbir.indexing.globs import compile_globs
from cbir.store.catalogue import (
    COARSE_TICK_NS,
    RECORD,
    SEP,
    Builder,
    Catalogue,
    as_folder,
    merge,
    outermost,
    stamp,
)
from cbir.store.contents import Scope

_CLUTTER = {b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"$recycle.bin", b"recycler", b"recycled"}
_CLUTTER |= {b"__macosx", b"system volume information", b"lost+found"}
_pack = struct.Struct(f"<8xQqq{RECORD.itemsize - 32}x").pack
_SECOND = 10**9
_LATEST = 2**63 - 1


class Walk:
    """One look at the files of a scope. Call `folders` and `files`, and then `finish`."""

    def __init__(self, scope: Scope) -> None:
        self.unreachable: dict[bytes, str] = {}
        """Files and folders that could not be looked at, and why."""
        self.unsupported: Counter[str] = Counter()
        self.newest_ctime = 0
        self.scope = scope
        self._excludes = compile_globs(scope.excludes) if scope.excludes else None
        self._visited: set[tuple[int, int]] = set()
        self._parts: list[Catalogue] = []
        self._inodes = array("q")
        self._links = array("q")

    def folders(self) -> None:
        """Walk the scope's folders. Linked folders wait until last, so that real names are preferred."""
        waiting = list(self.scope.folders)
        while tops := outermost(waiting):
            waiting = list(set(waiting).difference(tops))
            self._collect(self.scope.folders, (run for top in tops for run in self._descend(top, waiting)))

    def files(self, paths: Iterable[bytes], roots: Iterable[bytes]) -> None:
        """Look at files that were listed one by one, in sorted order."""
        self._collect(roots, ([path] for path in paths if not self.excluded(path)))

    def finish(self) -> Catalogue:
        """Everything found in this shard, each file once."""
        parts = [part for part in self._parts if len(part)]
        origin: Ints
        if len(parts) == 1:
            found, origin = parts[0], np.arange(len(parts[0]))
        else:
            found, origin = merge([(part, None) for part in parts])
        self._parts.clear()
        del parts
        chosen = np.ones(len(found), bool)
        chosen[self._repeats(origin)] = False
        number, shards = self.scope.shard
        if shards > 1:
            names = map(found.name, range(len(found)))
            chosen &= np.fromiter(map(xxh3_64_intdigest, names), np.uint64, len(found)) % shards == number
        return found.select(chosen)

    def saw_pictures_in(self, folder: bytes) -> bool:
        """Whether there are any, counting those of other shards and further names of one file. Ask before `finish`."""
        return any(any(part.spans_under(folder)) for part in self._parts)

    def excluded(self, path: bytes) -> bool:
        """Whether a glob matches the end of `path` or of a folder above it, short of the walked folders."""
        while self._excludes and path.rstrip(SEP) + SEP not in self.scope.folders:
            if self._matches(path):
                return True
            path, child = os.path.dirname(path), path
            if path == child:
                break
        return False

    def is_picture(self, name: bytes) -> bool:
        """Whether a file's suffix is that of a supported format. Those of unsupported ones are counted."""
        stem, _, suffix = name.rpartition(b".")
        suffix = suffix.lower()
        if stem and suffix in UNSUPPORTED:
            self.unsupported[suffix.decode()] += 1
        return bool(stem) and suffix in SUPPORTED

    def settle(self) -> None:
        """Wait out the tick of the newest change: a second change within it would leave the stamp as it is."""
        tick = _SECOND // 50 if self.newest_ctime % COARSE_TICK_NS else 2 * _SECOND
        time.sleep(min(tick, max(0, self.newest_ctime + tick - time.time_ns())) / _SECOND)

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
        paths = []
        try:
            status = os.stat(folder)
            if status.st_ino and (status.st_dev, status.st_ino) in self._visited:
                return iter(())
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as entries:
                for entry in entries:
                    name, path = entry.name, entry.path
                    if name.startswith(b".") or (self._excludes and self._matches(path)):
                        continue
                    if entry.is_symlink() and not os.path.isfile(path):
                        # A dangling link may lead to an unplugged drive, so it counts as unreachable.
                        if not os.path.isdir(path) and self.is_picture(name):
                            paths.append(path)
                        elif not _leads_up(path):
                            linked.append(path + SEP)
                    elif entry.is_dir():
                        if name.lower() not in _CLUTTER:
                            paths.append(path + SEP)
                    elif self.is_picture(name):
                        paths.append(path)
        except NotADirectoryError:
            return iter(())
        except OSError as error:
            self.unreachable[folder] = str(error.strerror)
            return iter(())
        return iter(sorted(paths))

    def _collect(self, roots: Iterable[bytes], runs: Iterable[list[bytes]]) -> None:
        builder, records, newest = Builder(roots), bytearray(), self.newest_ctime
        found: list[bytes] = []
        for run in runs:
            for path in run:
                try:
                    status = os.lstat(path)
                    if is_link := stat.S_ISLNK(status.st_mode):
                        status = os.stat(path)
                except OSError as error:
                    self.unreachable[path] = str(error.strerror)
                    continue
                if is_link:
                    self._links.append(len(self._inodes))
                self._inodes.append(hash((status.st_dev, status.st_ino or path)))
                if status.st_ctime_ns > newest:
                    newest = status.st_ctime_ns
                records += _pack(stamp(path, status), status.st_size, status.st_mtime_ns & _LATEST)
                found.append(path)
            if len(found) > 4096:
                builder.extend(found)
                found.clear()
        builder.extend(found)
        self._parts.append(builder.finish(np.frombuffer(records, RECORD)))
        self.newest_ctime = newest

    def _repeats(self, origin: Ints) -> Ints:
        """The rows that are further names of one file. A name that is no symbolic link is preferred."""
        inodes = np.frombuffer(self._inodes, np.int64)[origin]
        if np.diff(np.sort(inodes)).all():
            return origin[:0]
        order = np.lexsort((origin, np.isin(origin, self._links), inodes))
        return order[1 + np.flatnonzero(np.diff(inodes[order]) == 0)]

    def _matches(self, path: bytes) -> bool:
        return bool(self._excludes and self._excludes.search(os.fsdecode(b"/" + path.replace(SEP, b"/"))))


def _leads_up(link: bytes) -> bool:
    """Whether a link leads to a folder above itself. That is a loop, and a way to everything beside the roots."""
    return as_folder(os.path.realpath(os.path.dirname(link))).startswith(as_folder(os.path.realpath(link)))
