"""Running the network, on a GPU where ONNX Runtime has one and otherwise on the CPU."""

import os
import sys
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np

from cbir import threads
from cbir.arrays import Bytes, Floats
from cbir.descriptors.dinov2.cache import Model, Precision, cache_folder, find
from cbir.errors import CbirError, missing_extra

CPU = "CPUExecutionProvider"
# Named one by one, since the runtime also lists providers that compute on someone else's machine.
GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
GPU_BATCH = 32


def model() -> Model:
    """The weights in use, downloaded and converted if need be. Opens no session and leaves no thread."""
    folder = os.environ.get("CBIR_DINOV2", "")
    precisions: tuple[Precision, ...] = ("int8", "float32") if _gpus() else ("int8",)
    return find(folder and os.path.abspath(os.path.expanduser(folder)), cache_folder(), precisions)


def embed(pixels: Bytes) -> Floats:
    """The (N, 384) unit vectors of (N, side, side, 3) pictures."""
    session, step = _session(model(), threads.count(), os.getpid())
    runs = (session.run(None, {"pixels": pixels[at : at + step]}) for at in range(0, len(pixels), step))
    try:
        vectors: Floats = np.concatenate([outputs[0] for outputs in runs])
    except Exception as error:  # The runtime's errors share no other base.
        raise CbirError(f"dinov2 failed; if memory ran out, use fewer jobs ({_line(error)})") from error
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


@cache
def _session(model: Model, thread_count: int, process: int) -> tuple[Any, int]:
    """A session and how many pictures to give it at once. A forked child cannot use its parent's."""
    if gpus := _gpus():
        session = _open(model, "float32", [*gpus, CPU], thread_count)
        if session.get_providers() != [CPU]:  # A GPU build lists its provider even where there is no card.
            return session, GPU_BATCH
    # The int8 graph scales each tensor by its range, so the pictures of one run would affect each other.
    return _open(model, "int8", [CPU], thread_count), 1


def _open(model: Model, precision: Precision, providers: list[str], thread_count: int) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # DirectML cannot use it.
    # The graph is written in fused operators, so the optimiser would only add to a query's time.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.force_spinning_stop", "1")
    graph = model.graph(precision)
    try:
        with redirect_stdout(sys.stderr):  # The runtime prints why it gave up on a GPU.
            session = runtime.InferenceSession(
                graph.read_bytes(), options, providers=providers, enable_fallback=providers != [CPU]
            )
    except Exception as error:
        raise CbirError(f"cannot load {graph}; delete it to have it made again ({_line(error)})") from error
    session.disable_fallback()
    return session


def _line(error: Exception) -> str:
    return " ".join(str(error).split())


def _gpus() -> list[str]:
    available = _runtime().get_available_providers()
    return [provider for provider in GPUS if provider in available]


def _runtime() -> Any:
    # Unless this is set before its import, the runtime starts a thread that reports usage to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise missing_extra("dinov2", "neural") from None
    return onnxruntime
