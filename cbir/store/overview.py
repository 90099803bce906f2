"""What `cbir info` shows of an index."""

from typing import Any

import numpy as np

from cbir.paths import NAMES, shown, shown_one
from cbir.store.reader import IndexFile


def overview(index: IndexFile) -> dict[str, Any]:
    """Plain data. The whole file is checked for damage."""
    index.verify()
    catalogue, scope, (skipped, reasons) = index.catalogue, index.scope, index.coverage.skipped
    (number, shards), roots = scope.shard, sorted({*scope.folders, *catalogue.roots} - {NAMES})
    return {
        "index": index.path,
        "format": index.version,
        "bytes": index.size,
        "images": len(catalogue),
        "names": int(np.count_nonzero(~catalogue.is_file)),
        "set_aside": len(index.set_aside),
        "roots": [
            {"root": shown_one(root), "images": sum(map(len, catalogue.spans_under(root)))} for root in roots
        ],
        "excludes": scope.globs,
        "forgotten": shown(scope.forgotten),
        "shard": f"{number or shards}/{shards}" if shards > 1 else None,
        "descriptors": [
            {
                "descriptor": info.name,
                "dimensions": info.dimensions if info.kind == "matrix" else None,
                **{key: getattr(info, key) for key in ("size", "weights", "kind", "metric", "origin")},
                "missing": len(index.stored[info.name].missing),
            }
            for info in index.descriptors.values()
        ],
        "approximate": [
            {"approximate": name, "lists": len(lists), "code_bytes": lists.quantizer.code_bytes}
            for name, lists in index.lists.items()
        ],
        "metadata": scope.metadata,
        "columns": [
            {"column": name, "type": column.kind, "values": int(np.count_nonzero(column.known))}
            for name, column in index.columns.items()
        ],
        "damaged": shown(catalogue.paths(catalogue.records["damaged"] != 0)),
        "skipped": [
            {"skipped": path, "reason": why} for path, why in zip(shown(skipped), reasons, strict=True)
        ],
    }
