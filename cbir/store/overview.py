"""What an index holds, as plain data."""

from typing import Any

from cbir.paths import PathLike, shown, shown_one
from cbir.store.reader import Store


def overview(index: PathLike) -> dict[str, Any]:
    """Check an index for damage, and list its roots, descriptors and skipped files."""
    store = Store(index)
    store.verify()
    catalogue, (number, shards), (skipped, reasons) = store.catalogue, store.scope.shard, store.skipped
    images = {
        root: sum(map(len, catalogue.spans_under(root))) for root in (*store.scope.folders, *catalogue.roots)
    }
    return {
        "index": store.path,
        "format": store.version,
        "bytes": store.bytes,
        "images": len(catalogue),
        "roots": [{"root": shown_one(root), "images": count} for root, count in sorted(images.items())],
        "excludes": list(store.scope.excludes),
        "shard": f"{number or shards}/{shards}" if shards > 1 else None,
        "descriptors": [
            {
                "descriptor": name,
                "dimensions": len(store.matrices[name].values),
                "size": size,
                "weights": weights,
            }
            for name, size, weights in store.columns.values()
        ],
        "skipped": [
            {"skipped": path, "reason": why} for path, why in zip(shown(skipped), reasons, strict=True)
        ],
    }
