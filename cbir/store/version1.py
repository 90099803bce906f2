"""What format version 1 did not store, worked out as such a file is opened."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cbir import spec
from cbir.arrays import Array
from cbir.descriptors import Descriptor
from cbir.store.catalogue import RECORD, Catalogue
from cbir.store.contents import IMPORTED, DescriptorInfo, Exclude, Scope, folder_glob

# Any other name was given to `write_index`, even if cbir has since gained a descriptor of that name.
_BUILT_IN = """
    ab blend ccv color-regions correlogram dinov2 gch generalized-moments gist hist hsv166 hue iccv layout lbp lch
    moment-invariants moments neighbors o1o2 opponent pyramid ratio regions rg rgb spread tiny transformed wavelet
"""


def widened(records: Array) -> Array:
    """Records with the fields that version 2 added at their end."""
    wide = np.zeros(len(records), RECORD)
    width = records.itemsize
    wide.view("u1").reshape(-1, RECORD.itemsize)[:, :width] = records.view("u1").reshape(-1, width)
    wide["decoder"] = 1
    return wide


def upgrade(catalogue: Catalogue, scope: Scope) -> Scope:
    """Give each named folder a volume of its own, and read the globs that `merge` had tied to one folder."""
    catalogue.number_volumes(scope.folders)
    applies_to: dict[str, set[bytes]] = {}
    for glob in scope.globs:
        starts = {folder: folder_glob(folder) + "**/" for folder in scope.folders}
        folder = next((folder for folder, start in starts.items() if glob.startswith(start)), None)
        if folder is None:
            applies_to.setdefault(glob, set()).update(scope.folders)
        else:
            applies_to.setdefault(glob.removeprefix(starts[folder]), set()).add(folder)
    return scope._replace(
        excludes=tuple(
            Exclude(glob, tuple(folder for folder in scope.folders if folder not in folders))
            for glob, folders in sorted(applies_to.items())
        )
    )


def descriptor_info(name: str, attributes: Mapping[str, Any], dimensions: int) -> DescriptorInfo:
    info = DescriptorInfo(name, int(attributes["size"]), attributes["weights"].decode(), dimensions, "l2")
    if spec.split(name)[0] in _BUILT_IN.split():
        return info._replace(metric=Descriptor(name).metric)
    return info._replace(origin=IMPORTED)
