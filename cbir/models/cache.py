"""The user's cache of converted models.

- `cbir/MODEL/IDENTITY-vN/` holds the graphs and the tokeniser of one set of weights.
- `cbir/MODEL/folder-STAMP.txt` holds the identity of the weights in a user's folder, to save reading them again.
- `cbir/MODEL/VARIANT/` holds the same for each other graph of those weights.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import xxhash

from cbir.errors import CbirError, missing_extra
from cbir.models import Model, Tower
from cbir.outputs import replacing

GRAPH_VERSION = 2
"""Raise this with any change to a graph, or caches will go on serving the old one."""

IMAGE, IMAGE_FOR_GPU, TEXT = "image-int8.onnx", "image-float32.onnx", "text-int8.onnx"
TOKENIZER, LOGITS = "tokenizer.model", "logits.json"


class Converted(NamedTuple):
    """One set of weights in the cache."""

    identity: str
    folder: Path


def converted(model: Model, source: Path | None, *, gpu: bool) -> Converted:
    """The weights in the folder `source`, or the hub's for None, converted now if the cache lacks them."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = Path(home, "cbir", model.name, model.variant)
    graphs = {IMAGE: model.image_tower}
    if model.text_tower:
        graphs[TEXT] = model.text_tower
    if gpu:
        graphs[IMAGE_FOR_GPU] = model.image_tower
    try:
        identity_file = source and cache / f"folder-{_stamp(model, source)}.txt"

        def cached() -> Converted | None:
            if identity_file and not identity_file.is_file():
                return None
            found = _entry(cache, identity_file.read_text("latin-1") if identity_file else model.identity)
            return found if all((found.folder / graph).is_file() for graph in graphs) else None

        if found := cached():
            return found
        from filelock import FileLock

        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):  # Of several first runs, one converts and the others wait.
            found = cached() or _convert(model, source, cache, graphs)
            if identity_file:
                with replacing(identity_file) as temporary:
                    temporary.write_text(found.identity)
        return found
    except OSError as error:
        raise CbirError(
            f"cannot keep {model.name} in {cache} ({error.strerror}); "
            "set XDG_CACHE_HOME to a writable folder with free space"
        ) from None


def _convert(model: Model, source: Path | None, cache: Path, graphs: dict[str, Tower]) -> Converted:
    """Write the files in a scratch folder and then move them, so that a killed run leaves none half written."""
    scratch = cache / "partial"
    try:
        from cbir.models import checkpoint, graph

        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        folder = source or checkpoint.download(model)
        stamp, weights = _stamp(model, folder), checkpoint.Checkpoint(model, folder, published=not source)
        if sys.stderr.isatty():
            print(f"Converting {model.name} for ONNX Runtime. This is done only once.", file=sys.stderr)
        if model.text_tower:
            (scratch / TOKENIZER).write_bytes(weights.tokenizer())
            (scratch / LOGITS).write_text(json.dumps(weights.logits()))
        for name, tower in graphs.items():
            graph.write(tower, weights, scratch / name, int8=name != IMAGE_FOR_GPU)
        entry = _entry(cache, weights.identity())
        if _stamp(model, folder) != stamp:
            raise CbirError(f"the weights in {folder} changed while they were being read; try again")
        entry.folder.mkdir(exist_ok=True)
        # The graphs go last, since finding them is taken to mean that the rest is there.
        for file in sorted(scratch.iterdir(), key=lambda file: file.name in graphs):
            if not (entry.folder / file.name).exists():
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
                file.replace(entry.folder / file.name)
        return entry
    except ModuleNotFoundError:
        raise missing_extra(model.name, "neural") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _entry(cache: Path, identity: str) -> Converted:
    return Converted(identity, cache / f"{identity}-v{GRAPH_VERSION}")


def _stamp(model: Model, source: Path) -> str:
    """A hash of the files' sizes and times, which changes when any of them does."""
    states = [(source / name).stat() for name in model.files]
    facts = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]
    return xxhash.xxh3_64_hexdigest(ascii((source, facts)).encode())
