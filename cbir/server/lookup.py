"""From what a request names to what the library takes.

A request's text is only ever compared with the index's own paths. It is never opened, nor looked for on the disk.
"""

import os
from typing import Any

import numpy as np

from cbir.arrays import Mask, both
from cbir.errors import UsageError
from cbir.files.presence import Presence
from cbir.images.frames import read_header
from cbir.paths import NAMES, as_folder, as_list
from cbir.search.collection import Collection
from cbir.search.query import ExampleLike
from cbir.server.refusals import MOST_MEGAPIXELS, Refusal
from cbir.server.requests import Example, Narrowed, Picture, Upload


def row_of(collection: Collection, path: str) -> int:
    if rows := _rows_of(collection, path):
        return rows[0]
    raise Refusal(404, f"{path} is not in the index; name a picture as results do, or upload it")


def file_of(collection: Collection, row: int, presence: Presence | None = None) -> str:
    """The path of a row's file, provided that it may be read."""
    presence, path = presence or collection.presence([row])[row], collection.path(row)
    # A link that has taken the place of an indexed file could lead anywhere.
    if presence is Presence.CURRENT or (presence is Presence.CHANGED and os.path.realpath(path) == path):
        return os.fsdecode(path)
    reason = {
        Presence.CHANGED: f"is a link to a file that is not indexed; {collection.update_advice}",
        Presence.GONE: f"has been deleted; {collection.update_advice}",
        Presence.OUT_OF_REACH: "is out of reach; plug in its drive",
        Presence.NO_FILE: "is a name in the index, not a file",
    }[presence]
    raise Refusal(404, f"{os.fsdecode(path.removeprefix(NAMES))} {reason}")


def pixels_of(collection: Collection, picture: Picture | None) -> str | bytes:
    """Something to decode: an indexed file's path, or an upload's bytes."""
    if picture is None:
        raise UsageError("send a picture as the body, or name an indexed one as `image`")
    if isinstance(picture, str):
        return file_of(collection, row_of(collection, picture))
    width, height = read_header(picture.base64).size
    if width * height > MOST_MEGAPIXELS * 1e6:
        raise Refusal(413, f"the picture is {width}×{height}, and the limit is {MOST_MEGAPIXELS} megapixels")
    return picture.base64


def example_of(collection: Collection, example: Example) -> ExampleLike:
    """Something to search by. An indexed picture is its row, unless its file has changed."""
    if isinstance(example, list):
        return np.array(example)
    if isinstance(example, Upload):
        return pixels_of(collection, example)
    row = row_of(collection, example)
    return row if collection.is_current(row) else file_of(collection, row, Presence.CHANGED)


def filters_of(collection: Collection, asked: Narrowed) -> Any:
    """The library's filters. Those that name paths become one mask."""
    given = {name: getattr(asked, name) for name in ("where", "taken", "near", "tag", "under")}
    filters = {name: value for name, value in given.items() if value not in (None, [])}
    under = _under(collection, as_list(filters.pop("under"))) if "under" in filters else None
    among = None if asked.among is None else _among(collection, as_list(asked.among))
    chosen = both(under, among)
    return filters if chosen is None else filters | {"among": chosen}


def folders_of(collection: Collection, folders: str | list[str]) -> list[str]:
    """Folders that the library may look for on the disk, because the index has pictures in each."""
    return [_folder(collection, folder)[0] for folder in as_list(folders)]


def labels_of(collection: Collection, labels: str | None) -> Any:
    """The labels that the folders or a column give. The library would take any other text for a file's name."""
    from cbir.evaluation.truth import RowLabels

    return labels if labels in (None, "folders") else RowLabels(collection.columns.labels(str(labels)))


def _among(collection: Collection, paths: list[str]) -> Mask:
    chosen = np.zeros(len(collection), bool)
    chosen[[row for path in paths for row in _rows_of(collection, path)]] = True
    return chosen


def _under(collection: Collection, folders: list[str]) -> Mask:
    chosen = np.zeros(len(collection), bool)
    for folder in folders:
        chosen |= _folder(collection, folder)[1]
    return chosen


def _folder(collection: Collection, folder: str) -> tuple[str, Mask]:
    """A folder as the index spells it, and the rows in it."""
    for spelling in _spellings(folder):
        inside = np.concatenate([file.catalogue.under(as_folder(spelling)) for file in collection.files])
        if inside.any():
            return os.fsdecode(spelling.removeprefix(NAMES)), inside
    raise Refusal(404, f"the index has no pictures in the folder {folder}")


def _rows_of(collection: Collection, path: str) -> list[int]:
    return [
        first + row
        for spelling in _spellings(path)
        for first, file in zip(collection.numbering.firsts, collection.files, strict=True)
        if (row := file.catalogue.find(spelling)) is not None
    ]


def _spellings(path: str) -> list[bytes]:
    """How the index would store a path: as a file's, or as a name."""
    try:
        typed = os.fsencode(path)
    except UnicodeError:
        return []
    return [] if not typed or b"\0" in typed else [os.path.abspath(typed), NAMES + typed]
