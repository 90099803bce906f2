"""The program that `cache` runs: `convert FOLDER STORE PRECISION...` answers with one line of JSON."""

import json
import sys
from pathlib import Path
from typing import cast

from cbir.descriptors.dinov2.cache import Model, Precision, save
from cbir.errors import CbirError, missing_extra


def convert(folder: str, store: Path, precisions: list[Precision]) -> str:
    """Save the graphs of the weights in `folder`, or the hub's for "", and give the weights' identity."""
    try:
        from cbir.descriptors.dinov2 import checkpoint, graph

        tensors = checkpoint.read(Path(folder)) if folder else checkpoint.published()
    except ModuleNotFoundError:
        raise missing_extra("dinov2", "neural") from None
    model = Model(checkpoint.identity(tensors), store)
    for precision in precisions:
        if not model.graph(precision).is_file():
            save(model.graph(precision), graph.build(tensors, precision))
    return model.identity


if __name__ == "__main__":
    try:
        identity = convert(sys.argv[1], Path(sys.argv[2]), cast(list[Precision], sys.argv[3:]))
        print(json.dumps({"identity": identity}))
    except CbirError as error:
        print(json.dumps({"error": str(error)}))
    except KeyboardInterrupt:
        sys.exit(130)
