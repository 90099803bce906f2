"""Content-based image retrieval: index a photo folder, search it by example, measure the answers.

    import cbir

    cbir.build_index("photos", "photos.h5")
    with cbir.open_index("photos.h5") as index:
        for hit in index.search("beach.jpg", k=5):
            print(hit.path, hit.distance)

Each name is imported when it is first used, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "3.0.0"

_HOMES = {
    "CbirError": "errors",
    "ImageError": "errors",
    "UsageError": "errors",
    "describe": "descriptors.describer",
    "descriptor": "descriptors.base",
    "metric": "metrics.base",
    "Picture": "images.picture",
    "build_index": "indexing.build",
    "annotate": "indexing.annotating",
    "merge_indexes": "indexing.merge",
    "write_index": "indexing.importing",
    "import_vectors": "indexing.importing",
    "export_vectors": "api",
    "load_plugin": "plugins",
    "Index": "api",
    "open_index": "api",
    "Query": "search.query",
    "Answer": "search.results",
    "Group": "copies.results",
    "folder_overlaps": "copies.folders",
    "move_back": "copies.moving",
    "copy_new": "copies.importing",
    "link_groups": "analysis.links",
    "Hit": "search.results",
    "Match": "search.matching",
    "Neighbors": "search.results",
    "locate": "search.backprojection",
    "segment": "search.blobs",
    "track": "search.tracking",
    "evaluate": "evaluation",
    "serve": "server.running",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from cbir.analysis.links import link_groups as link_groups
    from cbir.api import Index as Index
    from cbir.api import export_vectors as export_vectors
    from cbir.api import open_index as open_index
    from cbir.copies.folders import folder_overlaps as folder_overlaps
    from cbir.copies.importing import copy_new as copy_new
    from cbir.copies.moving import move_back as move_back
    from cbir.copies.results import Group as Group
    from cbir.descriptors.base import descriptor as descriptor
    from cbir.descriptors.describer import describe as describe
    from cbir.errors import CbirError as CbirError
    from cbir.errors import ImageError as ImageError
    from cbir.errors import UsageError as UsageError
    from cbir.evaluation import evaluate as evaluate
    from cbir.images.picture import Picture as Picture
    from cbir.indexing.annotating import annotate as annotate
    from cbir.indexing.build import build_index as build_index
    from cbir.indexing.importing import import_vectors as import_vectors
    from cbir.indexing.importing import write_index as write_index
    from cbir.indexing.merge import merge_indexes as merge_indexes
    from cbir.metrics.base import metric as metric
    from cbir.plugins import load_plugin as load_plugin
    from cbir.search.backprojection import locate as locate
    from cbir.search.blobs import segment as segment
    from cbir.search.matching import Match as Match
    from cbir.search.query import Query as Query
    from cbir.search.results import Answer as Answer
    from cbir.search.results import Hit as Hit
    from cbir.search.results import Neighbors as Neighbors
    from cbir.search.tracking import track as track
    from cbir.server.running import serve as serve
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'cbir' has no attribute {name!r}")
        return getattr(import_module(f"cbir.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
