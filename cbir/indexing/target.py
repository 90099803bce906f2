"""What an index is to follow and to store, after the folders, globs and descriptors that one run names."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbir import plugins
from cbir.arrays import Mask
from cbir.descriptors import DEFAULT, FAMILIES, Descriptor, expand_groups
from cbir.errors import CbirError, UsageError, unknown
from cbir.files.catalogue import Catalogue
from cbir.files.scope import Exclude, Scope, folder_glob
from cbir.metrics.product_quantization import MAPS, load_faiss
from cbir.paths import NAMES, PathLike, as_folder, located, shown_one, spellings
from cbir.store.contents import Contents
from cbir.store.descriptor_info import IMPORTED, DescriptorInfo


class Request(NamedTuple):
    """The arguments of `build_index` that say what the index is to hold."""

    places: list[PathLike]
    files: list[PathLike]
    added: list[Descriptor]
    dropped: list[str]
    size: int | None
    globs: list[str]
    clear_excludes: bool
    forget: list[PathLike]
    shard: tuple[int, int] | None
    metadata: bool | None
    approximate: list[str]
    drop_approximate: list[str]


class Target(NamedTuple):
    """What a request means for the index as it now is."""

    scope: Scope
    singles: set[bytes]
    """The files to add one by one."""
    forgotten: Mask
    """The old rows that `--forget` takes out."""
    descriptors: list[DescriptorInfo]
    dropped: set[str]
    """The stored descriptors whose vectors are not used again."""
    approximate: set[str]
    """The descriptors that are to have inverted lists."""


def target_of(request: Request, old: Contents, model_folders: tuple[str, ...]) -> Target:
    """Work out a request, and refuse it if it is wrong."""
    before = old.scope if old.descriptors else Scope(shard=request.shard or (0, 1))
    if request.shard and request.shard != before.shard:
        raise CbirError("the index holds another share of the files; give each shard its own index with -i")
    folders, named = _folders_and_files(request.places, before.folders)
    forgotten_folders, forgotten = _forgotten(request.forget, old)
    scope = _changed_scope(before, old.catalogue, folders, forgotten_folders, request)
    forgotten &= ~old.catalogue.under(*folders)
    listed = (path for path in located(request.files) if not path.startswith(scope.folders))

    remaining = _without(old.descriptors, request.dropped)
    if old.descriptors and not remaining and not request.added:
        raise UsageError("that would drop every descriptor; add another with -d, or delete the index")
    descriptors = _with_added(remaining, request.added, request.size, model_folders)
    reused = {info.name for info in descriptors if remaining.get(info.name) == info}
    for name in reused:
        remaining[name].check_plugin(model_folders)
    singles, dropped = {*located(named), *listed}, old.descriptors.keys() - reused
    return Target(scope, singles, forgotten, descriptors, dropped, _approximate(request, old, descriptors))


def _approximate(request: Request, old: Contents, descriptors: list[DescriptorInfo]) -> set[str]:
    infos = {info.name: info for info in descriptors}
    added, dropped = (
        infos.keys() - _without(infos, names) for names in (request.approximate, request.drop_approximate)
    )
    if both := added & dropped:
        raise UsageError(f"approximate search of {both.pop()} cannot be both added and dropped")
    for name in added - old.lists.keys():
        if infos[name].kind != "matrix" or infos[name].metric not in MAPS:
            raise UsageError(
                f"{name} cannot be searched approximately; that needs vectors compared by {', '.join(MAPS)}"
            )
        load_faiss()
    return {*old.lists, *added} - dropped


def _folders_and_files(
    places: Iterable[PathLike], known: Sequence[bytes]
) -> tuple[list[bytes], list[PathLike]]:
    """Split the given places into folders and files. A missing one is an error, unless it is an indexed folder."""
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


def _forgotten(places: Iterable[PathLike], old: Contents) -> tuple[list[bytes], Mask]:
    """The folders that `--forget` names, and a mask of all the rows that it takes out."""
    catalogue, scope = old.catalogue, old.scope
    folders: list[bytes] = []
    rows = np.zeros(len(old), bool)
    for place in places:
        typed, real = os.fsencode(place), os.path.realpath(os.fsencode(place))
        paths = [os.path.abspath(typed), *located([os.path.abspath(place)]), real] if typed else []
        singles = (path for path in paths if not path.startswith(scope.folders))
        found = [
            row
            for row in map(catalogue.find, [*(spellings(typed) if typed else ()), *singles])
            if row is not None
        ]
        names = catalogue.under(as_folder(NAMES + typed)) & bool(typed)
        known = [folder for folder in map(as_folder, paths) if _knows(old, folder)]
        if found:
            rows[found[0]] = True
        elif known or (old.descriptors and os.path.isdir(typed) and _is_linked_into(old, as_folder(real))):
            folders += dict.fromkeys([*known[:1], as_folder(real)])  # Links are judged by where they lead.
        elif names.any():
            rows |= names
        else:
            raise CbirError(
                f"{os.fspath(place)} is not a folder or a name in the index; `cbir info` lists its folders, "
                "and --exclude leaves out a single file"
            )
    return folders, rows | catalogue.under(*folders)


def _knows(old: Contents, folder: bytes) -> bool:
    holds_files = any(old.catalogue.spans_under(folder)) or any(
        old.coverage.skipped.files.spans_under(folder)
    )
    return holds_files or any(each.startswith(folder) for each in (*old.scope.folders, *old.scope.forgotten))


def _is_linked_into(old: Contents, folder: bytes) -> bool:
    """Whether the index holds a file of this folder under another name."""
    return any(
        os.path.realpath(path).startswith(folder) for path in old.catalogue.paths(old.catalogue.is_file)
    )


def _changed_scope(
    before: Scope, indexed: Catalogue, added: list[bytes], forgotten: list[bytes], request: Request
) -> Scope:
    if both := set(added) & set(forgotten):
        raise UsageError(f"{shown_one(both.pop())} cannot be both indexed and forgotten")
    outer = tuple(forgotten)
    folders = tuple(dict.fromkeys([*(each for each in before.folders if not each.startswith(outer)), *added]))
    # What was left out of a folder stays out when the folder is moved.
    moved = before.moved(_moves(before, indexed, added))
    earlier = () if request.clear_excludes else (*moved.excludes, *before.excludes)
    excludes = {exclude.glob: exclude for exclude in earlier}
    excludes |= {glob: Exclude(glob) for typed in request.globs for glob in _with_links_resolved(typed)}
    left_out = {**dict.fromkeys(forgotten, frozenset[int]()), **before.forgotten, **moved.forgotten}
    return Scope(
        folders,
        tuple(sorted(excludes.values())),
        before.shard,
        {folder: left_out[folder] for folder in sorted(left_out.keys() - set(added))},
        before.metadata if request.metadata is None else request.metadata,
    )


def _moves(scope: Scope, indexed: Catalogue, added: list[bytes]) -> dict[bytes, bytes]:
    """The followed folders whose files are now in a newly named folder instead, and that folder."""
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


def _without(stored: Mapping[str, DescriptorInfo], dropped: Iterable[str]) -> dict[str, DescriptorInfo]:
    names = {
        Descriptor(text).name if text not in stored and plugins.is_known(text, FAMILIES) else text
        for text in expand_groups(dropped, stored)
    }
    if wrong := names - stored.keys():
        raise unknown(
            "stored descriptor", min(wrong), stored, f"the index holds {', '.join(stored)}; -d adds others"
        )
    return {name: info for name, info in stored.items() if name not in names}


def _with_added(
    stored: Mapping[str, DescriptorInfo],
    added: Sequence[Descriptor],
    size: int | None,
    folders: tuple[str, ...],
) -> list[DescriptorInfo]:
    """The stored descriptors, and then the added. `size` applies to the added, or else to all."""
    chosen = dict(stored)
    if not chosen and not added:
        added = [Descriptor(DEFAULT)]
    if not added and size is not None:
        added = [info.describer(folders) for info in chosen.values() if info.origin != IMPORTED]
    for descriptor in added:
        if (info := chosen.get(descriptor.name)) is None:
            chosen[descriptor.name] = DescriptorInfo.of(descriptor, size)
        elif info.origin == IMPORTED:
            raise CbirError(
                f"the index's {info.name} vectors were imported; to replace them by cbir's, add --drop {info.name}"
            )
        elif size is not None:
            chosen[info.name] = info._replace(size=size)
    return list(chosen.values())
