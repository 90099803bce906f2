"""How the folders, `--exclude` globs and `--forget` folders of one run change what an index follows."""

import os
import re
from collections.abc import Iterable, Sequence

from cbir.errors import CbirError, UsageError
from cbir.paths import PathLike, located, shown_one
from cbir.store.catalogue import Catalogue, as_folder
from cbir.store.contents import Exclude, Scope, folder_glob
from cbir.store.reader import IndexFile


def sort_places(places: Iterable[PathLike], known: Sequence[bytes]) -> tuple[list[bytes], list[PathLike]]:
    """Split what the user named into folders and files. Only a folder that the index knows may be missing."""
    folders, files = [], []
    for place in places:
        folder = as_folder(os.path.realpath(os.fsencode(place)))
        if os.fspath(place) and (os.path.isdir(place) or folder in known):
            folders.append(folder)
        elif os.path.isfile(place):
            files.append(place)
        else:
            raise CbirError(
                f"there is no folder {os.fspath(place)}; check its name, and that its drive is mounted"
            )
    return folders, files


def indexed_folder(folder: PathLike, index: IndexFile | None) -> bytes:
    """The name under which an index knows a folder, which may since have gone or become a link."""
    typed = os.path.abspath(folder)
    names = [os.fsencode(typed), *located([typed]), os.fsencode(os.path.realpath(folder))]
    if index and os.fspath(folder):
        known = (*index.scope.folders, *index.scope.forgotten)
        for name in map(as_folder, names):
            holds_files = any(index.catalogue.spans_under(name)) or any(index.skipped.files.spans_under(name))
            if holds_files or any(each.startswith(name) for each in known):
                return name
    raise CbirError(f"the index holds nothing in a folder {os.fspath(folder)}; `cbir info` lists its folders")


def changed_scope(
    before: Scope,
    indexed: Catalogue,
    added: list[bytes],
    forgotten: list[bytes],
    globs: list[str],
    clear_excludes: bool,
) -> Scope:
    """The scope after a run that adds some folders and globs, and forgets other folders."""
    if both := set(added) & set(forgotten):
        raise UsageError(f"{shown_one(both.pop())} cannot be both indexed and forgotten")
    outer = tuple(forgotten)
    folders = tuple(dict.fromkeys([*(each for each in before.folders if not each.startswith(outer)), *added]))
    # What was left out of a folder stays out when the folder is moved.
    moved = before.moved(_moves(before, indexed, added))
    excludes = (
        {} if clear_excludes else {exclude.glob: exclude for exclude in (*moved.excludes, *before.excludes)}
    )
    excludes |= {glob: Exclude(glob) for typed in globs for glob in _with_links_resolved(typed)}
    left_out = {each for each in (*before.forgotten, *moved.forgotten) if not each.startswith(outer)}
    left_out |= {each for each in forgotten if each.startswith(folders)}
    return Scope(
        folders, tuple(sorted(excludes.values())), before.shard, tuple(sorted(left_out - set(added)))
    )


def _moves(scope: Scope, indexed: Catalogue, added: list[bytes]) -> dict[bytes, bytes]:
    """The followed folders whose files are no longer there but are in a newly named folder, and that folder."""
    new = [folder for folder in added if folder not in scope.folders]
    return {
        old: folder
        for old in scope.folders
        for folder in new
        if indexed.count_found(old, at=folder) > indexed.count_found(old, at=old)
    }


def _with_links_resolved(glob: str) -> list[str]:
    """A glob and, if it starts with a path that has a link or `..` in it, the same glob from the real path.

    Folders are walked by their real paths, which the glob as typed would never match.
    """
    literal = re.split(r"[*?\[]", glob)[0]
    folder, _ = os.path.split(literal)
    real = os.path.realpath(folder)
    if not os.path.isdir(folder) or (
        real == os.path.abspath(folder) and os.pardir not in folder.split(os.sep)
    ):
        return [glob]
    return [glob, folder_glob(as_folder(os.fsencode(real))) + glob[len(folder) :].lstrip(os.sep)]
