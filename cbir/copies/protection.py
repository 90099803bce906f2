"""The files that must stay, whatever copies they have, because the user or another program relies on their paths."""

import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from cbir.copies.catalogues import SUFFIXES, catalogues_around, is_catalogue, read_originals
from cbir.copies.companions import folded
from cbir.copies.files import File
from cbir.copies.indexed import Indexed
from cbir.errors import CbirError
from cbir.files.scope import Scope
from cbir.files.walk import Walk
from cbir.paths import PathLike, as_folder, outermost, shown_one

# Folders that a photo manager keeps a database of. Removing a file from one damages the library.
_LIBRARIES = (
    *(b".photoslibrary", b".photolibrary", b".migratedphotolibrary", b"iphoto library"),  # Apple Photos
    *(b".aplibrary", b".migratedaplibrary", b".lrlibrary", b".lrdata", b".cocatalog"),
)
# Their previews, which the manager may discard at any time.
_PREVIEWS = (b"resources", b"thumbnails", b"previews", b"cache", b"private", b"scopes", b".lrdata")
_SESSION_SETTINGS = b"CaptureOne"  # A session keeps its edits in such a folder, beside the photos.
_KEPT = "it is in a folder to keep"

_log = logging.getLogger("cbir")


def is_preview(file: File) -> bool:
    """Whether a file is in a photo manager's cache, and so cannot be relied on to stay."""
    *folders, _ = file.path.lower().split(os.fsencode(os.sep))
    inside = next((folders[at:] for at, name in enumerate(folders) if name.endswith(_LIBRARIES)), [])
    return any(name.endswith(_PREVIEWS) for name in inside[:2])


def protect(files: Sequence[File], indexed: Indexed, keep: Sequence[PathLike]) -> None:
    """Set the `protection` of the files that must stay. `keep` names folders, and photo managers' catalogues.

    A picture also stays if one of its companions must.
    """
    folders, named = _folders_and_catalogues(keep)
    if not files:
        return
    families = {file: [file, *_companions(file)] for file in files}
    members = list({member: None for family in families.values() for member in family})
    reasons = dict(_in_protected_folders(members, folders))
    under = indexed.collection.under(folders)
    reasons |= {file.identity: _KEPT for file in files if under[file.row]}
    catalogues = [*named, *catalogues_around(indexed.roots or {file.folder + b"/" for file in files})]
    for folder in Walk(Scope(tuple(indexed.roots)), everywhere=True).folders():
        for link in folder.links:  # The index lists its target under that file's own name only.
            with suppress(OSError):
                reasons.setdefault(_identity(link), f"the link {shown_one(link)} leads to it")
        names = (name for name in folder.others if name.lower().endswith(SUFFIXES))
        catalogues += filter(is_catalogue, map(folder.path.__add__, names))
    for catalogue in dict.fromkeys(map(os.path.realpath, catalogues)):
        try:
            originals = _originals_among(members, catalogue)
            reason = f"it is in the catalogue {shown_one(catalogue)}"
        except (sqlite3.Error, OSError) as error:
            problem = f"cannot read the catalogue {shown_one(catalogue)}: {error}"
            if catalogue in named:
                raise CbirError(problem) from error
            # Its originals are unknown, so they may be any files in the folder that it came with.
            around = next(filter(catalogue.startswith, outermost(indexed.roots)), b"")
            _log.warning(
                "%s; so nothing is spare in %s", problem, shown_one(around) if around else "any folder"
            )
            originals = [file for file in members if file.path.startswith(around)]
            reason = f"it may be in the catalogue {shown_one(catalogue)}, which cannot be read"
        reasons |= {file.identity: reason for file in originals}
    for file, family in families.items():
        if first := next((member for member in family if member.identity in reasons), None):
            whose = "" if first is file else f"its companion {os.fsdecode(first.name)} must stay: "
            file.protection = whose + reasons[first.identity]


def _folders_and_catalogues(keep: Sequence[PathLike]) -> tuple[list[PathLike], list[bytes]]:
    """What `keep` names. A Capture One catalogue is a folder, with its database directly inside."""
    folders: list[PathLike] = []
    catalogues: list[bytes] = []
    for place in keep:
        path = os.path.realpath(os.fsencode(place))
        if os.fspath(place) and os.path.isdir(path):
            folders.append(place)
            if path.lower().endswith(b".cocatalog"):
                catalogues += filter(is_catalogue, (os.path.join(path, name) for name in os.listdir(path)))
        elif is_catalogue(path):
            catalogues.append(path)
        else:
            kind = "catalogue" if path.lower().endswith(SUFFIXES) else "folder"
            raise CbirError(f"there is no {kind} {os.fspath(place)} to keep")
    return folders, catalogues


def _in_protected_folders(
    files: Iterable[File], keep: Sequence[PathLike]
) -> Iterator[tuple[tuple[int, int], str]]:
    """The identity of each file in a folder to keep, a photo manager's library or a session, and the reason."""
    kept = {_identity(os.fsencode(folder)) for folder in keep}

    @cache
    def reason_for(folder: bytes) -> str | None:
        """Folders are told by identity, so that any spelling of one counts."""
        if os.path.basename(folder).lower().endswith(_LIBRARIES):
            return "it is in a photo manager's library"
        with suppress(OSError):
            if _identity(folder) in kept:
                return _KEPT
        parents = {os.path.dirname(folder), os.path.realpath(folder)} - {folder}
        return next(filter(None, map(reason_for, parents)), None)

    is_session = cache(lambda folder: os.path.isdir(as_folder(folder) + _SESSION_SETTINGS))
    for file in files:
        if reason := reason_for(file.folder):
            yield file.identity, reason
        elif is_session(file.folder):
            yield file.identity, "Capture One keeps the edits of its folder"
        elif file.is_link:
            yield file.identity, f"the link {file} leads to it"


def _originals_among(files: Iterable[File], catalogue: bytes) -> list[File]:
    """The files that a catalogue names.

    A catalogue from another computer names folders that are not here. Its originals are then taken to be all the
    files that have their names and lie in folders of the same names.
    """
    by_name = defaultdict(list)
    for file in files:
        by_name[folded(os.fsdecode(file.name))].append(file)
    found = []
    for folders, name in read_originals(catalogue):
        if namesakes := by_name.get(folded(name)):
            here = set()
            for folder in folders:
                with suppress(OSError, ValueError):
                    here.add(_identity(os.fsencode(os.path.join(folder, name))))
            ends = {folded(os.path.basename(os.path.normpath(folder))) for folder in folders}
            at_top = any(end.endswith(":") or not end for end in ends)  # A drive has another name here.
            found += [
                file
                for file in namesakes
                if file.identity in here
                or (not here and (at_top or folded(os.fsdecode(os.path.basename(file.folder))) in ends))
            ]
    return found


def _companions(file: File) -> list[File]:
    with suppress(OSError):
        return file.companions
    return []


def _identity(path: bytes) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
