"""The converted graphs in the user's cache folder, and which of them belong to the weights in use."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import xxhash

from cbir.errors import CbirError
from cbir.outputs import replacing

Precision = Literal["int8", "float32"]

FILES = ("config.json", "model.safetensors")
PUBLISHED = "f1e54e2cae22243d"
"""The identity of the weights on the hub."""
GRAPH_VERSION = 1
"""Raise this with any change to the graph, or caches will go on serving the old one."""


class Model(NamedTuple):
    """One set of weights."""

    identity: str
    store: Path

    def graph(self, precision: Precision) -> Path:
        """Where its ONNX graph is kept."""
        return self.store / f"{self.identity}-{precision}-v{GRAPH_VERSION}.onnx"


def cache_folder() -> Path:
    """Where graphs are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cbir", "dinov2")


@cache
def find(folder: str, store: Path, precisions: tuple[Precision, ...]) -> Model:
    """The model in `folder`, or the hub's for "", with its graphs made.

    A process keeps its first answer, so that files which change under it cannot mix two models' vectors.
    """
    note = store / f"folder-{_stamp(folder)}.txt" if folder else None
    with suppress(OSError, ValueError):
        known = Model(note.read_text() if note else PUBLISHED, store)
        if all(known.graph(precision).is_file() for precision in precisions):
            return known
    identity = _convert(folder, store, precisions)
    if note:
        save(note, identity.encode())
    return Model(identity, store)


def save(file: Path, content: bytes) -> None:
    """Write a file of the cache, whole or not at all."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as temporary, temporary.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
    except (OSError, CbirError):
        raise CbirError(
            f"cannot write to {file.parent}; set XDG_CACHE_HOME to a writable folder with free space"
        ) from None


def _stamp(folder: str) -> str:
    """A name for the files as they are now, found without reading them."""
    files = [os.path.join(folder, name) for name in FILES]
    if missing := [name for name, file in zip(FILES, files, strict=True) if not os.path.isfile(file)]:
        fault = f"it has no {' or '.join(missing)}" if os.path.isdir(folder) else "it is not a folder"
        raise unusable(folder, fault)
    states = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(os.stat, files)]
    return xxhash.xxh3_64_hexdigest(ascii((folder, states)).encode())


def unusable(folder: str | Path, fault: str) -> CbirError:
    """The error for a folder that does not hold the model."""
    return CbirError(
        f"cannot use the dinov2 weights in {folder}: {fault}; give --weights (or CBIR_DINOV2) a folder "
        f"with {' and '.join(FILES)} from facebook/dinov2-small"
    )


def _convert(folder: str, store: Path, precisions: tuple[Precision, ...]) -> str:
    """Convert in a process of its own, whose memory and download threads no forked worker then inherits."""
    import json
    import subprocess

    command = [sys.executable, "-P", "-m", f"{__package__}.convert", folder, str(store), *precisions]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment)
    if done.returncode:
        raise CbirError(f"converting dinov2 stopped with status {done.returncode}; is 500 MB of memory free?")
    answer: dict[str, str] = json.loads(done.stdout.splitlines()[-1])
    if "error" in answer:
        raise CbirError(answer["error"])
    return answer["identity"]
