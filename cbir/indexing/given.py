"""Step one of an import: tell the files from the names among the given paths, and match them with the old rows."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cbir.arrays import Ints, mask_of
from cbir.errors import CbirError, UsageError
from cbir.files.catalogue import Catalogue, hashes
from cbir.files.inventory import Inventory
from cbir.files.walk import is_picture, names_a_picture
from cbir.indexing.listing import Listing, match_paths
from cbir.paths import NAMES, PathLike, located, shown_one, spellings
from cbir.store.contents import Contents, still_skipped
from cbir.text import counted

_log = logging.getLogger("cbir")


def list_given(old: Contents, paths: Sequence[PathLike]) -> tuple[Listing, Ints]:
    """The listing for an import, which keeps every old row; and for each given path, the hash of its row's path.

    A path that is left out gets a hash that no row has.
    """
    typed, held = list(map(os.fsencode, paths)), {path: row for row, path in enumerate(old.catalogue)}
    if wrong := [text for text in typed if not text or b"\0" in text]:
        raise UsageError(f"each path must name a file or a row, and {os.fsdecode(wrong[0])!r} does not")
    keys = _as_indexed(old, typed, list(located(paths)), held)
    inventory = Inventory(old.scope, walk=False)
    inventory.add({key for key in keys if key and not key.startswith(NAMES)}, old.catalogue.roots)
    for at, key in enumerate(keys):
        if key in inventory.unreadable and key not in held:
            if inventory.unreadable[key] == os.strerror(errno.EISDIR):
                raise UsageError(f"each path must name a file or a row, and {shown_one(key)} is a folder")
            keys[at] = NAMES + typed[at]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise UsageError(f"each path must be given once, and {shown_one(repeated[0])!r} is not")
    names = sorted(key for key in keys if key.startswith(NAMES) and key not in held)
    _check_names(old, names)

    files = inventory.files()
    untouched, same_path = match_paths(files, old.catalogue)
    respelt = _respelt(names, held, set(keys))
    inventory.wait_for_clock()
    staying, left_out = ~mask_of(np.append(same_path, respelt), len(old)), np.zeros(len(old), bool)
    skipped = still_skipped([old.coverage.skipped], files)
    listing = Listing(old.scope, inventory, files, untouched, same_path, staying, left_out, {}, skipped)
    return listing._replace(names=Catalogue.of([NAMES], names), respelt=respelt), hashes(keys)


def _as_indexed(old: Contents, typed: list[bytes], paths: list[bytes], held: dict[bytes, int]) -> list[bytes]:
    """The path under which the index holds each file, or would; or b"" for a file that it does not take."""
    keys, taken = [], set(paths)
    for text, path in zip(typed, paths, strict=True):
        # An ID stays a name even if something in the current folder happens to be called the same.
        is_id = NAMES + text in held or (path not in held and not os.path.dirname(text))
        if is_id and not names_a_picture(text):
            path = NAMES + text
        elif old.descriptors and path not in held and os.path.lexists(path):
            # The index may know it through a link, or by a link's target. Each file is taken once.
            alias = next(
                (each for each in (os.path.abspath(text), os.path.realpath(path)) if each in held), None
            )
            path = b"" if (alias in taken if alias else old.scope.leaves_out(path)) else alias or path
            taken.add(path)
        keys.append(path)
    if unwanted := keys.count(b""):
        _log.warning(
            "left out %s that the index excludes, or holds by another name", counted(unwanted, "file")
        )
    return keys


def _respelt(names: list[bytes], held: dict[bytes, int], given: set[bytes]) -> Ints:
    """For each new name, the old row that has another spelling of it and is not given itself, or -1."""
    rows = np.full(len(names), -1)
    for at, name in enumerate(names if held else ()):
        for other in spellings(name.removeprefix(NAMES))[1:]:
            if other in held and other not in given:
                rows[at] = held[other]
                given.add(other)
                break
    return rows


def _is_like_a_file(name: bytes) -> bool:
    return is_picture(name) and b"://" not in name


def _check_names(old: Contents, names: list[bytes]) -> None:
    """In an index of files, refuse a picture's path that does not exist: it is more likely a mistake than an ID."""
    like_files, is_file = list(filter(_is_like_a_file, names)), old.catalogue.is_file
    if like_files and is_file.any() and not any(map(_is_like_a_file, old.catalogue.paths(~is_file))):
        raise CbirError(
            f"cannot add {shown_one(like_files[0])} to the index: there is no such file; "
            "a relative path starts from the current folder"
        )
    if like_files:
        _log.warning(
            "there is no file for %s, such as %s; keeping those as names",
            *(counted(len(like_files), "path"), shown_one(like_files[0])),
        )
