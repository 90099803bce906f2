"""The files beside a picture that hold its metadata: XMP sidecars, and the JSON of Google Takeout."""

from xxhash import xxh3_64_intdigest

from cbir.files.catalogue import Catalogue
from cbir.files.inventory import Inventory
from cbir.files.status import stamp, status_of
from cbir.paths import SEP

TAGS_VERSION = 1
"""Rises whenever metadata is read differently, so that the next update reads it again."""


def stamp_tags(files: Catalogue, inventory: Inventory) -> dict[bytes, list[bytes]]:
    """Fill in each file's `tags_stamp`. Gives the sidecars of those that have any, by path."""
    from cbir.images.tags import sidecars_of

    stamps, found = files.records["tags_stamp"], {}
    stamps[:] = TAGS_VERSION
    for folder in inventory.folders:
        if siblings := {name for name in folder.others if name.lower().endswith((b".xmp", b".json"))}:
            for row in (row for rows in files.spans_under(folder.path) for row in rows):
                name = (path := files.path(row))[len(folder.path) :]
                paths = [] if SEP in name else [folder.path + each for each in sidecars_of(name, siblings)]
                if seen := {each: stamp(each, status) for each in paths if (status := status_of(each))}:
                    found[path] = list(seen)
                    stamps[row] = xxh3_64_intdigest(ascii(list(seen.values())).encode(), TAGS_VERSION)
    return found
